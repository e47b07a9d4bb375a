//! Each task's examples and objective.

use limn_metrics::Reward;

use crate::error::{Error, Result};
use crate::model::Model;
use crate::objective::answer::Answering;
use crate::objective::pretrain::{Pretraining, Settings, Weights};
use crate::pipeline::photos::{described, merge};
use crate::pipeline::stages::{Stages, examples};
use crate::recipe::{Recipe, Task};
use crate::train::{Example, Schedule};

pub fn learn_answers(
    stages: &Stages,
    task: Task,
    model: &mut Model,
    answering: &Answering,
    schedule: Schedule,
) -> Result<()> {
    let questions = stages.data.clean.iter().map(|photo| {
        Ok(Example {
            image: photo.key,
            texts: vec![answering.question(model, &photo.record.texts[0], photo.second_key)?],
        })
    });
    let mut questions: Vec<_> = questions.collect::<Result<_>>()?;
    questions.retain(|example| example.texts[0].has_known_answer());
    if questions.is_empty() {
        return Err(Error::Input("no label of --data is True or False".into()));
    }
    let examples = merge(questions, |example| example.image, |first, later| first.texts.extend(later.texts));
    stages.fit(&task.to_string(), model, answering, examples.iter().collect(), schedule)
}

/// The one-way branch's loss on words, and no other.
pub fn learn_captions(stages: &Stages, model: &mut Model, schedule: Schedule) -> Result<()> {
    let Recipe { objective, finetune, .. } = &stages.run.recipe;
    let (weights, region_mask) = (Weights::default(), finetune.region_mask);
    let settings = &Settings { one_way: true, two_way_share: 0.0, weights, region_mask, ..objective.clone() };
    let examples = examples(model, described(&stages.data.clean))?;
    stages.fit(
        &Task::Caption.to_string(),
        model,
        Pretraining { settings, ..stages.pretraining() },
        examples.iter().collect(),
        schedule,
    )
}

pub fn learn_reward(stages: &Stages, model: &mut Model, schedule: Schedule) -> Result<()> {
    let data = stages.data;
    let references = data.clean.iter().map(|photo| photo.record.texts.iter().map(|text| &text.text).collect());
    let reward = &Reward::new(&references.collect::<Vec<Vec<&String>>>());
    let examples = data.clean.iter().enumerate().map(|(index, photo)| Example { image: photo.key, texts: vec![index] });
    let examples: Vec<_> = examples.collect();
    stages.fit(&Task::Scst.to_string(), model, stages.self_critical(reward), examples.iter().collect(), schedule)
}
