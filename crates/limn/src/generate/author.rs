//! What writing needs of a captioner, whichever kind it is.

use limn_data::ContentKey;
use limn_engine::{Tape, Tensor};

use super::decoder::Decoder;
use super::rules::Rules;
use super::search::Extension;
use crate::error::Result;
use crate::features::{FeatureBank, Layout};
use crate::model::{Learner, Mentor, Model};

/// How far past the longest training text a text may run.
const EXTRA_PIECES: usize = 8;

/// Gives the log-probabilities of the token after each extension of its last sequences.
pub type Step<'a> = Box<dyn FnMut(&[Extension]) -> Tensor + 'a>;

pub trait Author: Learner + Sync {
    fn layout(&self) -> Layout;
    fn rules(&self) -> &dyn Rules;
    fn most_pieces(&self) -> usize;
    fn text(&self, pieces: &[usize]) -> String;

    /// The images' features, as it reads them.
    fn read(&self, bank: &FeatureBank, images: &[ContentKey]) -> Result<Vec<f32>>;

    /// The token that a text of this style follows.
    fn opening(&self, style: &str) -> Result<usize>;

    /// Starts one sequence for each image of `features`.
    fn decoder<'a>(&'a self, tape: &'a Tape, features: &[f32]) -> Step<'a>;
}

impl Author for Model {
    fn layout(&self) -> Layout {
        self.extractor.layout
    }

    fn rules(&self) -> &dyn Rules {
        &self.vocabulary
    }

    fn most_pieces(&self) -> usize {
        (self.vocabulary.longest_text() + EXTRA_PIECES).min(self.architecture.max_tokens - 3)
    }

    fn text(&self, pieces: &[usize]) -> String {
        self.vocabulary.decode(pieces)
    }

    fn read(&self, bank: &FeatureBank, images: &[ContentKey]) -> Result<Vec<f32>> {
        self.features(bank, images)
    }

    fn opening(&self, style: &str) -> Result<usize> {
        self.vocabulary.flag(style)
    }

    fn decoder<'a>(&'a self, tape: &'a Tape, features: &[f32]) -> Step<'a> {
        let mut decoder = Decoder::new(self, tape, features);
        Box::new(move |extensions| decoder.step(extensions))
    }
}

impl Author for Mentor {
    fn layout(&self) -> Layout {
        self.card.extractor.layout
    }

    fn rules(&self) -> &dyn Rules {
        &self.chat
    }

    fn most_pieces(&self) -> usize {
        self.card.longest + EXTRA_PIECES
    }

    fn text(&self, pieces: &[usize]) -> String {
        self.chat.decode(pieces)
    }

    fn read(&self, bank: &FeatureBank, images: &[ContentKey]) -> Result<Vec<f32>> {
        bank.read(images)
    }

    fn opening(&self, style: &str) -> Result<usize> {
        Self::expect_style(&self.card, style).map(|()| self.chat.opening)
    }

    fn decoder<'a>(&'a self, tape: &'a Tape, features: &[f32]) -> Step<'a> {
        let mut history = self.look(tape, features);
        Box::new(move |extensions| {
            history.extend(extensions.iter().map(|extension| extension.parent));
            let tokens: Vec<usize> = extensions.iter().map(|extension| extension.token).collect();
            tape.detached_log_softmax(self.step(tape, &mut history, &tokens))
        })
    }
}
