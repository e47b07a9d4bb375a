//! How well SigLIP finds each answer to fit an image. Added to the answer head's logits, it lets a model name things
//! that its few training questions barely mention.

use limn_engine::{Device, Linear, Params, Tape, Tensor};

use super::captioner::Model;
use super::statistics::column_means;
use crate::nn::builder::Builder;

/// It is never trained: a weight for each answer and feature would soon memorise the training images.
#[derive(Clone)]
pub struct AnswerFit {
    pub(super) values: Params,
    layer: Linear,
}

impl AnswerFit {
    pub(super) fn zeros(model: &Model) -> Self {
        let mut builder = Builder::default();
        let layer = builder.linear("fit", model.extractor.layout.width, model.vocabulary.answers().len());
        Self { values: builder.params, layer }
    }

    /// From the text vector of each of the model's answers. Over the `sample` of standardised images, each answer's fit
    /// has a mean of zero, and all together have the standard deviation `strength`.
    pub fn new(device: &Device, model: &Model, vectors: &[Vec<f32>], sample: &[f32], strength: f32) -> Self {
        let mut fit = Self::zeros(model);
        let unscaled = vectors
            .iter()
            .flat_map(|vector| vector.iter().zip(model.statistics.whole_scale()).map(|(value, scale)| value / scale));
        fit.values.values_mut(fit.layer.weight).copy_from_slice(&unscaled.collect::<Vec<_>>());
        let raw = fit.of(device, model, sample);
        let rows = || raw.values().chunks(raw.cols());
        let means = column_means(rows(), raw.cols(), |_, value| value);
        let variances = column_means(rows(), raw.cols(), |answer, value| (value - means[answer]).powi(2));
        let deviation = (variances.iter().sum::<f32>() / raw.cols() as f32).sqrt();
        let factor = if deviation > 0.0 { strength / deviation } else { 0.0 };
        fit.values.values_mut(fit.layer.weight).iter_mut().for_each(|value| *value *= factor);
        fit.values.values_mut(fit.layer.bias).iter_mut().zip(means).for_each(|(bias, mean)| *bias = -factor * mean);
        fit
    }

    /// A constant row for each of the standardised images.
    pub fn of(&self, device: &Device, model: &Model, features: &[f32]) -> Tensor {
        let (tape, layout) = (Tape::inference(device, &self.values), model.extractor.layout);
        let wholes: Vec<&[f32]> = features.chunks(layout.values()).map(|image| &image[..layout.width]).collect();
        tape.linear(&tape.constant(&wholes.concat(), layout.width), self.layer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, LAYOUT};

    #[test]
    fn the_fit_follows_the_images_likeness_to_the_answer_with_the_wanted_spread() {
        let (device, model, sample) = (Device::f32(), testing::model(0), testing::features(50, 1));
        let fit = AnswerFit::new(&device, &model, &[vec![0.0, 1.0, 0.0, 0.0, 0.0, 0.0]], &sample, 2.0);
        let fits = fit.of(&device, &model, &sample);
        let moment = |power: i32| fits.values().iter().map(|fit| fit.powi(power)).sum::<f32>() / 50.0;
        assert!(moment(1).abs() < 1e-4 && (moment(2) - 4.0).abs() < 1e-3);
        let likeness = |image: usize| sample[image * LAYOUT.values() + 1];
        assert!((1..50).all(|image| (fits.row(image) > fits.row(0)) == (likeness(image) > likeness(0))));
    }
}
