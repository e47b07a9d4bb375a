//! The mentor's loss: the mean cross-entropy of each next token.

use limn_engine::Tape;

use super::{Losses, Objective, Visit};
use crate::error::Result;
use crate::features::FeatureBank;
use crate::model::Mentor;
use crate::seed::Random;

pub struct Imitation<'a> {
    /// The features of the mentor's own vision tower.
    pub bank: &'a FeatureBank,
}

impl Objective<Mentor> for Imitation<'_> {
    /// A reply's tokens.
    type Text = Vec<usize>;

    fn add_losses(&self, mentor: &Mentor, tape: &Tape, visits: &[Visit<Vec<usize>>], _: &mut Random) -> Result<Losses> {
        let features = self.bank.read(&visits.iter().map(|visit| visit.image).collect::<Vec<_>>())?;
        let texts = Vec::from_iter(visits.iter().map(|visit| Vec::from_iter(visit.texts.iter().map(|text| &text[..]))));
        let tokens: Vec<usize> = texts.iter().flatten().flat_map(|text| &text[1..]).copied().collect();
        let logits = mentor.next_token_logits(tape, &features, &texts);
        tape.begin_mean("words", tokens.len() as f32);
        let shares = vec![1.0 / tokens.len() as f32; tokens.len()];
        Ok(Losses::from([("words", tape.cross_entropy(logits, &tokens, &shares, 0.0))]))
    }
}
