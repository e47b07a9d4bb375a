//! `limn score`: anyone's predictions against references. No image is opened.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::path::{Path, PathBuf};

use limn_data::{Benchmark, Entries, Id, Record, split, style};

use super::exam::{Evaluation, Scores, references};
use super::marking::{self, is_scored};
use super::photos::{self, keep_answered, main_style, merge};
use crate::context::Context;
use crate::error::{Error, InFile, Result};

/// Scores a benchmark's result file, or what `limn caption` or `limn ask` wrote. Each reference needs one prediction.
pub fn score(context: &Context, predictions_path: &Path, sources: &[PathBuf]) -> Result<Scores> {
    // A skipped line would change the score, so here it is an error.
    let read = |path: &Path| match photos::read(context, path, split::TEST)? {
        contents if contents.rejected.is_empty() => Ok(contents.items),
        contents => Err(Error::Input(contents.rejected[0].to_string())),
    };
    let predicted = || {
        let submission = Benchmark::read(predictions_path)?;
        Result::<_>::Ok((if submission.is_none() { read(predictions_path)? } else { Vec::new() }, submission))
    };
    let (predicted, records) =
        rayon::join(predicted, || sources.iter().map(|path| read(path)).collect::<Result<Vec<_>>>());
    let ((mut predictions, submission), mut records) = (predicted?, Vec::from_iter(records?.into_iter().flatten()));
    let written = predictions.iter().flat_map(|record| &record.texts).filter(|text| text.answer.is_none());
    let style = match &submission {
        Some((benchmark, _)) => (*benchmark == Benchmark::Coco).then(|| style::CAPTION.to_owned()),
        None => main_style(written),
    };
    let ids =
        |records: &[Record]| records.iter().map(|record| record.id.as_ref().map(Id::to_string)).collect::<Vec<_>>();
    let by_id = |entries: Entries| entries.into_iter().map(|(id, text)| (Some(id.clone()), id, text));

    if let Some(style) = style {
        records = merge(records, |record| record.image.path.clone(), |first, later| first.texts.extend(later.texts));
        records.retain(|record| record.texts.iter().any(|text| text.style == style));
        if records.is_empty() {
            return Err(Error::Input(format!("the references have no text in the predictions' style, {style}")));
        }
        let captions = match submission {
            Some((_, entries)) => {
                join(by_id(entries), ids(&records), &records).map(|all| all.into_iter().flatten().collect())
            }
            None => align(&predictions, &records),
        };
        let captions: Vec<String> = captions.in_file(predictions_path)?;
        let captions: Vec<&str> = captions.iter().map(String::as_str).collect();
        return Ok(Scores::Captions(Evaluation::of(&references(context, records.iter(), &style), &captions).0));
    }

    predictions.retain_mut(keep_answered);
    records.retain_mut(keep_answered);
    if submission.is_none() && predictions.is_empty() {
        return Err(Error::file(predictions_path, "it has no captions and no answers"));
    }
    if records.is_empty() {
        return Err(Error::Input("the references have no question with an answer".into()));
    }
    let answers = match submission {
        Some((_, entries)) => join(by_id(entries), ids(&records), &records),
        None => {
            // The two files may be in different folders.
            let asked = |record: &Record| {
                let names: Vec<_> =
                    record.images().map(|image| image.path.file_name().map(ToOwned::to_owned)).collect();
                (names, record.texts[0].text.clone())
            };
            let given = predictions
                .iter()
                .map(|record| (asked(record), name(record), record.texts[0].answer.clone().unwrap_or_default()));
            join(given, records.iter().map(asked).collect(), &records)
        }
    };
    let answers = answers.in_file(predictions_path)?;
    let answered = records.iter().zip(&answers).filter_map(|(record, answer)| Some((record, answer.as_deref()?)));
    Ok(Scores::Answers(marking::mark(&answered.collect::<Vec<_>>()).0))
}

fn name(record: &Record) -> String {
    record.id.as_ref().map_or_else(|| record.image.name.clone(), Id::to_string)
}

