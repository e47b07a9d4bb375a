//! DETR (Carion et al. 2020), in the layout of transformers' `DetrForObjectDetection`.

use std::f32::consts::TAU;
use std::path::Path;

use limn_data::Picture;
use limn_engine::{Activation, Device, Epilogue, Linear, Norm, ParamId, Params, Span, Tape, Tensor, Visibility};
use serde::Deserialize;

use super::pixels;
use super::resnet::{FeatureMap, ResNet};
use crate::error::{Error, Result};
use crate::files::read_json;
use crate::nn::builder::Builder;
use crate::nn::layers::{Attention, Layer, LayerShape};
use crate::nn::weights::{WeightFile, renamed};

const CLASSIFIER: &str = "class_labels_classifier";
const EPSILON: f32 = 1e-5;
/// Attention runs a span on one thread, so one picture's queries are cut into several.
const SPAN_QUERIES: usize = 160;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct DetrConfig {
    pub d_model: usize,
    pub num_queries: usize,
    encoder_layers: usize,
    encoder_attention_heads: usize,
    encoder_ffn_dim: usize,
    decoder_layers: usize,
    decoder_attention_heads: usize,
    decoder_ffn_dim: usize,
    activation_function: String,
    position_embedding_type: String,
    dilation: bool,
}

impl DetrConfig {
    pub fn read(path: &Path) -> Result<Self> {
        let config: Self = read_json(path)?;
        let divisors = [4, config.encoder_attention_heads, config.decoder_attention_heads];
        let has_sizes = ![config.d_model, config.encoder_ffn_dim, config.decoder_ffn_dim].contains(&0)
            && divisors.into_iter().all(|divisor| config.d_model.is_multiple_of(divisor));
        if !has_sizes
            || config.activation_function != "relu"
            || config.position_embedding_type != "sine"
            || config.dilation
        {
            return Err(Error::file(path, "it is not a DETR model such as facebook/detr-resnet-50"));
        }
        Ok(config)
    }
}

/// What one of the decoder's queries found.
pub struct Object {
    pub state: Vec<f32>,
    /// `(x1, y1, x2, y2)`, as shares of the picture.
    pub corners: [f32; 4],
    /// The likeliest class other than "no object", and its probability.
    pub class: usize,
    pub confidence: f32,
}

pub struct Detr {
    params: Params,
    backbone: ResNet,
    projection: Linear,
    encoder: Vec<Layer>,
    queries: ParamId,
    /// Each layer with its attention to the picture.
    decoder: Vec<(Layer, Attention)>,
    final_norm: Norm,
    classifier: Linear,
    box_layers: [Linear; 3],
}

impl Detr {
    pub const USUAL_SIZE: usize = 800;

    /// Not counting "no object".
    pub fn classes(file: &WeightFile) -> Result<usize> {
        Ok(file.dimension(&format!("{CLASSIFIER}.bias"), 0)?.max(2) - 1)
    }

    pub fn load(config: &DetrConfig, file: &WeightFile) -> Result<Self> {
        let width = config.d_model;
        let shape = |heads, inner| LayerShape {
            activation: Activation::Relu,
            epsilon: EPSILON,
            ..LayerShape::bert(width, heads, inner, 0.0)
        };
        let builder = &mut Builder::default();
        let projection =
            builder.linear("model.input_projection", file.dimension("model.input_projection.weight", 1)?, width);
        let encoder_shape = shape(config.encoder_attention_heads, config.encoder_ffn_dim);
        let encoder = Layer::stack(builder, "model.encoder.layers", config.encoder_layers, encoder_shape);
        let queries = builder.matrix("model.query_position_embeddings.weight", config.num_queries, width);
        let decoder = (0..config.decoder_layers).map(|index| {
            let name = format!("model.decoder.layers.{index}");
            let shape = shape(config.decoder_attention_heads, config.decoder_ffn_dim);
            (Layer::new(builder, &name, shape), Attention::new(builder, &format!("{name}.cross"), shape))
        });
        let decoder = decoder.collect();
        let final_norm = builder.norm("model.decoder.layernorm", width, EPSILON);
        let classifier = builder.linear(CLASSIFIER, width, Self::classes(file)? + 1);
        let box_layers = [(0, width), (1, width), (2, 4)]
            .map(|(index, outputs)| builder.linear(&format!("bbox_predictor.layers.{index}"), width, outputs));
        file.load(&mut builder.params, |name| renamed(name, RENAMES))?;
        let backbone = ResNet::load(builder, file, "model.backbone.conv_encoder.model.")?;
        file.vector("model.input_projection.weight", width * backbone.channels)?;
        let params = std::mem::take(&mut builder.params);
        Ok(Self { params, backbone, projection, encoder, queries, decoder, final_norm, classifier, box_layers })
    }

    /// The shorter side at `size`, unless the longer would then pass 1333 for 800.
    pub fn resize(picture: &Picture, size: usize) -> Picture {
        let sides = [picture.width(), picture.height()].map(f64::from);
        let (shorter, longer) = (sides[0].min(sides[1]), sides[0].max(sides[1]));
        let wanted = (size as f64).min((size * 1333 / 800) as f64 * shorter / longer);
        let resized = |side: f64| if side == shorter { wanted.round_ties_even() } else { wanted * side / shorter };
        let [width, height] = sides.map(|side| (resized(side) as u32).max(1));
        picture.resized_bilinear(width, height)
    }

