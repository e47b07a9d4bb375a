//! Losses. Each adds to the tape's objective and computes its gradient in the same pass, over its input's storage.

use fearless_simd::prelude::*;
use rayon::prelude::*;

use crate::device::task_rows;
use crate::gpu::ops::loss as on_gpu;
use crate::lanes::{exp, softmax, splat, sum};
use crate::tape::Tape;
use crate::tensor::Tensor;

impl Tape<'_> {
    /// The sum over rows of `weights[row]` times the cross-entropy against class `classes[row]`, with a share
    /// `smoothing` of the target spread evenly over all classes.
    pub fn cross_entropy(&self, logits: Tensor, classes: &[usize], weights: &[f32], smoothing: f32) -> f32 {
        assert!(classes.len() == logits.rows() && weights.len() == logits.rows(), "one class and weight a row");
        if let Some(gpu) = &self.device.gpu {
            return on_gpu::cross_entropy(gpu, self, logits, classes, weights, smoothing);
        }
        let level = self.device.level;
        self.row_loss(logits, |index, row| cross_entropy_row(level, row, classes[index], weights[index], smoothing))
    }

    /// The sum over rows of `weights[row]` times KL(target, prediction). The targets are log-probabilities, and get
    /// no gradient.
    pub fn kl_divergence(&self, logits: Tensor, targets: &Tensor, weights: &[f32]) -> f32 {
        assert_eq!((targets.rows(), targets.cols(), weights.len()), (logits.rows(), logits.cols(), logits.rows()));
        if let Some(gpu) = &self.device.gpu {
            return on_gpu::kl_divergence(gpu, self, logits, targets, weights);
        }
        let level = self.device.level;
        self.row_loss(logits, |index, row| divergence_row(level, row, targets.row(index), weights[index]))
    }

    /// `weight` times the sum of every logit's binary cross-entropy against its target probability.
    pub fn binary_cross_entropy(&self, logits: Tensor, targets: &[f32], weight: f32) -> f32 {
        assert_eq!(logits.len(), targets.len(), "one target a value");
        if let Some(gpu) = &self.device.gpu {
            return on_gpu::against_targets(gpu, self, "binary_cross_entropy", logits, targets, weight);
        }
        let cols = logits.cols();
        self.row_loss(logits, |index, row| {
            let losses = row.iter_mut().zip(&targets[index * cols..]).map(|(logit, target)| {
                let odds = (-logit.abs()).exp();
                let loss = logit.max(0.0) - *logit * target + odds.ln_1p();
                *logit = weight * (if *logit < 0.0 { odds } else { 1.0 } / (1.0 + odds) - target);
                loss
            });
            weight * losses.sum::<f32>()
        })
    }

    /// `weight` times the sum of squared differences.
    pub fn squared_error(&self, predictions: Tensor, targets: &[f32], weight: f32) -> f32 {
        assert_eq!(predictions.len(), targets.len(), "one target a value");
        if let Some(gpu) = &self.device.gpu {
            return on_gpu::against_targets(gpu, self, "squared_error", predictions, targets, weight);
        }
        let (level, cols) = (self.device.level, predictions.cols());
        self.row_loss(predictions, |index, row| squared_error_row(level, row, &targets[index * cols..][..cols], weight))
    }

    /// Sums `loss` over the rows. It overwrites each row with its gradient.
    fn row_loss(&self, input: Tensor, loss: impl Fn(usize, &mut [f32]) -> f32 + Sync) -> f32 {
        let (cols, slot) = (input.cols(), input.slot);
        let mut gradient = input.into_buffer(self.device);
        let rows = gradient.par_chunks_mut(cols).with_min_len(task_rows(cols)).enumerate();
        let losses: Vec<f32> = rows.map(|(index, row)| loss(index, row)).collect();
        self.add_loss(slot, gradient, &losses)
    }
}

kernel! {
    fn cross_entropy_row(simd, row: &mut [f32], class: usize, weight: f32, smoothing: f32) -> f32 {
        let spread = smoothing / row.len() as f32;
        let expected_logit = (1.0 - smoothing) * row[class] + spread * sum(simd, row);
        let log_mass = softmax(simd, row, weight);
        for_lanes!(simd, row.len(), |at| at.store(row, at.load(row) - weight * spread));
        row[class] -= weight * (1.0 - smoothing);
        weight * (log_mass - expected_logit)
    }
}

kernel! {
    fn divergence_row(simd, row: &mut [f32], target: &[f32], weight: f32) -> f32 {
        let mut expected_gap = splat(simd, 0.0);
        for_lanes!(simd, row.len(), |at| {
            expected_gap = exp(simd, at.load(target)).mul_add(at.load(target) - at.load(row), expected_gap)
        });
        let log_mass = softmax(simd, row, weight);
        for_lanes!(simd, row.len(), |at| at.store(row, exp(simd, at.load(target)).mul_add(-weight, at.load(row))));
        weight * (expected_gap.reduce_sum() + log_mass)
    }
}

kernel! {
    fn squared_error_row(simd, row: &mut [f32], targets: &[f32], weight: f32) -> f32 {
        let mut squares = splat(simd, 0.0);
        for_lanes!(simd, row.len(), |at| {
            let error = at.load(row) - at.load(targets);
            squares = error.mul_add(error, squares);
            at.store(row, error * (2.0 * weight));
        });
        weight * squares.reduce_sum()
    }
}
