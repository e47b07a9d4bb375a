//! The one-way branch a token at a time, with a key-value cache.

use limn_engine::{Tape, Tensor, Visibility};

use super::search::Extension;
use crate::model::{ImageMemory, Model, TextRows};
use crate::nn::sight::History;
use crate::text::{CLS, MASK};

/// Where regions read the text, each sequence has its own copy of them, so only this many go through at once.
const JOINT_SEQUENCES: usize = 32;

/// Sequences of one length. Any that no extension names are dropped, so finished ones cost nothing.
pub struct Decoder<'a, 'weights> {
    model: &'a Model,
    tape: &'a Tape<'weights>,
    memory: ImageMemory,
    images: Vec<usize>,
    history: History,
    /// Each step's outputs: of the text encoder where regions read the text, and otherwise of the whole branch.
    states: Vec<Tensor>,
}

impl<'a, 'weights> Decoder<'a, 'weights> {
    /// Starts one sequence, holding `[CLS]`, for each image of `features`.
    pub fn new(model: &'a Model, tape: &'a Tape<'weights>, features: &[f32]) -> Self {
        let (memory, count) = (model.look(tape, features), features.len() / model.extractor.layout.values());
        let (images, history) = ((0..count).collect(), History::new(vec![1; count]));
        let mut decoder = Self { model, tape, memory, images, history, states: Vec::new() };
        decoder.read(vec![CLS; count]);
        decoder
    }

    /// The log-probabilities of the token after each extension.
    pub fn step(&mut self, extensions: &[Extension]) -> Tensor {
        self.history.extend(extensions.iter().map(|extension| extension.parent));
        self.images = extensions.iter().map(|extension| self.images[extension.parent]).collect();
        let states = self.read(extensions.iter().map(|extension| extension.token).collect());
        let states = if self.model.architecture.regions_read_text { self.masked_next() } else { states };
        self.tape.detached_log_softmax(self.model.words.logits(self.tape, &states))
    }

    fn rows(&self, tokens: Vec<usize>) -> TextRows {
        TextRows { positions: vec![self.states.len(); tokens.len()], images: self.images.clone(), tokens }
    }

    fn read(&mut self, tokens: Vec<usize>) -> Tensor {
        let (text, Model { ucm, architecture, .. }) = (self.rows(tokens), self.model);
        let states = match architecture.regions_read_text {
            true => ucm.encode_text(self.tape, &self.memory.images, &text, &mut self.history),
            false => ucm.one_way(self.tape, &self.memory, &text, &mut self.history),
        };
        self.states.push(states.clone());
        states
    }

    /// The paper's branch: a `[MASK]` follows each sequence. Only the text encoder is cached, as the cross layers'
    /// states change with every word.
    fn masked_next(&self) -> Tensor {
        let Self { model: Model { ucm, .. }, tape, memory: ImageMemory { images, .. }, .. } = self;
        let (mut history, count, length) = (self.history.clone(), self.images.len(), self.states.len() + 1);
        history.extend(0..count);
        let masks = ucm.encode_text(tape, images, &self.rows(vec![MASK; count]), &mut history);
        let steps: Vec<&Tensor> = self.states.iter().chain([&masks]).collect();
        let starts: Vec<usize> =
            steps.iter().scan(0, |end, step| Some(std::mem::replace(end, *end + step.rows()))).collect();
        let parts = history.rows().chunks(JOINT_SEQUENCES).zip(self.images.chunks(JOINT_SEQUENCES));
        let outputs = parts.map(|(sequences, owners)| {
            let rows = sequences.iter().flatten().map(|place| starts[place.source as usize] + place.row as usize);
            let text = tape.gather_stacked(&steps, &rows.collect::<Vec<_>>());
            let texts = Vec::from_iter(owners.iter().map(|&image| (image, length)));
            ucm.cross(tape, images, &texts, text, &mut &Visibility::within(vec![length; owners.len()], true), false).0
        });
        let last_rows: Vec<usize> = (1..=count).map(|sequence| sequence * length - 1).collect();
        tape.gather_stacked(&Vec::from_iter(&outputs.collect::<Vec<_>>()), &last_rows)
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
            let mut decoder = Decoder::new(&model, &tape, &features);
            let mut sequences: Vec<(usize, Vec<usize>)> = (0..3).map(|image| (image, vec![CLS])).collect();
            for step in steps {
                let extensions: Vec<_> =
                    step.iter().map(|&(parent, token)| Extension { parent: parent.index(sequences.len()), token }).collect();
                let cached = decoder.step(&extensions);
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
