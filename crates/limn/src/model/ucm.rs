//! The Unified Conditional Model (Yang et al., section III-A): text, region and cross encoders, shared by a two-way
//! and a one-way branch.
//!
//! The one-way branch has two forms. In the paper's, regions read the text, so a pass predicts one word: that is
//! [`Ucm::joint`]. In [`Ucm::one_way`] they do not, so one pass predicts every word, an image is encoded once for all
//! its texts, and a key-value cache is exact.

use limn_engine::{Norm, ParamId, Span, Tape, Tensor, Visibility};

use super::architecture::{Architecture, Kind};
use super::prompt::{Prompt, TextRows};
use super::region_embedding::RegionEmbedding;
use crate::features::Layout;
use crate::nn::builder::Builder;
use crate::nn::layers::{Attention, Layer, LayerShape, NormPlace, run_stack};
use crate::nn::sight::Sight;

/// A batch of images after the region encoder.
pub struct EncodedImages {
    /// `[images x regions, width]`.
    regions: Tensor,
    /// `[images, width]`, for `image_in_words`.
    whole: Option<Tensor>,
}

/// What the one-way branch needs of a batch of images.
pub struct ImageMemory {
    pub images: EncodedImages,
    /// The regions' keys and values in each cross layer, unless regions read the text.
    keys_values: Vec<Tensor>,
    /// The regions as they enter the last cross layer.
    states: Tensor,
}

#[derive(Clone)]
struct CrossLayer {
    /// One module serves both directions, as in LXMERT.
    cross: Attention,
    text: Layer,
    /// A plain transformer has none.
    regions: Option<Layer>,
}

#[derive(Clone)]
pub struct Ucm {
    kind: Kind,
    pub(super) words: ParamId,
    positions: ParamId,
    text_norm: Norm,
    pub(super) region_embedding: RegionEmbedding,
    text_layers: Vec<Layer>,
    region_layers: Vec<Layer>,
    cross_layers: Vec<CrossLayer>,
    /// With norms before the blocks, nothing else normalises the outputs.
    final_text_norm: Option<Norm>,
    final_region_norm: Option<Norm>,
    layout: Layout,
    dropout: f32,
    regions_read_text: bool,
}

impl Ucm {
    pub(super) fn new(builder: &mut Builder, architecture: &Architecture, tokens: usize, layout: Layout) -> Self {
        let shape = architecture.layer_shape();
        let LayerShape { width, epsilon, dropout, .. } = shape;
        let region_embedding = RegionEmbedding::new(builder, architecture, layout);
        let is_ucm = architecture.kind == Kind::Ucm;
        let cross_layers = (0..architecture.cross_layers).map(|index| CrossLayer {
            cross: Attention::new(builder, &format!("cross.{index}.attention"), shape),
            text: Layer::new(builder, &format!("cross.{index}.text"), shape),
            regions: is_ucm.then(|| Layer::new(builder, &format!("cross.{index}.regions"), shape)),
        });
        let has_final_norms = shape.norm == NormPlace::Pre;
        Self {
            kind: architecture.kind,
            cross_layers: cross_layers.collect(),
            words: builder.matrix("text.words", tokens, width),
            positions: builder.matrix("text.positions", architecture.max_tokens, width),
            text_norm: builder.norm("text.norm", width, epsilon),
            text_layers: Layer::stack(builder, "text.layers", architecture.text_layers, shape),
            region_layers: Layer::stack(builder, "regions.layers", architecture.region_layers, shape),
            final_text_norm: has_final_norms.then(|| builder.norm("text.final_norm", width, epsilon)),
            final_region_norm: (has_final_norms && is_ucm).then(|| builder.norm("regions.final_norm", width, epsilon)),
            region_embedding,
            layout,
            dropout,
            regions_read_text: architecture.regions_read_text,
        }
    }

    /// The text encoder, with each row's whole image added if the model has that.
    pub fn encode_text(&self, tape: &Tape, images: &EncodedImages, text: &TextRows, sight: &mut impl Sight) -> Tensor {
        let words = tape.gather(&tape.param(self.words), &text.tokens);
        let sum = tape.scaled_sum(&words, &tape.gather(&tape.param(self.positions), &text.positions), 1.0);
        let states = tape.dropout(tape.layer_norm(&sum, self.text_norm), self.dropout);
        let states = self.text_layers.iter().fold(states, |states, layer| layer.forward(tape, &states, sight));
        match &images.whole {
            Some(whole) => tape.scaled_sum(&states, &tape.gather(whole, &text.images), 1.0),
            None => states,
        }
    }

    fn among_regions(&self, regions: &Tensor) -> Visibility {
        Visibility::within(vec![self.layout.regions(); regions.rows() / self.layout.regions()], false)
    }

    fn carry_regions(&self, tape: &Tape, layer: &CrossLayer, states: &Tensor) -> Tensor {
        layer
            .regions
            .as_ref()
            .map_or_else(|| states.clone(), |layer| layer.forward(tape, states, &mut &self.among_regions(states)))
    }