    pub fn forward(&self, device: &Device, picture: &Picture) -> Vec<Object> {
        let tape = &Tape::inference(device, &self.params);
        let values =
            picture.rgb().as_chunks::<3>().0.iter().flat_map(|rgb| [0, 1, 2].map(|c| pixels::imagenet(c, rgb[c])));
        let pixels = tape.constant(&values.collect::<Vec<_>>(), 3);
        let map = FeatureMap { pixels, height: picture.height() as usize, width: picture.width() as usize };
        let map = self.backbone.forward(tape, &map);

        let mut memory = tape.linear(&map.pixels, self.projection);
        let places = tape.constant(&sine_positions(&map, memory.cols()), memory.cols());
        for layer in &self.encoder {
            memory =
                layer.feed_forward.forward(tape, &read(tape, &layer.attention, [&memory, &places], [&memory, &places]));
        }
        let queries = tape.param(self.queries);
        let mut states = tape.constant(&vec![0.0; queries.values().len()], queries.cols());
        for (layer, cross) in &self.decoder {
            states = read(tape, &layer.attention, [&states, &queries], [&states, &queries]);
            states = layer.feed_forward.forward(tape, &read(tape, cross, [&states, &queries], [&memory, &places]));
        }
        let states = tape.layer_norm(&states, self.final_norm);

        let classes = tape.detached_log_softmax(tape.linear(&states, self.classifier));
        let ([first, second, last], relu) = (self.box_layers, Epilogue::activation(Activation::Relu));
        let boxes = tape.linear(&tape.linear_then(&tape.linear_then(&states, first, relu), second, relu), last);
        let objects = (0..states.rows()).map(|query| {
            let real = classes.row(query)[..classes.cols() - 1].iter().enumerate();
            let (class, likelihood) = real.max_by(|a, b| a.1.total_cmp(b.1)).expect("there is a class");
            let [x, y, width, height] = std::array::from_fn(|at| 1.0 / (1.0 + (-boxes.row(query)[at]).exp()));
            let corners = [x - width / 2.0, y - height / 2.0, x + width / 2.0, y + height / 2.0];
            let corners = corners.map(|edge: f32| edge.clamp(0.0, 1.0));
            Object { state: states.row(query).to_vec(), corners, class, confidence: likelihood.exp() }
        });
        objects.collect()
    }
}

/// Each side is its states and their positions, which DETR adds to queries and keys but not to values.
fn read(
    tape: &Tape,
    attention: &Attention,
    [states, own_places]: [&Tensor; 2],
    [source, places]: [&Tensor; 2],
) -> Tensor {
    let (source, count) = (attention.enter(tape, source), source.rows());
    let halves = |rows| attention.keys_values(tape, rows).reshaped(states.cols());
    let picked: Vec<usize> = (0..count).flat_map(|row| [2 * row, 2 * (count + row) + 1]).collect();
    let keys_values = tape.gather_stacked(&[&halves(&source.shifted(tape, places)), &halves(&source)], &picked);
    let starts = (0..states.rows()).step_by(SPAN_QUERIES);
    let spans = starts.map(|start| Span { queries: start..(start + SPAN_QUERIES).min(states.rows()), keys: 0..count });
    let (rows, visibility) = (attention.enter(tape, states), Visibility::of(spans));
    attention.read(tape, &rows.shifted(tape, own_places), &keys_values.reshaped(2 * states.cols()), &visibility)
}

/// For each pixel, waves of its row and then of its column.
fn sine_positions(map: &FeatureMap, width: usize) -> Vec<f32> {
    let waves = |index: usize, count: usize| {
        let angle = (index + 1) as f32 / (count as f32 + 1e-6) * TAU;
        (0..width / 4)
            .flat_map(move |pair| <[f32; 2]>::from((angle / 1e4f32.powf(4.0 * pair as f32 / width as f32)).sin_cos()))
    };
    (0..map.height * map.width)
        .flat_map(|at| waves(at / map.width, map.height).chain(waves(at % map.width, map.width)))
        .collect()
}

const RENAMES: &[(&str, &[&str])] = &[
    ("attention.query", &["self_attn.q_proj"]),
    ("attention.key_value", &["self_attn.k_proj", "self_attn.v_proj"]),
    ("attention.output", &["self_attn.out_proj"]),
    ("attention.norm", &["self_attn_layer_norm"]),
    ("cross.query", &["encoder_attn.q_proj"]),
    ("cross.key_value", &["encoder_attn.k_proj", "encoder_attn.v_proj"]),
    ("cross.output", &["encoder_attn.out_proj"]),
    ("cross.norm", &["encoder_attn_layer_norm"]),
    ("feed_forward.inner", &["fc1"]),
    ("feed_forward.output", &["fc2"]),
    ("feed_forward.norm", &["final_layer_norm"]),
];
