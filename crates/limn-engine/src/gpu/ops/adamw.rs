//! The optimiser's two passes.

use std::sync::Arc;

use crate::adamw::{BETAS, EPSILON, Factors};
use crate::buffer::Buffer;
use crate::gpu::{Gpu, Work};

const BAND: usize = 4096;

/// One value: `scale` times the norm of all the gradients together.
pub fn norm<'a>(gpu: &Arc<Gpu>, gradients: impl Iterator<Item = &'a Buffer> + Clone, scale: f32) -> Buffer {
    let bands = |gradient: &Buffer| gradient.len().div_ceil(BAND);
    let (mut sums, mut norm, mut first) = (gpu.buffer(gradients.clone().map(bands).sum()), gpu.buffer(1), 0usize);
    for gradient in gradients {
        gpu.launch(
            "sum_squares",
            Work::Warps(bands(gradient)),
            &[&sums.at_mut(gpu), &first, &gradient.at(gpu), &gradient.len(), &BAND],
        );
        first += bands(gradient);
    }
    gpu.launch("root_of_sum", Work::Warps(1), &[&norm.at_mut(gpu), &sums.at(gpu), &sums.len(), &scale]);
    norm
}

/// Clips the gradient by `norm`, and changes nothing if that is not finite.
pub fn update(
    gpu: &Arc<Gpu>,
    state: [&mut Buffer; 3],
    gradient: &Buffer,
    norm: &Buffer,
    clip_norm: f32,
    factors: Factors,
) {
    let ([weights, first, second], [own, norm]) =
        (state.map(|own| own.at_mut(gpu)), [gradient, norm].map(|own| own.at(gpu)));
    let work = Work::Threads(gradient.len());
    gpu.launch(
        "adamw",
        work,
        &[&weights, &first, &second, &own, &norm, &clip_norm, &factors, &BETAS[0], &BETAS[1], &EPSILON],
    );
}
