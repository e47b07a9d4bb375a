//! A run's folder: its recipe, its stages and their scores.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use limn_data::ContentKey;
use limn_engine::Team;
use serde::{Deserialize, Serialize};

use super::exam::{Line, Score};
use super::stage_record::{StageRecord, StageSummary};
use crate::error::{Error, InFile, Result};
use crate::features::Look;
use crate::files::{read_lines, read_versioned, write_json, write_lines};
use crate::model::Model;
use crate::ranks::Ranks;
use crate::recipe::{Recipe, Task};

const FORMAT: u32 = 1;
const RECORD: &str = "run.json";
const RECIPE: &str = "recipe.toml";
const METRICS: &str = "metrics.jsonl";
const TRAINED_IMAGES: &str = "trained-images.jsonl";
const TRAINED_LOOKS: &str = "trained-looks.bin";
const LOOKS_HEADER: &[u8] = b"limn looks 1\n";
const CALIBRATION: &str = "calibration.safetensors";
const REPORT: &str = "report.html";
const STAGES: &str = "stages";
/// In each stage's folder.
pub(super) const VALIDATION: &str = "validation.jsonl";
const OWN_FILES: [&str; 8] = [RECORD, RECIPE, METRICS, TRAINED_IMAGES, TRAINED_LOOKS, CALIBRATION, REPORT, STAGES];
/// The one stage whose model is not a small one.
pub const MENTOR: &str = "mentor";

/// A line of `metrics.jsonl`.
#[derive(Serialize, Deserialize)]
pub(super) struct Metrics {
    pub stage: String,
    pub epoch: usize,
    pub step: usize,
    pub losses: BTreeMap<String, f32>,
    #[serde(flatten)]
    pub score: Score,
}

/// The images in each role.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Sizes {
    pub clean: usize,
    pub noisy: usize,
    pub unlabelled: usize,
    pub validation: usize,
}

#[derive(Clone, Serialize, Deserialize)]
struct RunRecord {
    format: u32,
    limn_version: String,
    #[serde(flatten)]
    purpose: Purpose,
    sizes: Option<Sizes>,
    stages: Vec<StageRecord>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Purpose {
    /// A hash of all that the run learns from and is validated on.
    pub inputs: ContentKey,
    /// The style that its captions have unless another is asked for.
    pub style: String,
    /// What it is fine-tuned for.
    pub task: Option<Task>,
}

/// Every picture that a run learns from, or that the run it starts from did.
pub(super) struct Trained {
    pub keys: Vec<ContentKey>,
    pub looks: Vec<Look>,
    /// Of this run's own data.
    pub sizes: Sizes,
}

/// What `limn train` or `limn finetune` wrote.
#[derive(Clone)]
pub struct Run {
    folder: PathBuf,
    record: RunRecord,
    pub recipe: Recipe,
}

impl Run {
    /// Reads the run's record and recipe, and no weights.
    pub fn open(folder: &Path) -> Result<Self> {
        if !folder.join(RECORD).is_file() {
            return Err(Error::file(folder, "it is not a run; give a folder that `limn train --out` wrote"));
        }
        let record = read_versioned(&folder.join(RECORD), FORMAT)?;
        Ok(Self { folder: folder.to_owned(), record, recipe: Recipe::read(&folder.join(RECIPE))? })
    }

    /// The finished stages, in order.
    pub fn stages(&self) -> &[StageRecord] {
        &self.record.stages
    }

    /// The same, each with whether it is the [chosen](Self::chosen) one.
    pub fn summary(&self) -> Vec<StageSummary<'_>> {
        let is_chosen = |record: &StageRecord| self.chosen().is_some_and(|chosen| chosen.stage == record.stage);
        self.stages().iter().map(|record| StageSummary { record, chosen: is_chosen(record) }).collect()
    }

    /// Not every run has recorded them.
    pub fn sizes(&self) -> Option<Sizes> {
        self.record.sizes
    }

    pub(super) fn has_stage(&self, stage: &str) -> bool {
        self.stages().iter().any(|done| done.stage == stage)
    }

    /// The style that it was validated in.
    pub fn style(&self) -> &str {
        &self.record.purpose.style
    }

    /// `None` unless `limn finetune` wrote the run.
    pub fn task(&self) -> Option<Task> {
        self.record.purpose.task
    }

    /// The small model's stage with the best validation score. A later one must beat an earlier one, not equal it.
    pub fn chosen(&self) -> Option<&StageRecord> {
        self.small_stages().rev().max_by(|a, b| a.validation.score().value().total_cmp(&b.validation.score().value()))
    }

    /// Whether a finished stage beat every small model before it.
    pub(super) fn helped(&self, stage: &str) -> bool {
        let score = |record: &StageRecord| record.validation.score().value();
        let own = self.small_stages().find(|record| record.stage == stage).map(score);
        self.small_stages().take_while(|record| record.stage != stage).all(|earlier| Some(score(earlier)) < own)
    }

    pub(super) fn small_stages(&self) -> impl DoubleEndedIterator<Item = &StageRecord> {
        self.stages().iter().filter(|record| record.stage != MENTOR)
    }

    /// The small model of the named stage, or of the chosen one.
    pub fn model(&self, stage: Option<&str>) -> Result<Model> {
        Model::load(&self.model_folder(stage)?)
    }

