//! The transformer blocks that UCM and the pretrained models are all made of.

use limn_engine::{Activation, Epilogue, Linear, Norm, Tape, Tensor, Visibility};
use serde::{Deserialize, Serialize};

use super::builder::Builder;
use super::sight::Sight;

/// Where a block's layer norm stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NormPlace {
    /// On the block's input. It trains at higher learning rates.
    Pre,
    /// After the residual sum, as in BERT.
    Post,
}

#[derive(Clone, Copy, Debug)]
pub struct LayerShape {
    pub width: usize,
    pub heads: usize,
    pub inner: usize,
    pub activation: Activation,
    pub norm: NormPlace,
    pub epsilon: f32,
    pub dropout: f32,
}

impl LayerShape {
    pub fn bert(width: usize, heads: usize, inner: usize, dropout: f32) -> Self {
        Self { width, heads, inner, activation: Activation::Gelu, norm: NormPlace::Post, epsilon: 1e-12, dropout }
    }
}

/// The end of a block: projection, dropout and residual sum, with the norm before or after the block.
#[derive(Clone)]
struct Residual {
    output: Linear,
    norm: Norm,
    shape: LayerShape,
}

impl Residual {
    fn new(builder: &mut Builder, name: &str, inputs: usize, shape: LayerShape) -> Self {
        let output = builder.block_output(&format!("{name}.output"), inputs, shape.width);
        Self { output, norm: builder.norm(&format!("{name}.norm"), shape.width, shape.epsilon), shape }
    }

    fn norm_if(&self, tape: &Tape, x: Tensor, place: NormPlace) -> Tensor {
        if self.shape.norm == place { tape.layer_norm(&x, self.norm) } else { x }
    }

    fn enter(&self, tape: &Tape, x: &Tensor) -> Tensor {
        self.norm_if(tape, x.clone(), NormPlace::Pre)
    }

    fn leave(&self, tape: &Tape, x: &Tensor, branch: &Tensor) -> Tensor {
        let epilogue = Epilogue { activation: None, dropout: self.shape.dropout, residual: Some(x) };
        self.norm_if(tape, tape.linear_then(branch, self.output, epilogue), NormPlace::Post)
    }
}

#[derive(Clone)]
pub struct Attention {
    query: Linear,
    key_value: Linear,
    residual: Residual,
}

/// Rows on their way into an [`Attention`], normalised once for both their queries and their keys.
pub struct Entered {
    states: Tensor,
    input: Tensor,
}

impl Entered {
    /// With `positions` added to what queries and keys are made from, but not to the states.
    pub fn shifted(&self, tape: &Tape, positions: &Tensor) -> Self {
        Self { states: self.states.clone(), input: tape.scaled_sum(&self.input, positions, 1.0) }
    }

    pub fn rows(&self, tape: &Tape, rows: &[usize]) -> Self {
        Self { states: tape.gather(&self.states, rows), input: tape.gather(&self.input, rows) }
    }
}

impl Attention {
    pub fn new(builder: &mut Builder, name: &str, shape: LayerShape) -> Self {
        Self {
            query: builder.linear(&format!("{name}.query"), shape.width, shape.width),
            key_value: builder.linear(&format!("{name}.key_value"), shape.width, 2 * shape.width),
            residual: Residual::new(builder, name, shape.width, shape),
        }
    }

    pub fn output(&self) -> Linear {
        self.residual.output
    }

    pub fn enter(&self, tape: &Tape, states: &Tensor) -> Entered {
        Entered { input: self.residual.enter(tape, states), states: states.clone() }
    }

    /// `[rows, 2 x width]`.
    pub fn keys_values(&self, tape: &Tape, rows: &Entered) -> Tensor {
        tape.linear(&rows.input, self.key_value)
    }

    /// The new states of `rows`, after they read `keys_values`.
    pub fn read(&self, tape: &Tape, rows: &Entered, keys_values: &Tensor, visibility: &Visibility) -> Tensor {
        let LayerShape { heads, dropout, .. } = self.residual.shape;
        let mixed = tape.attention(&tape.linear(&rows.input, self.query), keys_values, heads, visibility, dropout);
        self.residual.leave(tape, &rows.states, &mixed)
    }

    pub fn read_self(&self, tape: &Tape, states: &Tensor, sight: &mut impl Sight) -> Tensor {
        let (rows, LayerShape { heads, dropout, .. }) = (self.enter(tape, states), self.residual.shape);
        let keys_values = self.keys_values(tape, &rows);
        let mixed = sight.mix(tape, &tape.linear(&rows.input, self.query), keys_values, heads, dropout);
        self.residual.leave(tape, states, &mixed)
    }
}

#[derive(Clone)]
pub struct FeedForward {
    inner: Linear,
    residual: Residual,
}

impl FeedForward {
    pub fn new(builder: &mut Builder, name: &str, shape: LayerShape) -> Self {
        let inner = builder.linear(&format!("{name}.inner"), shape.width, shape.inner);
        Self { inner, residual: Residual::new(builder, name, shape.inner, shape) }
    }

    pub fn output(&self) -> Linear {
        self.residual.output
    }

    pub fn forward(&self, tape: &Tape, states: &Tensor) -> Tensor {
        let activation = Epilogue::activation(self.residual.shape.activation);
        let hidden = tape.linear_then(&self.residual.enter(tape, states), self.inner, activation);
        self.residual.leave(tape, states, &hidden)
    }
}

/// Self-attention, then a feed-forward block.
#[derive(Clone)]
pub struct Layer {
    pub attention: Attention,
    pub feed_forward: FeedForward,
}

impl Layer {
    pub fn new(builder: &mut Builder, name: &str, shape: LayerShape) -> Self {
        Self {
            attention: Attention::new(builder, &format!("{name}.attention"), shape),
            feed_forward: FeedForward::new(builder, &format!("{name}.feed_forward"), shape),
        }
    }

    /// Layers named `name.0`, `name.1` and so on.
    pub fn stack(builder: &mut Builder, name: &str, count: usize, shape: LayerShape) -> Vec<Self> {
        (0..count).map(|index| Self::new(builder, &format!("{name}.{index}"), shape)).collect()
    }

    /// The outputs of the listed rows only, for a last layer whose other rows nothing reads.
    pub fn forward_rows(&self, tape: &Tape, states: &Tensor, rows: &[usize], visibility: &Visibility) -> Tensor {
        let attention = &self.attention;
        let all = attention.enter(tape, states);
        let informed = attention.read(tape, &all.rows(tape, rows), &attention.keys_values(tape, &all), visibility);
        self.feed_forward.forward(tape, &informed)
    }

    pub fn forward(&self, tape: &Tape, states: &Tensor, sight: &mut impl Sight) -> Tensor {
        self.feed_forward.forward(tape, &self.attention.read_self(tape, states, sight))
    }
}

pub fn run_stack(layers: &[Layer], tape: &Tape, states: Tensor, mut visibility: &Visibility) -> Tensor {
    layers.iter().fold(states, |states, layer| layer.forward(tape, &states, &mut visibility))
}
