//! DINOv2 (Oquab et al. 2023), in the layout of transformers' `Dinov2Model`.

use std::path::Path;

use limn_data::Picture;
use limn_engine::{Device, Linear, Norm, ParamId, Params, Tape, Tensor, Visibility};
use serde::Deserialize;

use super::pixels;
use crate::error::{Error, Result};
use crate::files::read_json;
use crate::nn::builder::Builder;
use crate::nn::layers::{Layer, LayerShape, NormPlace, run_stack};
use crate::nn::weights::{WeightFile, renamed};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Dinov2Config {
    pub hidden_size: usize,
    pub patch_size: usize,
    image_size: usize,
    mlp_ratio: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    layer_norm_eps: f32,
    hidden_act: String,
    use_swiglu_ffn: bool,
}

impl Dinov2Config {
    pub fn read(path: &Path) -> Result<Self> {
        let config: Self = read_json(path)?;
        let has_sizes = ![config.hidden_size, config.patch_size, config.mlp_ratio].contains(&0)
            && config.image_size >= config.patch_size
            && config.hidden_size.is_multiple_of(config.num_attention_heads);
        if !has_sizes || config.hidden_act != "gelu" || config.use_swiglu_ffn {
            return Err(Error::file(path, "it is not a DINOv2 model such as facebook/dinov2-small"));
        }
        Ok(config)
    }
}

pub struct Dinov2 {
    params: Params,
    patch_size: usize,
    side: usize,
    patch_embedding: Linear,
    class_token: ParamId,
    positions: ParamId,
    layers: Vec<Layer>,
    final_norm: Norm,
}

impl Dinov2 {
    pub const USUAL_SIZE: usize = 224;

    /// For images of `side` x `side` patches.
    pub fn load(config: &Dinov2Config, file: &WeightFile, side: usize) -> Result<Self> {
        let (width, patch_size) = (config.hidden_size, config.patch_size);
        let sizes = LayerShape::bert(width, config.num_attention_heads, config.mlp_ratio * width, 0.0);
        let shape = LayerShape { norm: NormPlace::Pre, epsilon: config.layer_norm_eps, ..sizes };
        let mut builder = Builder::default();
        let patch_embedding = builder.linear("embeddings.patch_embeddings.projection", 3 * patch_size.pow(2), width);
        let class_token = builder.matrix("embeddings.cls_token", 1, width);
        let layers = Layer::stack(&mut builder, "encoder.layer", config.num_hidden_layers, shape);
        let final_norm = builder.norm("layernorm", width, shape.epsilon);
        file.load(&mut builder.params, |name| renamed(name, RENAMES))?;

        // A block's layer scale is folded into its last linear layer.
        for (index, layer) in layers.iter().enumerate() {
            for (number, output) in [(1, layer.attention.output()), (2, layer.feed_forward.output())] {
                let scales = file.vector(&format!("encoder.layer.{index}.layer_scale{number}.lambda1"), width)?;
                builder.scale_outputs(output, &scales);
            }
        }
        let trained_side = config.image_size / patch_size;
        let trained = file.vector("embeddings.position_embeddings", (1 + trained_side.pow(2)) * width)?;
        let positions = builder.matrix("positions", 1 + side * side, width);
        let resized = resize_table(&trained[width..], width, trained_side, side);
        builder.params.values_mut(positions).copy_from_slice(&[&trained[..width], &resized].concat());
        Ok(Self {
            params: builder.params,
            patch_size,
            side,
            patch_embedding,
            class_token,
            positions,
            layers,
            final_norm,
        })
    }

    pub fn image_size(&self) -> usize {
        self.side * self.patch_size
    }

    /// For each picture, the class token's state and then its patches', row by row.
    pub fn forward(&self, device: &Device, pictures: &[Picture]) -> Tensor {
        let tape = Tape::inference(device, &self.params);
        let patches =
            tape.constant(&pixels::patches(pictures, self.patch_size, pixels::imagenet), 3 * self.patch_size.pow(2));
        let count = self.side * self.side;
        let order =
            (0..pictures.len()).flat_map(|image| [0].into_iter().chain(1 + image * count..=(image + 1) * count));
        let embedded = [&tape.param(self.class_token), &tape.linear(&patches, self.patch_embedding)];
        let tokens = tape.gather_stacked(&embedded, &order.collect::<Vec<_>>());
        let places: Vec<usize> = (0..tokens.rows()).map(|row| row % (1 + count)).collect();
        let states = tape.scaled_sum(&tokens, &tape.gather(&tape.param(self.positions), &places), 1.0);
        let states =
            run_stack(&self.layers, &tape, states, &Visibility::within(vec![1 + count; pictures.len()], false));
        tape.layer_norm(&states, self.final_norm)
    }
}

const RENAMES: &[(&str, &[&str])] = &[
    ("attention.query", &["attention.attention.query"]),
    ("attention.key_value", &["attention.attention.key", "attention.attention.value"]),
    ("attention.output", &["attention.output.dense"]),
    ("attention.norm", &["norm1"]),
    ("feed_forward.norm", &["norm2"]),
    ("feed_forward.inner", &["mlp.fc1"]),
    ("feed_forward.output", &["mlp.fc2"]),
];

/// A square of vectors at another size, by PyTorch's bicubic rule: Keys' kernel at -0.75, edges repeated.
fn resize_table(table: &[f32], width: usize, from: usize, to: usize) -> Vec<f32> {
    const SHARPNESS: f32 = -0.75;
    let taps = |index: usize| {
        let place = (index as f32 + 0.5) * from as f32 / to as f32 - 0.5;
        [-1.0, 0.0, 1.0, 2.0].map(|offset| {
            let tap = place.floor() + offset;
            let weight = match (place - tap).abs() {
                near @ ..=1.0 => ((SHARPNESS + 2.0) * near - (SHARPNESS + 3.0)) * near * near + 1.0,
                far => SHARPNESS * (((far - 5.0) * far + 8.0) * far - 4.0),
            };
            ((tap as usize).min(from - 1), weight)
        })
    };
    let mut resized = vec![0.0; to * to * width];
    for (cell, out) in resized.chunks_mut(width).enumerate() {
        for ((y, down), (x, across)) in taps(cell / to).into_iter().flat_map(|y| taps(cell % to).map(|x| (y, x))) {
            out.iter_mut().zip(&table[(y * from + x) * width..]).for_each(|(sum, value)| *sum += down * across * value);
        }
    }
    resized
}
