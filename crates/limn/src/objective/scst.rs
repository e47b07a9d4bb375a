//! Self-critical sequence training (Rennie et al. 2017): captions are sampled, and those with a higher CIDEr-D than the
//! image's other samples are made likelier.

use limn_engine::{Device, Tape, Team};
use limn_metrics::Reward;
use rand::Rng;
use rayon::prelude::*;

use super::pretrain::Pretraining;
use super::{Losses, Objective, Visit};
use crate::error::Result;
use crate::features::FeatureBank;
use crate::generate::{Decoding, Writer};
use crate::model::{Model, Prompt};
use crate::seed::Random;
use crate::text::{CLS, SEP, Sentence};

pub struct SelfCritical<'a> {
    pub device: &'a Device,
    pub bank: &'a FeatureBank,
    pub style: &'a str,
    pub reward: &'a Reward,
    /// For each image; at least two.
    pub samples: usize,
    pub top_k: usize,
}

impl Objective for SelfCritical<'_> {
    /// The image's number in the [`Reward`].
    type Text = usize;

    fn add_losses(&self, model: &Model, tape: &Tape, visits: &[Visit<usize>], random: &mut Random) -> Result<Losses> {
        let images: Vec<_> = visits.iter().map(|visit| visit.image).collect();
        let (features, flag) = (model.features(self.bank, &images)?, model.vocabulary.flag(self.style)?);
        let decoding = &Decoding::sampling(self.top_k);
        let writer = Writer {
            // Each rank has its own images here.
            device: &self.device.clone().in_team(Team::default()),
            model,
            style: self.style,
            count: self.samples,
            decoding,
            seed: random.random(),
        };
        let samples = writer.write(self.bank, &images, drop)?;
        let rewards = samples.par_iter().zip(visits).map(|(samples, visit)| {
            samples
                .iter()
                .map(|sample| self.reward.of(*visit.texts[0], &sample.text, !sample.cut_short) as f32)
                .collect()
        });
        let rewards: Vec<Vec<f32>> = rewards.collect();

        let (mut sentences, mut weights, mut choices) = (Vec::new(), Vec::new(), Vec::new());
        for (image, (samples, rewards)) in samples.iter().zip(&rewards).enumerate() {
            for (sample, advantage) in samples.iter().zip(advantages(rewards)) {
                let end = (!sample.cut_short).then_some(SEP);
                let tokens = [&[CLS, flag], &sample.pieces[..], end.as_slice()].concat();
                weights.extend(std::iter::repeat_n(advantage, tokens.len() - 2));
                choices.extend(
                    tokens[2..].iter().zip(&sample.rivals).map(|(&drawn, rivals)| [&[drawn], &rivals[..]].concat()),
                );
                sentences.push((image, tokens));
            }
        }
        let tokens = weights.len() as f32;
        weights.iter_mut().for_each(|weight| *weight /= tokens);
        let prompts: Vec<Prompt> = sentences.iter().map(|(image, tokens)| Prompt { image: *image, tokens }).collect();
        let states = model.next_word_states(tape, &model.look(tape, &features), &prompts);
        tape.begin_mean("reward", sentences.len() as f32);
        tape.begin_mean("policy", tokens);
        // The gradient must be that of the distribution that was sampled: otherwise probability drains into tokens that
        // no reward ever reaches, and training oscillates.
        let loss = tape.cross_entropy(
            model.words.logits_among(tape, &states, choices),
            &vec![0; weights.len()],
            &weights,
            0.0,
        );
        let reward = rewards.iter().flatten().sum::<f32>() / sentences.len() as f32;
        Ok(Losses::from([("policy", loss), ("reward", reward)]))
    }
}

/// An image's number in the [`Reward`], and its texts of other styles.
pub struct Rewarded {
    pub number: usize,
    pub others: Vec<Sentence>,
}

/// SCST on one style. The others are rehearsed, so that the model does not forget them.
pub struct Rehearsing<'a>(pub SelfCritical<'a>, pub Pretraining<'a>);

impl Objective for Rehearsing<'_> {
    type Text = Rewarded;

    fn add_losses(
        &self,
        model: &Model,
        tape: &Tape,
        visits: &[Visit<Rewarded>],
        random: &mut Random,
    ) -> Result<Losses> {
        let numbers = visits.iter().map(|visit| Visit { image: visit.image, texts: vec![&visit.texts[0].number] });
        let mut losses = self.0.add_losses(model, tape, &numbers.collect::<Vec<_>>(), random)?;
        let others =
            visits.iter().map(|visit| Visit { image: visit.image, texts: visit.texts[0].others.iter().collect() });
        let others: Vec<Visit<Sentence>> = others.filter(|visit| !visit.texts.is_empty()).collect();
        if !others.is_empty() {
            losses.extend(self.1.add_losses(model, tape, &others, random)?);
        }
        Ok(losses)
    }
}

/// Each reward less the mean of the others.
fn advantages(rewards: &[f32]) -> impl Iterator<Item = f32> {
    let (total, others) = (rewards.iter().sum::<f32>(), (rewards.len() - 1).max(1) as f32);
    rewards.iter().map(move |reward| reward - (total - reward) / others)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_sample_is_judged_against_the_others_only() {
        assert_eq!(super::advantages(&[1.0, 2.0, 6.0]).collect::<Vec<_>>(), [-3.0, -1.5, 4.5]);
    }
}
