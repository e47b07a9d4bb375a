//! A whole small model: the network and its weights, with the vocabulary and features it was made for.

use std::collections::HashMap;

use limn_data::ContentKey;
use limn_engine::{Device, ParamId, Params, Tape, Tensor};

use super::answer_fit::AnswerFit;
use super::architecture::{Architecture, Kind};
use super::heads::{AnswerHead, Heads, WordHead};
use super::prompt::{Prompt, TextRows};
use super::question_head::QuestionHead;
use super::statistics::{Statistics, column_means};
use super::ucm::{ImageMemory, Ucm};
use crate::error::{Error, Result};
use crate::features::{ExtractorSpec, FeatureBank};
use crate::nn::builder::Builder;
use crate::text::{MASK, Vocabulary};

#[derive(Clone)]
pub struct Model {
    pub architecture: Architecture,
    pub vocabulary: Vocabulary,
    pub extractor: ExtractorSpec,
    pub params: Params,
    pub statistics: Statistics,
    pub ucm: Ucm,
    pub words: WordHead,
    /// A plain transformer has none.
    pub heads: Option<Heads>,
    pub answer_fit: Option<AnswerFit>,
    pub question_head: Option<QuestionHead>,
}

impl Model {
    /// An untrained model. Its [`Statistics`] are still to be fitted.
    pub fn new(architecture: Architecture, vocabulary: Vocabulary, extractor: ExtractorSpec, seed: u64) -> Self {
        Self::build(Builder::random(crate::seed::stream(seed, "weights")), architecture, vocabulary, extractor)
    }

    pub(super) fn build(
        mut builder: Builder,
        architecture: Architecture,
        vocabulary: Vocabulary,
        extractor: ExtractorSpec,
    ) -> Self {
        let layout = extractor.layout;
        let ucm = Ucm::new(&mut builder, &architecture, vocabulary.tokens().len(), layout);
        let words = WordHead::new(&mut builder, &architecture, ucm.words);
        let heads = (architecture.kind == Kind::Ucm)
            .then(|| Heads::new(&mut builder, &architecture, vocabulary.answers().len(), layout));
        let statistics = Statistics::new(&architecture, layout);
        Self {
            architecture,
            vocabulary,
            extractor,
            params: builder.params,
            statistics,
            ucm,
            words,
            heads,
            answer_fit: None,
            question_head: None,
        }
    }

    /// Adds the head that judges a statement about two images, unless the model has it or is no UCM.
    pub fn add_pair_head(&mut self, seed: u64) {
        let Some(Heads { pair: pair @ None, .. }) = &mut self.heads else { return };
        let mut builder = Builder::extending(std::mem::take(&mut self.params), crate::seed::stream(seed, "pair head"));
        *pair = Some(AnswerHead::new(&mut builder, "heads.pair", &self.architecture, 2 * self.architecture.width, 2));
        self.params = builder.params;
    }

    pub fn judges_pairs(&self) -> bool {
        self.heads.as_ref().is_some_and(|heads| heads.pair.is_some())
    }

    pub fn answers_questions(&self) -> bool {
        self.heads.as_ref().is_some_and(|heads| heads.answer.is_some())
    }

    /// The images' standardised features.
    pub fn features(&self, bank: &FeatureBank, images: &[ContentKey]) -> Result<Vec<f32>> {
        let mut features = bank.read(images)?;
        self.statistics.standardise(&mut features);
        Ok(features)
    }

    /// Encodes standardised features as far as the one-way branch reads them.
    pub fn look(&self, tape: &Tape, features: &[f32]) -> ImageMemory {
        self.ucm.remember(tape, self.ucm.encode_images(tape, features))
    }

    /// The paper's one-way branch: the state of a `[MASK]` after each prefix, and `with_regions` the prefix's regions.
    /// Cutting the text there is the paper's rectangular mask: no later word can reach the regions.
    pub fn masked_next(
        &self,
        tape: &Tape,
        memory: &ImageMemory,
        prefixes: &[Prompt],
        with_regions: bool,
    ) -> (Tensor, Option<Tensor>) {
        let masked: Vec<Vec<usize>> = prefixes.iter().map(|prefix| [prefix.tokens, &[MASK]].concat()).collect();
        let prompts: Vec<Prompt> =
            prefixes.iter().zip(&masked).map(|(&prefix, tokens)| Prompt { tokens, ..prefix }).collect();
        let (text, regions) = self.ucm.joint(tape, &memory.images, &prompts, true, with_regions);
        let masks =
            Prompt::starts(&prompts).into_iter().zip(prefixes).map(|(start, prefix)| start + prefix.tokens.len());
        (tape.gather(&text, &masks.collect::<Vec<_>>()), regions)
    }

    /// The one-way logits for every token after the flag, each from the tokens before it.
    pub fn next_word_logits(&self, tape: &Tape, memory: &ImageMemory, sentences: &[Prompt]) -> Tensor {
        self.words.logits(tape, &self.next_word_states(tape, memory, sentences))
    }

    /// What the word head makes [`Self::next_word_logits`] of.
    pub fn next_word_states(&self, tape: &Tape, memory: &ImageMemory, sentences: &[Prompt]) -> Tensor {
        if self.architecture.regions_read_text {
            let prefixes = sentences.iter().flat_map(|&Prompt { image, tokens }| {
                (2..tokens.len()).map(move |len| Prompt { image, tokens: &tokens[..len] })
            });
            return self.masked_next(tape, memory, &prefixes.collect::<Vec<_>>(), false).0;
        }
        let inputs =
            sentences.iter().map(|&Prompt { image, tokens }| Prompt { image, tokens: &tokens[..tokens.len() - 1] });
        let inputs: Vec<Prompt> = inputs.collect();
        let text = TextRows::new(&inputs);
        let states = self.ucm.one_way(tape, memory, &text, &mut &Prompt::visibility(&inputs, true));
        let predicting: Vec<usize> = (0..states.rows()).filter(|&row| text.positions[row] > 0).collect();
        tape.gather(&states, &predicting)
    }

