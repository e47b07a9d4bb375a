//! Rotary positions and the gated activation, as language models in Llama's layout have them.

use rayon::prelude::*;

use super::activation::sigmoid;
use crate::buffer::Buffer;
use crate::device::{Device, task_rows};
use crate::gpu::ops::elementwise as on_gpu;
use crate::lanes::splat;
use crate::tape::Tape;
use crate::tensor::Tensor;

/// For each row, the cosines and then the sines of the angles that its heads' pairs are turned by.
#[derive(Clone)]
pub struct Angles(Tensor);

impl Angles {
    /// Pair `i` of a head is its values `i` and `i + head_size / 2`, and turns by `position / base ^ (2i / head_size)`.
    pub fn new(tape: &Tape, positions: &[usize], head_size: usize, base: f32) -> Self {
        let rates: Vec<f32> = (0..head_size / 2).map(|pair| base.powf(-2.0 * pair as f32 / head_size as f32)).collect();
        let turn = |position: usize| {
            [f32::cos, f32::sin].map(|wave| rates.iter().map(move |rate| wave(position as f32 * rate)))
        };
        let (first, last) = positions.iter().fold((usize::MAX, 0), |(first, last), &at| (first.min(at), last.max(at)));
        let table: Vec<f32> = (first..=last).flat_map(turn).flatten().collect();
        let rows: Vec<&[f32]> = positions.iter().map(|at| &table[(at - first) * head_size..][..head_size]).collect();
        Self(tape.constant(&rows.concat(), head_size))
    }

    /// `direction` is 1, or -1 to turn back.
    fn apply(&self, device: &Device, values: &mut Buffer, [cols, turned]: [usize; 2], direction: f32) {
        if let Some(gpu) = &device.gpu {
            return on_gpu::rotate(gpu, &self.0, values, [cols, turned], direction);
        }
        let rows = values.par_chunks_mut(cols).zip(self.0.values().par_chunks(self.0.cols()));
        rows.with_min_len(task_rows(cols))
            .for_each(|(row, angles)| turn(device.level, &mut row[..turned], angles, direction));
    }
}

impl Tape<'_> {
    /// Turns the heads in the first `turned` columns.
    pub fn rotate(&self, x: Tensor, turned: usize, angles: &Angles) -> Tensor {
        assert!(x.rows() == angles.0.rows() && turned.is_multiple_of(angles.0.cols()), "angles for each row and head");
        let (device, cols, slot, angles) = (self.device, x.cols(), x.slot, angles.clone());
        let mut out = x.into_buffer(device);
        angles.apply(device, &mut out, [cols, turned], 1.0);
        self.record(out, cols, move |mut gradient, gradients| {
            angles.apply(device, &mut gradient, [cols, turned], -1.0);
            gradients.add(slot, gradient);
        })
    }

    /// SwiGLU: the SiLU of each row's first half, times its second.
    pub fn gate(&self, x: &Tensor) -> Tensor {
        assert!(x.cols().is_multiple_of(2), "two halves");
        if let Some(gpu) = &self.device.gpu {
            return on_gpu::gate(gpu, self, x.clone());
        }
        let (device, cols, x) = (self.device, x.cols() / 2, x.clone());
        let mut out = device.buffer(x.rows() * cols);
        let rows = out.par_chunks_mut(cols).zip(x.values().par_chunks(2 * cols));
        rows.with_min_len(task_rows(cols)).for_each(|(out, x)| gate_row(device.level, out, x));
        self.record(out, cols, move |gradient, gradients| {
            let slot = x.slot;
            let mut both = x.into_buffer(device);
            let rows = both.par_chunks_mut(2 * cols).zip(gradient.par_chunks(cols));
            rows.with_min_len(task_rows(cols)).for_each(|(x, gradient)| ungate_row(device.level, x, gradient));
            gradients.add(slot, both);
        })
    }
}

kernel! {
    fn turn(simd, heads: &mut [f32], angles: &[f32], direction: f32) {
        let (cosines, sines) = angles.split_at(angles.len() / 2);
        for head in heads.chunks_mut(angles.len()) {
            let (first, second) = head.split_at_mut(cosines.len());
            for_lanes!(simd, cosines.len(), |at| {
                let (a, b, cosine, sine) = (at.load(first), at.load(second), at.load(cosines), at.load(sines) * direction);
                at.store(first, a * cosine - b * sine);
                at.store(second, b * cosine + a * sine);
            });
        }
    }
}

kernel! {
    fn gate_row(simd, out: &mut [f32], x: &[f32]) {
        let (gates, values) = x.split_at(out.len());
        for_lanes!(simd, out.len(), |at| at.store(out, at.load(gates) * sigmoid(simd, at.load(gates)) * at.load(values)));
    }
}

kernel! {
    /// Replaces `x` by its gradient.
    fn ungate_row(simd, x: &mut [f32], gradient: &[f32]) {
        let (gates, values) = x.split_at_mut(gradient.len());
        for_lanes!(simd, gradient.len(), |at| {
            let (gate, value, one) = (at.load(gates), at.load(values), splat(simd, 1.0));
            let open = sigmoid(simd, gate);
            let passed = at.load(gradient) * open;
            at.store(gates, passed * value * (gate * (one - open) + one));
            at.store(values, passed * gate);
        });
    }
}
