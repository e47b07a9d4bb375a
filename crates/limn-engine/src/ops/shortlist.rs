//! A few outputs of a wide linear layer, chosen for each row.

use rayon::prelude::*;

use super::Linear;
use crate::device::task_rows;
use crate::gpu::ops::rows as on_gpu;
use crate::lanes::{accumulate, inner_product};
use crate::tape::Tape;
use crate::tensor::Tensor;

/// So low that its probability is exactly zero, yet finite.
const UNLISTED: f32 = -1e4;

impl Tape<'_> {
    /// For each row of `x`, the outputs of `layer` that its list names. Shorter lists are padded with a very low logit.
    pub fn linear_among(&self, x: &Tensor, layer: Linear, lists: Vec<Vec<usize>>) -> Tensor {
        assert_eq!(lists.len(), x.rows(), "one list a row");
        let cols = lists.iter().map(Vec::len).max().unwrap_or(0).max(1);
        if let Some(gpu) = &self.device.gpu {
            return on_gpu::linear_among(gpu, self, x.clone(), layer, lists, cols, UNLISTED);
        }
        let (device, weight, bias) = (self.device, self.params.get(layer.weight), self.params.get(layer.bias).values());
        let (level, width) = (device.level, x.cols());
        let mut out = device.buffer(x.rows() * cols);
        let rows = (out.par_chunks_mut(cols), x.values().par_chunks(width), &lists).into_par_iter();
        rows.with_min_len(task_rows(width)).for_each(|(out, x, list)| {
            out.fill(UNLISTED);
            out.iter_mut().zip(list).for_each(|(out, &at)| *out = inner_product(level, x, weight.row(at)) + bias[at]);
        });

        let (x, slots) = (x.clone(), [layer.weight, layer.bias].map(|id| self.slot_of(id)));
        self.record(out, cols, move |gradient, gradients| {
            let [mut for_x, mut for_weight, mut for_bias] =
                [x.values(), weight.values(), bias].map(|values| device.zeros(values.len()));
            let listed = || lists.iter().zip(gradient.chunks(cols)).enumerate();
            let terms = || {
                listed().flat_map(|(row, (list, own))| list.iter().zip(own).map(move |(&at, &share)| (row, at, share)))
            };
            rayon::join(
                || {
                    terms().for_each(|(row, at, share)| {
                        accumulate(level, &mut for_x[row * width..][..width], weight.row(at), share)
                    })
                },
                || {
                    for (row, at, share) in terms() {
                        accumulate(level, &mut for_weight[at * width..][..width], x.row(row), share);
                        for_bias[at] += share;
                    }
                },
            );
            gradients.add(x.slot, for_x);
            gradients.add(slots[0], for_weight);
            gradients.add(slots[1], for_bias);
        })
    }
}