    pub(super) fn model_folder(&self, stage: Option<&str>) -> Result<PathBuf> {
        let unfinished = || Error::file(&self.folder, "no stage has finished; run the command that began it again");
        let name = stage.unwrap_or(&self.chosen().ok_or_else(unfinished)?.stage);
        let names: Vec<&str> = self.stages().iter().map(|record| record.stage.as_str()).collect();
        if !names.contains(&name) {
            return Err(Error::Usage(format!("the run has no stage {name}; it has: {}", names.join(", "))));
        }
        Ok(self.stage_folder(name))
    }

    /// Every image that any stage learns from.
    pub fn trained_images(&self) -> Result<HashSet<ContentKey>> {
        Ok(read_lines(&self.folder.join(TRAINED_IMAGES))?.into_iter().collect())
    }

    /// Their looks. A run may have none.
    pub(super) fn trained_looks(&self) -> Result<Vec<Look>> {
        let path = self.folder.join(TRAINED_LOOKS);
        let bytes = if path.exists() { fs::read(&path).in_file(&path)? } else { LOOKS_HEADER.into() };
        match bytes.strip_prefix(LOOKS_HEADER).map(<[u8]>::as_chunks) {
            Some((looks, [])) => Ok(looks.iter().copied().map(Look).collect()),
            _ => Err(Error::file(&path, "it is damaged, or from a newer limn")),
        }
    }

    /// Whether `path`, which must be canonical, is one of the files that make up some run.
    pub fn is_part(path: &Path) -> bool {
        path.ancestors()
            .any(|part| OWN_FILES.iter().any(|name| part.ends_with(name)) && part.with_file_name(RECORD).is_file())
    }

    pub(super) fn metrics(&self) -> Result<Vec<Metrics>> {
        read_lines(&self.folder.join(METRICS))
    }

    pub(super) fn validation(&self, stage: &str) -> Result<Vec<Line>> {
        read_lines(&self.stage_folder(stage).join(VALIDATION))
    }

    pub(super) fn report_file(&self) -> PathBuf {
        self.folder.join(REPORT)
    }

    pub(super) fn calibration_file(&self) -> PathBuf {
        self.folder.join(CALIBRATION)
    }

    pub(super) fn stage_folder(&self, stage: &str) -> PathBuf {
        self.folder.join(STAGES).join(stage)
    }

    /// Starts a run in `folder`, or takes up the one there if it has the same recipe and inputs.
    /// No other process can do so until the returned file is closed.
    pub(super) fn start(
        team: Team,
        folder: &Path,
        recipe: &Recipe,
        purpose: Purpose,
        trained: Trained,
    ) -> Result<(Self, Option<File>)> {
        let mut lock = None;
        team.lead(|| Self::claim(folder, recipe, &purpose, trained).map(|file| lock = Some(file)))?;
        let run = Self::open(folder)?;
        let reason = match () {
            _ if !recipe.is_stored_in(&folder.join(RECIPE))? => format!("with another recipe (see its {RECIPE})"),
            _ if run.task() != purpose.task => "for another task".into(),
            _ if run.record.purpose != purpose => "on other data".into(),
            _ => return Ok((run, lock)),
        };
        Err(Error::file(folder, format!("it holds a run {reason}; choose another --out")))
    }

    /// Locks the folder, and begins a run in it if it has none.
    fn claim(folder: &Path, recipe: &Recipe, purpose: &Purpose, trained: Trained) -> Result<File> {
        let refuse = |reason: &str| Err(Error::file(folder, format!("{reason}; choose another --out")));
        let lock_path = folder.join(".lock");
        // The lock file is made first, so it tells a run that was stopped as it began from somebody's own files.
        if !lock_path.exists() && !folder.join(RECORD).exists() {
            let ours = OWN_FILES.into_iter().find(|name| folder.join(name).exists());
            if let Some(name) = ours {
                return refuse(&format!("it is not a run, and its {name} would be overwritten"));
            }
        }
        let lock = fs::create_dir_all(folder).and_then(|()| File::create(&lock_path)).in_file(folder)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return refuse("another limn is training in it"),
            locked => locked.in_file(&lock_path)?,
        }
        if !folder.join(RECORD).exists() {
            limn_data::write_atomic(&folder.join(RECIPE), recipe.to_toml().as_bytes())?;
            write_lines(&folder.join(TRAINED_IMAGES), trained.keys)?;
            let looks = [LOOKS_HEADER].into_iter().chain(trained.looks.iter().map(|look| &look.0[..]));
            limn_data::write_atomic_parts(&folder.join(TRAINED_LOOKS), looks.map(Result::<_>::Ok))?;
            limn_data::write_atomic(&folder.join(METRICS), &[])?;
            let limn_version = env!("CARGO_PKG_VERSION").into();
            let record = RunRecord {
                format: FORMAT,
                limn_version,
                purpose: purpose.clone(),
                sizes: Some(trained.sizes),
                stages: Vec::new(),
            };
            write_json(&folder.join(RECORD), &record)?;
        }
        Ok(lock)
    }

    /// Adds a line, in place of any that a stopped attempt wrote after its last checkpoint.
    pub(super) fn log(&self, line: Metrics) -> Result<()> {
        let mut lines = self.metrics()?;
        lines.retain(|old| old.stage != line.stage || old.epoch < line.epoch);
        lines.push(line);
        write_lines(&self.folder.join(METRICS), lines)
    }

    pub(super) fn add_stage(&mut self, team: Team, stage: StageRecord) -> Result<()> {
        self.record.stages.push(stage);
        team.lead(|| write_json(&self.folder.join(RECORD), &self.record))
    }
}
