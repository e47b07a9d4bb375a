//! The first stage: a model that learns from the clean data alone.

use limn_data::Text;

use super::photos::described;
use super::stages::{Stages, TEACHER, examples};
use super::training_data::texts;
use crate::context::Context;
use crate::error::Result;
use crate::model::{Model, Start};
use crate::pretrained::hub;
use crate::recipe::Recipe;
use crate::text::{Pieces, SEP, Vocabulary};

/// The `text.pieces` that leaves words whole.
const WHOLE_WORDS: &str = "words";

/// Where a new model's weights come from.
pub enum Origin<'a> {
    Random,
    Run(&'a Model),
    Checkpoint(Box<Start>),
}

impl Origin<'_> {
    pub fn initialise(&self, model: &mut Model) -> Result<()> {
        match self {
            Self::Random => {}
            Self::Run(earlier) => model.inherit(earlier),
            Self::Checkpoint(start) => start.copy_into(model)?,
        }
        Ok(())
    }
}

pub fn word_pieces(context: &Context, recipe: &Recipe) -> Result<Pieces> {
    let mut pieces = match recipe.text.pieces.as_str() {
        WHOLE_WORDS => Pieces::none(),
        model => Pieces::read(&hub::fetch(context, model, "vocab.txt")?)?,
    };
    pieces.keep_all = recipe.text.all_pieces;
    Ok(pieces)
}

/// A model that starts where the teacher started, and knows the words of `teacher` and of `other` texts. From the
/// teacher's end, it would only overfit further.
pub fn new_student(
    stages: &Stages,
    teacher: &Model,
    pieces: &Pieces,
    origin: &Origin,
    other: &[&Text],
) -> Result<Model> {
    let vocabulary = Vocabulary::build(pieces, &[], other, Some(&teacher.vocabulary));
    let mut student =
        Model::new(teacher.architecture.clone(), vocabulary, teacher.extractor.clone(), stages.run.recipe.seed);
    student.statistics = teacher.statistics.clone();
    origin.initialise(&mut student)?;
    Ok(student)
}

pub fn teach(stages: &mut Stages, pieces: &Pieces, origin: &Origin) -> Result<()> {
    let earlier = if let Origin::Run(model) = origin { Some(model) } else { None };
    stages.complete(TEACHER, |stages| {
        let Stages { context, bank, data, .. } = *stages;
        let recipe = &stages.run.recipe;
        let clean: Vec<_> = texts(&data.clean).collect();
        let vocabulary = Vocabulary::build(pieces, &clean, &[], earlier.map(|model| &model.vocabulary));
        let mut model = Model::new(recipe.model.clone(), vocabulary, bank.spec().clone(), recipe.seed);
        origin.initialise(&mut model)?;
        if earlier.is_none() {
            let (sample, mut random) = stages.sample()?;
            model.statistics.fit(&context.device, sample, &mut random);
        }
        let examples = examples(&model, described(&data.clean))?;
        let cut = examples
            .iter()
            .flat_map(|example| &example.texts)
            .filter(|text| text.tokens.to_vec().last() != Some(&SEP))
            .count();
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
