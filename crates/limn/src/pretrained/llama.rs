//! A language model in the layout of transformers' `LlamaModel`. Its layers can be trained; its word tables are frozen.

use limn_engine::{Angles, Epilogue, Linear, Norm, ParamId, Params, Tape, Tensor};
use serde::Deserialize;

use crate::error::Result;
use crate::nn::builder::Builder;
use crate::nn::sight::Sight;
use crate::nn::weights::{WeightFile, renamed};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct LlamaConfig {
    model_type: String,
    hidden_act: String,
    pub hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_key_value_heads: usize,
    num_hidden_layers: usize,
    head_dim: usize,
    pub vocab_size: usize,
    rms_norm_eps: f32,
    rope_theta: f32,
    rope_scaling: Option<serde_json::Value>,
    attention_bias: bool,
    mlp_bias: bool,
}

impl LlamaConfig {
    pub fn is_supported(&self) -> bool {
        let sizes =
            [self.hidden_size, self.intermediate_size, self.num_key_value_heads, self.head_dim, self.vocab_size];
        (self.model_type.as_str(), self.hidden_act.as_str()) == ("llama", "silu")
            && !sizes.contains(&0)
            && self.head_dim.is_multiple_of(2)
            && self.hidden_size == self.head_dim * self.num_attention_heads
            && self.num_attention_heads.is_multiple_of(self.num_key_value_heads)
            && self.rope_theta > 0.0
            && !(self.rope_scaling.is_some() || self.attention_bias || self.mlp_bias)
    }
}

struct Block {
    attention_norm: Norm,
    query: Linear,
    key_value: Linear,
    attention_output: Linear,
    feed_forward_norm: Norm,
    gate_up: Linear,
    down: Linear,
}

pub struct Llama {
    config: LlamaConfig,
    pub words: ParamId,
    blocks: Vec<Block>,
    final_norm: Norm,
    head: Linear,
}

impl Llama {
    /// `prefix` starts the names of all its tensors but the head's.
    pub fn load(config: &LlamaConfig, file: &WeightFile, prefix: &str) -> Result<(Self, Params)> {
        let LlamaConfig { hidden_size: width, intermediate_size: inner, rms_norm_eps: epsilon, .. } = *config;
        let mut builder = Builder::default();
        let blocks = (0..config.num_hidden_layers).map(|index| {
            let name = |part: &str| format!("{prefix}layers.{index}.{part}");
            let shared = 2 * config.num_key_value_heads * config.head_dim;
            Block {
                attention_norm: builder.norm(&name("input_layernorm"), width, epsilon),
                query: builder.linear(&name("self_attn.q_proj"), width, width),
                key_value: builder.linear(&name("self_attn.key_value"), width, shared),
                attention_output: builder.linear(&name("self_attn.o_proj"), width, width),
                feed_forward_norm: builder.norm(&name("post_attention_layernorm"), width, epsilon),
                gate_up: builder.linear(&name("mlp.gate_up"), width, 2 * inner),
                down: builder.linear(&name("mlp.down_proj"), inner, width),
            }
        });
        let llama = Self {
            blocks: blocks.collect(),
            words: builder.matrix(&format!("{prefix}embed_tokens.weight"), config.vocab_size, width),
            final_norm: builder.norm(&format!("{prefix}norm"), width, epsilon),
            head: builder.linear("lm_head", width, config.vocab_size),
            config: config.clone(),
        };
        let mut params = builder.params;
        // Llama has no biases, so ours stay at zero.
        let is_bias = |name: &str| name.ends_with(".bias");
        file.load(&mut params, |name| if is_bias(name) { Vec::new() } else { Self::checkpoint_names(name) })?;
        for id in params.ids() {
            if is_bias(params.name(id)) || [llama.words, llama.head.weight].contains(&id) {
                params.freeze(id);
            }
        }
        Ok((llama, params))
    }

    pub fn checkpoint_names(name: &str) -> Vec<String> {
        renamed(name, &[("key_value", &["k_proj", "v_proj"]), ("gate_up", &["gate_proj", "up_proj"])])
    }

    /// The last layer's states, from embedded rows at `positions`.
    pub fn forward(&self, tape: &Tape, states: Tensor, positions: &[usize], sight: &mut impl Sight) -> Tensor {
        let angles = &Angles::new(tape, positions, self.config.head_dim, self.config.rope_theta);
        let add_to = |states: &Tensor, x: &Tensor, layer| {
            tape.linear_then(x, layer, Epilogue { residual: Some(states), ..Epilogue::default() })
        };
        self.blocks.iter().fold(states, |states, block| {
            let input = tape.rms_norm(&states, block.attention_norm);
            let queries = tape.rotate(tape.linear(&input, block.query), input.cols(), angles);
            let keys_values = tape.linear(&input, block.key_value);
            let key_cols = keys_values.cols() / 2;
            let keys_values = tape.rotate(keys_values, key_cols, angles);
            let mixed = sight.mix(tape, &queries, keys_values, self.config.num_attention_heads, 0.0);
            let states = add_to(&states, &mixed, block.attention_output);
            let both = tape.linear(&tape.rms_norm(&states, block.feed_forward_norm), block.gate_up);
            add_to(&states, &tape.gate(&both), block.down)
        })
    }

    pub fn logits(&self, tape: &Tape, states: &Tensor) -> Tensor {
        tape.linear(&tape.rms_norm(states, self.final_norm), self.head)
    }
}
