//! SigLIP's text tower.

use limn_engine::{Device, Linear, Norm, ParamId, Params, Tape, Tensor, Visibility};

use super::{TowerConfig, checkpoint_names};
use crate::error::Result;
use crate::nn::builder::Builder;
use crate::nn::layers::{Layer, run_stack};
use crate::nn::weights::WeightFile;

pub struct TextTower {
    params: Params,
    words: ParamId,
    positions: ParamId,
    layers: Vec<Layer>,
    final_norm: Norm,
    head: Linear,
}

impl TextTower {
    pub const PREFIX: &str = "text_model.";

    pub fn load(config: &TowerConfig, file: &WeightFile) -> Result<Self> {
        let (shape, width) = (config.layer_shape(), config.hidden_size);
        let mut builder = Builder::default();
        let mut tower = Self {
            words: builder.matrix("embeddings.token_embedding.weight", config.vocab_size, width),
            positions: builder.matrix("embeddings.position_embedding.weight", config.max_position_embeddings, width),
            layers: Layer::stack(&mut builder, "encoder.layers", config.num_hidden_layers, shape),
            final_norm: builder.norm("final_layer_norm", width, shape.epsilon),
            head: builder.linear("head", width, width),
            params: builder.params,
        };
        file.load(&mut tower.params, |name| checkpoint_names(Self::PREFIX, name))?;
        Ok(tower)
    }

    /// A vector for each text, whose last token must be its end token. The tower was trained on texts padded with
    /// that token to its full length, with no mask, so the padding cannot be left out.
    pub fn forward(&self, device: &Device, texts: &[Vec<usize>]) -> Tensor {
        let tape = Tape::inference(device, &self.params);
        let length = self.params.get(self.positions).rows();
        let tokens: Vec<usize> =
            texts.iter().flat_map(|text| (0..length).map(|at| text[at.min(text.len() - 1)])).collect();
        let places: Vec<usize> = (0..tokens.len()).map(|row| row % length).collect();
        let words = tape.gather(&tape.param(self.words), &tokens);
        let states = tape.scaled_sum(&words, &tape.gather(&tape.param(self.positions), &places), 1.0);
        let (last, earlier) = self.layers.split_last().expect("a supported tower has layers");
        let states = run_stack(earlier, &tape, states, &Visibility::within(vec![length; texts.len()], false));
        let ends: Vec<usize> = (1..=texts.len()).map(|text| text * length - 1).collect();
        let ends = last.forward_rows(&tape, &states, &ends, &Visibility::between(vec![(1, length); texts.len()]));
        tape.linear(&tape.layer_norm(&ends, self.final_norm), self.head)
    }
}
