//! Every setting of a run, as one typed TOML. `recipes/default.toml` holds and explains each key.

use std::fs;
use std::ops::RangeBounds;
use std::path::Path;

use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use crate::coherence::{self, Signal};
use crate::error::{Error, InFile, Result};
use crate::features::SKETCH;
use crate::generate::Decoding;
use crate::model::Architecture;
use crate::objective::pretrain;
use crate::train::Schedule;

const DEFAULT: &str = include_str!("../recipes/default.toml");
const PRESETS: [(&str, &str); 3] = [
    ("default", ""),
    ("codistill-paper", include_str!("../recipes/codistill-paper.toml")),
    ("demo", include_str!("../recipes/demo.toml")),
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub seed: u64,
    pub features: Features,
    pub text: Text,
    pub model: Architecture,
    pub train: Schedule,
    pub objective: pretrain::Settings,
    pub decode: Decoding,
    pub coherence: coherence::Settings,
    pub codistill: Codistillation,
    pub self_train: SelfTraining,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Features {
    pub extractor: String,
    pub grid: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Text {
    pub pieces: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Codistillation {
    pub rounds: usize,
    pub diversity: bool,
    pub labelled_share: f64,
    pub own_flag: bool,
    pub distill_weight: f64,
    pub prefix: Prefix,
    pub student_epochs: usize,
    pub teacher_epochs: usize,
    pub learning_rate: f64,
}

/// The words that both models are given when their predictions are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Prefix {
    /// The frozen model's caption.
    Caption,
    /// The data's text.
    Label,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SelfTraining {
    pub rounds: usize,
    pub captions: usize,
    pub dense: usize,
    pub epochs: usize,
    pub learning_rate: f64,
    pub labelled_share: f64,
    pub region_mask: f64,
    pub decode: Decoding,
}

impl Recipe {
    /// The default recipe, changed by a preset or TOML file and then by each `KEY=VALUE`.
    pub fn load(name_or_file: &str, settings: &[String]) -> Result<Self> {
        let path = Path::new(name_or_file);
        match PRESETS.iter().find(|(name, _)| *name == name_or_file) {
            Some((name, text)) => Self::resolve(name, text, settings),
            None if path.exists() => Self::resolve(name_or_file, &fs::read_to_string(path).in_file(path)?, settings),
            None => {
                let names = PRESETS.map(|(name, _)| name).join(", ");
                Err(Error::Usage(format!("the recipe {name_or_file} is neither a file nor one of: {names}")))
            }
        }
    }

    pub fn read(path: &Path) -> Result<Self> {
        Self::resolve(&path.display().to_string(), &fs::read_to_string(path).in_file(path)?, &[])
    }

    fn resolve(name: &str, changes: &str, settings: &[String]) -> Result<Self> {
        let in_recipe = |problem: String| Error::Usage(format!("recipe {name}: {problem}"));
        let mut table: Table = DEFAULT.parse().expect("the default recipe is TOML");
        let changes = changes.parse().map_err(|error: toml::de::Error| in_recipe(error.to_string()))?;
        overlay(&mut table, changes, "").map_err(in_recipe)?;
        for setting in settings {
            let in_setting = |problem: String| Error::Usage(format!("--set {setting}: {problem}"));
            overlay(&mut table, parse_setting(setting).map_err(in_setting)?, "").map_err(in_setting)?;
        }
        let recipe: Self = table.try_into().map_err(|error: toml::de::Error| {
            Error::Usage(format!("recipe: {}", error.to_string().trim().replace('\n', " ")))
        })?;
        recipe.check()?;
        Ok(recipe)
    }

    pub fn to_toml(&self) -> String {
        toml::to_string(self).expect("a recipe has only TOML's types")
    }

    fn check(&self) -> Result<()> {
        let Self { features, model, train, objective, codistill, self_train, .. } = self;
        within("seed", self.seed, ..=i64::MAX as u64)?;
        for (key, size, largest) in [
            ("features.grid", features.grid, 32),
            ("model.width", model.width, 1 << 13),
            ("model.heads", model.heads, model.width),
            ("model.inner", model.inner, 1 << 15),
            ("model.cross_layers", model.cross_layers, 100),
            ("model.object_codes", model.object_codes, 1 << 14),
            ("model.attribute_codes", model.attribute_codes, 1 << 14),
            ("train.epochs", train.epochs, 1 << 20),
            ("train.batch_size", train.batch_size, 1 << 16),
            ("train.texts_per_image", train.texts_per_image, 1 << 16),
            ("train.validations", train.validations, 1 << 20),
            ("codistill.rounds", codistill.rounds, 1000),
            ("codistill.student_epochs", codistill.student_epochs, 1 << 20),
            ("codistill.teacher_epochs", codistill.teacher_epochs, 1 << 20),
            ("self_train.captions", self_train.captions, Decoding::MOST),
            ("self_train.epochs", self_train.epochs, 1 << 20),
        ] {
            within(key, size, 1..=largest)?;
        }
        within("model.text_layers", model.text_layers, 0..=100)?;
        within("model.region_layers", model.region_layers, 0..=100)?;
        within("model.max_tokens", model.max_tokens, 4..=4096)?;
        within("self_train.dense", self_train.dense, 0..=Decoding::MOST)?;
        for (key, share) in [
            ("model.dropout", model.dropout),
            ("model.feature_dropout", model.feature_dropout),
            ("train.warmup", train.warmup),
            ("objective.label_smoothing", objective.label_smoothing),
            ("objective.word_mask", objective.word_mask),
            ("objective.region_mask", objective.region_mask),
            ("objective.mismatch", objective.mismatch),
            ("codistill.labelled_share", codistill.labelled_share),
            ("self_train.region_mask", self_train.region_mask),
            ("self_train.labelled_share", self_train.labelled_share),
        ] {
            within(key, share, 0.0..=0.99)?;
        }
        within("objective.two_way_share", objective.two_way_share, 0.0..=1.0)?;
        let weights = &objective.weights;
        for (key, amount) in [
            ("train.learning_rate", train.learning_rate),
            ("train.weight_decay", train.weight_decay),
            ("codistill.learning_rate", codistill.learning_rate),
            ("codistill.distill_weight", codistill.distill_weight),
            ("self_train.learning_rate", self_train.learning_rate),
            ("objective.weights.masked_words", weights.masked_words),
            ("objective.weights.matching", weights.matching),
            ("objective.weights.answer", weights.answer),
            ("objective.weights.objects", weights.objects),
            ("objective.weights.attributes", weights.attributes),
            ("objective.weights.features", weights.features),
        ] {
            within(key, amount, 0.0..=1000.0)?;
        }
        within("train.clip_norm", train.clip_norm, 1e-6..)?;
        if !model.width.is_multiple_of(model.heads) {
            return Err(Error::Usage(format!(
                "model.heads ({}) must divide model.width ({})",
                model.heads, model.width
            )));
        }
        check_decoding("decode.", &self.decode)?;
        check_decoding("self_train.decode.", &self_train.decode)
    }

    /// Kept apart from the other checks, as only noisy text needs a coherence that fits the features.
    pub(crate) fn check_coherence(&self) -> Result<()> {
        let coherence::Settings { signals, calibrate, .. } = &self.coherence;
        let problem = if signals.is_empty() {
            "coherence.signals is empty"
        } else if signals.contains(&Signal::Siglip) && self.features.extractor == SKETCH {
            "the siglip signal needs SigLIP features; set coherence.signals=[\"likelihood\"]"
        } else if !calibrate && !matches!(signals[..], [Signal::Bert | Signal::Minilm]) {
            "coherence.calibrate=false needs one signal that is a cosine of two texts: bert or minilm"
        } else {
            return Ok(());
        };
        Err(Error::Usage(problem.into()))
    }
}

pub(crate) fn check_decoding(prefix: &str, decoding: &Decoding) -> Result<()> {
    within(&format!("{prefix}beam"), decoding.beam, 1..=Decoding::MOST)?;
    within(&format!("{prefix}top_k"), decoding.top_k, 0..=Decoding::MOST)?;
    within(&format!("{prefix}region_mask"), decoding.region_mask, 0.0..=0.99)?;
    within(&format!("{prefix}length_penalty"), decoding.length_penalty, 0.0..=10.0)
}

pub(crate) fn within<T: PartialOrd + std::fmt::Debug>(
    key: &str,
    value: T,
    range: impl RangeBounds<T> + std::fmt::Debug,
) -> Result<()> {
    if range.contains(&value) {
        Ok(())
    } else {
        Err(Error::Usage(format!("{key} is {value:?} and must be in {range:?}")))
    }
}

/// `a.b=1` as the table `{a = {b = 1}}`. A value that is not TOML is a string.
fn parse_setting(setting: &str) -> Result<Table, String> {
    let (path, text) = setting.split_once('=').ok_or("expected KEY=VALUE")?;
    let mut value = text.trim().parse().unwrap_or_else(|_| Value::from(text));
    let mut table = Table::new();
    for key in path.trim().rsplit('.') {
        table = Table::from_iter([(key.to_owned(), value)]);
        value = Value::Table(table.clone());
    }
    Ok(table)
}

/// Replaces values of `base`. It has every key, so any other is a mistake.
fn overlay(base: &mut Table, changes: Table, prefix: &str) -> Result<(), String> {
    for (key, value) in changes {
        let known = base.keys().map(|key| format!("{prefix}{key}")).collect::<Vec<_>>().join(", ");
        match (base.get_mut(&key), value) {
            (None, _) => return Err(format!("unknown key {prefix}{key}; the keys here are {known}")),
            (Some(Value::Table(base)), Value::Table(changes)) => overlay(base, changes, &format!("{prefix}{key}."))?,
            (Some(Value::Float(old)), Value::Integer(new)) => *old = new as f64,
            (Some(old), new) if old.same_type(&new) => *old = new,
            (Some(old), new) => {
                return Err(format!("{prefix}{key} takes a value of type {}, not {new}", old.type_str()));
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(setting: &str) -> Result<Recipe> {
        Recipe::load("default", &[setting.to_owned()])
    }

    #[test]
    fn the_default_file_has_exactly_the_typed_keys() {
        assert_eq!(with("seed=0").unwrap().to_toml().parse::<Table>().unwrap(), DEFAULT.parse::<Table>().unwrap());
    }

    #[test]
    fn every_preset_loads_and_a_resolved_recipe_reads_back() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (name, _) in PRESETS {
            let recipe = Recipe::load(name, &[]).unwrap();
            fs::write(&file, format!("\u{feff}{}", recipe.to_toml().replace('\n', "\r\n"))).unwrap();
            assert_eq!(Recipe::load(file.path().to_str().unwrap(), &[]).unwrap(), recipe);
        }
    }

    #[test]
    fn settings_take_numbers_and_bare_strings() {
        assert_eq!(with("self_train.decode.top_k=5").unwrap().self_train.decode.top_k, 5);
        assert_eq!(with("train.weight_decay=0").unwrap().train.weight_decay, 0.0);
        assert_eq!(with("features.extractor=models/siglip").unwrap().features.extractor, "models/siglip");
    }

    #[test]
    fn mistakes_name_their_key() {
        for (setting, expected) in [
            ("train.epoch=3", "unknown key train.epoch;"),
            ("train.epochs=many", "train.epochs takes a value of type integer"),
            ("train.epochs=-1", "train.epochs"),
            ("train=3", "train takes a value of type table"),
            ("model.dropout=1.0", "model.dropout is 1.0"),
            ("model.dropout=nan", "model.dropout is NaN"),
            ("model.heads=3", "must divide"),
            ("model.norm=middle", "model.norm"),
            ("seed", "KEY=VALUE"),
        ] {
            let message = with(setting).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
