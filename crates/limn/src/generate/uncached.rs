//! The paper's one-way branch a token at a time. Its regions read the text, so every step runs each sequence whole.

use limn_engine::{Tape, Tensor};

use super::cache::Extension;
use crate::model::{ImageMemory, Model, Prompt};
use crate::text::CLS;

/// Each sequence has its own copy of its image's regions, so fewer go through at once than in the cached decoder.
const SEQUENCES_AT_ONCE: usize = 64;

pub struct UncachedDecoder<'a, 'weights> {
    model: &'a Model,
    tape: &'a Tape<'weights>,
    memory: ImageMemory,
    sequences: Vec<(usize, Vec<usize>)>,
}

impl<'a, 'weights> UncachedDecoder<'a, 'weights> {
    /// Starts one sequence, holding `[CLS]`, for each image of `features`.
    pub fn new(model: &'a Model, tape: &'a Tape<'weights>, features: &[f32]) -> Self {
        let sequences = (0..features.len() / model.extractor.layout.values()).map(|image| (image, vec![CLS])).collect();
        Self { model, tape, memory: model.look(tape, features), sequences }
    }

    /// The log-probabilities of the token after each extension.
    pub fn step(&mut self, extensions: &[Extension]) -> Tensor {
        let extended = extensions.iter().map(|&Extension { parent, token }| {
            let (image, tokens) = &self.sequences[parent];
            (*image, [&tokens[..], &[token]].concat())
        });
        self.sequences = extended.collect();
        let prefixes: Vec<Prompt> =
            self.sequences.iter().map(|(image, tokens)| Prompt { image: *image, tokens }).collect();
        let states = prefixes
            .chunks(SEQUENCES_AT_ONCE)
            .map(|part| self.model.masked_next(self.tape, &self.memory, part, false).0);
        let states: Vec<Tensor> = states.collect();
        let states = self.tape.gather_stacked(&Vec::from_iter(&states), &Vec::from_iter(0..prefixes.len()));
        self.tape.detached_log_softmax(self.model.words.logits(self.tape, &states))
    }
}
