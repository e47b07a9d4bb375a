//! Layer and RMS normalisation.

use fearless_simd::prelude::*;
use rayon::prelude::*;

use crate::device::task_rows;
use crate::gpu::ops::rows as on_gpu;
use crate::lanes::{splat, sum};
use crate::params::ParamId;
use crate::tape::Tape;
use crate::tensor::Tensor;

/// A gain and a bias, each `[1, width]`.
#[derive(Clone, Copy, Debug)]
pub struct Norm {
    pub weight: ParamId,
    pub bias: ParamId,
    pub epsilon: f32,
}

impl Tape<'_> {
    pub fn layer_norm(&self, x: &Tensor, norm: Norm) -> Tensor {
        self.normalise(x, norm, true)
    }

    /// As [`Self::layer_norm`], without taking the mean away.
    pub fn rms_norm(&self, x: &Tensor, norm: Norm) -> Tensor {
        self.normalise(x, norm, false)
    }

    fn normalise(&self, x: &Tensor, norm: Norm, centred: bool) -> Tensor {
        let (device, cols, form) = (self.device, x.cols(), Form { epsilon: norm.epsilon, centred });
        assert_eq!(self.params.get(norm.weight).len(), cols, "norm width");
        if let Some(gpu) = &self.device.gpu {
            return on_gpu::normalise(gpu, self, x.clone(), norm, centred);
        }
        let (gain, bias) = (self.params.get(norm.weight).values(), self.params.get(norm.bias).values());
        let task_len = task_rows(cols) * cols;
        let mut out = device.buffer(x.values().len());
        let tasks = out.par_chunks_mut(task_len).zip(x.values().par_chunks(task_len));
        tasks.for_each(|(out, x)| forward(device.level, out, x, gain, bias, form));

        let (x, slots) = (x.clone(), [norm.weight, norm.bias].map(|id| self.slot_of(id)));
        self.record(out, cols, move |mut gradient, gradients| {
            let mut partials = device.zeros(gradient.len().div_ceil(task_len) * 2 * cols);
            (gradient.par_chunks_mut(task_len), x.values().par_chunks(task_len), partials.par_chunks_mut(2 * cols))
                .into_par_iter()
                .for_each(|(gradient, x, sums)| backward(device.level, gradient, x, gain, sums, form));
            let sums = device.sum_partials(&partials, 2 * cols);
            gradients.add(slots[0], device.copy(&sums[..cols]));
            gradients.add(slots[1], device.copy(&sums[cols..]));
            gradients.add(x.slot, gradient);
        })
    }
}

#[derive(Clone, Copy)]
struct Form {
    epsilon: f32,
    centred: bool,
}

/// What is taken from a row, and what it is then multiplied by.
#[inline(always)]
fn moments<S: Simd>(simd: S, row: &[f32], Form { epsilon, centred }: Form) -> (f32, f32) {
    let mean = if centred { sum(simd, row) / row.len() as f32 } else { 0.0 };
    let mut squares = splat(simd, 0.0);
    for_lanes!(simd, row.len(), |at| {
        let centred = at.load_or(row, mean) - mean;
        squares = centred.mul_add(centred, squares);
    });
    (mean, 1.0 / (squares.reduce_sum() / row.len() as f32 + epsilon).sqrt())
}

kernel! {
    fn forward(simd, out: &mut [f32], x: &[f32], gain: &[f32], bias: &[f32], form: Form) {
        for (out, x) in out.chunks_mut(gain.len()).zip(x.chunks(gain.len())) {
            let (mean, scale) = moments(simd, x, form);
            for_lanes!(simd, gain.len(), |at| {
                at.store(out, ((at.load(x) - mean) * scale).mul_add(at.load(gain), at.load(bias)))
            });
        }
    }
}

kernel! {
    /// Turns `gradient` into that of `x`, and adds those of the gain and the bias to the two halves of `sums`.
    fn backward(simd, gradient: &mut [f32], x: &[f32], gain: &[f32], sums: &mut [f32], form: Form) {
        let cols = gain.len();
        let (gain_sums, bias_sums) = sums.split_at_mut(cols);
        for (gradient, x) in gradient.chunks_mut(cols).zip(x.chunks(cols)) {
            let (mean, scale) = moments(simd, x, form);
            let (mut total, mut along) = (splat(simd, 0.0), splat(simd, 0.0));
            for_lanes!(simd, cols, |at| {
                let (normed, incoming) = ((at.load(x) - mean) * scale, at.load(gradient));
                at.store(gain_sums, incoming.mul_add(normed, at.load(gain_sums)));
                at.store(bias_sums, incoming + at.load(bias_sums));
                let scaled = incoming * at.load(gain);
                total += scaled;
                along = scaled.mul_add(normed, along);
            });
            let total = if form.centred { total.reduce_sum() / cols as f32 } else { 0.0 };
            let along = along.reduce_sum() / cols as f32;
            for_lanes!(simd, cols, |at| {
                let normed = (at.load(x) - mean) * scale;
                at.store(gradient, (at.load(gradient) * at.load(gain) - normed.mul_add(along, total)) * scale);
            });
        }
    }
}
