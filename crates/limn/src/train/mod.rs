//! The one training loop, for every objective.

mod checkpoint;
mod schedule;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use limn_engine::{AdamW, Device, Tape, Team};
use rand::Rng;

use self::checkpoint::State;
pub use self::schedule::{Example, Plan, Schedule};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::model::Learner;
use crate::objective::{Losses, Objective, Visit};
use crate::ranks::Ranks;
use crate::seed::{self, Random};

/// Past the first epoch's checkpoint, one is written when this much work would be lost,
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(20);
/// and no less than this many times what the last took to write.
const WORK_PER_SAVE: u32 = 30;

/// What one stage learns from, and how.
pub struct Lesson<'a, L, O: Objective<L>> {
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
pub fn fit<L: Learner, O: Objective<L>>(
    context: &Context,
    model: &mut L,
    lesson: &Lesson<L, O>,
    mut validate: impl FnMut(&L, EpochReport) -> Result<f64>,
) -> Result<()> {
    let plan = Plan::new(&lesson.schedule, &lesson.examples);
    let team = context.team();
    let mut state = State::resume(lesson.checkpoint, model.weights_mut(), team.is_lead())?;
    team.wait();
    let task = context.task(lesson.stage, plan.steps() - state.progress.steps_done);
    let (mut next_save, mut has_saved) = (Instant::now() + CHECKPOINT_INTERVAL, false);

    for epoch in state.progress.steps_done / plan.steps_per_epoch..plan.epochs {
        let mut random = seed::stream(lesson.seed, format_args!("{}/epoch {epoch}", lesson.stage));
        let (batches, done) = (plan.batches(&mut random), state.progress.steps_done % plan.steps_per_epoch);
        if done > 0 {
            random.set_word_pos(state.progress.random_position.into());
        }
        for batch in &batches[done..] {
            let State { progress, optimiser, .. } = &mut state;
            let losses = step(&context.device, model, optimiser, &lesson.objective, &plan, batch, &mut random)?;
            let losses =
                losses.ok_or_else(|| Error::Diverged { stage: lesson.stage.into(), step: progress.steps_done })?;
            for (name, loss) in losses.into_iter().flatten() {
                let (sum, count) = progress.losses.entry(name).or_default();
                (*sum, *count) = (*sum + f64::from(loss), *count + 1);
            }
            progress.steps_done += 1;
            task.advance(1);
            let step = state.progress.steps_done;
            let (ends_epoch, is_last) = (step.is_multiple_of(plan.steps_per_epoch), step == plan.steps());
            if ends_epoch {
                let losses = std::mem::take(&mut state.progress.losses).into_iter();
                let losses = losses.map(|(name, (sum, count))| (name, (sum / count as f64) as f32)).collect();
                if (plan.epochs - 1 - epoch).is_multiple_of(plan.epochs.div_ceil(lesson.schedule.validations)) {
                    let score = validate(model, EpochReport { epoch: epoch + 1, step, losses })?;
                    state.offer(model.weights(), score, is_last)?;
                }
            }
            let start = Instant::now();
            if !is_last && (start >= next_save || (ends_epoch && !has_saved)) {
                state.progress.random_position = random.get_word_pos() as u64;
                state.save(model.weights())?;
                (next_save, has_saved) =
                    (Instant::now() + CHECKPOINT_INTERVAL.max(WORK_PER_SAVE * start.elapsed()), true);
            }
        }
    }
    context.device.release_memory();
    team.wait();
    state.restore_best(model.weights_mut())
}

/// One update. Gives the losses of each of its passes, or `None` if the gradient was not finite and nothing changed. A
/// GPU reports that one step late. Ranks share each pass, and end with the same weights.
pub fn step<'a, L: Learner, O: Objective<L>>(
    device: &Device,
    model: &mut L,
    optimiser: &mut AdamW,
    objective: &O,
    plan: &Plan<'a, O::Text>,
    batch: &[Visit<'a, O::Text>],
    random: &mut Random,
) -> Result<Option<Vec<BTreeMap<String, f32>>>> {
    let team = device.team();
    let (passes, mut gradients, mut losses) = (plan.passes(batch, team.size()), None, Vec::new());
    let (update, mut was_finite) = (plan.update(optimiser.steps as usize, passes.len()), true);
    for visits in passes {
        let mut own = (team.size() > 1).then(|| seed::stream(random.random(), team.rank()));
        let (random, visits) = (own.as_mut().unwrap_or(random), team.share(visits));
        let tape = Tape::training(device, model.weights(), random.random());
        gradients.into_iter().for_each(|earlier| tape.add_to(earlier));
        let own = if visits.is_empty() { Losses::new() } else { objective.add_losses(model, &tape, visits, random)? };
        // The losses have just been waited for, so this costs nothing.
        was_finite &= optimiser.norm().is_finite();
        let shares = tape.share_means();
        losses.push(
            own.into_iter().map(|(name, loss)| (name, loss * shares.get(name).unwrap_or(&1.0))).collect::<Losses>(),
        );
        gradients = Some(tape.backward());
    }
    let mut gradients = gradients.expect("a batch has a text");
    gradients.sum_over_ranks();
    optimiser.begin_step(model.weights_mut(), &gradients, update);
    Ok((was_finite && optimiser.known_norm().is_none_or(f32::is_finite)).then(|| sum_over_ranks(team, losses)))
}

fn sum_over_ranks(team: Team, passes: Vec<Losses>) -> Vec<BTreeMap<String, f32>> {
    let mut totals = vec![BTreeMap::new(); passes.len()];
    // As bits, which JSON holds whether or not they are finite.
    let bits =
        |losses: Losses| Vec::from_iter(losses.into_iter().map(|(name, loss)| (name.to_owned(), loss.to_bits())));
    for passes in team.all(Vec::from_iter(passes.into_iter().map(bits))) {
        for (totals, losses) in totals.iter_mut().zip(passes) {
            losses.into_iter().for_each(|(name, loss)| *totals.entry(name).or_default() += f32::from_bits(loss));
        }
    }
    totals
}
