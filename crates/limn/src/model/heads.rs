//! The output layers, shaped as LXMERT's. Callers run them on target rows only.

use limn_engine::{Activation, Epilogue, Linear, Norm, ParamId, Tape, Tensor};

use super::ucm::Architecture;
use crate::nn::builder::Builder;

/// Linear, GELU, layer norm.
#[derive(Clone)]
struct Transform(Linear, Norm);

impl Transform {
    fn new(builder: &mut Builder, name: &str, architecture: &Architecture, outputs: usize) -> Self {
        let linear = builder.linear(&format!("{name}.transform"), architecture.width, outputs);
        Self(linear, builder.norm(&format!("{name}.norm"), outputs, architecture.layer_shape().epsilon))
    }

    fn forward(&self, tape: &Tape, states: &Tensor) -> Tensor {
        tape.layer_norm(&tape.linear_then(states, self.0, Epilogue::activation(Activation::Gelu)), self.1)
    }
}

#[derive(Clone)]
pub struct WordHead {
    transform: Transform,
    /// Its weight is the word table.
    pub(super) output: Linear,
}

impl WordHead {
    pub(super) fn new(builder: &mut Builder, architecture: &Architecture, word_table: ParamId) -> Self {
        let tokens = builder.params.get(word_table).rows();
        Self {
            transform: Transform::new(builder, "heads.words", architecture, architecture.width),
            output: Linear { weight: word_table, bias: builder.params.add("heads.words.bias", 1, tokens) },
        }
    }

    pub fn logits(&self, tape: &Tape, states: &Tensor) -> Tensor {
        tape.linear(&self.transform.forward(tape, states), self.output)
    }
}

/// The heads for matching, answers and regions.
#[derive(Clone)]
pub struct Heads {
    pooler: Linear,
    matching: Linear,
    /// Absent when the data has no answers.
    pub(super) answer: Option<AnswerHead>,
    region_transform: Transform,
    objects: Linear,
    attributes: Linear,
    features: Linear,
}

#[derive(Clone)]
pub(super) struct AnswerHead {
    transform: Transform,
    pub output: Linear,
}

pub struct RegionPredictions {
    pub objects: Tensor,
    pub attributes: Tensor,
    pub features: Tensor,
}

impl Heads {
    pub(super) fn new(
        builder: &mut Builder,
        architecture: &Architecture,
        answers: usize,
        feature_width: usize,
    ) -> Self {
        let width = architecture.width;
        Self {
            pooler: builder.linear("heads.pooler", width, width),
            matching: builder.linear("heads.matching", width, 2),
            answer: (answers > 0).then(|| AnswerHead {
                transform: Transform::new(builder, "heads.answer", architecture, 2 * width),
                output: builder.linear("heads.answer.output", 2 * width, answers),
            }),
            region_transform: Transform::new(builder, "heads.regions", architecture, width),
            objects: builder.linear("heads.objects", width, architecture.object_codes),
            attributes: builder.linear("heads.attributes", width, architecture.attribute_codes),
            features: builder.linear("heads.features", width, feature_width),
        }
    }

    /// Takes the `[CLS]` rows. The matching and answer heads read the result.
    pub fn pool(&self, tape: &Tape, states: &Tensor) -> Tensor {
        tape.linear_then(states, self.pooler, Epilogue::activation(Activation::Tanh))
    }

    /// Class 1 means that the text belongs to the image.
    pub fn matching(&self, tape: &Tape, pooled: &Tensor) -> Tensor {
        tape.linear(pooled, self.matching)
    }

    pub fn answers(&self, tape: &Tape, pooled: &Tensor) -> Option<Tensor> {
        self.answer.as_ref().map(|head| tape.linear(&head.transform.forward(tape, pooled), head.output))
    }

    pub fn regions(&self, tape: &Tape, states: &Tensor) -> RegionPredictions {
        let hidden = self.region_transform.forward(tape, states);
        let [objects, attributes, features] =
            [self.objects, self.attributes, self.features].map(|layer| tape.linear(&hidden, layer));
        RegionPredictions { objects, attributes, features }
    }
}