/// The prediction for each record, whose key is in `keys`. A prediction is its key, its name and its text, and those
/// that share a key are taken in order. Only a record that is not scored may go without.
fn join<K: Hash + Eq>(
    predictions: impl Iterator<Item = (K, String, String)>,
    keys: Vec<K>,
    records: &[Record],
) -> Result<Vec<Option<String>>, String> {
    let mut waiting: HashMap<K, VecDeque<usize>> = HashMap::new();
    keys.into_iter().enumerate().for_each(|(index, key)| waiting.entry(key).or_default().push_back(index));
    let mut texts = vec![None; records.len()];
    for (key, name, text) in predictions {
        let places = waiting.get_mut(&key).ok_or_else(|| format!("{name} has no references"))?;
        texts[places.pop_front().ok_or_else(|| format!("{name} has more than one prediction"))?] = Some(text);
    }
    let mut missing = records.iter().zip(&texts).filter(|(record, text)| text.is_none() && is_scored(record));
    match missing.next() {
        Some((first, _)) => {
            Err(format!("{} of the references have no prediction, such as {}", 1 + missing.count(), name(first)))
        }
        None => Ok(texts),
    }
}

/// Each record's one prediction. The two files may be in different folders, so a prediction goes to the one
/// record whose path shares the longest ending with its own.
fn align(predictions: &[Record], records: &[Record]) -> Result<Vec<String>, String> {
    let mut by_ending: HashMap<&Path, Option<usize>> = HashMap::new();
    for (index, record) in records.iter().enumerate() {
        for ending in endings(&record.image.path) {
            by_ending.entry(ending).and_modify(|shared| *shared = None).or_insert(Some(index));
        }
    }
    let mut given = Vec::new();
    for Record { image, texts, .. } in predictions {
        let index = endings(&image.path)
            .find_map(|ending| by_ending.get(ending))
            .ok_or_else(|| format!("{} has no references", image.name))?
            .ok_or_else(|| format!("{} fits several reference images; give more of its path", image.name))?;
        let captions = texts.iter().map(|text| text.text.clone()).chain(texts.is_empty().then(String::new));
        given.extend(captions.map(|caption| (index, image.name.clone(), caption)));
    }
    Ok(join(given.into_iter(), (0..records.len()).collect(), records)?.into_iter().flatten().collect())
}

/// The whole path first, and its file name last.
fn endings(path: &Path) -> impl Iterator<Item = &Path> {
    let shorter = std::iter::successors(Some(path), |path| path.strip_prefix(path.components().next()?).ok());
    shorter.filter(|ending| !ending.as_os_str().is_empty())
}

#[cfg(test)]
mod tests {
    use limn_data::ImageRef;

    use super::*;

    /// Each path is also its record's caption.
    fn aligned(predictions: &[&str], references: &[&str]) -> Result<Vec<String>, String> {
        let record = |path: &&str| Record {
            texts: vec![crate::testing::text(path, "caption")],
            ..Record::unlabelled(ImageRef { name: path.to_string(), path: path.into() })
        };
        align(&predictions.iter().map(record).collect::<Vec<_>>(), &references.iter().map(record).collect::<Vec<_>>())
    }

    #[test]
    fn predictions_find_their_images_from_another_folder_and_in_any_order() {
        let captions =
            aligned(&["/out/b/1.jpg", "/out/2.jpg", "/out/a/1.jpg"], &["/in/a/1.jpg", "/in/b/1.jpg", "/in/b/2.jpg"]);
        assert_eq!(captions.unwrap(), ["/out/a/1.jpg", "/out/b/1.jpg", "/out/2.jpg"]);
    }

    #[test]
    fn missing_repeated_unknown_and_ambiguous_predictions_are_refused() {
        for (predictions, expected) in [
            (&["/a/1.jpg"][..], "1 of the references have no prediction"),
            (&["/a/1.jpg", "/a/1.jpg"], "more than one"),
            (&["/a/2.jpg"], "has no references"),
            (&["/c/1.jpg"], "fits several"),
        ] {
            assert!(aligned(predictions, &["/a/1.jpg", "/b/1.jpg"]).unwrap_err().contains(expected));
        }
    }
}
