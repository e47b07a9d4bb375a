//! The losses, each of which overwrites its input with that input's gradient.

use std::sync::Arc;

use super::narrow;
use crate::gpu::{Argument, Gpu, Work};
use crate::{Tape, Tensor};

fn row_loss(gpu: &Arc<Gpu>, tape: &Tape, kernel: &str, input: Tensor, others: &[&dyn Argument]) -> f32 {
    let (rows, cols, slot) = (input.rows(), input.cols(), input.slot);
    let (mut losses, mut gradient) = (gpu.buffer(rows), input.into_buffer(tape.device));
    let first: [&dyn Argument; 3] = [&losses.at_mut(gpu), &gradient.at_mut(gpu), &cols];
    gpu.launch(kernel, Work::Warps(rows), &[&first, others].concat());
    tape.add_loss(slot, gradient, &losses)
}

pub fn cross_entropy(
    gpu: &Arc<Gpu>,
    tape: &Tape,
    logits: Tensor,
    classes: &[usize],
    weights: &[f32],
    smoothing: f32,
) -> f32 {
    assert!(classes.iter().all(|&class| class < logits.cols()), "a class lies past the end");
    let (classes, weights) = (gpu.upload(&Vec::from_iter(classes.iter().copied().map(narrow))), gpu.upload(weights));
    row_loss(gpu, tape, "cross_entropy", logits, &[&classes.address, &weights.address, &smoothing])
}

pub fn kl_divergence(gpu: &Arc<Gpu>, tape: &Tape, logits: Tensor, targets: &Tensor, weights: &[f32]) -> f32 {
    let weights = gpu.upload(weights);
    row_loss(gpu, tape, "kl_divergence", logits, &[&targets.values.at(gpu), &weights.address])
}

/// For a kernel that takes a target for each value, and one weight.
pub fn against_targets(gpu: &Arc<Gpu>, tape: &Tape, kernel: &str, input: Tensor, targets: &[f32], weight: f32) -> f32 {
    let targets = gpu.upload(targets);
    row_loss(gpu, tape, kernel, input, &[&targets.address, &weight])
}
