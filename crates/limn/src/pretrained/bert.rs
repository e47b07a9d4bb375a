//! BERT (Devlin et al. 2019) and models in its layout, such as MiniLM, as transformers' `BertModel` holds them.

use std::path::Path;

use limn_engine::{Device, Norm, ParamId, Params, Tape, Tensor, Visibility};
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::files::read_json;
use crate::nn::builder::Builder;
use crate::nn::layers::{Layer, LayerShape, run_stack};
use crate::nn::weights::{WeightFile, renamed};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct BertConfig {
    model_type: String,
    hidden_act: String,
    pub hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    layer_norm_eps: f32,
    pub vocab_size: usize,
    type_vocab_size: usize,
    pub max_position_embeddings: usize,
}

impl BertConfig {
    pub fn read(path: &Path) -> Result<Self> {
        let config: Self = read_json(path)?;
        let sizes = [config.hidden_size, config.intermediate_size, config.type_vocab_size];
        let is_bert = config.model_type == "bert" && config.hidden_act == "gelu" && !sizes.contains(&0);
        if !is_bert || !config.hidden_size.is_multiple_of(config.num_attention_heads) {
            return Err(Error::file(path, "it is not a BERT model such as google-bert/bert-base-uncased"));
        }
        Ok(config)
    }
}

pub struct Bert {
    params: Params,
    words: ParamId,
    positions: ParamId,
    segments: ParamId,
    norm: Norm,
    layers: Vec<Layer>,
}

impl Bert {
    pub fn load(config: &BertConfig, file: &WeightFile) -> Result<Self> {
        let width = config.hidden_size;
        let sizes = LayerShape::bert(width, config.num_attention_heads, config.intermediate_size, 0.0);
        let shape = LayerShape { epsilon: config.layer_norm_eps, ..sizes };
        let mut builder = Builder::default();
        let mut bert = Self {
            words: builder.matrix("embeddings.word_embeddings.weight", config.vocab_size, width),
            positions: builder.matrix("embeddings.position_embeddings.weight", config.max_position_embeddings, width),
            segments: builder.matrix("embeddings.token_type_embeddings.weight", config.type_vocab_size, width),
            norm: builder.norm("embeddings.LayerNorm", width, shape.epsilon),
            layers: Layer::stack(&mut builder, "encoder.layer", config.num_hidden_layers, shape),
            params: builder.params,
        };
        file.load(&mut bert.params, |name| checkpoint_names(file, name))?;
        Ok(bert)
    }

    /// The last layer's states for the tokens of each text in turn.
    pub fn forward(&self, device: &Device, texts: &[Vec<usize>]) -> Tensor {
        let tape = Tape::inference(device, &self.params);
        let places: Vec<usize> = texts.iter().flat_map(|text| 0..text.len()).collect();
        let words = tape.gather(&tape.param(self.words), &texts.concat());
        let sum = tape.scaled_sum(&words, &tape.gather(&tape.param(self.positions), &places), 1.0);
        let sum = tape.scaled_sum(&sum, &tape.gather(&tape.param(self.segments), &vec![0; places.len()]), 1.0);
        run_stack(
            &self.layers,
            &tape,
            tape.layer_norm(&sum, self.norm),
            &Visibility::within(texts.iter().map(Vec::len), false),
        )
    }
}

/// BERT's names for the parts of a [`Layer`].
pub const LAYER_NAMES: &[(&str, &[&str])] = &[
    ("attention.query", &["attention.self.query"]),
    ("attention.key_value", &["attention.self.key", "attention.self.value"]),
    ("attention.output", &["attention.output.dense"]),
    ("attention.norm", &["attention.output.LayerNorm"]),
    ("feed_forward.inner", &["intermediate.dense"]),
    ("feed_forward.output", &["output.dense"]),
    ("feed_forward.norm", &["output.LayerNorm"]),
];

/// The original checkpoints name a norm's weights in Greek.
pub fn as_spelt_in(file: &WeightFile, name: String) -> String {
    let greek = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta");
    if file.contains(&greek) { greek } else { name }
}

fn checkpoint_names(file: &WeightFile, name: &str) -> Vec<String> {
    // Files with pre-training heads put the encoder under "bert.".
    let prefix = if file.contains("bert.embeddings.word_embeddings.weight") { "bert." } else { "" };
    renamed(&format!("{prefix}{name}"), LAYER_NAMES).into_iter().map(|name| as_spelt_in(file, name)).collect()
}
