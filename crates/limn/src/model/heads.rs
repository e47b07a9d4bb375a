//! The output layers, shaped as LXMERT's. Callers run them on target rows only.

use limn_engine::{Activation, Epilogue, Linear, Norm, ParamId, Tape, Tensor};

use super::architecture::Architecture;
use crate::features::Layout;
use crate::nn::builder::Builder;

/// Linear, GELU, layer norm.
#[derive(Clone)]
struct Transform(Linear, Norm);

impl Transform {
    fn new(builder: &mut Builder, name: &str, architecture: &Architecture, [inputs, outputs]: [usize; 2]) -> Self {
        let linear = builder.linear(&format!("{name}.transform"), inputs, outputs);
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
            transform: Transform::new(builder, "heads.words", architecture, [architecture.width; 2]),
            output: Linear { weight: word_table, bias: builder.params.add("heads.words.bias", 1, tokens) },
        }
    }

    pub fn logits(&self, tape: &Tape, states: &Tensor) -> Tensor {
        tape.linear(&self.transform.forward(tape, states), self.output)
    }

    /// The logits of each row's listed tokens alone.
    pub fn logits_among(&self, tape: &Tape, states: &Tensor, lists: Vec<Vec<usize>>) -> Tensor {
        tape.linear_among(&self.transform.forward(tape, states), self.output, lists)
    }
}

/// The heads for matching, answers and regions.
#[derive(Clone)]
pub struct Heads {
    pooler: Linear,
    matching: Linear,
    /// Absent when the data has no answers.
    pub(super) answer: Option<AnswerHead>,
    /// Present after fine-tuning on statements about pairs of images.
    pub(super) pair: Option<AnswerHead>,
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

impl AnswerHead {
    pub fn new(builder: &mut Builder, name: &str, architecture: &Architecture, inputs: usize, answers: usize) -> Self {
        let hidden = 2 * architecture.width;
        let transform = Transform::new(builder, name, architecture, [inputs, hidden]);
        Self { transform, output: builder.linear(&format!("{name}.output"), hidden, answers) }
    }

    pub fn forward(&self, tape: &Tape, pooled: &Tensor) -> Tensor {
        tape.linear(&self.transform.forward(tape, pooled), self.output)
    }
}

pub struct RegionPredictions {
    pub objects: Tensor,
    pub attributes: Tensor,
    pub features: Tensor,
}

impl Heads {
    pub(super) fn new(builder: &mut Builder, architecture: &Architecture, answers: usize, layout: Layout) -> Self {
        let (width, [objects, attributes]) = (architecture.width, layout.classes());
        let or_codes = |classes: usize, codes: usize| if classes > 0 { classes } else { codes };
        Self {
            pooler: builder.linear("heads.pooler", width, width),
            matching: builder.linear("heads.matching", width, 2),
            answer: (answers > 0).then(|| AnswerHead::new(builder, "heads.answer", architecture, width, answers)),
            pair: None,
            region_transform: Transform::new(builder, "heads.regions", architecture, [width; 2]),
            objects: builder.linear("heads.objects", width, or_codes(objects, architecture.object_codes)),
            attributes: builder.linear("heads.attributes", width, or_codes(attributes, architecture.attribute_codes)),
            features: builder.linear("heads.features", width, layout.width),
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
        self.answer.as_ref().map(|head| head.forward(tape, pooled))
    }

    /// Takes a statement's pooled state with its first image, then with its second, and so on.
    pub fn verdicts(&self, tape: &Tape, pooled: &Tensor) -> Option<Tensor> {
        self.pair.as_ref().map(|head| head.forward(tape, &pooled.reshaped(2 * pooled.cols())))
    }

    pub fn regions(&self, tape: &Tape, states: &Tensor) -> RegionPredictions {
        let hidden = self.region_transform.forward(tape, states);
        let [objects, attributes, features] =
            [self.objects, self.attributes, self.features].map(|layer| tape.linear(&hidden, layer));
        RegionPredictions { objects, attributes, features }
    }
}