    /// [`Self::next_word_logits`] as log-probabilities, without dropout or gradients.
    pub fn next_word_log_probabilities(&self, device: &Device, features: &[f32], sentences: &[Prompt]) -> Tensor {
        let tape = Tape::inference(device, &self.params);
        tape.detached_log_softmax(self.next_word_logits(&tape, &self.look(&tape, features), sentences))
    }

    /// Checks that a model of this make could [`Self::inherit`] from this one.
    pub fn expect_heir(&self, architecture: &Architecture, extractor: &ExtractorSpec) -> Result<()> {
        let Architecture { dropout, feature_dropout, .. } = *architecture;
        if *architecture != (Architecture { dropout, feature_dropout, ..self.architecture.clone() }) {
            return Err(Error::Usage(
                "a model that goes on from a run needs that run's [model] keys, which are in its recipe.toml".into(),
            ));
        }
        extractor.expect_same(&self.extractor)
    }

    /// Takes over what `earlier` has learnt.
    pub fn inherit(&mut self, earlier: &Self) {
        let by_name: HashMap<&str, ParamId> = earlier.params.ids().map(|id| (earlier.params.name(id), id)).collect();
        let answer_heads =
            self.heads.iter().flat_map(|heads| &heads.answer).chain(self.question_head.iter().map(|own| &own.head));
        let by_answer: Vec<ParamId> = answer_heads.flat_map(|head| [head.output.weight, head.output.bias]).collect();
        for id in self.params.ids() {
            let Some(&source) = by_name.get(self.params.name(id)) else { continue };
            let (source, target) = (earlier.params.get(source).values(), self.params.values_mut(id));
            if [self.words.output.weight, self.words.output.bias].contains(&id) {
                copy_by_label(target, self.vocabulary.tokens(), source, earlier.vocabulary.tokens());
            } else if by_answer.contains(&id) {
                copy_by_label(target, self.vocabulary.answers(), source, earlier.vocabulary.answers());
            } else {
                target.copy_from_slice(source);
            }
        }
        self.statistics = earlier.statistics.clone();
        self.answer_fit =
            earlier.answer_fit.clone().filter(|_| self.vocabulary.answers() == earlier.vocabulary.answers());
    }
}

/// Each table has one equal part for each of its labels. A new label starts near the mean of the old ones: at its
/// random starting values it would be likelier than most of them, and thousands such would swamp the output.
pub(super) fn copy_by_label(target: &mut [f32], target_labels: &[String], source: &[f32], source_labels: &[String]) {
    let size = source.len() / source_labels.len();
    let parts: HashMap<&String, &[f32]> = source_labels.iter().zip(source.chunks(size)).collect();
    let mean = column_means(source.chunks(size), size, |_, value| value);
    for (label, target) in target_labels.iter().zip(target.chunks_mut(size)) {
        match parts.get(label) {
            Some(part) => target.copy_from_slice(part),
            None => target.iter_mut().zip(&mean).for_each(|(value, mean)| *value = mean + 0.25 * *value),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{self, seeded};
    use crate::text::Pieces;

    fn logits(model: &Model, device: &Device, features: &[f32], sentences: &[Prompt]) -> Tensor {
        let tape = Tape::inference(device, &model.params);
        model.next_word_logits(&tape, &model.look(&tape, features), sentences)
    }

    proptest! {
        #![proptest_config(seeded(32))]

        #[test]
        fn a_later_word_or_another_text_cannot_change_a_one_way_logit(
            tokens in prop::collection::vec(0..20usize, 4..14),
            neighbour in prop::collection::vec(0..20usize, 8),
            place: prop::sample::Index,
            seed in 0..100u64,
            regions_read_text: bool,
        ) {
            let (model, features) = (testing::model_with(seed, regions_read_text), testing::features(1, seed));
            let changed_at = 2 + place.index(tokens.len() - 3);
            let mut changed = tokens.clone();
            changed[changed_at..].iter_mut().for_each(|token| *token = (*token + 1) % 20);
            for device in [Device::f32(), Device::fastest()] {
                let [before, after] = [[&tokens[..], &[1; 8]], [&changed, &neighbour]]
                    .map(|texts| logits(&model, &device, &features, &texts.map(|tokens| Prompt { image: 0, tokens })));
                // Row r has read the tokens up to r + 1.
                prop_assert!((0..changed_at - 1).all(|row| before.row(row) == after.row(row)));
                prop_assert_ne!(before.row(changed_at - 1), after.row(changed_at - 1));
            }
        }
    }

    #[test]
    fn an_heir_with_new_words_and_styles_gives_known_words_the_same_logits() {
        let earlier = testing::model(1);
        let added = testing::text("aardvarks dig", "alt");
        let vocabulary = Vocabulary::build(&Pieces::none(), &[&added], &[], Some(&earlier.vocabulary));
        let mut heir = Model::new(earlier.architecture.clone(), vocabulary, earlier.extractor.clone(), 2);
        heir.inherit(&earlier);
        let [before, after] = [&earlier, &heir].map(|model| {
            let tokens = model.vocabulary.encode("a dog runs", model.vocabulary.flag("caption").unwrap(), 99);
            let logits =
                logits(model, &Device::f32(), &testing::features(1, 0), &[Prompt { image: 0, tokens: &tokens }]);
            (tokens[3], logits.row(1)[tokens[3]])
        });
        assert_ne!(before.0, after.0);
        assert!((before.1 - after.1).abs() < 1e-5);
    }
}
