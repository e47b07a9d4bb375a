//! Products the size of one attention head: on one thread, with no allocation.

use super::view::{Out, View};
use super::{avx512, small_f32};
use crate::device::{Device, Precision};
use crate::lanes::LANES;

/// A right operand in the form that the device reads, for any number of left ones.
#[derive(Clone, Copy)]
pub(crate) struct Staged<'a> {
    device: &'a Device,
    values: &'a [f32],
    rows: usize,
    cols: usize,
}

/// The space that staging needs for an operand of at most this size, either way round.
pub(crate) fn staged_len(rows: usize, cols: usize) -> usize {
    rows.next_multiple_of(4 * LANES) * cols.next_multiple_of(4 * LANES)
}

/// The space that [`Staged::multiply`] needs for a left operand of at most this size, either way round.
pub(crate) fn scratch_len(rows: usize, cols: usize) -> usize {
    avx512::block_len(rows, cols).max(avx512::block_len(cols, rows))
}

impl<'a> Staged<'a> {
    pub fn new(device: &'a Device, right: View, space: &'a mut [f32]) -> Self {
        let values = match device.float_precision() {
            Precision::F32 => small_f32::stage(device.level, right, space),
            _ => avx512::stage_right(device, right, space),
        };
        Self { device, values, rows: right.rows, cols: right.cols }
    }

    pub fn multiply(self, out: Out, left: View, scratch: &mut [f32]) {
        assert_eq!(left.cols, self.rows, "inner sizes of a product");
        match self.device.float_precision() {
            Precision::F32 => small_f32::multiply(self.device.level, out, left, self.values, self.cols),
            precision => avx512::multiply(self.device, precision, out, left, (self.values, self.cols), scratch),
        }
    }
}
