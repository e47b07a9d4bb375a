//! The last stage: the best small model, tuned for CIDEr.

use limn_metrics::Reward;

use super::photos::Photo;
use super::stages::{Stages, examples};
use crate::error::Result;
use crate::objective::scst::{Rehearsing, Rewarded};
use crate::recipe::{Recipe, SelfCritique, Task, TaskSchedule};
use crate::train::{Example, Schedule};

const STAGE: &str = "scst";

/// The references are the photos' texts in the run's style.
pub fn scst(stages: &mut Stages, photos: &[Photo]) -> Result<()> {
    let Recipe { scst: SelfCritique { epochs, learning_rate }, finetune, train, objective, .. } =
        stages.run.recipe.clone();
    if epochs == 0 || !objective.one_way {
        return Ok(());
    }
    stages.complete(STAGE, |stages| {
        let (mut model, style) = (stages.run.model(None)?, &stages.data.style);
        let mut photos: Vec<Photo> =
            photos.iter().filter(|photo| photo.texts_in(style).next().is_some()).cloned().collect();
        let references = photos.iter_mut().map(|photo| {
            photo.record.texts.extract_if(.., |text| text.style == *style).map(|text| text.text).collect()
        });
        let reward = &Reward::new(&references.collect::<Vec<Vec<String>>>());
        let rewarded = examples(&model, &photos)?.into_iter().enumerate().map(|(number, Example { image, texts })| {
            Example { image, texts: vec![Rewarded { number, others: texts }] }
        });
        let objective = Rehearsing(stages.self_critical(reward), stages.pretraining());
        let TaskSchedule { batch_size, pass_size, .. } = *finetune.schedule(Task::Scst);
        let schedule = Schedule { epochs, learning_rate, batch_size, pass_size, min_steps: 0, ..train };
        stages.fit(STAGE, &mut model, objective, rewarded.collect::<Vec<_>>().iter().collect(), schedule)?;
        Ok(model)
    })
}
