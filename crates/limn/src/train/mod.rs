//! The one training loop, for every objective.

mod checkpoint;
mod schedule;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use limn_engine::Tape;
use rand::Rng;

use self::checkpoint::State;
use self::schedule::Plan;
pub use self::schedule::{Example, Schedule};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::model::Model;
use crate::objective::Objective;
use crate::seed;

/// Past the first checkpoint, one is written only when at least this much work would be lost.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(20);

/// What one stage learns from, and how.
pub struct Lesson<'a, O: Objective> {
    pub stage: &'a str,
    pub objective: O,
    /// An example that is listed twice is seen twice in an epoch.
    pub examples: Vec<&'a Example<O::Text>>,
    pub schedule: Schedule,
    pub seed: u64,
    pub checkpoint: &'a Path,
}

pub struct EpochReport {
    pub epoch: usize,
    pub step: usize,
    /// Each loss's mean over the epoch's steps that had it.
    pub losses: BTreeMap<String, f32>,
}

/// Trains `model`, from the lesson's checkpoint if there is one, and leaves it with the weights that `validate`
/// scored highest.
pub fn fit<O: Objective>(
    context: &Context,
    model: &mut Model,
    lesson: &Lesson<O>,
    mut validate: impl FnMut(&Model, EpochReport) -> Result<f64>,
) -> Result<()> {
    let plan = Plan::new(&lesson.schedule, &lesson.examples);
    let mut state = State::resume(lesson.checkpoint, &mut model.params)?;
    let task = context.task(lesson.stage, plan.steps() - state.epochs_done * plan.steps_per_epoch);
    let mut saved_at: Option<Instant> = None;

    for epoch in state.epochs_done..plan.epochs {
        let mut totals: BTreeMap<&str, (f32, f32)> = BTreeMap::new();
        let mut random = seed::stream(lesson.seed, format_args!("{}/epoch {epoch}", lesson.stage));
        for (batch, step) in plan.batches(&mut random).into_iter().zip(epoch * plan.steps_per_epoch..) {
            let tape = Tape::training(&context.device, &model.params, random.random());
            for (name, loss) in lesson.objective.add_losses(model, &tape, &batch, &mut random)? {
                let (sum, count) = totals.entry(name).or_default();
                (*sum, *count) = (*sum + loss, *count + 1.0);
            }
            let gradients = tape.backward();
            if !state.optimiser.step(&mut model.params, &gradients, plan.update(step)).is_finite() {
                return Err(Error::Diverged { stage: lesson.stage.into(), step });
            }
            task.advance(1);
        }

        state.epochs_done = epoch + 1;
        let epochs_left = plan.epochs - state.epochs_done;
        if epochs_left.is_multiple_of(plan.epochs.div_ceil(lesson.schedule.validations)) {
            let losses = totals.into_iter().map(|(name, (sum, count))| (name.to_owned(), sum / count)).collect();
            let score =
                validate(model, EpochReport { epoch: epoch + 1, step: (epoch + 1) * plan.steps_per_epoch, losses })?;
            // A tie goes to the later weights: a tiny validation set may score every epoch alike.
            if state.best_score.is_none_or(|best| score >= best) {
                (state.best, state.best_score) = (model.params.clone(), Some(score));
            }
        }
        if epochs_left > 0 && saved_at.is_none_or(|time| time.elapsed() >= CHECKPOINT_INTERVAL) {
            state.save(lesson.checkpoint, &model.params)?;
            saved_at = Some(Instant::now());
        }
    }
    model.params = state.best;
    context.device.release_memory();
    Ok(())
}
