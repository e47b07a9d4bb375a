//! The one-way branch a token at a time, with a key-value cache.

use limn_engine::{Tape, Tensor, Visibility};

use crate::model::{ImageMemory, Model, TextRows};
use crate::text::CLS;

/// A sequence of the next step: one of the last step, with one more token.
#[derive(Clone, Copy)]
pub struct Extension {
    pub parent: usize,
    pub token: usize,
}

/// Sequences of one length. Any that no extension names are dropped, so finished ones cost nothing.
pub struct Decoder<'a, 'weights> {
    model: &'a Model,
    tape: &'a Tape<'weights>,
    memory: ImageMemory,
    images: Vec<usize>,
    length: usize,
    /// For each self-attention, the keys and values of each sequence in turn.
    cache: Vec<Tensor>,
}

impl<'a, 'weights> Decoder<'a, 'weights> {
    /// Starts one sequence, holding `[CLS]`, for each image of `features`.
    pub fn new(model: &'a Model, tape: &'a Tape<'weights>, features: &[f32]) -> Self {
        let memory = model.look(tape, features);
        let count = features.len() / model.extractor.layout.values();
        let mut decoder = Self { model, tape, memory, images: (0..count).collect(), length: 0, cache: Vec::new() };
        decoder.advance(&(0..count).map(|parent| Extension { parent, token: CLS }).collect::<Vec<_>>());
        decoder
    }

    /// The log-probabilities of the token after each extension.
    pub fn step(&mut self, extensions: &[Extension]) -> Tensor {
        let states = self.advance(extensions);
        self.tape.detached_log_softmax(self.model.words.logits(self.tape, &states))
    }

    fn advance(&mut self, extensions: &[Extension]) -> Tensor {
        let (length, cached_rows) = (self.length, self.images.len() * self.length);
        let rows = extensions.iter().enumerate().flat_map(|(index, extension)| {
            (extension.parent * length..(extension.parent + 1) * length).chain([cached_rows + index])
        });
        let rows: Vec<usize> = rows.collect();
        let text = TextRows {
            tokens: extensions.iter().map(|extension| extension.token).collect(),
            positions: vec![length; extensions.len()],
            images: extensions.iter().map(|extension| self.images[extension.parent]).collect(),
            among_themselves: Visibility::between(vec![(1, length + 1); extensions.len()]),
        };
        let mut past = std::mem::take(&mut self.cache).into_iter();
        let states = self.model.ucm.one_way(self.tape, &self.memory, &text, |fresh| {
            let all =
                past.next().map_or_else(|| fresh.clone(), |past| self.tape.gather_stacked(&[&past, &fresh], &rows));
            self.cache.push(all.clone());
            all
        });
        (self.images, self.length) = (text.images, length + 1);
        states
    }
}

#[cfg(test)]
mod tests {
    use limn_engine::Device;
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;
    use crate::model::Prompt;
    use crate::testing;

    proptest! {
        #![proptest_config(testing::seeded(32))]

        #[test]
        fn stepwise_and_whole_decoding_agree_as_sequences_fork_and_end(
            steps in prop::collection::vec(prop::collection::vec((any::<Index>(), 0..20usize), 1..7), 1..10),
            seed in 0..100u64,
            regions_read_text: bool,
        ) {
            let (device, model, features) = (Device::f32(), testing::model_with(seed, regions_read_text), testing::features(3, seed));
            let tape = Tape::inference(&device, &model.params);
            let memory = model.look(&tape, &features);
            let mut decoder = crate::generate::decoder(&model, &tape, &features);
            let mut sequences: Vec<(usize, Vec<usize>)> = (0..3).map(|image| (image, vec![CLS])).collect();
            for step in steps {
                let extensions: Vec<_> =
                    step.iter().map(|&(parent, token)| Extension { parent: parent.index(sequences.len()), token }).collect();
                let cached = decoder(&extensions);
                let extended = extensions.iter().map(|&Extension { parent, token }| {
                    (sequences[parent].0, [&sequences[parent].1[..], &[token]].concat())
                });
                sequences = extended.collect();
                for (row, (image, tokens)) in sequences.iter().enumerate() {
                    let sentence = Prompt { image: *image, tokens: &[&tokens[..], &[0]].concat() };
                    let whole = tape.detached_log_softmax(model.next_word_logits(&tape, &memory, &[sentence]));
                    prop_assert!(cached.row(row).iter().zip(whole.row(whole.rows() - 1)).all(|(a, b)| (a - b).abs() < 1e-4));
                }
            }
        }
    }
}
