//! Unit vectors of texts from a pretrained encoder. Each distinct text is embedded once, then cached.

use std::collections::HashSet;
use std::fs;

use limn_data::ContentKey;
use limn_engine::Device;
use rayon::prelude::*;
use tokenizers::{Tokenizer, TruncationParams};

use super::cache::Cache;
use crate::context::Context;
use crate::error::{Error, InFile, Result};
use crate::nn::weights::WeightFile;
use crate::pretrained::bert::{Bert, BertConfig};
use crate::pretrained::hub;
use crate::pretrained::siglip::{SiglipConfig, TextTower, TowerConfig};

/// Token rows in one forward pass, for each thread.
const ROWS_PER_THREAD: usize = 384;
/// Each write waits for the disk.
const TEXTS_PER_WRITE: usize = 1024;
/// Where sentence-transformers cuts MiniLM's input.
const MOST_BERT_TOKENS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextModel {
    /// SigLIP's text tower, whose vectors are comparable with its images'.
    Siglip,
    /// A BERT's `[CLS]` state.
    BertFirst,
    /// The mean of a BERT's states, as MiniLM is used.
    BertMean,
}

enum Config {
    Siglip(TowerConfig),
    Bert(BertConfig),
}

enum Encoder {
    Siglip(TextTower),
    Bert(Bert),
}

pub struct TextVectors {
    model: TextModel,
    config: Config,
    weights: WeightFile,
    tokenizer: Tokenizer,
    /// Loaded when the first text is not in the cache.
    encoder: Option<Encoder>,
    cache: Cache,
    pub identity: String,
    pub width: usize,
}

impl TextVectors {
    /// `source` is a hub name or a folder.
    pub fn open(context: &Context, model: TextModel, source: &str) -> Result<Self> {
        let config_path = hub::fetch(context, source, hub::CONFIG)?;
        let (config, prefix) = match model {
            TextModel::Siglip => (Config::Siglip(SiglipConfig::read(&config_path)?.text_config), TextTower::PREFIX),
            TextModel::BertFirst | TextModel::BertMean => (Config::Bert(BertConfig::read(&config_path)?), ""),
        };
        let (width, max_length, table_rows) = match &config {
            Config::Siglip(tower) => (tower.hidden_size, tower.max_position_embeddings, tower.vocab_size),
            Config::Bert(bert) => {
                (bert.hidden_size, bert.max_position_embeddings.min(MOST_BERT_TOKENS), bert.vocab_size)
            }
        };
        let path = hub::fetch(context, source, "tokenizer.json")?;
        let definition = fs::read(&path).in_file(&path)?;
        let mut tokenizer = Tokenizer::from_bytes(&definition).in_file(&path)?;
        tokenizer
            .with_padding(None)
            .with_truncation(Some(TruncationParams { max_length, ..Default::default() }))
            .in_file(&path)?;
        if tokenizer.get_vocab_size(false) > table_rows {
            return Err(Error::file(&path, "it has more tokens than the model beside it"));
        }
        let weights = WeightFile::open(&hub::fetch(context, source, hub::WEIGHTS)?)?;
        let identity = format!("text-1 {model:?} {} {}", weights.fingerprint(prefix)?, ContentKey::of(&definition));
        let cache = Cache::open(context, &identity, width, true)?;
        Ok(Self { model, config, weights, tokenizer, encoder: None, cache, identity, width })
    }

    pub fn weights(&self) -> &WeightFile {
        &self.weights
    }

    /// Forgets the last texts, and keeps the next ones off the disk.
    pub fn stay_in_memory(&mut self) {
        self.cache.stay_in_memory();
    }

