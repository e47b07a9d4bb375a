//! The weights of either model, for training and decoding alike.

use limn_engine::Params;

use super::{Mentor, Model};

/// Whatever has weights to train.
pub trait Learner {
    fn weights(&self) -> &Params;
    fn weights_mut(&mut self) -> &mut Params;
}

impl Learner for Model {
    fn weights(&self) -> &Params {
        &self.params
    }

    fn weights_mut(&mut self) -> &mut Params {
        &mut self.params
    }
}

impl Learner for Mentor {
    fn weights(&self) -> &Params {
        &self.params
    }

    fn weights_mut(&mut self) -> &mut Params {
        &mut self.params
    }
}
