//! Every setting of a run, as one typed TOML. `recipes/default.toml` holds and explains each key.

mod check;
mod finetuning;
mod overlay;

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use toml::Table;

pub(crate) use self::check::{check_decoding, within};
pub use self::finetuning::{Finetuning, Task, TaskSchedule};
use self::overlay::{overlay, parse_setting};
use crate::error::{Error, InFile, Result};
use crate::generate::Decoding;
use crate::model::Architecture;
use crate::objective::pretrain;
use crate::train::Schedule;
use crate::{coherence, features};

const DEFAULT: &str = include_str!("../../recipes/default.toml");
const QUICK: &str = include_str!("../../recipes/quick.toml");
const PRESETS: [(&str, &[&str]); 5] = [
    ("default", &[]),
    ("quick", &[QUICK]),
    ("ucm-paper", &[QUICK, include_str!("../../recipes/ucm-paper.toml")]),
    ("codistill-paper", &[QUICK, include_str!("../../recipes/codistill-paper.toml")]),
    ("demo", &[QUICK, include_str!("../../recipes/demo.toml")]),
];

/// Every setting of a run. `recipes/default.toml` explains each key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub seed: u64,
    pub start_from: String,
    pub keep_near_copies: bool,
    pub features: features::Settings,
    pub text: Text,
    pub model: Architecture,
    pub train: Schedule,
    pub objective: pretrain::Settings,
    pub decode: Decoding,
    pub coherence: coherence::Settings,
    pub codistill: Codistillation,
    pub self_train: SelfTraining,
    pub mentor: Mentoring,
    pub scst: SelfCritique,
    pub finetune: Finetuning,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Text {
    pub pieces: String,
    pub all_pieces: bool,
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
    pub build_on: BuildOn,
    pub min_confidence: f64,
    pub captions: usize,
    pub dense: usize,
    pub consensus: usize,
    pub epochs: usize,
    pub learning_rate: f64,
    pub labelled_share: f64,
    pub region_mask: f64,
    pub decode: Decoding,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mentoring {
    pub model: String,
    pub prompt: String,
    pub epochs: usize,
    pub batch_size: usize,
    pub learning_rate: f64,
    pub most_clean: usize,
    pub ample_clean: usize,
    pub most_believed: usize,
    pub most_labelled: usize,
    pub samples: usize,
    pub top_k: usize,
    pub captions: usize,
    pub student_epochs: usize,
    pub labelled_share: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SelfCritique {
    pub most_images: usize,
    pub epochs: usize,
    pub learning_rate: f64,
}

/// The stage that writes a round's labels and is trained on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BuildOn {
    Best,
    Last,
}

impl Recipe {
    /// The default recipe, changed by a preset or TOML file and then by each `KEY=VALUE`.
    pub fn load(name_or_file: &str, settings: &[String]) -> Result<Self> {
        Self::resolve(DEFAULT, name_or_file, &changes_in(name_or_file)?, settings)
    }

    /// This recipe, changed in the same way.
    pub fn changed(&self, name_or_file: &str, settings: &[String]) -> Result<Self> {
        Self::resolve(&self.to_toml(), name_or_file, &changes_in(name_or_file)?, settings)
    }

    /// A run's recipe. What it lacks is as in `quick`, so a run does not gain stages that it did not begin with.
    pub fn read(path: &Path) -> Result<Self> {
        Self::resolve(
            DEFAULT,
            &path.display().to_string(),
            &[QUICK.into(), fs::read_to_string(path).in_file(path)?],
            &[],
        )
    }

    /// Whether a run's stored recipe is this one, in every key that it has. A run then resumes as it began.
    pub(crate) fn is_stored_in(&self, path: &Path) -> Result<bool> {
        let stored = fs::read_to_string(path).in_file(path)?;
        Ok(Self::resolve(&self.to_toml(), &path.display().to_string(), &[stored], &[])? == *self)
    }

    fn resolve(base: &str, name: &str, changes: &[String], settings: &[String]) -> Result<Self> {
        let in_recipe = |problem: String| Error::Usage(format!("recipe {name}: {problem}"));
        let mut table: Table = base.parse().expect("a resolved recipe is TOML");
        for changes in changes {
            let changes = changes.parse().map_err(|error: toml::de::Error| in_recipe(error.to_string()))?;
            overlay(&mut table, changes, "").map_err(in_recipe)?;
        }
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
}

fn changes_in(name_or_file: &str) -> Result<Vec<String>> {
    let path = Path::new(name_or_file);
    match PRESETS.iter().find(|(name, _)| *name == name_or_file) {
        Some((_, texts)) => Ok(texts.iter().map(|&text| text.into()).collect()),
        None if path.exists() => Ok(vec![fs::read_to_string(path).in_file(path)?]),
        None => {
            let names = PRESETS.map(|(name, _)| name).join(", ");
            Err(Error::Usage(format!("the recipe {name_or_file} is neither a file nor one of: {names}")))
        }
    }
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
    fn the_ucm_papers_recipe_has_its_published_settings() {
        let Recipe { model, train, objective, self_train, .. } = Recipe::load("ucm-paper", &[]).unwrap();
        assert_eq!([model.text_layers, model.region_layers, model.cross_layers, model.width], [9, 5, 5, 768]);
        assert_eq!((train.learning_rate, train.batch_size, train.epochs, train.warmup), (5e-5, 256, 10, 0.1));
        assert_eq!([objective.word_mask, objective.region_mask, objective.mismatch], [0.15, 0.15, 0.5]);
        assert_eq!([self_train.rounds, self_train.captions, self_train.dense, self_train.decode.top_k], [2, 5, 10, 5]);
        assert_eq!([self_train.min_confidence, self_train.decode.region_mask], [0.3, 0.5]);
        assert!(model.regions_read_text && (self_train.epochs, self_train.learning_rate) == (10, 5e-5));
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
