//! Matrix products: the `gemm` crate in f32, our own tile in bf16 and int8, and small ones for attention heads.

#![allow(unsafe_code)]

#[cfg_attr(not(target_arch = "x86_64"), path = "avx512_absent.rs")]
pub(crate) mod avx512;
mod large_f32;
pub(crate) mod small;
mod small_f32;
mod view;

use std::sync::Arc;

use rayon::prelude::*;

pub(crate) use self::view::{Out, View};
use crate::buffer::Buffer;
use crate::device::{Device, Precision};
use crate::lanes::accumulate;
use crate::tensor::Tensor;

/// int8 works on groups of this many inputs, so with fewer it is no faster than bf16.
const FEWEST_INT8_INPUTS: usize = 64;

/// A tensor as the right operand of a product, in the form that the device reads.
///
/// When packed it does not hold on to the tensor's f32 values, which halves what a backward pass keeps.
pub(crate) struct Operand {
    form: Form,
    rows: usize,
    cols: usize,
}

enum Form {
    Plain { tensor: Tensor, transposed: bool },
    Panels(Arc<Buffer>, Precision),
}

impl Operand {
    pub fn new(device: &Device, tensor: &Tensor, transposed: bool) -> Self {
        Self::in_precision(device, device.float_precision(), tensor, transposed)
    }

    /// A linear layer's weights, for a pass that has no gradients.
    pub fn frozen(device: &Device, weights: &Tensor) -> Self {
        let precision = if weights.cols() < FEWEST_INT8_INPUTS { device.float_precision() } else { device.precision() };
        Self::in_precision(device, precision, weights, true)
    }

    fn in_precision(device: &Device, precision: Precision, tensor: &Tensor, transposed: bool) -> Self {
        let view = view_of(tensor, transposed);
        let form = if precision == Precision::F32 {
            Form::Plain { tensor: tensor.clone(), transposed }
        } else {
            let packed = &tensor.packed[if precision == Precision::Int8 { 2 } else { usize::from(transposed) }];
            // Packing is parallel, and a thread waiting in `get_or_init` could steal a task that waits for it.
            let panels = packed.get().cloned().unwrap_or_else(|| Arc::new(avx512::pack_right(device, precision, view)));
            Form::Panels(packed.get_or_init(|| panels).clone(), precision)
        };
        Self { form, rows: view.rows, cols: view.cols }
    }

    fn precision(&self) -> Precision {
        if let Form::Panels(_, precision) = self.form { precision } else { Precision::F32 }
    }
}

fn view_of(tensor: &Tensor, transposed: bool) -> View<'_> {
    let view = View::new(tensor.values(), tensor.cols());
    if transposed { view.transposed() } else { view }
}

/// `left x right`, to be computed in blocks of rows so that callers can finish each block while it is in cache.
pub(crate) struct Product<'a> {
    device: &'a Device,
    left: View<'a>,
    right: &'a Operand,
}

impl<'a> Product<'a> {
    pub fn new(device: &'a Device, left: View<'a>, right: &'a Operand) -> Self {
        assert_eq!(left.cols, right.rows, "inner sizes of a product");
        device.count(right.precision(), left.rows * left.cols * right.cols);
        Self { device, left, right }
    }

    pub fn len(&self) -> usize {
        self.left.rows * self.right.cols
    }

    /// The rows of one block: about what suits the kernel, in a number of blocks that the threads divide.
    pub fn block_rows(&self) -> usize {
        let suited = if self.right.precision() == Precision::F32 { 512 } else { 96 };
        let blocks = self.left.rows.div_ceil(suited).max(1).next_multiple_of(rayon::current_num_threads());
        self.left.rows.div_ceil(blocks).max(1).next_multiple_of(6)
    }

    /// The rows from `first_row` on that fill `out`, which has no gaps between rows.
    pub fn compute_block(&self, first_row: usize, out: Out) {
        let (device, cols) = (self.device, self.right.cols);
        let left = self.left.rows(first_row, out.values.len() / cols);
        match &self.right.form {
            _ if left.cols == 0 && out.add => {}
            _ if left.cols == 0 => out.values.fill(0.0),
            Form::Panels(panels, precision) => {
                let block = &mut device.buffer(avx512::block_len(left.rows, left.cols));
                avx512::multiply(device, *precision, out, left, (panels, cols), block);
            }
            Form::Plain { tensor, transposed } => {
                large_f32::multiply(device.level, out.values, left, view_of(tensor, *transposed), out.add);
                for addend in out.bias.into_iter().chain(out.base) {
                    out.values.chunks_mut(addend.len()).for_each(|part| accumulate(device.level, part, addend, 1.0));
                }
            }
        }
    }

    /// Writes, or adds, the whole product.
    pub fn compute(&self, out: &mut [f32], add: bool) {
        assert_eq!(out.len(), self.len());
        let rows = self.block_rows();
        let blocks = out.par_chunks_mut(rows * self.right.cols).with_max_len(1).enumerate();
        blocks.for_each(|(index, block)| {
            self.compute_block(index * rows, Out { add, ..Out::new(block, self.right.cols) })
        });
    }
}
