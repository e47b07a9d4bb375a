//! SigLIP's vision tower.

use limn_data::Picture;
use limn_engine::{Device, Linear, Norm, ParamId, Params, Tape, Tensor, Visibility};

use super::{TowerConfig, checkpoint_names};
use crate::error::Result;
use crate::nn::builder::Builder;
use crate::nn::layers::{FeedForward, Layer, run_stack};
use crate::nn::weights::WeightFile;
use crate::pretrained::pixels;

pub struct VisionTower {
    pub config: TowerConfig,
    params: Params,
    patch_embedding: Linear,
    positions: ParamId,
    layers: Vec<Layer>,
    final_norm: Norm,
    probe: ParamId,
    head_query: Linear,
    head_key_value: Linear,
    head_output: Linear,
    head_feed_forward: FeedForward,
}

/// What the tower gives for a batch of images.
pub struct VisionOutput {
    /// `[images, width]`, in the space it shares with the text tower.
    pub pooled: Tensor,
    /// `[images x patches, width]`, row by row.
    pub patches: Tensor,
}

impl VisionTower {
    pub const PREFIX: &str = "vision_model.";

    pub fn load(config: TowerConfig, file: &WeightFile) -> Result<Self> {
        let (shape, width) = (config.layer_shape(), config.hidden_size);
        let mut builder = Builder::default();
        let patch_embedding = builder.linear("embeddings.patch_embedding", 3 * config.patch_size.pow(2), width);
        let positions = builder.matrix("embeddings.position_embedding.weight", config.side().pow(2), width);
        let layers = Layer::stack(&mut builder, "encoder.layers", config.num_hidden_layers, shape);
        let final_norm = builder.norm("post_layernorm", width, shape.epsilon);
        let probe = builder.matrix("head.probe", 1, width);
        let head_input = builder.linear("head.attention.in_proj", width, 3 * width);
        let head_output = builder.linear("head.attention.out_proj", width, width);
        let head_feed_forward = FeedForward::new(&mut builder, "head.feed_forward", shape);
        file.load(&mut builder.params, |name| checkpoint_names(Self::PREFIX, name))?;

        // The checkpoint holds the pooling head's queries, keys and values as one matrix.
        let head_query = builder.linear("head.query", width, width);
        let head_key_value = builder.linear("head.key_value", width, 2 * width);
        let mut params = builder.params;
        for part in [|layer: Linear| layer.weight, |layer: Linear| layer.bias] {
            let joined = params.get(part(head_input)).clone();
            let (query, key_value) = joined.values().split_at(joined.values().len() / 3);
            params.values_mut(part(head_query)).copy_from_slice(query);
            params.values_mut(part(head_key_value)).copy_from_slice(key_value);
        }
        Ok(Self {
            config,
            params,
            patch_embedding,
            positions,
            layers,
            final_norm,
            probe,
            head_query,
            head_key_value,
            head_output,
            head_feed_forward,
        })
    }

    /// The pictures have the tower's size.
    pub fn forward(&self, device: &Device, pictures: &[Picture]) -> VisionOutput {
        let tape = Tape::inference(device, &self.params);
        let patches = pixels::patches(pictures, self.config.patch_size, |_, value| f32::from(value) / 127.5 - 1.0);
        let patches = tape.constant(&patches, 3 * self.config.patch_size.pow(2));
        let count = self.config.side().pow(2);
        let images = patches.rows() / count;
        let places: Vec<usize> = (0..patches.rows()).map(|row| row % count).collect();
        let positions = tape.gather(&tape.param(self.positions), &places);
        let states = tape.scaled_sum(&tape.linear(&patches, self.patch_embedding), &positions, 1.0);
        let states = run_stack(&self.layers, &tape, states, &Visibility::within(vec![count; images], false));
        let patches = tape.layer_norm(&states, self.final_norm);

        let probes = tape.gather(&tape.linear(&tape.param(self.probe), self.head_query), &vec![0; images]);
        let keys_values = tape.linear(&patches, self.head_key_value);
        let visibility = Visibility::between(vec![(1, count); images]);
        let mixed = tape.attention(&probes, &keys_values, self.config.num_attention_heads, &visibility, 0.0);
        let pooled = self.head_feed_forward.forward(&tape, &tape.linear(&mixed, self.head_output));
        VisionOutput { pooled, patches }
    }
}
