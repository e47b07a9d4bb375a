//! SigLIP's vision tower.

use limn_data::Picture;
use limn_engine::{Device, Epilogue, Linear, Norm, ParamId, Params, Tape, Tensor, Visibility};

use super::{TowerConfig, checkpoint_names};
use crate::error::Result;
use crate::nn::builder::Builder;
use crate::nn::layers::{FeedForward, Layer, run_stack};
use crate::nn::weights::WeightFile;
use crate::pretrained::pixels;

/// The tower without its pooling head.
pub struct PatchEncoder {
    pub config: TowerConfig,
    patch_embedding: Linear,
    positions: ParamId,
    layers: Vec<Layer>,
    final_norm: Norm,
}

impl PatchEncoder {
    pub fn new(builder: &mut Builder, config: TowerConfig) -> Self {
        let (shape, width) = (config.layer_shape(), config.hidden_size);
        Self {
            patch_embedding: builder.linear("embeddings.patch_embedding", 3 * config.patch_size.pow(2), width),
            positions: builder.matrix("embeddings.position_embedding.weight", config.side().pow(2), width),
            layers: Layer::stack(builder, "encoder.layers", config.num_hidden_layers, shape),
            final_norm: builder.norm("post_layernorm", width, shape.epsilon),
            config,
        }
    }

    /// `[images x patches, width]`, row by row. The pictures have the tower's size.
    pub fn forward(&self, tape: &Tape, pictures: &[Picture]) -> Tensor {
        let patches = pixels::patches(pictures, self.config.patch_size, |_, value| f32::from(value) / 127.5 - 1.0);
        let patches = tape.constant(&patches, 3 * self.config.patch_size.pow(2));
        let count = self.config.side().pow(2);
        let places: Vec<usize> = (0..patches.rows()).map(|row| row % count).collect();
        let positions =
            Epilogue { residual: Some(&tape.gather(&tape.param(self.positions), &places)), ..Epilogue::default() };
        let states = tape.linear_then(&patches, self.patch_embedding, positions);
        let states = run_stack(&self.layers, tape, states, &Visibility::within(vec![count; pictures.len()], false));
        tape.layer_norm(&states, self.final_norm)
    }
}

pub struct VisionTower {
    params: Params,
    pub encoder: PatchEncoder,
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
        let encoder = PatchEncoder::new(&mut builder, config);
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
        Ok(Self { params, encoder, probe, head_query, head_key_value, head_output, head_feed_forward })
    }

    /// The pictures have the tower's size.
    pub fn forward(&self, device: &Device, pictures: &[Picture]) -> VisionOutput {
        let (tape, config) = (Tape::inference(device, &self.params), &self.encoder.config);
        let (patches, images, count) = (self.encoder.forward(&tape, pictures), pictures.len(), config.side().pow(2));
        let probes = tape.gather(&tape.linear(&tape.param(self.probe), self.head_query), &vec![0; images]);
        let keys_values = tape.linear(&patches, self.head_key_value);
        let visibility = Visibility::between(vec![(1, count); images]);
        let mixed = tape.attention(&probes, &keys_values, config.num_attention_heads, &visibility, 0.0);
        let pooled = self.head_feed_forward.forward(&tape, &tape.linear(&mixed, self.head_output));
        VisionOutput { pooled, patches }
    }
}