    pub fn embed(&mut self, device: &Device, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let keys: Vec<ContentKey> = texts.iter().map(|text| ContentKey::of(text.as_bytes())).collect();
        let mut met = HashSet::new();
        let missing: Vec<usize> =
            (0..texts.len()).filter(|&at| met.insert(keys[at]) && !self.cache.contains(keys[at])).collect();
        for group in missing.chunks(TEXTS_PER_WRITE) {
            let tokens = group.par_iter().map(|&at| self.tokenize(texts[at])).collect::<Result<Vec<_>>>()?;
            let vectors = self.encode(device, &tokens)?;
            self.cache
                .append(&Vec::from_iter(group.iter().zip(&vectors).map(|(&at, vector)| (keys[at], &vector[..]))))?;
        }
        // Even fresh vectors are read from the cache, so that its rounding is the same on every run.
        let read = |key| {
            let mut vector = vec![0.0; self.width];
            self.cache.read(key, &mut vector)?;
            Ok(vector)
        };
        keys.into_iter().map(read).collect()
    }

    /// Whether most of the tokens of the text's words are real pieces, and neither unknown nor single bytes.
    pub fn can_read(&self, text: &str) -> bool {
        let is_lost = |token: &&String| ["<unk>", "[UNK]"].contains(&token.as_str()) || token.starts_with("<0x");
        let words = text.replace(|character: char| !character.is_alphabetic(), " ");
        self.tokenizer
            .encode(words, false)
            .is_ok_and(|encoding| 2 * encoding.get_tokens().iter().filter(is_lost).count() < encoding.len().max(1))
    }

    fn tokenize(&self, text: &str) -> Result<Vec<usize>> {
        // transformers removes all punctuation for SigLIP, where its tokenizer.json leaves "/", "<" and ">".
        let is_dropped = |mark: char| self.model == TextModel::Siglip && mark.is_ascii_punctuation();
        match self.tokenizer.encode_fast(text.replace(is_dropped, ""), true) {
            Ok(encoding) if !encoding.is_empty() => Ok(encoding.get_ids().iter().map(|&id| id as usize).collect()),
            _ => Err(Error::Input(format!("the text encoder's tokenizer cannot read {text:?}"))),
        }
    }

    fn encode(&mut self, device: &Device, texts: &[Vec<usize>]) -> Result<Vec<Vec<f32>>> {
        let encoder = match (&mut self.encoder, &self.config) {
            (Some(encoder), _) => encoder,
            (empty, Config::Siglip(tower)) => empty.insert(Encoder::Siglip(TextTower::load(tower, &self.weights)?)),
            (empty, Config::Bert(bert)) => empty.insert(Encoder::Bert(Bert::load(bert, &self.weights)?)),
        };
        let rows = match &self.config {
            Config::Siglip(tower) => tower.max_position_embeddings * texts.len(),
            Config::Bert(_) => texts.iter().map(Vec::len).sum(),
        };
        let batches = rows.div_ceil(ROWS_PER_THREAD).next_multiple_of(rayon::current_num_threads());
        let batches = texts.par_chunks(texts.len().div_ceil(batches)).with_max_len(1);
        Ok(batches.flat_map_iter(|texts| encoder.vectors(device, self.model, texts)).collect())
    }
}

impl Encoder {
    fn vectors(&self, device: &Device, model: TextModel, texts: &[Vec<usize>]) -> Vec<Vec<f32>> {
        let states = match self {
            Self::Siglip(tower) => tower.forward(device, texts),
            Self::Bert(bert) => bert.forward(device, texts),
        };
        let mut rows = states.values().chunks(states.cols());
        let vectors = texts.iter().map(|text| {
            let own: Vec<&[f32]> =
                rows.by_ref().take(if model == TextModel::Siglip { 1 } else { text.len() }).collect();
            let mut total = own[0].to_vec();
            for row in own[1..].iter().filter(|_| model == TextModel::BertMean) {
                total.iter_mut().zip(*row).for_each(|(total, value)| *total += value);
            }
            unit(total)
        });
        vectors.collect()
    }
}

fn unit(mut vector: Vec<f32>) -> Vec<f32> {
    let length = vector.iter().map(|value| value * value).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
    vector.iter_mut().for_each(|value| *value /= length);
    vector
}
