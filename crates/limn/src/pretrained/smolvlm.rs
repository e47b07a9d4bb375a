//! SmolVLM (Marafioti et al. 2025), in the layout of transformers' `Idefics3ForConditionalGeneration`: a SigLIP tower
//! whose patches become tokens of a Llama. An image is never split into tiles.

use std::path::Path;

use limn_data::Picture;
use limn_engine::{Device, Linear, Params, Tape, Tensor};
use serde::Deserialize;

use super::llama::LlamaConfig;
use super::siglip::{PatchEncoder, TowerConfig, checkpoint_names};
use crate::error::{Error, Result};
use crate::files::read_json;
use crate::nn::builder::Builder;
use crate::nn::weights::WeightFile;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct SmolvlmConfig {
    model_type: String,
    /// A token is made of this many patches along each edge.
    scale_factor: usize,
    pub vision_config: TowerConfig,
    pub text_config: LlamaConfig,
}

impl SmolvlmConfig {
    pub fn read(path: &Path) -> Result<Self> {
        let config: Self = read_json(path)?;
        let is_supported = config.model_type == "idefics3"
            && config.vision_config.is_supported()
            && config.text_config.is_supported()
            && config.scale_factor > 0
            && config.vision_config.side().is_multiple_of(config.scale_factor);
        if !is_supported {
            return Err(Error::file(path, "it is not a SmolVLM model such as HuggingFaceTB/SmolVLM-256M-Instruct"));
        }
        Ok(config)
    }

    /// Tokens along each edge of the image.
    pub fn side(&self) -> usize {
        self.vision_config.side() / self.scale_factor
    }
}

/// The frozen part: from a picture to its tokens.
pub struct Eye {
    params: Params,
    encoder: PatchEncoder,
    connector: Linear,
    /// The patches, token by token.
    order: Vec<usize>,
    token_values: usize,
}

impl Eye {
    pub fn load(config: &SmolvlmConfig, file: &WeightFile) -> Result<Self> {
        let (mut builder, scale, side) = (Builder::default(), config.scale_factor, config.side());
        let encoder = PatchEncoder::new(&mut builder, config.vision_config.clone());
        file.load(&mut builder.params, |name| checkpoint_names("model.vision_model.", name))?;
        let token_values = scale * scale * config.vision_config.hidden_size;
        let connector = builder.linear("connector", token_values, config.text_config.hidden_size);
        file.read("model.connector.modality_projection.proj.weight", builder.params.values_mut(connector.weight))?;
        let cells = |side: usize| (0..side).flat_map(move |y| (0..side).map(move |x| (y, x)));
        let order = cells(side).flat_map(|(y, x)| {
            cells(scale).map(move |(down, across)| ((y * scale + down) * side + x) * scale + across)
        });
        Ok(Self { params: builder.params, encoder, connector, order: order.collect(), token_values })
    }

    pub fn resize(&self, picture: &Picture) -> Picture {
        let size = self.encoder.config.image_size as u32;
        picture.resized_lanczos(size, size)
    }

    /// A row for each token of a resized picture, row by row.
    pub fn forward(&self, device: &Device, picture: &Picture) -> Tensor {
        let tape = Tape::inference(device, &self.params);
        let patches = self.encoder.forward(&tape, std::slice::from_ref(picture));
        tape.linear(&tape.gather(&patches, &self.order).reshaped(self.token_values), self.connector)
    }
}
