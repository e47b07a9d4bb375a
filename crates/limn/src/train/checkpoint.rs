//! Everything that a stage needs to go on after any step.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use limn_engine::{AdamW, Params};
use serde::{Deserialize, Serialize};

use crate::error::{Error, InFile, Result};
use crate::nn::weights::{self, WeightFile};

const FORMAT: u32 = 1;
const NOTE: &str = "progress";
const PREFIXES: [&str; 3] = ["weights.", "first_moments.", "second_moments."];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    format: u32,
    pub steps_done: usize,
    /// How far an unfinished epoch has drawn from its random stream, and its sum and count of each loss.
    pub random_position: u64,
    pub losses: BTreeMap<String, (f64, usize)>,
    /// The step and the validation score of the best weights so far.
    pub best: Option<(usize, f64)>,
}

pub struct State<'a> {
    path: &'a Path,
    pub progress: Progress,
    pub optimiser: AdamW,
    /// The best step that the checkpoint on disk knows of.
    saved_best: Option<usize>,
    /// Among ranks only one does, as all have the same state.
    writes: bool,
}

impl<'a> State<'a> {
    /// The state saved at `path`, whose weights replace `params`; or a fresh one if there is no such file.
    pub fn resume(path: &'a Path, params: &mut Params, writes: bool) -> Result<Self> {
        let mut optimiser = AdamW::new(params);
        if !path.exists() {
            return Ok(Self {
                path,
                progress: Progress { format: FORMAT, ..Progress::default() },
                optimiser,
                saved_best: None,
                writes,
            });
        }
        let file = WeightFile::open_checked(path)?;
        let progress: Progress = serde_json::from_str(file.note(NOTE).unwrap_or_default()).in_file(path)?;
        if progress.format != FORMAT {
            return Err(Error::file(path, format!("it has format {}; upgrade limn", progress.format)));
        }
        for (prefix, params) in
            PREFIXES.into_iter().zip([params, &mut optimiser.first_moments, &mut optimiser.second_moments])
        {
            file.load_saved(prefix, params)?;
        }
        optimiser.steps = progress.steps_done as u64;
        Ok(Self { path, saved_best: progress.best.map(|(step, _)| step), progress, optimiser, writes })
    }

    pub fn save(&mut self, params: &Params) -> Result<()> {
        if !self.writes {
            return Ok(());
        }
        let AdamW { first_moments, second_moments, .. } = &self.optimiser;
        let groups: Vec<_> = PREFIXES.into_iter().zip([params, first_moments, second_moments]).collect();
        weights::save(self.path, &groups, Some((NOTE, serde_json::to_string(&self.progress).in_file(self.path)?)))?;
        let superseded = std::mem::replace(&mut self.saved_best, self.progress.best.map(|(step, _)| step));
        self.forget(superseded)
    }

    /// Takes `params` as the best if they score no less than it. The best are kept on disk, as a large model's second
    /// copy would not fit in memory; the `last` weights need no keeping.
    pub fn offer(&mut self, params: &Params, score: f64, last: bool) -> Result<()> {
        // A tie goes to the later weights: a tiny validation set may score every epoch alike.
        if self.progress.best.is_some_and(|(_, best)| score < best) {
            return Ok(());
        }
        let step = self.progress.steps_done;
        if !last && self.writes {
            weights::save(&self.best_path(step), &[("", params)], Some(("score", score.to_string())))?;
        }
        let superseded = self.progress.best.replace((step, score));
        self.forget(superseded.map(|(step, _)| step))
    }

    pub fn restore_best(&self, params: &mut Params) -> Result<()> {
        match self.progress.best.filter(|&(step, _)| step != self.progress.steps_done) {
            Some((step, _)) => WeightFile::open_checked(&self.best_path(step))?.load_saved("", params),
            None => Ok(()),
        }
    }

    fn best_path(&self, step: usize) -> PathBuf {
        self.path.with_extension(format!("best-{step}.safetensors"))
    }

    /// Deletes a step's weights, unless this run or a resumed one may still need them.
    fn forget(&self, step: Option<usize>) -> Result<()> {
        let needed = [self.saved_best, self.progress.best.map(|(step, _)| step)];
        let path = step.filter(|_| self.writes && !needed.contains(&step)).map(|step| self.best_path(step));
        path.map_or(Ok(()), |path| fs::remove_file(&path).in_file(&path))
    }
}
