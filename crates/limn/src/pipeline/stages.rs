//! What all stages of a run share: training with validation, and the comparison with the first stage.

use std::fs;
use std::path::{Path, PathBuf};

use limn_metrics::{Reward, paired_bootstrap};
use rand::seq::IndexedRandom;
use rayon::prelude::*;
use serde::Serialize;

use super::ask::answer;
use super::caption::CaptionLine;
use super::exam::{Exam, Line};
use super::journal::Journal;
use super::photos::{self, Described};
use super::run::{Metrics, Run, VALIDATION};
use super::stage_record::StageRecord;
use super::training_data::TrainingData;
use crate::context::Context;
use crate::error::{InFile, Result};
use crate::features::FeatureBank;
use crate::files::{write_groups, write_lines};
use crate::generate::{Author, Decoding, Writer};
use crate::model::{Learner, Model};
use crate::objective::Objective;
use crate::objective::pretrain::Pretraining;
use crate::objective::scst::SelfCritical;
use crate::ranks::Ranks;
use crate::seed::{self, Random};
use crate::text::Sentence;
use crate::train::{self, EpochReport, Example, Lesson, Schedule};

/// The stage that learns from the clean data alone.
pub const TEACHER: &str = "teacher";
/// The folder of a stage's checkpoints, which goes when the stage is finished.
const SCRATCH: &str = "unfinished";
const SAMPLE_IMAGES: usize = 1000;

/// What a stage trains.
pub trait Pupil: Learner {
    fn keep(&self, folder: &Path) -> Result<()>;

    /// Its caption or answer for each validation photo.
    fn sit(&self, stages: &Stages) -> Result<Vec<Line>>;
}

impl Pupil for Model {
    fn keep(&self, folder: &Path) -> Result<()> {
        self.save(folder)
    }

    fn sit(&self, stages: &Stages) -> Result<Vec<Line>> {
        let Exam::Answers(answering) = &stages.exam else { return stages.validation_captions(self, stages.bank) };
        Ok(answer(self, answering, &stages.data.validation)?.into_iter().map(Line::Answer).collect())
    }
}

pub struct Stages<'a> {
    pub context: &'a Context,
    pub bank: &'a FeatureBank,
    /// The features of the mentor's own vision tower.
    pub mentor_bank: Option<&'a FeatureBank>,
    pub data: &'a TrainingData,
    pub run: Run,
    pub exam: Exam<'a>,
}

