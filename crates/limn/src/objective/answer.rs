//! Fine-tuning the two-way branch to answer questions, and to judge statements about pairs of images (Yang et al.,
//! section IV-C).

use std::cell::RefCell;
use std::collections::BTreeMap;

use limn_data::{ContentKey, Grading, Text};
use limn_engine::{Device, Tape, Tensor};
use serde::{Deserialize, Serialize};

use super::masking::hide_regions;
use super::{Losses, NEVER, Objective, Visit};
use crate::error::Result;
use crate::features::{FeatureBank, TextVectors};
use crate::model::{Model, Prompt};
use crate::seed::Random;
use crate::text::plain_answer;

/// The pair head's classes.
pub const VERDICTS: [&str; 2] = ["False", "True"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AnswerLoss {
    /// Binary cross-entropy on each answer's soft score, as in LXMERT.
    Sigmoid,
    /// Cross-entropy against the scores as shares of their sum.
    Softmax,
}

/// A question, or with a second image a statement, as the model reads it.
pub struct Question {
    text: String,
    tokens: Vec<usize>,
    second_image: Option<ContentKey>,
    /// Each answer that earns credit, and how much.
    scores: BTreeMap<usize, f32>,
}

impl Question {
    pub fn has_known_answer(&self) -> bool {
        !self.scores.is_empty()
    }
}

/// How a model is asked: the same in fine-tuning and afterwards.
pub struct Answering<'a> {
    pub device: &'a Device,
    pub bank: &'a FeatureBank,
    /// That of the model's question head, if it has one.
    pub encoder: Option<RefCell<TextVectors>>,
    /// Whether a question has its condition flag. A statement never has one.
    pub flag: bool,
    pub loss: AnswerLoss,
    pub region_mask: f64,
}

impl Answering<'_> {
    pub fn question(&self, model: &Model, text: &Text, second_image: Option<ContentKey>) -> Result<Question> {
        let (vocabulary, max_tokens) = (&model.vocabulary, model.architecture.max_tokens);
        let flag = (self.flag && second_image.is_none()).then(|| vocabulary.flag(&text.style)).transpose()?;
        let class = |answer: &String| match second_image {
            Some(_) => VERDICTS.iter().position(|verdict| verdict.eq_ignore_ascii_case(&plain_answer(answer))),
            None => vocabulary.answer(answer),
        };
        let mut scores: BTreeMap<usize, f32> = BTreeMap::new();
        if let Some(Grading::Votes { votes, .. }) = text.grading.as_deref() {
            votes.iter().filter_map(class).for_each(|class| *scores.entry(class).or_default() += 1.0);
            scores
                .values_mut()
                .for_each(|count| *count = limn_metrics::vqa_credit(*count as usize, votes.len()) as f32);
        } else {
            scores.extend(text.answer.iter().filter_map(class).map(|class| (class, 1.0)));
        }
        Ok(Question {
            text: text.text.clone(),
            tokens: vocabulary.encode(&text.text, flag, max_tokens),
            second_image,
            scores,
        })
    }

    /// Each head's opinion, with a row for each question. With a `random` stream, some regions are hidden.
    fn logits(
        &self,
        model: &Model,
        tape: &Tape,
        visits: &[Visit<Question>],
        random: Option<&mut Random>,
    ) -> Result<Vec<Tensor>> {
        const CHECKED: &str = "the model's heads are checked before it is asked";
        let (heads, (images, prompts)) = (model.heads.as_ref().expect(CHECKED), prompts(visits));
        let mut features = model.features(self.bank, &images)?;
        let fits = model.answer_fit.as_ref().map(|fit| fit.of(self.device, model, &features));
        if let Some(random) = random {
            hide_regions(&mut features, model.extractor.layout, self.region_mask, random);
        }
        let (text, _) = model.ucm.joint(tape, &model.ucm.encode_images(tape, &features), &prompts, false, false);
        let pooled = heads.pool(tape, &tape.gather(&text, &Prompt::starts(&prompts)));
        if are_pairs(visits) {
            return Ok(vec![heads.verdicts(tape, &pooled).expect(CHECKED)]);
        }
        let mut opinions = vec![heads.answers(tape, &pooled).expect(CHECKED)];
        if let Some((head, encoder)) = model.question_head.as_ref().zip(self.encoder.as_ref()) {
            let texts: Vec<&str> =
                visits.iter().flat_map(|visit| &visit.texts).map(|question| &*question.text).collect();
            opinions.push(head.logits(tape, &encoder.borrow_mut().embed(self.device, &texts)?));
        }
        if let Some(fits) = fits {
            let fits = tape.gather(&fits, &Vec::from_iter(prompts.iter().map(|prompt| prompt.image)));
            opinions.iter_mut().for_each(|logits| *logits = tape.scaled_sum(logits, &fits, 1.0));
        }
        Ok(opinions)
    }

    /// Each question's likeliest answer, with its probability. The questions are all of pairs, or none is.
    pub fn answer(&self, model: &Model, visits: &[Visit<Question>]) -> Result<Vec<(String, f32)>> {
        let tape = Tape::inference(self.device, &model.params);
        let (opinions, is_pair) = (self.logits(model, &tape, visits, None)?, are_pairs(visits));
        let logits = opinions.into_iter().reduce(|a, b| tape.scaled_sum(&a, &b, 0.5)).expect("there is a head");
        let likelihoods = tape.detached_log_softmax(logits.clone());
        let best = (0..logits.rows()).map(|row| {
            let (class, logit) =
                logits.row(row).iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1)).expect("a head has outputs");
            let answer = if is_pair { VERDICTS[class] } else { &model.vocabulary.answers()[class] };
            let by_itself = self.loss == AnswerLoss::Sigmoid && !is_pair;
            (
                answer.to_owned(),
                if by_itself { 1.0 / (1.0 + (-logit).exp()) } else { likelihoods.row(row)[class].exp() },
            )
        });
        Ok(best.collect())
    }
}

