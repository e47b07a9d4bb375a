//! SigLIP (Zhai et al. 2023), in the layout of transformers' `SiglipModel`.

mod text;
mod vision;

use std::path::Path;

use limn_engine::Activation;
use serde::Deserialize;

pub use self::text::TextTower;
pub use self::vision::{PatchEncoder, VisionTower};
use crate::error::{Error, Result};
use crate::files::read_json;
use crate::nn::layers::{LayerShape, NormPlace};
use crate::nn::weights::{WeightFile, renamed};

/// One tower's part of `config.json`. Absent keys have transformers' defaults.
#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct TowerConfig {
    pub hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    hidden_act: String,
    layer_norm_eps: f32,
    pub image_size: usize,
    pub patch_size: usize,
    pub vocab_size: usize,
    pub max_position_embeddings: usize,
}

impl Default for TowerConfig {
    fn default() -> Self {
        Self {
            hidden_size: 768,
            intermediate_size: 3072,
            num_attention_heads: 12,
            num_hidden_layers: 12,
            hidden_act: "gelu_pytorch_tanh".into(),
            layer_norm_eps: 1e-6,
            image_size: 224,
            patch_size: 16,
            vocab_size: 32_000,
            max_position_embeddings: 64,
        }
    }
}

impl TowerConfig {
    /// Patches along each edge of the image.
    pub fn side(&self) -> usize {
        self.image_size / self.patch_size
    }

    pub(super) fn is_supported(&self) -> bool {
        let sizes = [self.hidden_size, self.intermediate_size, self.num_hidden_layers, self.patch_size];
        self.hidden_act == Self::default().hidden_act
            && !sizes.contains(&0)
            && self.image_size.is_multiple_of(self.patch_size)
            && self.hidden_size.is_multiple_of(self.num_attention_heads)
    }

    fn layer_shape(&self) -> LayerShape {
        LayerShape {
            activation: Activation::GeluTanh,
            norm: NormPlace::Pre,
            epsilon: self.layer_norm_eps,
            ..LayerShape::bert(self.hidden_size, self.num_attention_heads, self.intermediate_size, 0.0)
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct SiglipConfig {
    model_type: String,
    pub vision_config: TowerConfig,
    pub text_config: TowerConfig,
}

impl SiglipConfig {
    pub fn read(path: &Path) -> Result<Self> {
        let config: Self = read_json(path)?;
        if config.model_type != "siglip" || !config.vision_config.is_supported() || !config.text_config.is_supported() {
            return Err(Error::file(path, "it is not a SigLIP model such as google/siglip-base-patch16-224"));
        }
        Ok(config)
    }
}

/// The scale and the bias with which SigLIP turns an image's and a text's cosine into its logit.
pub fn logit_terms(file: &WeightFile) -> Result<(f32, f32)> {
    let (mut log_scale, mut bias) = ([0.0], [0.0]);
    file.read("logit_scale", &mut log_scale)?;
    file.read("logit_bias", &mut bias)?;
    Ok((log_scale[0].exp(), bias[0]))
}

pub(super) fn checkpoint_names(prefix: &str, name: &str) -> Vec<String> {
    let renames: &[(&str, &[&str])] = &[
        ("attention.query", &["self_attn.q_proj"]),
        ("attention.key_value", &["self_attn.k_proj", "self_attn.v_proj"]),
        ("attention.output", &["self_attn.out_proj"]),
        ("attention.norm", &["layer_norm1"]),
        ("head.feed_forward.norm", &["head.layernorm"]),
        ("feed_forward.norm", &["layer_norm2"]),
        ("feed_forward.inner", &["mlp.fc1"]),
        ("feed_forward.output", &["mlp.fc2"]),
        ("in_proj.", &["in_proj_"]),
    ];
    renamed(&format!("{prefix}{name}"), renames)
}
