//! `limn finetune`: a run's model, trained on for one task in a run of its own.

mod data;
mod lessons;
mod start;

use std::cell::RefCell;
use std::path::PathBuf;

use limn_data::split;

use self::lessons::{learn_answers, learn_captions, learn_reward};
use self::start::{fit_answers, starting_model};
use super::ask::answering;
use super::caption::Captioner;
use super::exam::Exam;
use super::inspection::Depth;
use super::near_copies::{Looks, all_keys};
use super::run::{Purpose, Run};
use super::stages::Stages;
use super::{calibration_set, photos, report};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::model::{Kind, Model};
use crate::ranks::Ranks;
use crate::recipe::{Recipe, Task, TaskSchedule};
use crate::train::Schedule;

/// The stage that is the model before its first step, so that fine-tuning cannot leave a worse one chosen.
const START: &str = "start";

/// The arguments of `limn finetune`.
pub struct FinetuneJob {
    pub task: Task,
    pub data: Vec<PathBuf>,
    /// If empty, up to a tenth of the images is held out from those that the model has not seen.
    pub validation: Vec<PathBuf>,
    pub recipe: Recipe,
    pub out: PathBuf,
}

/// Fine-tunes `base`'s model, or does what is left of that in `job.out`.
pub fn finetune(context: &Context, base: Captioner, job: &FinetuneJob) -> Result<Run> {
    let FinetuneJob { task, recipe, .. } = job;
    base.refuse_mentor("be fine-tuned")?;
    if !task.writes_captions() && base.model.architecture.kind != Kind::Ucm {
        return Err(Error::Usage(format!("{task} needs UCM's two-way branch, and this model is a plain transformer")));
    }
    let sources = [
        photos::read_all(context, &job.data, split::TRAIN)?,
        photos::read_all(context, &job.validation, split::VALIDATION)?,
    ];
    let ([data, validation], mut bank) = photos::gather(context, &recipe.features, None, sources, Depth::Look)?;
    base.model.expect_heir(&recipe.model, bank.spec())?;
    let (looks, mut seen) =
        (Looks::of(context, bank.spec(), data.iter().chain(&validation))?, base.run.trained_images()?);
    if !recipe.keep_near_copies {
        seen.extend(looks.seen_by(&base.run, &all_keys(if validation.is_empty() { &data } else { &validation }))?);
    }
    let mut data = data::sort(context, *task, data, validation, &seen)?;
    if !recipe.keep_near_copies {
        data.leave_out_near_copies(context, &looks)?;
    }
    let (mut start, encoder) = starting_model(context, *task, recipe, base.model, &data, bank.spec().clone())?;

    let origin = Model::weights_hash(&base.folder)?;
    let style = if task.writes_captions() { &data.style } else { base.run.style() };
    let purpose =
        Purpose { inputs: data.fingerprint(bank.spec(), origin.as_bytes()), style: style.into(), task: Some(*task) };
    let (run, _lock) =
        Run::start(context.team(), &job.out, recipe, purpose, data.trained_after(Some(&base.run), &looks)?)?;
    photos::fill(context, &mut bank, data.trained().chain(&data.validation))?;
    let exam = if task.writes_captions() {
        context.team().lead(|| calibration_set::save(&run, &bank, &calibration_set::choose(&data)))?;
        Exam::of_captions(context, &data)
    } else {
        Exam::Answers(answering(context, &bank, &start, recipe, Some(*task), encoder.map(RefCell::new))?.into())
    };

    let mut stages = Stages { context, bank: &bank, mentor_bank: None, data: &data, run, exam };
    stages.complete(START, |stages| {
        if task.answers_questions() && bank.spec().is_siglip() {
            start.answer_fit = (recipe.finetune.answer_fit > 0.0).then(|| fit_answers(stages, &start)).transpose()?;
        }
        Ok(start)
    })?;
    stages.complete(&task.to_string(), |stages| {
        let mut model = stages.run.model(Some(START))?;
        let TaskSchedule { epochs, batch_size, pass_size, learning_rate } = *recipe.finetune.schedule(*task);
        let schedule = Schedule { epochs, batch_size, pass_size, learning_rate, ..recipe.train.clone() };
        match &stages.exam {
            Exam::Answers(answering) => learn_answers(stages, *task, &mut model, answering, schedule),
            Exam::Captions(_) if *task == Task::Scst => learn_reward(stages, &mut model, schedule),
            Exam::Captions(_) => learn_captions(stages, &mut model, schedule),
        }?;
        Ok(model)
    })?;
    Ok(report::after_run(context, stages.run))
}
