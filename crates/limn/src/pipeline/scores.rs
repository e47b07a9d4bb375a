//! Captions' scores as limn reports them, and `limn score`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use limn_data::Record;
use limn_metrics::{Fluency, References};
use serde::{Deserialize, Serialize};

use super::photos::{self, main_style, merge};
use crate::context::Context;
use crate::error::{Error, Result};

/// Below this many images, CIDEr's word weights are too rough to compare with other sets'.
const FEW_IMAGES: usize = 30;

/// Scores are x 100, as papers print them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evaluation {
    pub count: usize,
    pub bleu1: f64,
    pub bleu2: f64,
    pub bleu3: f64,
    pub bleu4: f64,
    pub rouge_l: f64,
    pub cider: f64,
    #[serde(flatten)]
    pub fluency: Fluency,
}

impl Evaluation {
    pub(super) fn of(references: &References, captions: &[String]) -> Self {
        let scores = references.score(captions);
        let [bleu1, bleu2, bleu3, bleu4] = scores.bleu;
        let (count, fluency) = (captions.len(), Fluency::of(captions));
        Self { count, bleu1, bleu2, bleu3, bleu4, rouge_l: scores.rouge_l, cider: scores.cider, fluency }
    }
}

/// The records' texts in `style`, which each of them must have.
pub(super) fn references<'a>(context: &Context, records: impl Iterator<Item = &'a Record>, style: &str) -> References {
    let in_style =
        |record: &'a Record| record.texts.iter().filter(|text| text.style == style).map(|text| &text.text).collect();
    let texts: Vec<Vec<&String>> = records.map(in_style).collect();
    if texts.len() < FEW_IMAGES {
        context.note(format!("CIDEr weighs words by the scored set, so it says little on {} images", texts.len()));
    }
    References::new(&texts)
}

/// Scores one prediction for each image of `sources` that has a text in the predictions' style. No image is opened.
pub fn score(context: &Context, predictions_path: &Path, sources: &[PathBuf]) -> Result<Evaluation> {
    // A skipped line would change the score, so here it is an error.
    let read = |path: &Path| match photos::read(context, path)? {
        contents if contents.rejected.is_empty() => Ok(contents.items),
        contents => Err(Error::Input(contents.rejected[0].to_string())),
    };
    let predictions = read(predictions_path)?;
    let style = main_style(predictions.iter().flat_map(|record| &record.texts))
        .ok_or_else(|| Error::file(predictions_path, "it has no captions"))?;
    let records = sources.iter().map(|path| read(path)).collect::<Result<Vec<_>>>()?.into_iter().flatten();
    let mut records =
        merge(records, |record| record.image.path.clone(), |first, later| first.texts.extend(later.texts));
    records.retain(|record| record.texts.iter().any(|text| text.style == style));
    if records.is_empty() {
        return Err(Error::Input(format!("the references have no text in the predictions' style, {style}")));
    }
    let captions = align(&predictions, &records).map_err(|reason| Error::file(predictions_path, reason))?;
    Ok(Evaluation::of(&references(context, records.iter(), &style), &captions))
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
    let mut captions = vec![None; records.len()];
    for Record { image, texts, .. } in predictions {
        let index = endings(&image.path)
            .find_map(|ending| by_ending.get(ending))
            .ok_or_else(|| format!("{} has no references", image.name))?
            .ok_or_else(|| format!("{} fits several reference images; give more of its path", image.name))?;
        let caption = texts.first().map_or("", |text| &text.text).to_owned();
        if captions[index].replace(caption).is_some() || texts.len() > 1 {
            return Err(format!("{} has more than one prediction", image.name));
        }
    }
    let missing = captions.iter().filter(|caption| caption.is_none()).count();
    let complete = captions.into_iter().zip(records).map(|(caption, record)| {
        caption.ok_or_else(|| {
            format!("{missing} of the references' images have no prediction, such as {}", record.image.name)
        })
    });
    complete.collect()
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
            image: ImageRef { name: path.to_string(), path: path.into() },
            id: None,
            texts: vec![crate::testing::text(path, "caption")],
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
            (&["/a/1.jpg"][..], "1 of the references' images have no prediction"),
            (&["/a/1.jpg", "/a/1.jpg"], "more than one"),
            (&["/a/2.jpg"], "has no references"),
            (&["/c/1.jpg"], "fits several"),
        ] {
            assert!(aligned(predictions, &["/a/1.jpg", "/b/1.jpg"]).unwrap_err().contains(expected));
        }
    }
}
