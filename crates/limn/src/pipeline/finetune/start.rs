//! The model that a task starts from.

use limn_data::Text;

use crate::context::Context;
use crate::error::Result;
use crate::features::{ExtractorSpec, TextModel, TextVectors};
use crate::model::{AnswerFit, Model};
use crate::pipeline::ask::question_encoder;
use crate::pipeline::stages::Stages;
use crate::pipeline::teach::word_pieces;
use crate::pipeline::training_data::{TrainingData, texts};
use crate::recipe::{Recipe, Task};
use crate::text::Vocabulary;

/// The base model with the task's new words, answers and head; and the question encoder, if that was opened.
pub fn starting_model(
    context: &Context,
    task: Task,
    recipe: &Recipe,
    base: Model,
    data: &TrainingData,
    extractor: ExtractorSpec,
) -> Result<(Model, Option<TextVectors>)> {
    let mut new: Vec<Text> = texts(&data.clean).cloned().collect();
    match task {
        // Sampling never reaches a word that the model does not know.
        Task::Scst => base.vocabulary.flag(&data.style).map(|_| new.clear())?,
        // A statement brings its words, but no flag and no answer.
        Task::Nlvr2 => new
            .iter_mut()
            .for_each(|text| (text.style, text.answer) = (base.vocabulary.styles()[0].clone().into(), None)),
        Task::Vqa | Task::Gqa | Task::Caption => {}
    }
    let pieces = word_pieces(context, recipe)?;
    let vocabulary = Vocabulary::build(&pieces, &Vec::from_iter(&new), &[], Some(&base.vocabulary));
    let mut model = Model::new(recipe.model.clone(), vocabulary, extractor, recipe.seed);
    if task == Task::Nlvr2 || base.judges_pairs() {
        model.add_pair_head(recipe.seed);
    }
    let source = &recipe.finetune.question_encoder;
    let wants_encoder = task.answers_questions() && !source.is_empty();
    let (vectors, mut encoder) = wants_encoder.then(|| question_encoder(context, source)).transpose()?.unzip();
    // A head that was trained on another encoder's vectors is no start for this one.
    let known = base.question_head.as_ref().map(|head| &head.encoder.identity);
    if let Some(same) = encoder.take_if(|encoder| Some(&encoder.identity) == known) {
        model.add_question_head(same, recipe.seed);
    }
    model.inherit(&base);
    if let Some(new) = encoder {
        model.add_question_head(new, recipe.seed);
    }
    Ok((model, vectors))
}

pub fn fit_answers(stages: &Stages, model: &Model) -> Result<AnswerFit> {
    const TEXTS_AT_ONCE: usize = 256;
    let (context, answers) = (stages.context, model.vocabulary.answers());
    let mut encoder = TextVectors::open(context, TextModel::Siglip, &model.extractor.source)?;
    let (task, mut vectors) = (context.task("embedding answers", answers.len()), Vec::new());
    for answers in answers.chunks(TEXTS_AT_ONCE) {
        vectors.extend(encoder.embed(&context.device, &Vec::from_iter(answers.iter().map(String::as_str)))?);
        task.advance(answers.len());
    }
    let (mut sample, _) = stages.sample()?;
    model.statistics.standardise(&mut sample);
    Ok(AnswerFit::new(&context.device, model, &vectors, &sample, stages.run.recipe.finetune.answer_fit as f32))
}
