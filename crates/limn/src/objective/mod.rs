//! What the training loop minimises: one file for each family of losses.

pub mod answer;
pub mod codistill;
pub mod masking;
pub mod mentor;
pub mod pretrain;
pub mod scst;

use limn_data::ContentKey;
use limn_engine::Tape;

use crate::error::Result;
use crate::model::Model;
use crate::seed::Random;

/// A logit so low that its probability is exactly zero, yet finite.
const NEVER: f32 = -1e4;

/// Each loss by name, before its weight.
pub type Losses = std::collections::BTreeMap<&'static str, f32>;

/// An image with those of its texts that are in this batch.
pub struct Visit<'a, Text> {
    pub image: ContentKey,
    pub texts: Vec<&'a Text>,
}

pub trait Objective<Learner = Model> {
    /// A training text, with whatever else this objective needs to know about it.
    type Text;

    /// Runs the forward pass and adds its losses to `tape`.
    fn add_losses(
        &self,
        model: &Learner,
        tape: &Tape,
        batch: &[Visit<Self::Text>],
        random: &mut Random,
    ) -> Result<Losses>;
}
