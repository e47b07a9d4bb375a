//! How a model's captions or answers are scored.

use std::fmt;

use limn_data::Record;
use limn_metrics::{Fluency, References};
use serde::{Deserialize, Serialize};

use super::ask::AnswerLine;
use super::caption::CaptionLine;
use super::marking::{self, Accuracy};
use super::photos::Photo;
use super::training_data::TrainingData;
use crate::context::Context;
use crate::objective::answer::Answering;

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
    /// Also gives each image's CIDEr.
    pub(super) fn of(references: &References, captions: &[&str]) -> (Self, Vec<f64>) {
        let (scores, fluency) = rayon::join(|| references.score(captions), || Fluency::of(captions));
        let [bleu1, bleu2, bleu3, bleu4] = scores.bleu;
        let count = captions.len();
        (
            Self { count, bleu1, bleu2, bleu3, bleu4, rouge_l: scores.rouge_l, cider: scores.cider, fluency },
            scores.cider_per_image,
        )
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
    let references = References::new(&texts);
    if references.is_by_character() {
        context.note("the references have no spaces between their words, so they are scored by characters");
    }
    references
}

/// Those of captions, or of answers.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Scores {
    Captions(Evaluation),
    Answers(Accuracy),
}

/// The one figure that stages are chosen by.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Score {
    Cider(f64),
    Accuracy(f64),
}

impl Scores {
    pub(super) fn score(&self) -> Score {
        match self {
            Self::Captions(scores) => Score::Cider(scores.cider),
            Self::Answers(scores) => Score::Accuracy(scores.accuracy),
        }
    }
}

impl Score {
    pub fn name(self) -> &'static str {
        if matches!(self, Self::Cider(_)) { "CIDEr" } else { "accuracy" }
    }

    pub fn value(self) -> f64 {
        let (Self::Cider(value) | Self::Accuracy(value)) = self;
        value
    }
}

impl fmt::Display for Score {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {:.1}", self.name(), self.value())
    }
}

/// A line of a stage's `validation.jsonl`.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Line {
    Caption(CaptionLine),
    Answer(AnswerLine),
}

impl Line {
    pub fn image(&self) -> &str {
        let (Self::Caption(CaptionLine { image, .. }) | Self::Answer(AnswerLine { image, .. })) = self;
        image
    }
}

/// What a run's stages are validated by.
pub(super) enum Exam<'a> {
    Captions(Box<References>),
    Answers(Box<Answering<'a>>),
}

impl Exam<'_> {
    pub fn of_captions(context: &Context, data: &TrainingData) -> Self {
        Self::Captions(references(context, data.validation.iter().map(|photo| &photo.record), &data.style).into())
    }

    /// The scores of a line for each validation photo, and each scored item's own.
    pub fn mark(&self, validation: &[Photo], lines: &[Line]) -> (Scores, Vec<f64>) {
        let texts = lines.iter().map(|line| match line {
            Line::Caption(line) => line.caption.as_str(),
            Line::Answer(line) => line.answer.as_str(),
        });
        if let Self::Captions(references) = self {
            let (scores, each) = Evaluation::of(references, &texts.collect::<Vec<_>>());
            return (Scores::Captions(scores), each);
        }
        let (scores, each) =
            marking::mark(&validation.iter().map(|photo| &photo.record).zip(texts).collect::<Vec<_>>());
        (Scores::Answers(scores), each)
    }
}
