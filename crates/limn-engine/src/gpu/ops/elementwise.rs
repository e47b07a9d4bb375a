//! Sums, dropout, rotation and the gate.

use std::sync::Arc;

use super::linear::Finish;
use crate::buffer::Buffer;
use crate::gpu::{Gpu, Work};
use crate::noise::Mask;
use crate::{Tape, Tensor};

pub fn scaled_sum<'a>(gpu: &'a Arc<Gpu>, tape: &Tape<'a>, a: &Tensor, b: &Tensor, scale: f32) -> Tensor {
    let slots = [a.slot, b.slot];
    tape.record(gpu.scaled_sum(&a.values, Some(&b.values), scale), a.cols(), move |gradient, gradients| {
        slots.into_iter().for_each(|slot| gradients.add(slot, gpu.scaled_sum(&gradient, None, scale)));
    })
}

pub fn apply_mask(gpu: &Arc<Gpu>, values: &mut Buffer, mask: Mask) {
    Finish { mask: Some(mask), ..Finish::default() }.apply(gpu, values);
}

pub fn rotate(gpu: &Arc<Gpu>, angles: &Tensor, values: &mut Buffer, [cols, turned]: [usize; 2], direction: f32) {
    let pairs = Work::Threads(angles.rows() * turned / 2);
    gpu.launch(
        "rotate",
        pairs,
        &[&values.at_mut(gpu), &cols, &turned, &angles.values.at(gpu), &angles.cols(), &direction],
    );
}

pub fn gate<'a>(gpu: &'a Arc<Gpu>, tape: &Tape<'a>, x: Tensor) -> Tensor {
    let (device, cols, slot, mut out) = (tape.device, x.cols() / 2, x.slot, gpu.buffer(x.len() / 2));
    gpu.launch("gate", Work::Threads(out.len()), &[&out.at_mut(gpu), &x.values.at(gpu), &cols]);
    tape.record(out, cols, move |gradient, gradients| {
        let mut both = x.into_buffer(device);
        gpu.launch("ungate", Work::Threads(gradient.len()), &[&both.at_mut(gpu), &gradient.at(gpu), &cols]);
        gradients.add(slot, both);
    })
}
