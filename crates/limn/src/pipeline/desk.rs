//! A model kept ready for images that arrive as bytes, a few at a time. Nothing about them is written to disk.

use std::cell::RefCell;

use limn_data::{ContentKey, Text, style};
use serde::Serialize;

use super::ask::{answering, check_text};
use super::caption::{Captioner, Request};
use super::clean::{Basis, calibrated_judge, own_captions, teacher};
use super::photos::merge;
use crate::coherence::{Claim, Judge};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::features::{FeatureBank, TextVectors};
use crate::generate::Author;
use crate::model::Mentor;
use crate::objective::Visit;

/// What is wanted for an image.
#[derive(Clone, Debug, PartialEq)]
pub enum Errand {
    /// Texts for it.
    Caption(Request),
    /// The answer to this question.
    Ask(String),
    /// How well this caption fits it.
    Score(String),
}

/// The result of an [`Errand`], with the keys of the command that does the same.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Reply {
    Caption { style: String, caption: String, confidence: f32, cut_short: bool },
    Answer { question: String, answer: String, confidence: f32 },
    Score { caption: String, score: f64 },
}

/// A stage's model, with its extractor's weights in memory.
pub struct Desk {
    captioner: Captioner,
    bank: FeatureBank,
    mentor: Option<Mentor>,
    /// These two are opened when they are first needed.
    question_encoder: Option<RefCell<TextVectors>>,
    judge: Option<Judge>,
}

impl Desk {
    /// Fetches the extractor if need be.
    pub fn open(context: &Context, captioner: Captioner) -> Result<Self> {
        let (settings, trained_on) = captioner.writers_features(context)?;
        let mut bank = FeatureBank::open(context, &settings)?;
        bank.spec().expect_same(trained_on)?;
        bank.stay_in_memory()?;
        let mentor = captioner.load_mentor(context, &bank)?;
        Ok(Self { captioner, bank, mentor, question_encoder: None, judge: None })
    }

    /// The stage that it was opened on.
    pub fn captioner(&self) -> &Captioner {
        &self.captioner
    }

    /// The replies to each image's errand, in order. One that fails does not affect the others.
    pub fn work(&mut self, context: &Context, orders: &[(&[u8], &Errand)]) -> Vec<Result<Vec<Reply>>> {
        let mut results: Vec<Result<Vec<Reply>>> =
            orders.iter().map(|(_, errand)| self.check(errand).map(|()| Vec::new())).collect();
        let valid: Vec<usize> = (0..orders.len()).filter(|&at| results[at].is_ok()).collect();
        let images: Vec<&[u8]> = valid.iter().map(|&at| orders[at].0).collect();
        let keys = self.bank.hold(context, &images).unwrap_or_else(|error| vec![Err(error.to_string()); images.len()]);
        let mut ready = Vec::new();
        for (at, key) in valid.into_iter().zip(keys) {
            match key {
                Ok(key) => ready.push(vec![(at, key)]),
                Err(reason) => results[at] = Err(Error::Input(reason)),
            }
        }
        let kind = |group: &Vec<(usize, ContentKey)>| match orders[group[0].0].1 {
            Errand::Caption(request) => format!("{request:?}"),
            Errand::Ask(_) => "ask".into(),
            Errand::Score(_) => "score".into(),
        };
        for group in merge(ready, kind, |first, later| first.extend(later)) {
            let (keys, errands): (Vec<_>, Vec<_>) = group.iter().map(|&(at, key)| (key, orders[at].1)).unzip();
            let mut replies = self.work_on_one_kind(context, &keys, &errands).map(Vec::into_iter);
            for (at, _) in group {
                results[at] = match &mut replies {
                    Ok(replies) => Ok(replies.next().expect("a reply for each order")),
                    Err(error) => Err(Error::Input(error.to_string())),
                };
            }
        }
        results
    }

    fn check(&self, errand: &Errand) -> Result<()> {
        match errand {
            Errand::Caption(request) => self.captioner.check_request(request),
            Errand::Ask(question) => {
                check_text(question, "question").and_then(|()| self.captioner.check_answers(false))
            }
            Errand::Score(caption) => {
                self.captioner.refuse_mentor("score captions").and_then(|()| check_text(caption, "caption"))
            }
        }
    }

    fn work_on_one_kind(
        &mut self,
        context: &Context,
        keys: &[ContentKey],
        errands: &[&Errand],
    ) -> Result<Vec<Vec<Reply>>> {
        let texts = errands.iter().filter_map(|errand| match errand {
            Errand::Ask(text) | Errand::Score(text) => Some(text.as_str()),
            Errand::Caption(_) => None,
        });
        let replies = match errands[0] {
            Errand::Caption(request) => return self.caption(context, keys, request),
            Errand::Ask(_) => self.ask(context, keys, &Vec::from_iter(texts))?,
            Errand::Score(_) => self.score(context, keys, &Vec::from_iter(texts))?,
        };
        Ok(replies.into_iter().map(|reply| vec![reply]).collect())
    }

    fn caption(&self, context: &Context, keys: &[ContentKey], request: &Request) -> Result<Vec<Vec<Reply>>> {
        let model = self.mentor.as_ref().map_or(&self.captioner.model as &dyn Author, |mentor| mentor);
        let written = request.writer(context, model).write(&self.bank, keys, |_| context.pulse())?;
        let reply = |crate::generate::Caption { text, confidence, cut_short, .. }| Reply::Caption {
            style: request.style.clone(),
            caption: text,
            confidence,
            cut_short,
        };
        Ok(written.into_iter().map(|captions| captions.into_iter().map(reply).collect()).collect())
    }

    fn ask(&mut self, context: &Context, keys: &[ContentKey], texts: &[&str]) -> Result<Vec<Reply>> {
        let Captioner { model, run, .. } = &self.captioner;
        let mut answering =
            answering(context, &self.bank, model, &run.recipe, run.task(), self.question_encoder.take())?;
        answering.encoder.iter_mut().for_each(|encoder| encoder.get_mut().stay_in_memory());
        let questions = texts.iter().map(|&text| answering.question(model, &Text::new(text, style::QUESTION), None));
        let questions = questions.collect::<Result<Vec<_>>>()?;
        let visits = keys.iter().zip(&questions).map(|(&image, question)| Visit { image, texts: vec![question] });
        let answers = answering.answer(model, &Vec::from_iter(visits));
        self.question_encoder = answering.encoder;
        let reply =
            |((answer, confidence), &text): (_, &&str)| Reply::Answer { question: text.into(), answer, confidence };
        Ok(answers?.into_iter().zip(texts).map(reply).collect())
    }

    fn score(&mut self, context: &Context, keys: &[ContentKey], texts: &[&str]) -> Result<Vec<Reply>> {
        let captioner = &self.captioner;
        let judge = match &mut self.judge {
            Some(judge) => judge,
            empty => {
                let (recipe, _) = Basis::Run(captioner).recipe()?;
                empty.insert(calibrated_judge(context, &recipe, Some(captioner), &mut self.bank, Vec::new())?)
            }
        };
        judge.stay_in_memory();
        let witnesses = own_captions(context, &self.bank, captioner, &captioner.model, keys)?;
        let claims = keys.iter().zip(texts).zip(&witnesses).map(|((&image, text), own)| Claim {
            image,
            text,
            witness: &own.text,
        });
        let scores =
            judge.score(context, &self.bank, Some(teacher(captioner)), &Vec::from_iter(claims), |_| context.pulse())?;
        Ok(scores.into_iter().zip(texts).map(|(score, &text)| Reply::Score { caption: text.into(), score }).collect())
    }
}