    /// The region encoder, on images' standardised rows.
    pub fn encode_images(&self, tape: &Tape, features: &[f32]) -> EncodedImages {
        let (states, whole) = self.region_embedding.forward(tape, features);
        let among_regions = self.among_regions(&states);
        EncodedImages { regions: run_stack(&self.region_layers, tape, states, &among_regions), whole }
    }

    /// Carries encoded regions through the cross layers of the one-way branch, as far as the text reads them.
    pub fn remember(&self, tape: &Tape, images: EncodedImages) -> ImageMemory {
        let (mut states, mut keys_values) = (images.regions.clone(), Vec::new());
        for (index, layer) in self.cross_layers.iter().enumerate().filter(|_| !self.regions_read_text) {
            keys_values.push(layer.cross.keys_values(tape, &layer.cross.enter(tape, &states)));
            if index + 1 < self.cross_layers.len() {
                states = self.carry_regions(tape, layer, &states);
            }
        }
        ImageMemory { images, keys_values, states }
    }

    /// The one-way branch's region outputs, which only the region losses read.
    pub fn one_way_regions(&self, tape: &Tape, memory: &ImageMemory) -> Tensor {
        let last = self.cross_layers.last().expect("a recipe has a cross layer");
        finish(tape, self.carry_regions(tape, last, &memory.states), self.final_region_norm)
    }

    /// The one-way branch's text outputs, where `sight` lets no row see a later one.
    pub fn one_way(&self, tape: &Tape, memory: &ImageMemory, text: &TextRows, sight: &mut impl Sight) -> Tensor {
        let (count, mut end) = (self.layout.regions(), 0);
        let spans = text.images.chunk_by(usize::eq).map(|rows| {
            end += rows.len();
            Span { queries: end - rows.len()..end, keys: rows[0] * count..(rows[0] + 1) * count }
        });
        let to_regions = Visibility::of(spans);
        let mut states = self.encode_text(tape, &memory.images, text, sight);
        let mut read_self = |layer: &Layer, states: &Tensor| layer.attention.read_self(tape, states, sight);
        for (layer, regions) in self.cross_layers.iter().zip(&memory.keys_values) {
            let read_image =
                |states: &Tensor| layer.cross.read(tape, &layer.cross.enter(tape, states), regions, &to_regions);
            let informed = match self.kind {
                Kind::Ucm => read_self(&layer.text, &read_image(&states)),
                Kind::Transformer => read_image(&read_self(&layer.text, &states)),
            };
            states = layer.text.feed_forward.forward(tape, &informed);
        }
        finish(tape, states, self.final_text_norm)
    }

    /// Text and regions that read each other: the two-way branch or, if the text is `causal`, the paper's one-way
    /// branch. Gives the outputs for each prompt's tokens and, `with_regions`, for its own copy of its image's regions.
    pub fn joint(
        &self,
        tape: &Tape,
        images: &EncodedImages,
        prompts: &[Prompt],
        causal: bool,
        with_regions: bool,
    ) -> (Tensor, Option<Tensor>) {
        let among_text = Prompt::visibility(prompts, causal);
        let text = self.encode_text(tape, images, &TextRows::new(prompts), &mut &among_text);
        let texts = Vec::from_iter(prompts.iter().map(|prompt| (prompt.image, prompt.tokens.len())));
        self.cross(tape, images, &texts, text, &mut &among_text, with_regions)
    }

    /// The cross layers of [`Self::joint`], on encoded texts: `texts` has each one's image and length.
    pub fn cross(
        &self,
        tape: &Tape,
        images: &EncodedImages,
        texts: &[(usize, usize)],
        mut text: Tensor,
        among_text: &mut impl Sight,
        with_regions: bool,
    ) -> (Tensor, Option<Tensor>) {
        let count = self.layout.regions();
        let copies: Vec<usize> = texts.iter().flat_map(|(image, _)| image * count..(image + 1) * count).collect();
        let mut regions = tape.gather(&images.regions, &copies);
        let to_regions = Visibility::between(texts.iter().map(|&(_, length)| (length, count)));
        let to_text = Visibility::between(texts.iter().map(|&(_, length)| (count, length)));

        for (index, layer @ CrossLayer { cross, .. }) in self.cross_layers.iter().enumerate() {
            let (words, parts) = (cross.enter(tape, &text), cross.enter(tape, &regions));
            text = cross.read(tape, &words, &cross.keys_values(tape, &parts), &to_regions);
            let are_read = with_regions || index + 1 < self.cross_layers.len();
            let informed = are_read.then(|| cross.read(tape, &parts, &cross.keys_values(tape, &words), &to_text));
            text = layer.text.forward(tape, &text, among_text);
            regions = informed.map_or(regions, |informed| self.carry_regions(tape, layer, &informed));
        }
        (finish(tape, text, self.final_text_norm), with_regions.then(|| finish(tape, regions, self.final_region_norm)))
    }
}

fn finish(tape: &Tape, states: Tensor, norm: Option<Norm>) -> Tensor {
    norm.map_or_else(|| states.clone(), |norm| tape.layer_norm(&states, norm))
}
