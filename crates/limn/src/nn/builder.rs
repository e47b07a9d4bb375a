//! Declares a model's weights, and gives them their starting values.

use limn_engine::{Linear, Norm, ParamId, Params};
use rand::Rng;
use rand_distr::StandardNormal;

use crate::seed::Random;

/// The starting scale of a block's last layer. Near zero, a new block passes its input on instead of scrambling it.
const BLOCK_OUTPUT_GAIN: f32 = 0.1;

#[derive(Default)]
pub struct Builder {
    pub params: Params,
    /// `None` leaves matrices at zero, for weights that are about to be loaded.
    random: Option<Random>,
}

impl Builder {
    pub fn random(random: Random) -> Self {
        Self::extending(Params::default(), random)
    }

    /// Adds new random weights to a model's own.
    pub fn extending(params: Params, random: Random) -> Self {
        Self { params, random: Some(random) }
    }

    /// Rows of about unit length. BERT's fixed deviation of 0.02 is too small for narrow models, which then learn slowly.
    pub fn matrix(&mut self, name: &str, rows: usize, cols: usize) -> ParamId {
        let id = self.params.add(name, rows, cols);
        self.randomise(id, 1.0 / (cols as f32).sqrt());
        id
    }

    pub fn randomise(&mut self, id: ParamId, deviation: f32) {
        if let Some(random) = &mut self.random {
            self.params.values_mut(id).fill_with(|| deviation * random.sample::<f32, _>(StandardNormal));
        }
    }

    pub fn linear(&mut self, name: &str, inputs: usize, outputs: usize) -> Linear {
        let weight = self.matrix(&format!("{name}.weight"), outputs, inputs);
        Linear { weight, bias: self.params.add(&format!("{name}.bias"), 1, outputs) }
    }

    pub fn block_output(&mut self, name: &str, inputs: usize, outputs: usize) -> Linear {
        let layer = self.linear(name, inputs, outputs);
        if self.random.is_some() {
            self.scale_outputs(layer, &[BLOCK_OUTPUT_GAIN]);
        }
        layer
    }

    /// Multiplies each of the layer's outputs by its scale.
    pub fn scale_outputs(&mut self, layer: Linear, scales: &[f32]) {
        for id in [layer.weight, layer.bias] {
            let values = self.params.values_mut(id);
            for (part, scale) in values.chunks_mut(values.len() / scales.len()).zip(scales) {
                part.iter_mut().for_each(|value| *value *= scale);
            }
        }
    }

    pub fn norm(&mut self, name: &str, width: usize, epsilon: f32) -> Norm {
        let weight = self.params.add(&format!("{name}.weight"), 1, width);
        self.params.values_mut(weight).fill(1.0);
        Norm { weight, bias: self.params.add(&format!("{name}.bias"), 1, width), epsilon }
    }
}
