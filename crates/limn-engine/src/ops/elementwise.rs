//! Sums, dropout and log-softmax, where no linear layer is at hand to fuse them into.

use fearless_simd::prelude::*;
use rayon::prelude::*;

use crate::buffer::Buffer;
use crate::device::{Device, TASK_VALUES, task_rows};
use crate::gpu::ops::{elementwise as on_gpu, rows};
use crate::lanes::{exp, maximum, splat};
use crate::noise::Mask;
use crate::tape::Tape;
use crate::tensor::Tensor;

impl Tape<'_> {
    /// `scale * (a + b)`.
    pub fn scaled_sum(&self, a: &Tensor, b: &Tensor, scale: f32) -> Tensor {
        assert_eq!((a.rows(), a.cols()), (b.rows(), b.cols()), "shapes of a sum");
        if let Some(gpu) = &self.device.gpu {
            return on_gpu::scaled_sum(gpu, self, a, b, scale);
        }
        let device = self.device;
        let mut out = device.buffer(a.values().len());
        (out.par_chunks_mut(TASK_VALUES), a.values().par_chunks(TASK_VALUES), b.values().par_chunks(TASK_VALUES))
            .into_par_iter()
            .for_each(|(out, a, b)| sum_chunk(device.level, out, a, b, scale));
        let slots = [a.slot, b.slot];
        self.record(out, a.cols(), move |mut gradient, gradients| {
            device.scale(&mut gradient, scale);
            gradients.add(slots[0], device.copy(&gradient));
            gradients.add(slots[1], gradient);
        })
    }

    /// Zeroes a share `rate` of the values and scales up the rest. It does nothing in an inference pass.
    pub fn dropout(&self, x: Tensor, rate: f32) -> Tensor {
        let Some(mask) = self.draw_mask(rate) else { return x };
        let (device, cols, slot) = (self.device, x.cols(), x.slot);
        let mut out = x.into_buffer(device);
        apply_mask(device, &mut out, mask);
        if slot.is_none() {
            return Tensor::constant(out, cols);
        }
        self.record(out, cols, move |mut gradient, gradients| {
            apply_mask(device, &mut gradient, mask);
            gradients.add(slot, gradient);
        })
    }

    /// The log-probabilities of each row of logits, as a constant: no gradient passes back.
    pub fn detached_log_softmax(&self, logits: Tensor) -> Tensor {
        let (level, cols) = (self.device.level, logits.cols());
        let mut out = logits.into_buffer(self.device);
        match &self.device.gpu {
            Some(gpu) => rows::log_softmax(gpu, &mut out, cols),
            None => out.par_chunks_mut(task_rows(cols) * cols).for_each(|rows| log_softmax_rows(level, rows, cols)),
        }
        Tensor::constant(out, cols)
    }
}

fn apply_mask(device: &Device, values: &mut Buffer, mask: Mask) {
    if let Some(gpu) = &device.gpu {
        return on_gpu::apply_mask(gpu, values, mask);
    }
    let chunks = values.par_chunks_mut(TASK_VALUES).enumerate();
    chunks.for_each(|(index, chunk)| mask_chunk(device.level, chunk, index * TASK_VALUES, mask));
}

kernel! {
    fn mask_chunk(simd, values: &mut [f32], position: usize, mask: Mask) {
        mask.apply(simd, values, position)
    }
}

kernel! {
    fn sum_chunk(simd, out: &mut [f32], a: &[f32], b: &[f32], scale: f32) {
        for_lanes!(simd, out.len(), |at| at.store(out, (at.load(a) + at.load(b)) * scale));
    }
}

kernel! {
    fn log_softmax_rows(simd, rows: &mut [f32], cols: usize) {
        for row in rows.chunks_mut(cols) {
            let peak = maximum(simd, row);
            let mut mass = splat(simd, 0.0);
            for_lanes!(simd, cols, |at| mass += exp(simd, at.load_or(row, f32::NEG_INFINITY) - peak));
            let log_mass = peak + mass.reduce_sum().ln();
            for_lanes!(simd, cols, |at| at.store(row, at.load(row) - log_mass));
        }
    }
}
