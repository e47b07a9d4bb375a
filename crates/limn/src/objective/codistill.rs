//! The loss of both co-distillation streams (Dognin et al.): for each text, a blend of cross-entropy on its label and
//! KL divergence from a frozen model.

use limn_engine::{Device, Tape};
use serde::Deserialize;

use super::masking::hide_regions;
use super::{Losses, Objective, Visit, pretrain};
use crate::error::Result;
use crate::features::FeatureBank;
use crate::model::{Model, Prompt};
use crate::seed::Random;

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
    pub label: Vec<usize>,
    pub label_weight: f32,
    /// The tokens after each of which the two models' predictions are compared.
    pub prefix: Vec<usize>,
    pub distill_weight: f32,
}

impl Blend {
    pub fn new(stream: Stream, coherence: f32, label: Vec<usize>, prefix: Vec<usize>) -> Self {
        let label_weight = if stream == Stream::Denoising { coherence } else { 1.0 - coherence };
        Self { label, label_weight, prefix, distill_weight: 1.0 - label_weight }
    }

    /// A text that is learnt as it is.
    pub fn trusted(label: Vec<usize>) -> Self {
        Self::new(Stream::Denoising, 1.0, label, Vec::new())
    }

    pub fn has_weight(&self) -> bool {
        self.label_weight >= NEGLIGIBLE || self.distill_weight >= NEGLIGIBLE
    }
}

pub struct Codistillation<'a> {
    pub device: &'a Device,
    pub bank: &'a FeatureBank,
    /// It has the learner's vocabulary and feature statistics.
    pub frozen: &'a Model,
    pub settings: &'a pretrain::Settings,
}

impl Objective for Codistillation<'_> {
    type Text = Blend;

    fn add_losses(&self, model: &Model, tape: &Tape, visits: &[Visit<Blend>], random: &mut Random) -> Result<Losses> {
        let whole = model.features(self.bank, &visits.iter().map(|visit| visit.image).collect::<Vec<_>>())?;
        let mut hidden = whole.clone();
        hide_regions(&mut hidden, model.extractor.layout.width, self.settings.region_mask, random);
        let texts: Vec<_> = visits
            .iter()
            .enumerate()
            .flat_map(|(image, visit)| visit.texts.iter().map(move |&text| (image, text)))
            .collect();
        let smoothing = self.settings.label_smoothing as f32;
        Ok(add_losses(self.device, tape, [(model, &hidden), (self.frozen, &whole)], &texts, smoothing))
    }
}

/// The weighted mean, over all tokens, of both terms. Takes the learner and then the frozen model, each with the
/// features that it sees, and each text with its image.
pub fn add_losses(
    device: &Device,
    tape: &Tape,
    models: [(&Model, &[f32]); 2],
    texts: &[(usize, &Blend)],
    smoothing: f32,
) -> Losses {
    let [(learner, features), (frozen, frozen_features)] = models;
    let (labels, label_weights) = term(texts, |text| (&text.label, text.label_weight));
    let (prefixes, distill_weights) = term(texts, |text| (&text.prefix, text.distill_weight));
    let [label_mass, distill_mass] = [&label_weights, &distill_weights].map(|weights| weights.iter().sum::<f32>());
    let total = label_mass + distill_mass;
    let shares = |weights: &[f32]| weights.iter().map(|weight| weight / total).collect::<Vec<_>>();

    let memory = learner.look(tape, features);
    let mut losses = Losses::new();
    if !labels.is_empty() {
        let words: Vec<usize> = labels.iter().flat_map(|label| &label.tokens[2..]).copied().collect();
        let loss = tape.cross_entropy(
            learner.next_word_logits(tape, &memory, &labels),
            &words,
            &shares(&label_weights),
            smoothing,
        );
        losses.insert("words", loss * total / label_mass);
    }
    if !prefixes.is_empty() {
        // Only the images that have a prefix go through the frozen model.
        let groups: Vec<&[Prompt]> = prefixes.chunk_by(|a, b| a.image == b.image).collect();
        let len = frozen.extractor.layout.values();
        let needed: Vec<f32> =
            groups.iter().flat_map(|group| &frozen_features[group[0].image * len..][..len]).copied().collect();
        let renumbered = groups
            .iter()
            .enumerate()
            .flat_map(|(image, group)| group.iter().map(move |&prompt| Prompt { image, ..prompt }));
        let still = Tape::inference(device, &frozen.params);
        let targets = frozen.next_word_logits(&still, &frozen.look(&still, &needed), &renumbered.collect::<Vec<_>>());
        let logits = learner.next_word_logits(tape, &memory, &prefixes);
        let loss = tape.kl_divergence(logits, &still.detached_log_softmax(targets), &shares(&distill_weights));
        losses.insert("divergence", loss * total / distill_mass);
    }
    losses
}

/// One term's prompts, and the weight of each token that it predicts.
fn term<'a>(
    texts: &[(usize, &'a Blend)],
    part: impl Fn(&'a Blend) -> (&'a Vec<usize>, f32),
) -> (Vec<Prompt<'a>>, Vec<f32>) {
    let (mut prompts, mut weights) = (Vec::new(), Vec::new());
    for &(image, text) in texts {
        let (tokens, weight) = part(text);
        if weight >= NEGLIGIBLE {
            prompts.push(Prompt { image, tokens });
            weights.extend(std::iter::repeat_n(weight, tokens.len() - 2));
        }
    }
    (prompts, weights)
}
