//! f32 products the size of one attention head, where a general routine's set-up would cost more than the sums.

use fearless_simd::{Level, f32x16, prelude::*};

use super::view::{Out, View};
use crate::lanes::{LANES, Window, splat, transpose};

const TILE_ROWS: usize = 4;

pub fn stage<'a>(level: Level, right: View, space: &'a mut [f32]) -> &'a [f32] {
    copy_padded(level, right, space);
    &space[..right.rows * right.cols.next_multiple_of(LANES)]
}

kernel! {
    /// Copies `right` into contiguous rows padded with zeros to whole vectors.
    fn copy_padded(simd, right: View, scratch: &mut [f32]) {
        let width = right.cols.next_multiple_of(LANES);
        if right.is_row_major() {
            for (row, out) in scratch.chunks_mut(width).take(right.rows).enumerate() {
                for_lanes!(simd, right.cols, |at| Window { len: LANES, ..at }.store(out, at.load(right.row(row))));
            }
        } else {
            let source = right.transposed();
            for first in (0..source.rows).step_by(LANES) {
                for_lanes!(simd, source.cols, |at| {
                    let mut block = [splat(simd, 0.0); LANES];
                    for (row, vector) in (first..source.rows).zip(&mut block) {
                        *vector = at.load(source.row(row));
                    }
                    for (offset, vector) in transpose(block).into_iter().enumerate() {
                        vector.store_slice(&mut scratch[(at.start + offset) * width + first..][..LANES]);
                    }
                });
            }
        }
    }
}

kernel! {
    pub fn multiply(simd, out: Out, left: View, staged: &[f32], cols: usize) {
        let mut out = out;
        let width = cols.next_multiple_of(LANES);
        let writable = if out.padded { width } else { cols };
        // Only AVX-512 has the registers for a wide tile.
        let widest = if S::f32s::LEN == LANES { 4 } else { 1 };
        let mut first_col = 0;
        while first_col < width {
            let vectors = ((width - first_col) / LANES).min(widest);
            let strip = Strip { staged, width, first_col, writable };
            match vectors {
                4 => strip.multiply::<S, 4>(simd, &mut out, left),
                3 => strip.multiply::<S, 3>(simd, &mut out, left),
                2 => strip.multiply::<S, 2>(simd, &mut out, left),
                _ => strip.multiply::<S, 1>(simd, &mut out, left),
            }
            first_col += vectors * LANES;
        }
    }
}

/// A few vectors' worth of columns of the staged operand.
struct Strip<'a> {
    staged: &'a [f32],
    width: usize,
    first_col: usize,
    writable: usize,
}

impl Strip<'_> {
    #[inline(always)]
    fn multiply<S: Simd, const VECTORS: usize>(&self, simd: S, out: &mut Out, left: View) {
        assert!(self.staged.len() == left.cols * self.width && self.first_col + VECTORS * LANES <= self.width);
        for first_row in (0..left.rows).step_by(TILE_ROWS) {
            // A short last tile repeats its last row, which is not stored.
            let starts: [usize; TILE_ROWS] =
                std::array::from_fn(|row| (first_row + row).min(left.rows - 1) * left.row_stride);
            let mut sums = [[splat(simd, 0.0); VECTORS]; TILE_ROWS];
            for inner in 0..left.cols {
                let start = inner * self.width + self.first_col;
                // SAFETY: in bounds by the assertion above.
                let right = unsafe { self.staged.get_unchecked(start..start + VECTORS * LANES) };
                for (sums, start) in sums.iter_mut().zip(starts) {
                    // SAFETY: a view's rows and columns lie within its slice by construction.
                    let factor = unsafe { *left.values.get_unchecked(start + inner * left.col_stride) };
                    for (sum, right) in sums.iter_mut().zip(right.as_chunks::<LANES>().0) {
                        *sum = f32x16::load_array_ref(simd, right).mul_add(factor, *sum);
                    }
                }
            }
            for (row, sums) in (first_row..left.rows).zip(sums) {
                for (vector, sum) in sums.into_iter().enumerate() {
                    let start = self.first_col + vector * LANES;
                    let at = Window { simd, start, len: LANES.min(self.writable - start) };
                    let row = &mut out.values[row * out.stride..];
                    at.store(row, if out.add { sum.mul_add(out.scale, at.load(row)) } else { sum * out.scale });
                }
            }
        }
    }
}
