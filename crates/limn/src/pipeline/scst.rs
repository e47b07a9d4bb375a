//! The last stage: the best small model, tuned for CIDEr.

use limn_metrics::Reward;

use super::photos::{Photo, first_by_hash};
use super::stages::{Stages, examples};
use super::training_data::TrainingData;
use crate::error::Result;
use crate::objective::scst::{Rehearsing, Rewarded};
use crate::recipe::{Recipe, SelfCritique, Task, TaskSchedule};
use crate::train::{Example, Schedule};

const STAGE: &str = "scst";

/// The references are the texts in the run's style: the clean ones and, apart from those, the mentor's.
pub fn scst(stages: &mut Stages, mentored: &[Photo]) -> Result<()> {
    let Recipe { scst: SelfCritique { epochs, learning_rate, most_images }, finetune, train, objective, .. } =
        stages.run.recipe.clone();
    if epochs == 0 || !objective.one_way {
        return Ok(());
    }
    stages.complete(STAGE, |stages| {
        let (mut model, TrainingData { clean, style, .. }) = (stages.run.model(None)?, stages.data);
        let all = clean.iter().chain(mentored).filter(|photo| photo.texts_in(style).next().is_some());
        let mut photos = Vec::from_iter(all);
        if photos.len() > most_images {
            photos = first_by_hash(photos, |photo| photo.key, most_images);
        }
        let references = photos.iter().map(|photo| photo.texts_in(style).map(|text| &text.text).collect());
        let reward = &Reward::new(&references.collect::<Vec<Vec<&String>>>());
        let others = photos.iter().map(|photo| photo.described().filtered(|text| text.style != *style));
        let rewarded = examples(&model, others)?.into_iter().enumerate().map(|(number, Example { image, texts })| {
            Example { image, texts: vec![Rewarded { number, others: texts }] }
        });
        let objective = Rehearsing(stages.self_critical(reward), stages.pretraining());
        let TaskSchedule { batch_size, pass_size, .. } = *finetune.schedule(Task::Scst);
        let schedule = Schedule { epochs, learning_rate, batch_size, pass_size, min_steps: 0, ..train };
        stages.fit(STAGE, &mut model, objective, rewarded.collect::<Vec<_>>().iter().collect(), schedule)?;
        Ok(model)
    })
}