impl Objective for &Answering<'_> {
    type Text = Question;

    fn add_losses(
        &self,
        model: &Model,
        tape: &Tape,
        visits: &[Visit<Question>],
        random: &mut Random,
    ) -> Result<Losses> {
        let opinions = self.logits(model, tape, visits, Some(random))?;
        let (count, classes) = (opinions[0].rows(), opinions[0].cols());
        let mut targets = vec![0.0; count * classes];
        for (row, question) in targets.chunks_mut(classes).zip(visits.iter().flat_map(|visit| &visit.texts)) {
            question.scores.iter().for_each(|(&class, &score)| row[class] = score);
        }
        let loss = |name, logits| {
            tape.begin_mean(name, count as f32);
            if self.loss == AnswerLoss::Sigmoid && !are_pairs(visits) {
                return tape.binary_cross_entropy(logits, &targets, 1.0 / count as f32);
            }
            let logs: Vec<f32> = targets.iter().map(|&score| if score > 0.0 { score.ln() } else { NEVER }).collect();
            let shares = tape.detached_log_softmax(tape.constant(&logs, classes));
            tape.kl_divergence(logits, &shares, &vec![1.0 / count as f32; count])
        };
        // Each head has its own loss. With one between them, the head that memorises first would leave the other none.
        Ok(["answer", "answer_from_question"]
            .into_iter()
            .zip(opinions)
            .map(|(name, logits)| (name, loss(name, logits)))
            .collect())
    }
}

fn are_pairs(visits: &[Visit<Question>]) -> bool {
    visits[0].texts[0].second_image.is_some()
}

/// The images to encode, and a prompt for each question with each of its images.
fn prompts<'a>(visits: &[Visit<'a, Question>]) -> (Vec<ContentKey>, Vec<Prompt<'a>>) {
    let (mut images, mut prompts): (Vec<_>, _) = (visits.iter().map(|visit| visit.image).collect(), Vec::new());
    for (image, visit) in visits.iter().enumerate() {
        for Question { tokens, second_image, .. } in &visit.texts {
            prompts.push(Prompt { image, tokens });
            prompts.extend(second_image.map(|_| Prompt { image: images.len(), tokens }));
            images.extend(second_image);
        }
    }
    (images, prompts)
}
