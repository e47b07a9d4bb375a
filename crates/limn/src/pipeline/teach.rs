//! The first stage: a model that learns from the clean data alone.

use rand::seq::IndexedRandom;

use super::stages::{Stages, TEACHER, examples};
use super::training_data::texts;
use crate::error::Result;
use crate::model::Model;
use crate::seed;
use crate::text::{Pieces, SEP, Vocabulary};

/// Images that the features' statistics are fitted on.
const SAMPLE_IMAGES: usize = 1000;

/// Trains the teacher, from `earlier`'s weights if there is one.
pub fn teach(stages: &mut Stages, pieces: &Pieces, earlier: Option<&Model>) -> Result<()> {
    stages.complete(TEACHER, |stages| {
        let Stages { context, bank, data, .. } = *stages;
        let recipe = &stages.run.recipe;
        let clean: Vec<_> = texts(&data.clean).collect();
        let vocabulary = Vocabulary::build(pieces, &clean, &[], earlier.map(|model| &model.vocabulary));
        let mut model = Model::new(recipe.model.clone(), vocabulary, bank.spec().clone(), recipe.seed);
        match earlier {
            Some(earlier) => model.inherit(earlier),
            None => {
                let mut random = seed::stream(recipe.seed, "statistics");
                let sample: Vec<_> =
                    data.clean.choose_multiple(&mut random, SAMPLE_IMAGES).map(|photo| photo.key).collect();
                model.statistics.fit(&context.device, bank.read(&sample)?, &mut random);
            }
        }
        let examples = examples(&model, &data.clean)?;
        let cut =
            examples.iter().flat_map(|example| &example.texts).filter(|text| text.tokens.last() != Some(&SEP)).count();
        if cut > 0 {
            context.note(format!(
                "{cut} texts are longer than model.max_tokens ({}) and are cut",
                recipe.model.max_tokens
            ));
        }
        stages.fit(TEACHER, &mut model, stages.pretraining(), examples.iter().collect(), recipe.train.clone())?;
        Ok(model)
    })
}
