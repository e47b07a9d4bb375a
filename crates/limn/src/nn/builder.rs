//! Declares a model's weights, and gives them their starting values.

use limn_engine::{Linear, Norm, ParamId, Params};
use rand::Rng;
use rand_distr::StandardNormal;

use crate::seed::Random;

/// BERT's standard deviation for starting weights.
const DEVIATION: f32 = 0.02;

#[derive(Default)]
pub struct Builder {
    pub params: Params,
    /// `None` leaves matrices at zero, for weights that are about to be loaded.
    random: Option<Random>,
}

impl Builder {
    pub fn random(random: Random) -> Self {
        Self { params: Params::default(), random: Some(random) }
    }

    pub fn matrix(&mut self, name: &str, rows: usize, cols: usize) -> ParamId {
        let id = self.params.add(name, rows, cols);
        if let Some(random) = &mut self.random {
            self.params.values_mut(id).fill_with(|| DEVIATION * random.sample::<f32, _>(StandardNormal));
        }
        id
    }

    pub fn linear(&mut self, name: &str, inputs: usize, outputs: usize) -> Linear {
        let weight = self.matrix(&format!("{name}.weight"), outputs, inputs);
        Linear { weight, bias: self.params.add(&format!("{name}.bias"), 1, outputs) }
    }

    pub fn norm(&mut self, name: &str, width: usize, epsilon: f32) -> Norm {
        let weight = self.params.add(&format!("{name}.weight"), 1, width);
        self.params.values_mut(weight).fill(1.0);
        Norm { weight, bias: self.params.add(&format!("{name}.bias"), 1, width), epsilon }
    }
}
