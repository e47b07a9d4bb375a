//! `limn eval`: predict, then score.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use limn_data::{ContentKey, Record, split};

use super::caption::{Captioner, Request};
use super::exam::{Evaluation, Scores, references};
use super::inspection::Depth;
use super::journal::Journal;
use super::marking;
use super::near_copies::Looks;
use super::photos::{self, Photo, keep_answered};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::features::FeatureBank;
use crate::recipe::Task;

/// Public splits have a few near copies by accident. Below one in this many, they cannot move a score by its noise.
const TOLERATED_ONE_IN: usize = 100;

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
            self.refuse_seen(context, &bank, &found)?;
        }
        photos::fill(context, &mut bank, &found)?;
        if trial.shuffle_images {
            shuffle_images(&mut found);
        }

        let records = found.iter().map(|photo| &photo.record);
        if !captions {
            let mut lines = Vec::new();
            self.answer(context, &bank, &found, &mut Journal::default(), |line| {
                lines.push(line);
                Ok(())
            })?;
            return Ok(Scores::Answers(
                marking::mark(&records.zip(lines.iter().map(|line| &*line.answer)).collect::<Vec<_>>()).0,
            ));
        }
        let mut texts = Vec::new();
        self.write(
            context,
            &found,
            &bank,
            &Request { count: 1, ..request.clone() },
            &mut Journal::default(),
            |line| {
                texts.push(line.caption);
                Ok(())
            },
        )?;
        let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
        Ok(Scores::Captions(Evaluation::of(&references(context, records, &request.style), &texts).0))
    }

    fn refuse_seen(&self, context: &Context, bank: &FeatureBank, found: &[Photo]) -> Result<()> {
        let images: HashMap<ContentKey, _> =
            found.iter().flat_map(|photo| photo.keys().zip(photo.record.images())).collect();
        let among = |seen: HashSet<ContentKey>| {
            let names = images.iter().filter(|(key, _)| seen.contains(key)).map(|(_, image)| &image.name);
            let names: BTreeSet<&String> = names.collect();
            names.first().map(|first| {
                (names.len(), format!("{} of these {} images, such as {first}", names.len(), images.len()))
            })
        };
        let refuse = |what: String| {
            Err(Error::Input(format!(
                "the run trained on {what}, so the scores would be too high; --allow-seen scores them anyway"
            )))
        };
        if let Some((_, which)) = among(self.run.trained_images()?) {
            return refuse(which);
        }
        if self.run.recipe.keep_near_copies {
            return Ok(());
        }
        let keys = Vec::from_iter(images.keys().copied());
        match among(Looks::of(context, bank.spec(), found)?.seen_by(&self.run, &keys)?) {
            Some((count, which)) if count * TOLERATED_ONE_IN > images.len() => {
                return refuse(format!("near copies of {which}"));
            }
            Some((_, which)) => context.note(format!("the run trained on near copies of {which}")),
            None => {}
        }
        Ok(())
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
