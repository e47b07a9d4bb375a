//! A model on disk: `model.safetensors`, and `model.json` with everything else.

use std::fs;
use std::path::Path;

use limn_data::ContentKey;
use serde::{Deserialize, Serialize};

use super::captioner::Model;
use super::ucm::Architecture;
use crate::error::{Error, InFile, Result};
use crate::features::ExtractorSpec;
use crate::files::{read_versioned, write_json};
use crate::nn::builder::Builder;
use crate::nn::weights::{WeightFile, serialize};
use crate::text::Vocabulary;

const FORMAT: u32 = 1;
const CARD: &str = "model.json";
const WEIGHTS: &str = "model.safetensors";
const STATISTICS: &str = "statistics.";

#[derive(Serialize, Deserialize)]
struct Card {
    format: u32,
    weights_hash: ContentKey,
    architecture: Architecture,
    extractor: ExtractorSpec,
    vocabulary: Vocabulary,
}

impl Model {
    pub fn save(&self, folder: &Path) -> Result<()> {
        let weights = serialize(&[("", &self.params), (STATISTICS, &self.statistics.values)], None);
        limn_data::write_atomic(&folder.join(WEIGHTS), &weights)?;
        let card = Card {
            format: FORMAT,
            weights_hash: ContentKey::of(&weights),
            architecture: self.architecture.clone(),
            extractor: self.extractor.clone(),
            vocabulary: self.vocabulary.clone(),
        };
        write_json(&folder.join(CARD), &card)
    }

    /// The card is written last, so a folder that has it holds a whole model.
    pub fn is_saved(folder: &Path) -> bool {
        folder.join(CARD).exists()
    }

    pub fn load(folder: &Path) -> Result<Self> {
        let card: Card = read_versioned(&folder.join(CARD), FORMAT)?;
        let path = folder.join(WEIGHTS);
        if ContentKey::of(&fs::read(&path).in_file(&path)?) != card.weights_hash {
            return Err(Error::file(&path, format!("it is damaged: its hash differs from the one in {CARD}")));
        }
        let mut model = Self::build(Builder::default(), card.architecture, card.vocabulary, card.extractor);
        let file = WeightFile::open(&path)?;
        file.load_saved("", &mut model.params)?;
        file.load_saved(STATISTICS, &mut model.statistics.values)?;
        Ok(model)
    }
}
