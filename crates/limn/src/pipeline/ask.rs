//! `limn ask`: answers to questions about images, and verdicts on statements about pairs.

use std::cell::RefCell;
use std::path::PathBuf;

use limn_data::limits::MAX_TEXT_BYTES;
use limn_data::{Id, ImageRef, Text, split, style};
use serde::{Deserialize, Serialize};

use super::caption::Captioner;
use super::inspection::Depth;
use super::journal::Journal;
use super::photos::{self, Photo, keep_question};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::features::{FeatureBank, TextModel, TextVectors};
use crate::model::{Model, QuestionEncoder};
use crate::objective::Visit;
use crate::objective::answer::{AnswerLoss, Answering};
use crate::pretrained::hub;
use crate::ranks::Ranks;
use crate::recipe::{Recipe, Task};

const QUESTIONS_AT_ONCE: usize = 192;
const BATCHES_SAVED_AT_ONCE: usize = 8;

/// One answer. As a JSON line it is also a manifest line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AnswerLine {
    /// Absolute, so that the line reads back from wherever it is saved.
    pub image: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub second_image: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<Id>,
    pub question: String,
    pub answer: String,
    pub confidence: f32,
}

/// How a run that was fine-tuned for `task`, or not at all, has learnt to be asked. `opened` is the model's question
/// encoder, if the caller has that.
pub fn answering<'a>(
    context: &'a Context,
    bank: &'a FeatureBank,
    model: &Model,
    recipe: &Recipe,
    task: Option<Task>,
    opened: Option<RefCell<TextVectors>>,
) -> Result<Answering<'a>> {
    let (settings, is_tuned) = (&recipe.finetune, task.is_some_and(Task::answers_questions));
    let loss = if is_tuned { settings.answer_loss } else { AnswerLoss::Softmax };
    let encoder = model.question_head.as_ref().filter(|_| opened.is_none()).map(|head| {
        match question_encoder(context, &head.encoder.source)? {
            (vectors, found) if found.identity == head.encoder.identity => Ok(RefCell::new(vectors)),
            (_, found) => Err(Error::Input(format!(
                "{} is not the question encoder that the model was trained with",
                found.source
            ))),
        }
    });
    let (flag, region_mask) = (settings.flag || !is_tuned, settings.region_mask);
    Ok(Answering { device: &context.device, bank, encoder: encoder.transpose()?.or(opened), flag, loss, region_mask })
}

/// `what` is the text's name in a message.
pub fn check_text(text: &str, what: &str) -> Result<()> {
    let refusal = || Error::Usage(format!("a {what} has words, and at most {} KiB of them", MAX_TEXT_BYTES >> 10));
    if text.trim().is_empty() || text.len() > MAX_TEXT_BYTES { Err(refusal()) } else { Ok(()) }
}

pub fn question_encoder(context: &Context, source: &str) -> Result<(TextVectors, QuestionEncoder)> {
    let vectors = TextVectors::open(context, TextModel::BertMean, source)?;
    let encoder =
        QuestionEncoder { source: hub::anchored(source)?, identity: vectors.identity.clone(), width: vectors.width };
    Ok((vectors, encoder))
}

/// The answer to each photo's one text.
pub fn answer(model: &Model, answering: &Answering, photos: &[Photo]) -> Result<Vec<AnswerLine>> {
    answering.device.team().split(photos, |own| answer_share(model, answering, own))
}

