//! Matrix products: the `gemm` crate in f32, our own tile in bf16, and a small one for attention heads.

#![allow(unsafe_code)]

#[cfg_attr(not(target_arch = "x86_64"), path = "bf16_absent.rs")]
pub(crate) mod bf16;
pub(crate) mod small;

use std::sync::Arc;

use rayon::prelude::*;

use crate::buffer::Buffer;
use crate::device::{Device, Precision};
use crate::tensor::Tensor;

/// A matrix inside a slice. One of the two strides is 1.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    values: &'a [f32],
    pub rows: usize,
    pub cols: usize,
    row_stride: usize,
    col_stride: usize,
}

impl<'a> View<'a> {
    /// All of a row-major matrix.
    pub fn new(values: &'a [f32], cols: usize) -> Self {
        Self { values, rows: values.len() / cols, cols, row_stride: cols, col_stride: 1 }
    }

    pub fn transposed(self) -> Self {
        Self { rows: self.cols, cols: self.rows, row_stride: self.col_stride, col_stride: self.row_stride, ..self }
    }

    /// `count` rows from `first` on.
    pub fn rows(self, first: usize, count: usize) -> Self {
        assert!(first + count <= self.rows);
        Self { values: self.values.get(first * self.row_stride..).unwrap_or_default(), rows: count, ..self }
    }

    /// `count` columns from `first` on.
    pub fn cols(self, first: usize, count: usize) -> Self {
        self.transposed().rows(first, count).transposed()
    }

    fn is_row_major(self) -> bool {
        self.col_stride == 1
    }

    #[inline(always)]
    fn row(self, index: usize) -> &'a [f32] {
        debug_assert!(self.is_row_major());
        &self.values[index * self.row_stride..][..self.cols]
    }
}

/// A tensor as the right operand of a product, in the form that the device reads.
///
/// In bf16 it does not hold on to the tensor's f32 values, which halves what a backward pass keeps.
pub(crate) struct Operand {
    form: Form,
    rows: usize,
    cols: usize,
}

enum Form {
    Plain { tensor: Tensor, transposed: bool },
    Panels(Arc<Buffer>),
}

impl Operand {
    pub fn new(device: &Device, tensor: &Tensor, transposed: bool) -> Self {
        let view = view_of(tensor, transposed);
        let form = match device.precision() {
            Precision::F32 => Form::Plain { tensor: tensor.clone(), transposed },
            Precision::Bf16 => {
                let packed = &tensor.packed[usize::from(transposed)];
                // Packing is parallel, and a thread waiting in `get_or_init` could steal a task that waits for it.
                let panels = packed.get().cloned().unwrap_or_else(|| Arc::new(bf16::pack_right(device, view)));
                Form::Panels(packed.get_or_init(|| panels).clone())
            }
        };
        Self { form, rows: view.rows, cols: view.cols }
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
        Self { device, left, right }
    }

    pub fn len(&self) -> usize {
        self.left.rows * self.right.cols
    }

    /// The rows of one block: about what suits the kernel, in a number of blocks that the threads divide.
    pub fn block_rows(&self) -> usize {
        let suited = if matches!(self.right.form, Form::Panels(_)) { 96 } else { 512 };
        let blocks = self.left.rows.div_ceil(suited).max(1).next_multiple_of(rayon::current_num_threads());
        self.left.rows.div_ceil(blocks).max(1).next_multiple_of(6)
    }

    /// Writes, or adds, the rows from `first_row` on that fill `out`.
    pub fn compute_block(&self, first_row: usize, out: &mut [f32], add: bool) {
        let left = self.left.rows(first_row, out.len() / self.right.cols);
        match &self.right.form {
            _ if left.cols == 0 && add => {}
            _ if left.cols == 0 => out.fill(0.0),
            Form::Panels(panels) => bf16::multiply(self.device, out, left, panels, self.right.cols, add),
            Form::Plain { tensor, transposed } => multiply_f32(out, left, view_of(tensor, *transposed), add),
        }
    }

    /// Writes, or adds, the whole product.
    pub fn compute(&self, out: &mut [f32], add: bool) {
        assert_eq!(out.len(), self.len());
        let rows = self.block_rows();
        let blocks = out.par_chunks_mut(rows * self.right.cols).with_max_len(1).enumerate();
        blocks.for_each(|(index, block)| self.compute_block(index * rows, block, add));
    }
}

fn multiply_f32(out: &mut [f32], left: View, right: View, add: bool) {
    assert_eq!(out.len(), left.rows * right.cols);
    // SAFETY: a view's rows and columns lie within its slice by construction, and `out` was just checked.
    unsafe {
        gemm::gemm(
            left.rows,
            right.cols,
            left.cols,
            out.as_mut_ptr(),
            1,
            right.cols as isize,
            add,
            left.values.as_ptr(),
            left.col_stride as isize,
            left.row_stride as isize,
            right.values.as_ptr(),
            right.col_stride as isize,
            right.row_stride as isize,
            1.0,
            1.0,
            false,
            false,
            false,
            gemm::Parallelism::None,
        );
    }
}
