//! A model on disk: `model.safetensors`, and `model.json` with everything else.

use std::path::Path;

use limn_data::ContentKey;
use serde::{Deserialize, Serialize};

use super::answer_fit::AnswerFit;
use super::architecture::Architecture;
use super::captioner::Model;
use super::question_head::QuestionEncoder;
use crate::error::{Error, Result};
use crate::features::ExtractorSpec;
use crate::files::{read_versioned, write_checked};
use crate::nn::builder::Builder;
use crate::nn::weights::{self, WeightFile};
use crate::text::Vocabulary;

const FORMAT: u32 = 1;
pub(super) const CARD: &str = "model.json";
pub(super) const WEIGHTS: &str = "model.safetensors";
const STATISTICS: &str = "statistics.";
const ANSWER_FIT: &str = "answers.";

#[derive(Serialize, Deserialize)]
struct Card {
    format: u32,
    weights_hash: ContentKey,
    architecture: Architecture,
    pair_head: bool,
    answer_fit: bool,
    question_encoder: Option<QuestionEncoder>,
    extractor: ExtractorSpec,
    vocabulary: Vocabulary,
}

pub(super) fn check_weights(folder: &Path, hash: ContentKey) -> Result<()> {
    let damaged =
        || Error::file(&folder.join(WEIGHTS), format!("it is damaged: its hash differs from the one in {CARD}"));
    if Model::weights_hash(folder)? == hash { Ok(()) } else { Err(damaged()) }
}

impl Model {
    pub fn save(&self, folder: &Path) -> Result<()> {
        let mut groups = vec![("", &self.params), (STATISTICS, &self.statistics.values)];
        groups.extend(self.answer_fit.as_ref().map(|fit| (ANSWER_FIT, &fit.values)));
        weights::save(&folder.join(WEIGHTS), &groups, None)?;
        let card = Card {
            format: FORMAT,
            weights_hash: Self::weights_hash(folder)?,
            architecture: self.architecture.clone(),
            pair_head: self.judges_pairs(),
            answer_fit: self.answer_fit.is_some(),
            question_encoder: self.question_head.as_ref().map(|head| head.encoder.clone()),
            extractor: self.extractor.clone(),
            vocabulary: self.vocabulary.clone(),
        };
        write_checked(&folder.join(CARD), &card)
    }

    pub fn weights_hash(folder: &Path) -> Result<ContentKey> {
        Ok(ContentKey::of_file(&folder.join(WEIGHTS))?)
    }

    /// The card is written last, so a folder that has it holds a whole model.
    pub fn is_saved(folder: &Path) -> bool {
        folder.join(CARD).exists()
    }

    pub fn load(folder: &Path) -> Result<Self> {
        let card: Card = read_versioned(&folder.join(CARD), FORMAT)?;
        check_weights(folder, card.weights_hash)?;
        let mut model = Self::build(Builder::default(), card.architecture, card.vocabulary, card.extractor);
        if card.pair_head {
            model.add_pair_head(0);
        }
        if let Some(encoder) = card.question_encoder {
            model.add_question_head(encoder, 0);
        }
        let file = WeightFile::open(&folder.join(WEIGHTS))?;
        file.load_saved("", &mut model.params)?;
        file.load_saved(STATISTICS, &mut model.statistics.values)?;
        if card.answer_fit {
            let fit = AnswerFit::zeros(&model);
            file.load_saved(ANSWER_FIT, &mut model.answer_fit.insert(fit).values)?;
        }
        Ok(model)
    }
}
