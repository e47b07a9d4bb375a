//! `limn eval`: predict, then score.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use limn_data::{ContentKey, Record, split};

use super::caption::{Captioner, Request};
use super::exam::{Evaluation, Scores, references};
use super::inspection::Depth;
use super::marking;
use super::photos::{self, Photo, keep_answered};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::recipe::Task;

/// What is evaluated, and on what terms.
#[derive(Clone, Copy, Default)]
pub struct Trial {
    /// If `None`: the run's own task, or else captions where the sources have any in the request's style.
    pub task: Option<Task>,
    /// Score even images that the run learnt from.
    pub allow_seen: bool,
    /// Show the model another image in place of each. What it still scores, it scores without looking.
    pub shuffle_images: bool,
}

impl Captioner {
    /// Predicts for each image or question that has a reference, and scores the predictions.
    pub fn evaluate(&self, context: &Context, sources: &[PathBuf], request: &Request, trial: Trial) -> Result<Scores> {
        let task = trial.task.or(self.run.task());
        if task.is_some_and(Task::writes_captions) {
            self.check_request(request)?;
        }
        let sources = photos::read_all(context, sources, split::TEST)?;
        // Only a source whose every image has a reference is sure to need all their features.
        let is_referenced = |record: &Record| record.texts.iter().any(|text| text.style == request.style);
        let is_all_needed = sources.iter().all(|source| source.items.iter().all(is_referenced));
        let (mut found, mut bank) =
            self.gather(context, sources, if is_all_needed { Depth::Extract } else { Depth::Check })?;
        let has_style = |photo: &Photo| photo.texts_in(&request.style).next().is_some();
        let is_captioned = |photo: &Photo| photo.texts_in(&request.style).any(|text| text.answer.is_none());
        let captions = task.map_or_else(|| found.iter().any(is_captioned), Task::writes_captions);
        if captions {
            self.check_request(request)?;
            found = photos::by_file(found);
            found.retain(has_style);
        } else {
            found.retain_mut(|photo| keep_answered(&mut photo.record));
            self.check_answerable(&found)?;
        }
        if found.is_empty() {
            let wanted = match task {
                Some(_) if !captions => "a question with an answer".into(),
                _ => format!("a reference text in the style {}", request.style),
            };
            return Err(Error::Input(format!("no image has {wanted}")));
        }
        if !trial.allow_seen {
            self.refuse_seen(&found)?;
        }
        photos::fill(context, &mut bank, &found)?;
        if trial.shuffle_images {
            shuffle_images(&mut found);
        }

        let records = found.iter().map(|photo| &photo.record);
        if !captions {
            let lines = self.answer(context, &bank, &found)?;
            return Ok(Scores::Answers(
                marking::mark(&records.zip(lines.iter().map(|line| &*line.answer)).collect::<Vec<_>>()).0,
            ));
        }
        let mut texts = Vec::new();
        self.write(context, &found, &bank, &Request { count: 1, ..request.clone() }, |line| {
            texts.push(line.caption);
            Ok(())
        })?;
        let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
        Ok(Scores::Captions(Evaluation::of(&references(context, records, &request.style), &texts).0))
    }

    fn refuse_seen(&self, found: &[Photo]) -> Result<()> {
        let trained = self.run.trained_images()?;
        let images: HashMap<ContentKey, _> =
            found.iter().flat_map(|photo| photo.keys().zip(photo.record.images())).collect();
        let seen: BTreeSet<&String> =
            images.iter().filter(|(key, _)| trained.contains(key)).map(|(_, image)| &image.name).collect();
        seen.first().map_or(Ok(()), |first| {
            Err(Error::Input(format!(
                "the run trained on {} of these {} images, such as {first}, so the scores would be too high; --allow-seen scores them anyway",
                seen.len(),
                images.len(),
            )))
        })
    }
}

/// Each image gives way to the next in the order of their hashes, which is no order at all.
fn shuffle_images(photos: &mut [Photo]) {
    let keys: BTreeSet<ContentKey> = photos.iter().flat_map(Photo::keys).collect();
    let next: HashMap<ContentKey, ContentKey> =
        keys.iter().copied().zip(keys.iter().copied().cycle().skip(1)).collect();
    for photo in photos {
        (photo.key, photo.second_key) = (next[&photo.key], photo.second_key.map(|key| next[&key]));
    }
}
