//! The loss of both co-distillation streams (Dognin et al.): for each text, a blend of cross-entropy on its label and
//! KL divergence from a frozen model.

use limn_engine::{Device, Tape, Tensor};
use serde::Deserialize;

use super::pretrain::{Pretraining, add_losses_around};
use super::{Losses, Objective, Visit};
use crate::error::Result;
use crate::model::{ImageMemory, Model, Prompt};
use crate::seed::Random;
use crate::text::{Sentence, Tokens};

/// A term with less weight is not worth its forward pass.
const NEGLIGIBLE: f32 = 0.01;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stream {
    /// The student learns from noisy labels as far as they are coherent, and otherwise from the teacher.
    Denoising,
    /// The teacher learns from the student as far as that is coherent with the clean label, and otherwise from the label.
    Diversity,
}

pub struct Blend {
    pub label: Sentence,
    pub label_weight: f32,
    /// The tokens after each of which the two models' predictions are compared.
    pub prefix: Tokens,
    pub distill_weight: f32,
}

impl Blend {
    pub fn new(stream: Stream, coherence: f32, label: Sentence, prefix: Vec<usize>) -> Self {
        let label_weight = if stream == Stream::Denoising { coherence } else { 1.0 - coherence };
        Self { label, label_weight, prefix: prefix.into(), distill_weight: 1.0 - label_weight }
    }

    /// A text that is learnt as it is.
    pub fn trusted(label: Sentence) -> Self {
        Self::new(Stream::Denoising, 1.0, label, Vec::new())
    }

    pub fn has_weight(&self) -> bool {
        self.label_weight >= NEGLIGIBLE || self.distill_weight >= NEGLIGIBLE
    }
}

/// The streams' loss on the one-way branch. A UCM learns its other tasks beside it, from the labels that are believed.
pub struct Codistillation<'a> {
    pub pretraining: Pretraining<'a>,
    /// It has the learner's vocabulary and feature statistics.
    pub frozen: &'a Model,
}

impl Objective for Codistillation<'_> {
    type Text = Blend;

    fn add_losses(&self, model: &Model, tape: &Tape, visits: &[Visit<Blend>], random: &mut Random) -> Result<Losses> {
        let Pretraining { device, bank, settings } = self.pretraining;
        let believed = visits.iter().map(|visit| Visit {
            image: visit.image,
            texts: visit.texts.iter().filter(|text| text.label_weight >= 0.5).map(|text| &text.label).collect(),
        });
        let batch = self.pretraining.draw(model, &believed.collect::<Vec<_>>(), random)?;
        let features = &self.frozen.features(bank, &visits.iter().map(|visit| visit.image).collect::<Vec<_>>())?;
        let frozen = Frozen { device, model: self.frozen, features };
        let texts =
            visits.iter().enumerate().flat_map(|(image, visit)| visit.texts.iter().map(move |&text| (image, text)));
        let (texts, smoothing) = (texts.collect::<Vec<_>>(), settings.label_smoothing as f32);
        Ok(add_losses_around(model, tape, &batch, settings, |memory| {
            (add_losses(model, tape, memory, frozen, &texts, smoothing), None)
        }))
    }
}

/// The frozen model, and the batch's features with no region hidden.
#[derive(Clone, Copy)]
pub struct Frozen<'a> {
    pub device: &'a Device,
    pub model: &'a Model,
    pub features: &'a [f32],
}

impl Frozen<'_> {
    /// Its log-probabilities after each token of the prefixes. Only the images that have one are encoded.
    fn predict(self, prefixes: &[Prompt]) -> Tensor {
        let groups: Vec<&[Prompt]> = prefixes.chunk_by(|a, b| a.image == b.image).collect();
        let len = self.model.extractor.layout.values();
        let needed: Vec<&[f32]> = groups.iter().map(|group| &self.features[group[0].image * len..][..len]).collect();
        let renumbered = groups
            .iter()
            .enumerate()
            .flat_map(|(image, group)| group.iter().map(move |&prompt| Prompt { image, ..prompt }));
        self.model.next_word_log_probabilities(self.device, &needed.concat(), &renumbered.collect::<Vec<_>>())
    }
}

/// The weighted mean, over all tokens, of both terms. Each text comes with its image's place in `memory`.
pub fn add_losses(
    learner: &Model,
    tape: &Tape,
    memory: &ImageMemory,
    frozen: Frozen,
    texts: &[(usize, &Blend)],
    smoothing: f32,
) -> Losses {
    let labels =
        Vec::from_iter(texts.iter().map(|&(image, text)| (image, text.label.tokens.to_vec(), text.label_weight)));
    let prefixes =
        Vec::from_iter(texts.iter().map(|&(image, text)| (image, text.prefix.to_vec(), text.distill_weight)));
    let [(labels, label_weights), (prefixes, distill_weights)] = [term(&labels), term(&prefixes)];
    let [label_mass, distill_mass] = [&label_weights, &distill_weights].map(|weights| weights.iter().sum::<f32>());
    let total = label_mass + distill_mass;
    let shares = |weights: &[f32]| weights.iter().map(|weight| weight / total).collect::<Vec<_>>();

    // Each term is reported as its own mean, and learnt as part of their joint one.
    for (name, mass) in [("words", label_mass), ("divergence", distill_mass), ("blend", total)] {
        tape.begin_mean(name, mass);
    }
    let mut losses = Losses::new();
    if !labels.is_empty() {
        let words = Prompt::predicted(&labels);
        let loss = tape.cross_entropy(
            learner.next_word_logits(tape, memory, &labels),
            &words,
            &shares(&label_weights),
            smoothing,
        );
        losses.insert("words", loss * total / label_mass);
    }
    if !prefixes.is_empty() {
        let logits = learner.next_word_logits(tape, memory, &prefixes);
        let loss = tape.kl_divergence(logits, &frozen.predict(&prefixes), &shares(&distill_weights));
        losses.insert("divergence", loss * total / distill_mass);
    }
    losses
}

/// One term's prompts, and the weight of each token that it predicts.
fn term(texts: &[(usize, Vec<usize>, f32)]) -> (Vec<Prompt<'_>>, Vec<f32>) {
    let (mut prompts, mut weights) = (Vec::new(), Vec::new());
    for &(image, ref tokens, weight) in texts {
        if weight >= NEGLIGIBLE {
            prompts.push(Prompt { image, tokens });
            weights.extend(std::iter::repeat_n(weight, tokens.len() - 2));
        }
    }
    (prompts, weights)
}
