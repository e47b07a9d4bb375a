//! Matrix products: the `gemm` crate in f32, our own tile in bf16, and a small one for attention heads.

#![allow(unsafe_code)]

#[cfg_attr(not(target_arch = "x86_64"), path = "bf16_absent.rs")]
pub(crate) mod bf16;
pub(crate) mod small;

use std::sync::OnceLock;

use rayon::prelude::*;

use crate::buffer::Buffer;
use crate::device::{Device, Precision};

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

/// `left x right`, to be computed in blocks of rows so that callers can finish each block while it is in cache.
pub(crate) struct Product<'a> {
    device: &'a Device,
    left: View<'a>,
    right: View<'a>,
    panels: Option<&'a Buffer>,
}

impl<'a> Product<'a> {
    /// `packed` keeps the bf16 form of `right`, for as long as its values stay the same.
    pub fn new(device: &'a Device, left: View<'a>, right: View<'a>, packed: &'a OnceLock<Buffer>) -> Self {
        assert_eq!(left.cols, right.rows, "inner sizes of a product");
        let panels = (device.precision() == Precision::Bf16).then(|| {
            // Packing is parallel, and a thread that waits inside `get_or_init` could steal a task that needs it too.
            packed.get().unwrap_or_else(|| {
                let panels = bf16::pack_right(device, right);
                packed.get_or_init(|| panels)
            })
        });
        Self { device, left, right, panels }
    }

    /// The rows of one block: about what suits the kernel, in a number of blocks that the threads divide.
    pub fn block_rows(&self) -> usize {
        let suited = if self.panels.is_some() { 96 } else { 512 };
        let blocks = self.left.rows.div_ceil(suited).max(1).next_multiple_of(rayon::current_num_threads());
        self.left.rows.div_ceil(blocks).max(1).next_multiple_of(6)
    }

    /// Writes, or adds, the rows from `first_row` on that fill `out`.
    pub fn compute_block(&self, first_row: usize, out: &mut [f32], add: bool) {
        let (left, right) = (self.left.rows(first_row, out.len() / self.right.cols), self.right);
        match self.panels {
            _ if left.cols == 0 && add => {}
            _ if left.cols == 0 => out.fill(0.0),
            Some(panels) => bf16::multiply(self.device, out, left, panels, right.cols, add),
            None => multiply_f32(out, left, right, add),
        }
    }

    /// Writes, or adds, the whole product.
    pub fn compute(&self, out: &mut [f32], add: bool) {
        assert_eq!(out.len(), self.left.rows * self.right.cols);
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
