//! Norms, log-softmax, and the ops that pick rows.

use std::sync::Arc;

use super::{NULL, narrow};
use crate::buffer::Buffer;
use crate::gpu::{Gpu, Work};
use crate::{Linear, Norm, Tape, Tensor};

pub fn normalise<'a>(gpu: &'a Arc<Gpu>, tape: &Tape<'a>, x: Tensor, norm: Norm, centred: bool) -> Tensor {
    let ([gain, bias], epsilon) = ([norm.weight, norm.bias].map(|id| tape.params.get(id).values.at(gpu)), norm.epsilon);
    let (rows, cols, centred, mut out) = (Work::Warps(x.rows()), x.cols(), usize::from(centred), gpu.buffer(x.len()));
    gpu.launch("normalise", rows, &[&out.at_mut(gpu), &x.values.at(gpu), &cols, &gain, &bias, &epsilon, &centred]);
    let [gain_slot, bias_slot] = [norm.weight, norm.bias].map(|id| tape.slot_of(id));
    tape.record(out, cols, move |mut gradient, gradients| {
        gradients.add(bias_slot, gpu.column_sums(&gradient, cols));
        let mut for_gain = gpu.buffer(x.len());
        let (own, input) = (gradient.at_mut(gpu), x.values.at(gpu));
        gpu.launch("undo_normalise", rows, &[&own, &for_gain.at_mut(gpu), &input, &cols, &gain, &epsilon, &centred]);
        gradients.add(gain_slot, gpu.column_sums(&for_gain, cols));
        gradients.add(x.slot, gradient);
    })
}

pub fn log_softmax(gpu: &Arc<Gpu>, values: &mut Buffer, cols: usize) {
    gpu.launch("log_softmax", Work::Warps(values.len() / cols), &[&values.at_mut(gpu), &cols]);
}

pub(super) fn row_address(gpu: &Arc<Gpu>, tensor: &Tensor, row: usize) -> u64 {
    assert!(row < tensor.rows(), "row {row} of {}", tensor.rows());
    tensor.values.at(gpu) + (row * tensor.cols() * size_of::<f32>()) as u64
}

/// Each term adds a row of `source`, times one of `factors` if those are given, to a row of `target`. A term is the
/// target's row, the source's and the factor's place.
fn add_rows(gpu: &Arc<Gpu>, target: u64, mut terms: Vec<[usize; 3]>, source: u64, factors: u64, cols: usize) {
    terms.sort_by_key(|term| term[0]);
    let mut end = 0;
    let sums = terms.chunk_by(|a, b| a[0] == b[0]).map(|own| {
        end += own.len();
        [own[0][0], end - own.len(), end].map(narrow)
    });
    let (sums, terms) = (Vec::from_iter(sums), Vec::from_iter(terms.iter().map(|term| [term[1], term[2]].map(narrow))));
    let (count, sums, terms) = (sums.len(), gpu.upload(&sums), gpu.upload(&terms));
    gpu.launch("add_rows", Work::Warps(count), &[&target, &sums.address, &terms.address, &source, &factors, &cols]);
}

/// A place is one of `sources` and a row of it.
pub fn gather<'a>(gpu: &'a Arc<Gpu>, tape: &Tape<'a>, sources: &[&Tensor], places: Vec<(usize, usize)>) -> Tensor {
    let addresses =
        gpu.upload(&Vec::from_iter(places.iter().map(|&(source, row)| row_address(gpu, sources[source], row))));
    let (cols, mut out) = (sources[0].cols(), gpu.buffer(places.len() * sources[0].cols()));
    gpu.launch("gather", Work::Warps(places.len()), &[&out.at_mut(gpu), &addresses.address, &cols]);
    let slots =
        Vec::from_iter(sources.iter().enumerate().filter_map(|(source, own)| Some((source, own.slot?, own.len()))));
    if slots.is_empty() {
        return Tensor::constant(out, cols);
    }
    tape.record(out, cols, move |gradient, gradients| {
        for (source, slot, len) in slots {
            let own =
                places.iter().enumerate().filter(|(_, place)| place.0 == source).map(|(at, place)| [place.1, at, 0]);
            add_rows(gpu, gpu.gradient_at(gradients, slot, len), own.collect(), gradient.at(gpu), NULL, cols);
        }
    })
}

pub fn linear_among<'a>(
    gpu: &'a Arc<Gpu>,
    tape: &Tape<'a>,
    x: Tensor,
    layer: Linear,
    lists: Vec<Vec<usize>>,
    cols: usize,
    unlisted: f32,
) -> Tensor {
    let ([weight, bias], width) = ([layer.weight, layer.bias].map(|id| tape.param(id)), x.cols());
    assert!(lists.iter().flatten().all(|&output| output < weight.rows()), "a listed output lies past the end");
    let padded = lists.iter().flat_map(|list| (0..cols).map(|at| list.get(at).copied().map_or(u32::MAX, narrow)));
    let (padded, mut out) = (gpu.upload(&Vec::from_iter(padded)), gpu.buffer(x.rows() * cols));
    let [inputs, weights, biases] = [&x, &weight, &bias].map(|tensor| tensor.values.at(gpu));
    gpu.launch(
        "listed_outputs",
        Work::Warps(out.len()),
        &[&out.at_mut(gpu), &padded.address, &cols, &inputs, &width, &weights, &biases, &unlisted],
    );
    tape.record(out, cols, move |gradient, gradients| {
        let shares = gradient.at(gpu);
        // Each listed output is its row, its number and its place in the gradient; `order` makes a term of those.
        let mut add = |to: &Tensor, order: [usize; 3], source: u64, factors: u64, width: usize| {
            let listed = lists.iter().enumerate().flat_map(|(row, list)| {
                list.iter().enumerate().map(move |(at, &output)| order.map(|part| [row, output, row * cols + at][part]))
            });
            if let Some(slot) = to.slot {
                add_rows(gpu, gpu.gradient_at(gradients, slot, to.len()), listed.collect(), source, factors, width);
            }
        };
        add(&x, [0, 1, 2], weights, shares, width);
        add(&weight, [1, 0, 2], inputs, shares, width);
        add(&bias, [1, 2, 2], shares, NULL, 1);
    })
}
