//! The `[model]` table of a recipe.

use serde::{Deserialize, Serialize};

use crate::nn::layers::{LayerShape, NormPlace};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Ucm,
    /// The encoder-decoder of the co-distill paper: UCM's one-way branch alone, with self-attention first in each
    /// cross layer, regions that stay as the encoder left them, and no head but that for words.
    Transformer,
}

/// How a region's feature and box become its first state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RegionInput {
    /// The mean of the two, with the box as its corners.
    Lxmert,
    /// Their sum, with the box as its position and size.
    Paper,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Architecture {
    pub kind: Kind,
    pub width: usize,
    pub heads: usize,
    pub inner: usize,
    pub text_layers: usize,
    pub region_layers: usize,
    pub cross_layers: usize,
    pub norm: NormPlace,
    pub regions_read_text: bool,
    pub region_input: RegionInput,
    pub standardise: bool,
    pub image_in_words: bool,
    pub max_tokens: usize,
    pub dropout: f64,
    pub feature_dropout: f64,
    pub object_codes: usize,
    pub attribute_codes: usize,
}

impl Architecture {
    pub(super) fn layer_shape(&self) -> LayerShape {
        LayerShape { norm: self.norm, ..LayerShape::bert(self.width, self.heads, self.inner, self.dropout as f32) }
    }
}
