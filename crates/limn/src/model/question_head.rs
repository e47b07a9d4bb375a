//! A second opinion on each answer, from a frozen sentence encoder's vector of the question. A few thousand questions
//! cannot teach UCM that "what drink" asks for one, and a head this small cannot memorise the images as UCM does.

use limn_engine::{Tape, Tensor};
use serde::{Deserialize, Serialize};

use super::captioner::Model;
use super::heads::AnswerHead;
use crate::nn::builder::Builder;

const DROPOUT: f32 = 0.2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QuestionEncoder {
    /// A hub name or a folder.
    pub source: String,
    pub identity: String,
    pub width: usize,
}

#[derive(Clone)]
pub struct QuestionHead {
    pub encoder: QuestionEncoder,
    pub(super) head: AnswerHead,
}

impl QuestionHead {
    /// Takes a unit vector for each question.
    pub fn logits(&self, tape: &Tape, vectors: &[Vec<f32>]) -> Tensor {
        let width = self.encoder.width;
        let values: Vec<f32> = vectors.iter().flatten().map(|value| value * (width as f32).sqrt()).collect();
        self.head.forward(tape, &tape.dropout(tape.constant(&values, width), DROPOUT))
    }
}

impl Model {
    /// The new head starts with no opinion.
    pub fn add_question_head(&mut self, encoder: QuestionEncoder, seed: u64) {
        let mut builder =
            Builder::extending(std::mem::take(&mut self.params), crate::seed::stream(seed, "question head"));
        let answers = self.vocabulary.answers().len();
        let head = AnswerHead::new(&mut builder, "heads.question", &self.architecture, encoder.width, answers);
        builder.scale_outputs(head.output, &[0.0]);
        (self.params, self.question_head) = (builder.params, Some(QuestionHead { encoder, head }));
    }
}
