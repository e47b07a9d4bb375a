//! `limn finetune`: a run's model, trained on for one task in a run of its own.

use std::collections::HashSet;
use std::path::PathBuf;

use limn_data::{ContentKey, Text, split, style};
use limn_metrics::Reward;

use super::ask::{answering, question_encoder};
use super::calibration_set;
use super::caption::Captioner;
use super::exam::Exam;
use super::photos::{self, Photo, keep_answered, main_style, merge};
use super::run::{Purpose, Run};
use super::stages::{Stages, examples};
use super::teach::word_pieces;
use super::training_data::{TrainingData, hold_out, texts};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::features::{ExtractorSpec, TextModel, TextVectors};
use crate::model::{AnswerFit, Kind, Model};
use crate::objective::answer::Answering;
use crate::objective::pretrain::{Pretraining, Settings, Weights};
use crate::objective::scst::SelfCritical;
use crate::recipe::{Recipe, Task, TaskSchedule};
use crate::text::Vocabulary;
use crate::train::{Example, Schedule};

/// The stage that is the model before its first step, so that fine-tuning cannot leave a worse one chosen.
const START: &str = "start";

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
    if !task.writes_captions() && base.model.architecture.kind != Kind::Ucm {
        return Err(Error::Usage(format!("{task} needs UCM's two-way branch, and this model is a plain transformer")));
    }
    let sources = [
        photos::read_all(context, &job.data, split::TRAIN)?,
        photos::read_all(context, &job.validation, split::VALIDATION)?,
    ];
    let ([data, validation], mut bank) = photos::gather(context, &recipe.features, sources)?;
    base.model.expect_heir(&recipe.model, bank.spec())?;
    let data = sort(context, *task, data, validation, &base.run.trained_images()?)?;
    let mut start = starting_model(context, job, base.model, &data, bank.spec().clone())?;

    let origin = Model::weights_hash(&base.folder)?;
    let style = if task.writes_captions() { &data.style } else { base.run.style() };
    let purpose =
        Purpose { inputs: data.fingerprint(bank.spec(), origin.as_bytes()), style: style.into(), task: Some(*task) };
    let (run, _lock) = Run::start(&job.out, recipe, purpose, &data.trained_after(Some(&base.run))?)?;
    photos::fill(context, &mut bank, data.trained().chain(&data.validation))?;
    let exam = if task.writes_captions() {
        calibration_set::save(&run, &bank, &calibration_set::choose(&data))?;
        Exam::of_captions(context, &data)
    } else {
        Exam::Answers(answering(context, &bank, &start, recipe, Some(*task))?.into())
    };

    let mut stages = Stages { context, bank: &bank, data: &data, run, exam };
    stages.complete(START, |stages| {
        let wants_fit = matches!(task, Task::Vqa | Task::Gqa) && bank.spec().is_siglip();
        if wants_fit {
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
    Ok(stages.run)
}

/// Keeps the task's texts, and validates only on images that neither this run nor the one before learns from.
fn sort(
    context: &Context,
    task: Task,
    mut data: Vec<Photo>,
    mut validation: Vec<Photo>,
    seen: &HashSet<ContentKey>,
) -> Result<TrainingData> {
    let (style, wanted) = match task {
        Task::Nlvr2 => (style::STATEMENT.into(), "statement about two images with a label"),
        Task::Vqa | Task::Gqa => (style::QUESTION.into(), "question with an answer"),
        Task::Caption | Task::Scst => {
            let written = texts(&data).filter(|text| text.answer.is_none() && text.style != style::STATEMENT);
            (main_style(written).unwrap_or_default(), "caption")
        }
    };
    for (role, flag) in
        [(&mut data, "--data"), (&mut validation, "--val")].into_iter().filter(|(role, _)| !role.is_empty())
    {
        role.retain_mut(|Photo { record, .. }| {
            record.texts.retain(|text| text.style == style);
            if task.writes_captions() { !record.texts.is_empty() } else { keep_answered(record) }
        });
        if role.is_empty() {
            return Err(Error::Input(format!("{flag} has no {wanted}")));
        }
        // Both of VQA's files give the same questions.
        let asked =
            |photo: &Photo| (photo.key, photo.second_key, photo.record.id.clone(), photo.record.texts[0].text.clone());
        let all = std::mem::take(role);
        *role = if task.writes_captions() { photos::by_content(all) } else { merge(all, asked, |_, _| {}) };
    }

    let is_unseen = |photo: &Photo| photo.keys().all(|key| !seen.contains(&key));
    if validation.is_empty() {
        let held = hold_out(photos::keys(&data), |key| !seen.contains(key));
        validation = data.extract_if(.., |photo| held.contains(&photo.key) && is_unseen(photo)).collect();
    }
    let known = validation.extract_if(.., |photo| !is_unseen(photo)).count();
    if validation.is_empty() {
        return Err(Error::Input(
            "the run has trained on every image that could validate; give others as --val".into(),
        ));
    }
    let held: HashSet<ContentKey> = validation.iter().flat_map(Photo::keys).collect();
    let leaked = data.extract_if(.., |photo| photo.keys().any(|key| held.contains(&key))).count();
    if data.is_empty() {
        return Err(Error::Input("every image of --data is a validation image; give more, or others as --val".into()));
    }
    for (count, reason) in [
        (known, "validation items have images that the run trained on"),
        (leaked, "training items have validation images"),
    ] {
        if count > 0 {
            context.note(format!("{count} {reason}, and are left out"));
        }
    }
    context.note(format!("{} items to learn from, {} for validation", data.len(), validation.len()));
    Ok(TrainingData { clean: data, noisy: Vec::new(), unlabelled: Vec::new(), validation, style })
}

/// The base model with the task's new words, answers and head.
fn starting_model(
    context: &Context,
    job: &FinetuneJob,
    base: Model,
    data: &TrainingData,
    extractor: ExtractorSpec,
) -> Result<Model> {
    let mut new: Vec<Text> = texts(&data.clean).cloned().collect();
    match job.task {
        // Sampling never reaches a word that the model does not know.
        Task::Scst => base.vocabulary.flag(&data.style).map(|_| new.clear())?,
        // A statement brings its words, but no flag and no answer.
        Task::Nlvr2 => {
            new.iter_mut().for_each(|text| (text.style, text.answer) = (base.vocabulary.styles()[0].clone(), None))
        }
        Task::Vqa | Task::Gqa | Task::Caption => {}
    }
    let pieces = word_pieces(context, &job.recipe)?;
    let vocabulary = Vocabulary::build(&pieces, &Vec::from_iter(&new), &[], Some(&base.vocabulary));
    let mut model = Model::new(job.recipe.model.clone(), vocabulary, extractor, job.recipe.seed);
    if job.task == Task::Nlvr2 || base.judges_pairs() {
        model.add_pair_head(job.recipe.seed);
    }
    let source = &job.recipe.finetune.question_encoder;
    let wants_encoder = matches!(job.task, Task::Vqa | Task::Gqa) && !source.is_empty();
    let mut encoder = wants_encoder.then(|| question_encoder(context, source)).transpose()?.map(|(_, encoder)| encoder);
    // A head that was trained on another encoder's vectors is no start for this one.
    let known = base.question_head.as_ref().map(|head| &head.encoder.identity);
    if let Some(same) = encoder.take_if(|encoder| Some(&encoder.identity) == known) {
        model.add_question_head(same, job.recipe.seed);
    }
    model.inherit(&base);
    if let Some(new) = encoder {
        model.add_question_head(new, job.recipe.seed);
    }
    Ok(model)
}

fn fit_answers(stages: &Stages, model: &Model) -> Result<AnswerFit> {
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

fn learn_answers(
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
fn learn_captions(stages: &Stages, model: &mut Model, schedule: Schedule) -> Result<()> {
    let Recipe { objective, finetune, .. } = &stages.run.recipe;
    let (weights, region_mask) = (Weights::default(), finetune.region_mask);
    let settings = &Settings { one_way: true, two_way_share: 0.0, weights, region_mask, ..objective.clone() };
    let examples = examples(model, &stages.data.clean)?;
    stages.fit(
        &Task::Caption.to_string(),
        model,
        Pretraining { settings, ..stages.pretraining() },
        examples.iter().collect(),
        schedule,
    )
}

fn learn_reward(stages: &Stages, model: &mut Model, schedule: Schedule) -> Result<()> {
    let Stages { context, bank, data, run, .. } = stages;
    let references = data.clean.iter().map(|photo| photo.record.texts.iter().map(|text| &text.text).collect());
    let reward = &Reward::new(&references.collect::<Vec<Vec<&String>>>());
    let (samples, top_k) = (run.recipe.finetune.samples, run.recipe.finetune.top_k);
    let objective = SelfCritical { device: &context.device, bank, style: &data.style, reward, samples, top_k };
    let examples = data.clean.iter().enumerate().map(|(index, photo)| Example { image: photo.key, texts: vec![index] });
    let examples: Vec<_> = examples.collect();
    stages.fit(&Task::Scst.to_string(), model, objective, examples.iter().collect(), schedule)
}