impl Stages<'_> {
    pub fn file(&self, stage: &str, name: &str) -> PathBuf {
        self.run.stage_folder(stage).join(name)
    }

    /// Unless the run already has this stage: trains it, saves it and scores it against the first.
    pub fn complete<P: Pupil>(&mut self, stage: &str, train: impl FnOnce(&Self) -> Result<P>) -> Result<()> {
        let (team, scratch) = (self.context.team(), self.file(stage, SCRATCH));
        if !self.run.has_stage(stage) {
            team.lead(|| fs::create_dir_all(&scratch).in_file(&scratch))?;
            let model = train(self)?;
            let lines = model.sit(self)?;
            let (validation, marks) = self.exam.mark(&self.data.validation, &lines);
            let gain = self.run.stages().first().map(|first| {
                let (_, before) = self.exam.mark(&self.data.validation, &self.run.validation(&first.stage)?);
                Result::<_>::Ok(paired_bootstrap(&before, &marks, self.run.recipe.seed))
            });
            let record = StageRecord { stage: stage.into(), validation, gain: gain.transpose()? };
            team.lead(|| {
                model
                    .keep(&self.run.stage_folder(stage))
                    .and_then(|()| write_lines(&self.file(stage, VALIDATION), &lines))
            })?;
            self.run.add_stage(team, record)?;
        }
        team.lead(|| if scratch.exists() { fs::remove_dir_all(&scratch).in_file(&scratch) } else { Ok(()) })
    }

    /// The model that one part of an unfinished stage ends with. A resumed run loads it instead of training it again.
    pub fn part(&self, stage: &str, part: &str, train: impl FnOnce(&str) -> Result<Model>) -> Result<Model> {
        let folder = self.file(stage, SCRATCH).join(part);
        if Model::is_saved(&folder) {
            return Model::load(&folder);
        }
        let (model, checkpoint) = (train(&format!("{stage}/{part}"))?, self.checkpoint(&format!("{stage}/{part}")));
        self.context.team().lead(|| {
            fs::create_dir_all(&folder).in_file(&folder)?;
            model.save(&folder)?;
            if checkpoint.exists() { fs::remove_file(&checkpoint).in_file(&checkpoint) } else { Ok(()) }
        })?;
        Ok(model)
    }

    /// Every rank makes the groups of lines, and the lead writes them.
    pub fn write_groups<T: Serialize>(
        &self,
        path: &Path,
        mut groups: impl Iterator<Item = Result<Vec<T>>>,
    ) -> Result<()> {
        let team = self.context.team();
        if team.is_lead() { write_groups(path, groups) } else { groups.try_for_each(|group| group.map(drop)) }
            .map(|()| team.wait())
    }

    /// For the labels of an unfinished stage.
    pub fn journal(&self, stage: &str) -> Result<Journal> {
        Journal::open(self.context, &self.file(stage, SCRATCH).join("labels"))
    }

    /// `name` is a stage, or `stage/part`.
    fn checkpoint(&self, name: &str) -> PathBuf {
        let (stage, part) = name.split_once('/').unwrap_or((name, "checkpoint"));
        self.file(stage, SCRATCH).join(format!("{part}.safetensors"))
    }

    /// Trains `model` as a stage or a part of one, validating and logging as it goes.
    pub fn fit<P: Pupil, O: Objective<P>>(
        &self,
        stage: &str,
        model: &mut P,
        objective: O,
        examples: Vec<&Example<O::Text>>,
        schedule: Schedule,
    ) -> Result<()> {
        let checkpoint = &self.checkpoint(stage);
        let lesson = Lesson { stage, objective, examples, schedule, seed: self.run.recipe.seed, checkpoint };
        train::fit(self.context, model, &lesson, |model, EpochReport { epoch, step, losses }| {
            let score = self.exam.mark(&self.data.validation, &model.sit(self)?).0.score();
            self.context.note(format!("{stage}, epoch {epoch}: validation {score}"));
            self.context.team().lead(|| self.run.log(Metrics { stage: stage.into(), epoch, step, losses, score }))?;
            Ok(score.value())
        })
    }

    /// The raw features of enough clean images to fit statistics on, and the stream that chose them.
    pub fn sample(&self) -> Result<(Vec<f32>, Random)> {
        let mut random = seed::stream(self.run.recipe.seed, "statistics");
        let keys: Vec<_> = self.data.clean.choose_multiple(&mut random, SAMPLE_IMAGES).map(|photo| photo.key).collect();
        Ok((self.bank.read(&keys)?, random))
    }

    /// The schedule of one of several rounds, which share the recipe's least number of steps.
    pub fn round_schedule(&self, rounds: usize, epochs: usize, learning_rate: f64) -> Schedule {
        let train = &self.run.recipe.train;
        Schedule { epochs, learning_rate, min_steps: train.min_steps / rounds, ..train.clone() }
    }

    pub fn pretraining(&self) -> Pretraining<'_> {
        Pretraining { device: &self.context.device, bank: self.bank, settings: &self.run.recipe.objective }
    }

    pub fn self_critical<'b>(&'b self, reward: &'b Reward) -> SelfCritical<'b> {
        let (device, style, settings) = (&self.context.device, &self.data.style, &self.run.recipe.finetune);
        SelfCritical { device, bank: self.bank, style, reward, samples: settings.samples, top_k: settings.top_k }
    }

    pub fn writer<'b>(
        &'b self,
        model: &'b dyn Author,
        style: &'b str,
        count: usize,
        decoding: &'b Decoding,
    ) -> Writer<'b> {
        Writer { device: &self.context.device, model, style, count, decoding, seed: self.run.recipe.seed }
    }

    pub fn validation_captions(&self, model: &dyn Author, bank: &FeatureBank) -> Result<Vec<Line>> {
        let TrainingData { validation, style, .. } = self.data;
        let captions =
            self.writer(model, style, 1, &self.run.recipe.decode)
                .write(bank, &photos::keys(validation), |_| self.context.pulse())?;
        let lines = validation.iter().zip(captions.into_iter().flatten());
        Ok(lines.map(|(photo, caption)| Line::Caption(CaptionLine::new(photo, style, caption))).collect())
    }
}

/// The texts as the model reads them.
pub fn examples<'a>(model: &Model, images: impl IntoIterator<Item = Described<'a>>) -> Result<Vec<Example<Sentence>>> {
    const AT_ONCE: usize = 1 << 14;
    let example = |Example { image, texts }: Described| {
        let mut sentences = Vec::with_capacity(texts.len());
        for text in texts {
            sentences.push(model.vocabulary.sentence(text, model.architecture.max_tokens)?);
        }
        Ok(Example { image, texts: sentences })
    };
    let (mut images, mut all) = (images.into_iter().peekable(), Vec::new());
    while images.peek().is_some() {
        all.extend(
            Vec::from_iter(images.by_ref().take(AT_ONCE)).into_par_iter().map(example).collect::<Result<Vec<_>>>()?,
        );
    }
    Ok(all)
}
