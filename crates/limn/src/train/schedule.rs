//! How examples become batches, and how the learning rate moves.

use limn_data::ContentKey;
use limn_engine::Update;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use crate::objective::Visit;
use crate::seed::Random;

const SMALLEST_BATCH: usize = 32;

/// The `[train]` table of a recipe.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub epochs: usize,
    pub min_steps: usize,
    pub batch_size: usize,
    pub pass_size: usize,
    pub texts_per_image: usize,
    pub learning_rate: f64,
    pub warmup: f64,
    pub weight_decay: f64,
    pub clip_norm: f64,
    pub validations: usize,
}

/// An image and all its training texts.
#[derive(Clone)]
pub struct Example<Text> {
    pub image: ContentKey,
    pub texts: Vec<Text>,
}

impl<Text> Example<Text> {
    pub fn filtered(mut self, wanted: impl FnMut(&Text) -> bool) -> Self {
        self.texts.retain(wanted);
        self
    }
}

/// A schedule worked out for one set of examples.
pub struct Plan<'a, Text> {
    schedule: &'a Schedule,
    examples: &'a [&'a Example<Text>],
    pub epochs: usize,
    pub steps_per_epoch: usize,
}

impl<'a, Text> Plan<'a, Text> {
    pub fn new(schedule: &'a Schedule, examples: &'a [&'a Example<Text>]) -> Self {
        let texts: usize = examples.iter().map(|example| example.texts.len()).sum();
        let visits: usize = examples.iter().map(|example| example.texts.len().div_ceil(schedule.texts_per_image)).sum();
        assert!(texts > 0, "a stage without texts is skipped, not trained");
        // Smaller batches are the first way to more steps, as more epochs overfit.
        let batch_size =
            (texts * schedule.epochs / schedule.min_steps.max(1)).max(SMALLEST_BATCH).min(schedule.batch_size);
        let steps_per_epoch = texts.div_ceil(batch_size).min(visits);
        let epochs = schedule.epochs.max(schedule.min_steps.div_ceil(steps_per_epoch));
        Self { schedule, examples, epochs, steps_per_epoch }
    }

    pub fn steps(&self) -> usize {
        self.epochs * self.steps_per_epoch
    }

    /// One epoch: every text once, in batches with equal numbers of images.
    pub fn batches(&self, random: &mut Random) -> Vec<Vec<Visit<'a, Text>>> {
        let mut visits = Vec::new();
        for example in self.examples {
            let mut texts: Vec<&Text> = example.texts.iter().collect();
            texts.shuffle(random);
            let groups = texts.chunks(self.schedule.texts_per_image);
            visits.extend(groups.map(|texts| Visit { image: example.image, texts: texts.to_vec() }));
        }
        visits.shuffle(random);
        let batches = (1..=self.steps_per_epoch).rev().map(|left| {
            let batch = visits.split_off(visits.len() - visits.len() / left);
            if visits.len() < visits.capacity() / 2 {
                visits.shrink_to_fit();
            }
            batch
        });
        batches.collect()
    }

    /// A batch in parts of about `pass_size` texts for each rank, whose gradients are added up.
    pub fn passes<'b>(&self, batch: &'b [Visit<'a, Text>], ranks: usize) -> std::slice::Chunks<'b, Visit<'a, Text>> {
        let texts: usize = batch.iter().map(|visit| visit.texts.len()).sum();
        let passes = if self.schedule.pass_size == 0 { 1 } else { texts.div_ceil(self.schedule.pass_size * ranks) };
        batch.chunks(batch.len().div_ceil(passes))
    }

    /// The rate rises linearly over the warm-up, then falls linearly to zero.
    pub fn update(&self, step: usize, passes: usize) -> Update {
        let Schedule { learning_rate, warmup, weight_decay, clip_norm, .. } = *self.schedule;
        let progress = (step as f64 + 0.5) / self.steps() as f64;
        let factor = (progress / warmup).min((1.0 - progress) / (1.0 - warmup));
        Update {
            learning_rate: (learning_rate * factor) as f32,
            weight_decay: weight_decay as f32,
            clip_norm: clip_norm as f32,
            passes,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn an_epoch_shows_each_text_once_with_its_image(
            counts in prop::collection::vec(1..12usize, 1..30),
            batch_size in 1..40usize,
            texts_per_image in 1..7usize,
            warmup in prop::sample::select(vec![0.0, 0.1, 0.9]),
        ) {
            let key = |index: usize| ContentKey::of(&index.to_le_bytes());
            let examples = counts.iter().enumerate().map(|(index, &count)| {
                Example { image: key(index), texts: (0..count).map(|text| (index, text)).collect() }
            });
            let examples: Vec<_> = examples.collect();
            let examples: Vec<_> = examples.iter().collect();
            let defaults = crate::Recipe::load("default", &[]).unwrap().train;
            let schedule = Schedule { batch_size, texts_per_image, warmup, ..defaults };
            let plan = Plan::new(&schedule, &examples);

            let batches = plan.batches(&mut crate::seed::stream(0, "test"));
            prop_assert!(batches.len() == plan.steps_per_epoch && batches.iter().all(|batch| !batch.is_empty()));
            let mut shown: Vec<&(usize, usize)> = Vec::new();
            for visit in batches.iter().flatten() {
                prop_assert!(visit.texts.len() <= texts_per_image && visit.texts.iter().all(|text| key(text.0) == visit.image));
                shown.extend(visit.texts.iter().copied());
            }
            shown.sort();
            prop_assert_eq!(shown, examples.iter().flat_map(|example| &example.texts).collect::<Vec<_>>());

            prop_assert!(plan.steps() >= schedule.min_steps);
            let rates: Vec<f32> = (0..plan.steps()).map(|step| plan.update(step, 1).learning_rate).collect();
            let peak = rates.iter().copied().fold(0.0, f32::max) / schedule.learning_rate as f32;
            prop_assert!(rates.iter().all(|&rate| rate > 0.0) && (0.98..=1.0).contains(&peak));
        }
    }
}
