//! Everything that a stage needs to go on after an epoch. Random streams are named by step, so none is stored.

use std::path::Path;

use limn_engine::{AdamW, Params};
use serde::{Deserialize, Serialize};

use crate::error::{Error, InFile, Result};
use crate::nn::weights::{WeightFile, serialize};

const FORMAT: u32 = 1;
const NOTE: &str = "progress";
const PREFIXES: [&str; 4] = ["weights.", "best.", "first_moments.", "second_moments."];

#[derive(Serialize, Deserialize)]
struct Progress {
    format: u32,
    epochs_done: usize,
    steps: u64,
    best_score: Option<f64>,
}

pub struct State {
    pub epochs_done: usize,
    pub optimiser: AdamW,
    pub best: Params,
    pub best_score: Option<f64>,
}

impl State {
    /// The state saved at `path`, whose weights replace `params`; or a fresh one if there is no such file.
    pub fn resume(path: &Path, params: &mut Params) -> Result<Self> {
        let mut state = Self { epochs_done: 0, optimiser: AdamW::new(params), best: params.clone(), best_score: None };
        if !path.exists() {
            return Ok(state);
        }
        let file = WeightFile::open(path)?;
        let progress: Progress = serde_json::from_str(file.note(NOTE).unwrap_or_default()).in_file(path)?;
        if progress.format != FORMAT {
            return Err(Error::file(path, format!("it has format {}; upgrade limn", progress.format)));
        }
        let AdamW { first_moments, second_moments, .. } = &mut state.optimiser;
        for (prefix, params) in PREFIXES.into_iter().zip([params, &mut state.best, first_moments, second_moments]) {
            file.load_saved(prefix, params)?;
        }
        state.optimiser.steps = progress.steps;
        Ok(Self { epochs_done: progress.epochs_done, best_score: progress.best_score, ..state })
    }

    pub fn save(&self, path: &Path, params: &Params) -> Result<()> {
        let AdamW { steps, first_moments, second_moments } = &self.optimiser;
        let progress =
            Progress { format: FORMAT, epochs_done: self.epochs_done, steps: *steps, best_score: self.best_score };
        let groups: Vec<_> = PREFIXES.into_iter().zip([params, &self.best, first_moments, second_moments]).collect();
        let note = serde_json::to_string(&progress).in_file(path)?;
        Ok(limn_data::write_atomic(path, &serialize(&groups, Some((NOTE, note))))?)
    }
}
