//! The Unified Conditional Model (Yang et al., section III-A): text, region and cross encoders, shared by a two-way
//! and a one-way branch.
//!
//! In the one-way branch regions do not read the text. So one pass predicts every word, an image is encoded once for
//! all its texts, and a key-value cache is exact.

use limn_engine::{Linear, Norm, ParamId, Span, Tape, Tensor, Visibility};
use serde::{Deserialize, Serialize};

use crate::features::Layout;
use crate::nn::builder::Builder;
use crate::nn::layers::{Attention, Layer, LayerShape, NormPlace, run_stack};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Ucm,
    /// The encoder-decoder of the co-distill paper: UCM's one-way branch alone, with self-attention first in each
    /// cross layer, regions that stay as the encoder left them, and no head but that for words.
    Transformer,
}

/// The `[model]` table of a recipe.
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

/// Tokens, and which image of the batch they go with.
#[derive(Clone, Copy)]
pub struct Prompt<'a> {
    pub image: usize,
    pub tokens: &'a [usize],
}

impl Prompt<'_> {
    /// The tokens that the one-way branch predicts of these sentences: all after each one's flag.
    pub fn predicted(sentences: &[Self]) -> Vec<usize> {
        sentences.iter().flat_map(|sentence| &sentence.tokens[2..]).copied().collect()
    }
}

/// Packed text rows.
pub struct TextRows {
    pub tokens: Vec<usize>,
    pub positions: Vec<usize>,
    /// Each row's image. In training, rows are in the order of their images.
    pub images: Vec<usize>,
    pub among_themselves: Visibility,
}

impl TextRows {
    pub fn new(prompts: &[Prompt], causal: bool) -> Self {
        Self {
            tokens: prompts.iter().flat_map(|prompt| prompt.tokens).copied().collect(),
            positions: prompts.iter().flat_map(|prompt| 0..prompt.tokens.len()).collect(),
            images: prompts.iter().flat_map(|prompt| prompt.tokens.iter().map(|_| prompt.image)).collect(),
            among_themselves: Visibility::within(prompts.iter().map(|prompt| prompt.tokens.len()), causal),
        }
    }
}

/// A batch of images after the region encoder.
pub struct EncodedImages {
    /// `[images x regions, width]`.
    regions: Tensor,
    /// `[images, width]`, for `image_in_words`.
    whole: Option<Tensor>,
}

/// What the one-way branch needs of a batch of images.
pub struct ImageMemory {
    whole: Option<Tensor>,
    /// The regions' keys and values in each cross layer.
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
    features: (Linear, Norm),
    boxes: (Linear, Norm),
    /// The whole-image feature's own way into the words. Cross-attention would need many examples to find it.
    whole: Option<(Linear, Norm)>,
    text_layers: Vec<Layer>,
    region_layers: Vec<Layer>,
    cross_layers: Vec<CrossLayer>,
    /// With norms before the blocks, nothing else normalises the outputs.
    final_text_norm: Option<Norm>,
    final_region_norm: Option<Norm>,
    layout: Layout,
    dropout: f32,
    feature_dropout: f32,
}