fn answer_share(model: &Model, answering: &Answering, photos: &[Photo]) -> Result<Vec<AnswerLine>> {
    let mut lines = Vec::new();
    let of_one_kind = photos.chunk_by(|a, b| a.second_key.is_some() == b.second_key.is_some());
    for batch in of_one_kind.flat_map(|photos| photos.chunks(QUESTIONS_AT_ONCE)) {
        let questions = batch
            .iter()
            .map(|photo| Ok((photo.key, answering.question(model, &photo.record.texts[0], photo.second_key)?)));
        let questions: Vec<_> = questions.collect::<Result<_>>()?;
        let visits = questions
            .chunk_by(|a, b| a.0 == b.0)
            .map(|asked| Visit { image: asked[0].0, texts: asked.iter().map(|(_, question)| question).collect() });
        let answers = answering.answer(model, &visits.collect::<Vec<_>>())?;
        lines.extend(batch.iter().zip(answers).map(|(Photo { record, .. }, (answer, confidence))| {
            let path = |image: &ImageRef| image.path.display().to_string();
            let (image, second_image) = (path(&record.image), record.second_image.as_deref().map(path));
            AnswerLine {
                image,
                second_image,
                id: record.id.clone(),
                question: record.texts[0].text.clone(),
                answer,
                confidence,
            }
        }));
    }
    Ok(lines)
}

impl Captioner {
    /// Gives `each` the answer to `question` for every image of the sources, or else to the sources' own questions.
    pub fn ask(
        &self,
        context: &Context,
        sources: &[PathBuf],
        question: Option<&str>,
        journal: &mut Journal,
        each: impl FnMut(AnswerLine) -> Result<()>,
    ) -> Result<()> {
        question.map_or(Ok(()), |question| check_text(question, "question"))?;
        let (mut found, mut bank) =
            self.gather(context, photos::read_all(context, sources, split::TEST)?, Depth::Check)?;
        if let Some(question) = question {
            let files = |photo: &Photo| photo.record.images().map(|image| image.path.clone()).collect::<Vec<_>>();
            found = photos::merge(found, files, |_, _| {});
            for Photo { record, .. } in &mut found {
                // An id that came with another question would pass this answer off as that one's.
                record.id = record.id.take().filter(|_| !keep_question(record));
                record.texts = vec![Text::new(question, style::QUESTION)];
            }
        } else {
            found.retain_mut(|photo| keep_question(&mut photo.record));
        }
        if found.is_empty() {
            return Err(Error::Usage("the source has no questions; give one after it".into()));
        }
        self.check_answerable(&found)?;
        photos::fill(context, &mut bank, &found)?;
        self.answer(context, &bank, &found, journal, each)
    }

    pub(super) fn check_answerable(&self, photos: &[Photo]) -> Result<()> {
        photos.iter().try_for_each(|photo| self.check_answers(photo.second_key.is_some()))
    }

    /// Whether it can be asked about a single image.
    pub fn answers_questions(&self) -> bool {
        self.check_answers(false).is_ok()
    }

    pub(super) fn check_answers(&self, of_pairs: bool) -> Result<()> {
        self.refuse_mentor("answer questions")?;
        let (lack, task) = match of_pairs {
            true if !self.model.judges_pairs() => ("pairs of images", Task::Nlvr2),
            false if !self.model.answers_questions() => ("questions with answers", Task::Vqa),
            _ => return Ok(()),
        };
        Err(Error::Usage(format!("the model has not learnt from {lack}; see `limn finetune --task {task}`")))
    }

    /// The photos' features must be in `bank`.
    pub(super) fn answer(
        &self,
        context: &Context,
        bank: &FeatureBank,
        photos: &[Photo],
        journal: &mut Journal,
        mut each: impl FnMut(AnswerLine) -> Result<()>,
    ) -> Result<()> {
        let answering = answering(context, bank, &self.model, &self.run.recipe, self.run.task(), None)?;
        let (task, job) = (context.task("answers", photos.len()), self.identity(context)?);
        for photos in photos.chunks(QUESTIONS_AT_ONCE * BATCHES_SAVED_AT_ONCE) {
            let inputs = photos.iter().map(|Photo { key, second_key, record }| {
                (key, second_key, record, Vec::from_iter(record.images().map(|image| image.path.to_string_lossy())))
            });
            let lines =
                journal.part(context, (job, Vec::from_iter(inputs)), || answer(&self.model, &answering, photos))?;
            task.advance(photos.len());
            lines.into_iter().try_for_each(&mut each)?;
        }
        Ok(())
    }
}
