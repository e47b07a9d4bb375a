//! `residual + dropout(activation(x W' + b))` as one op.

use rayon::prelude::*;

use super::Activation;
use crate::buffer::Buffer;
use crate::device::{Device, task_rows};
use crate::gpu::ops::linear as on_gpu;
use crate::noise::Mask;
use crate::params::ParamId;
use crate::product::{Operand, Out, Product, View};
use crate::tape::Tape;
use crate::tensor::Tensor;

/// A weight of `[outputs, inputs]` and a bias of `[1, outputs]`.
#[derive(Clone, Copy, Debug)]
pub struct Linear {
    pub weight: ParamId,
    pub bias: ParamId,
}

/// What follows the product, in this order.
#[derive(Clone, Copy, Default)]
pub struct Epilogue<'a> {
    pub activation: Option<Activation>,
    pub dropout: f32,
    pub residual: Option<&'a Tensor>,
}

impl Epilogue<'_> {
    pub fn activation(activation: Activation) -> Self {
        Self { activation: Some(activation), ..Self::default() }
    }
}

impl Tape<'_> {
    /// `[rows, inputs]` to `[rows, outputs]`.
    pub fn linear(&self, x: &Tensor, layer: Linear) -> Tensor {
        self.linear_then(x, layer, Epilogue::default())
    }

    /// [`Tape::linear`], with each block of the output finished while it is in cache.
    pub fn linear_then(&self, x: &Tensor, layer: Linear, epilogue: Epilogue) -> Tensor {
        let device = self.device;
        let weight = self.params.get(layer.weight);
        let (rows, cols) = (x.rows(), weight.rows());
        assert_eq!(self.params.get(layer.bias).len(), cols, "bias size");
        assert!(epilogue.residual.is_none_or(|residual| residual.len() == rows * cols), "residual size");
        if let Some(gpu) = &self.device.gpu {
            return on_gpu::linear(gpu, self, x, layer, epilogue);
        }
        let (bias, residual) = (self.params.get(layer.bias).values(), epilogue.residual.map(Tensor::values));

        let finish = Finish { cols, activation: epilogue.activation, mask: self.draw_mask(epilogue.dropout), residual };
        let mut out = device.buffer(rows * cols);
        let mut slopes = (self.is_training() && epilogue.activation.is_some()).then(|| device.buffer(rows * cols));
        // Packed now, while `x` is in cache, for the weight's gradient.
        let input = self.slot_of(layer.weight).map(|slot| (slot, Operand::new(device, x, false)));
        let transposed_weight =
            if self.is_training() { Operand::new(device, weight, true) } else { Operand::frozen(device, weight) };
        let product = Product::new(device, View::new(x.values(), x.cols()), &transposed_weight);
        let block_len = product.block_rows() * cols;
        let mut slope_blocks = slopes.as_mut().map(|slopes| slopes.chunks_mut(block_len));
        let blocks: Vec<_> =
            out.chunks_mut(block_len).map(|block| (block, slope_blocks.as_mut().and_then(Iterator::next))).collect();
        blocks.into_par_iter().with_max_len(1).enumerate().for_each(|(index, (block, slopes))| {
            let (start, is_plain) = (index * block_len, finish.activation.is_none() && finish.mask.is_none());
            let base = residual.filter(|_| is_plain).map(|residual| &residual[start..][..block.len()]);
            product.compute_block(start / cols, Out { bias: Some(bias), base, ..Out::new(block, cols) });
            if !is_plain {
                finish_block(device.level, block, slopes, start, finish);
            }
        });

        let (mask, input_slot, bias_slot, residual_slot) =
            (finish.mask, x.slot, self.slot_of(layer.bias), epilogue.residual.and_then(|residual| residual.slot));
        self.record(out, cols, move |gradient, gradients| {
            let (inner, bias_gradient) = undo_finish(device, &gradient, cols, slopes, mask);
            let inner = View::new(inner.as_ref().unwrap_or(&gradient), cols);
            gradients.add(bias_slot, bias_gradient);
            if let Some((slot, input)) = input {
                gradients.add_product(slot, Product::new(device, inner.transposed(), &input));
            }
            if let Some(slot) = input_slot {
                gradients.add_product(slot, Product::new(device, inner, &Operand::new(device, weight, false)));
            }
            gradients.add(residual_slot, gradient);
        })
    }
}

#[derive(Clone, Copy)]
struct Finish<'a> {
    cols: usize,
    activation: Option<Activation>,
    mask: Option<Mask>,
    residual: Option<&'a [f32]>,
}

kernel! {
    fn finish_block(simd, block: &mut [f32], slopes: Option<&mut [f32]>, block_start: usize, finish: Finish) {
        let cols = finish.cols;
        let mut slope_rows = slopes.map(|slopes| slopes.chunks_mut(cols));
        for (index, row) in block.chunks_mut(cols).enumerate() {
            let row_start = block_start + index * cols;
            let mut slopes = slope_rows.as_mut().and_then(Iterator::next);
            for_lanes!(simd, cols, |at| {
                let mut value = at.load(row);
                if let Some(activation) = finish.activation {
                    let (activated, slope) = activation.at(simd, value);
                    value = activated;
                    if let Some(slopes) = &mut slopes {
                        at.store(slopes, slope);
                    }
                }
                if let Some(mask) = finish.mask {
                    value *= mask.factors(simd, row_start + at.start);
                }
                if let Some(residual) = finish.residual {
                    value += at.load(&residual[row_start..]);
                }
                at.store(row, value);
            });
        }
    }
}

/// The gradient of the bare product, where it differs from `gradient`, and that of the bias.
fn undo_finish(
    device: &Device,
    gradient: &[f32],
    cols: usize,
    slopes: Option<Buffer>,
    mask: Option<Mask>,
) -> (Option<Buffer>, Buffer) {
    let has_slopes = slopes.is_some();
    let mut inner = slopes.or_else(|| mask.map(|_| device.buffer(gradient.len())));
    let task_len = task_rows(cols) * cols;
    let mut partials = device.zeros(gradient.len().div_ceil(task_len) * cols);
    let mut inner_chunks = inner.as_mut().map(|inner| inner.chunks_mut(task_len));
    let tasks: Vec<_> =
        partials.chunks_mut(cols).map(|sums| (sums, inner_chunks.as_mut().and_then(Iterator::next))).collect();
    tasks.into_par_iter().zip(gradient.par_chunks(task_len)).enumerate().for_each(|(index, ((sums, inner), chunk))| {
        undo_chunk(device.level, chunk, inner, sums, index * task_len, has_slopes, mask);
    });
    (inner, device.sum_partials(&partials, cols))
}

kernel! {
    /// With `has_slopes`, `inner` arrives holding the activation's slopes.
    fn undo_chunk(
        simd,
        gradient: &[f32],
        inner: Option<&mut [f32]>,
        sums: &mut [f32],
        start: usize,
        has_slopes: bool,
        mask: Option<Mask>,
    ) {
        let cols = sums.len();
        let mut inner_rows = inner.map(|inner| inner.chunks_mut(cols));
        for (index, row) in gradient.chunks(cols).enumerate() {
            let mut inner = inner_rows.as_mut().and_then(Iterator::next);
            for_lanes!(simd, cols, |at| {
                let mut value = at.load(row);
                if let Some(inner) = &mut inner {
                    if let Some(mask) = mask {
                        value *= mask.factors(simd, start + index * cols + at.start);
                    }
                    if has_slopes {
                        value *= at.load(inner);
                    }
                    at.store(inner, value);
                }
                at.store(sums, at.load(sums) + value);
            });
        }
    }
}