impl Ucm {
    pub(super) fn new(builder: &mut Builder, architecture: &Architecture, tokens: usize, layout: Layout) -> Self {
        let shape = architecture.layer_shape();
        let LayerShape { width, epsilon, dropout, .. } = shape;
        let mut projection = |name: &str, inputs: usize, gain: f32| {
            let norm = builder.norm(&format!("{name}_norm"), width, epsilon);
            builder.params.values_mut(norm.weight).fill(gain);
            (builder.linear(name, inputs, width), norm)
        };
        // The two are averaged. Boxes start fainter, as they are the same for every image.
        let features = projection("regions.features", layout.width, 2.0);
        let boxes = projection("regions.boxes", 4, 0.7);
        let whole = architecture.image_in_words.then(|| projection("regions.whole", layout.width, 1.0));
        // The norm discards scale. Without a bias, boxes that differ only in size would start out the same.
        builder.randomise(boxes.0.bias, 0.2);
        for row in 0..width {
            let at_centre = 0.5 * builder.params.get(boxes.0.weight).row(row).iter().sum::<f32>();
            builder.params.values_mut(boxes.0.bias)[row] -= at_centre;
        }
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
            features,
            boxes,
            whole,
            layout,
            dropout,
            feature_dropout: architecture.feature_dropout as f32,
        }
    }

    fn embed(&self, tape: &Tape, text: &TextRows) -> Tensor {
        let words = tape.gather(&tape.param(self.words), &text.tokens);
        let sum = tape.scaled_sum(&words, &tape.gather(&tape.param(self.positions), &text.positions), 1.0);
        tape.dropout(tape.layer_norm(&sum, self.text_norm), self.dropout)
    }

    fn among_regions(&self, regions: &Tensor) -> Visibility {
        Visibility::within(vec![self.layout.regions(); regions.rows() / self.layout.regions()], false)
    }

    fn carry_regions(&self, tape: &Tape, layer: &CrossLayer, states: &Tensor) -> Tensor {
        layer
            .regions
            .as_ref()
            .map_or_else(|| states.clone(), |layer| layer.forward(tape, states, &self.among_regions(states)))
    }

    /// The region encoder, on standardised features of `[images x regions, feature width]`.
    pub fn encode_images(&self, tape: &Tape, features: &[f32]) -> EncodedImages {
        let project = |x: &Tensor, (linear, norm): (Linear, Norm)| tape.layer_norm(&tape.linear(x, linear), norm);
        let features = tape.dropout(tape.constant(features, self.layout.width), self.feature_dropout);
        let places: Vec<usize> = (0..features.rows()).map(|row| row % self.layout.regions()).collect();
        let boxes = tape.gather(&project(&tape.constant(&self.layout.boxes(), 4), self.boxes), &places);
        let states = tape.dropout(tape.scaled_sum(&project(&features, self.features), &boxes, 0.5), self.dropout);
        let whole_rows: Vec<usize> = (0..features.rows()).step_by(self.layout.regions()).collect();
        EncodedImages {
            regions: run_stack(&self.region_layers, tape, states, &self.among_regions(&features)),
            whole: self.whole.map(|whole| project(&tape.gather(&features, &whole_rows), whole)),
        }
    }

    /// Carries encoded regions through the cross layers of the one-way branch, as far as the text reads them.
    pub fn remember(&self, tape: &Tape, images: &EncodedImages) -> ImageMemory {
        let (mut states, mut keys_values) = (images.regions.clone(), Vec::new());
        for (index, layer) in self.cross_layers.iter().enumerate() {
            keys_values.push(layer.cross.keys_values(tape, &layer.cross.enter(tape, &states)));
            if index + 1 < self.cross_layers.len() {
                states = self.carry_regions(tape, layer, &states);
            }
        }
        ImageMemory { whole: images.whole.clone(), keys_values, states }
    }

    /// The one-way branch's region outputs, which only the region losses read.
    pub fn one_way_regions(&self, tape: &Tape, memory: &ImageMemory) -> Tensor {
        let last = self.cross_layers.last().expect("a recipe has a cross layer");
        finish(tape, self.carry_regions(tape, last, &memory.states), self.final_region_norm)
    }

    /// The one-way branch's text outputs. `with_past` is given the new keys and values of each self-attention in
    /// turn, and returns all that `text.among_themselves` refers to.
    pub fn one_way(
        &self,
        tape: &Tape,
        memory: &ImageMemory,
        text: &TextRows,
        mut with_past: impl FnMut(Tensor) -> Tensor,
    ) -> Tensor {
        let (count, mut end) = (self.layout.regions(), 0);
        let spans = text.images.chunk_by(usize::eq).map(|rows| {
            end += rows.len();
            Span { queries: end - rows.len()..end, keys: rows[0] * count..(rows[0] + 1) * count }
        });
        let to_regions = Visibility { spans: spans.collect(), causal: false };
        let mut read_self = |layer: &Layer, states: &Tensor| {
            layer.attention.read_self(tape, states, &text.among_themselves, &mut with_past)
        };
        let mut states = self.embed(tape, text);
        for layer in &self.text_layers {
            states = layer.feed_forward.forward(tape, &read_self(layer, &states));
        }
        states = add_whole_image(tape, states, text, &memory.whole);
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

    /// The two-way branch: the outputs for each prompt's tokens, and for its own copy of its image's regions.
    pub fn two_way(&self, tape: &Tape, images: &EncodedImages, prompts: &[Prompt]) -> (Tensor, Tensor) {
        let count = self.layout.regions();
        let rows = TextRows::new(prompts, false);
        let copies: Vec<usize> =
            prompts.iter().flat_map(|prompt| prompt.image * count..(prompt.image + 1) * count).collect();
        let text = run_stack(&self.text_layers, tape, self.embed(tape, &rows), &rows.among_themselves);
        let mut text = add_whole_image(tape, text, &rows, &images.whole);
        let mut regions = tape.gather(&images.regions, &copies);
        let to_regions = Visibility::between(prompts.iter().map(|prompt| (prompt.tokens.len(), count)));
        let to_text = Visibility::between(prompts.iter().map(|prompt| (count, prompt.tokens.len())));

        for layer @ CrossLayer { cross, .. } in &self.cross_layers {
            let (words, parts) = (cross.enter(tape, &text), cross.enter(tape, &regions));
            text = cross.read(tape, &words, &cross.keys_values(tape, &parts), &to_regions);
            regions = cross.read(tape, &parts, &cross.keys_values(tape, &words), &to_text);
            text = layer.text.forward(tape, &text, &rows.among_themselves);
            regions = self.carry_regions(tape, layer, &regions);
        }
        (finish(tape, text, self.final_text_norm), finish(tape, regions, self.final_region_norm))
    }
}

fn add_whole_image(tape: &Tape, states: Tensor, text: &TextRows, whole: &Option<Tensor>) -> Tensor {
    whole
        .as_ref()
        .map_or_else(|| states.clone(), |whole| tape.scaled_sum(&states, &tape.gather(whole, &text.images), 1.0))
}

fn finish(tape: &Tape, states: Tensor, norm: Option<Norm>) -> Tensor {
    norm.map_or_else(|| states.clone(), |norm| tape.layer_norm(&states, norm))
}
