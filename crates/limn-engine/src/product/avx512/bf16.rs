//! Rounding operands to pairs of bf16.

use std::arch::x86_64::*;

use super::words::{PANEL, load, rows_ahead, store_columns};
use crate::lanes::{LANES, prefetch};
use crate::product::View;

/// Rounds 32 values to bf16, `low` first.
#[inline]
#[target_feature(enable = "avx512f,avx512bf16")]
fn round(low: __m512, high: __m512) -> [f32; LANES] {
    // SAFETY: both are 64 plain bytes.
    unsafe { std::mem::transmute(_mm512_cvtne2ps_pbh(high, low)) }
}

/// `out[row][pair]` takes the row's neighbouring columns.
#[target_feature(enable = "avx512f,avx512bf16")]
pub fn pair_columns(out: &mut [f32], stride: usize, source: View) {
    let ahead = rows_ahead(source);
    for (index, out) in out.chunks_mut(stride).take(source.rows).enumerate() {
        let row = source.row(index);
        for (start, out) in (0..row.len()).step_by(2 * LANES).zip(out.as_chunks_mut::<LANES>().0) {
            for line in [start, start + LANES] {
                prefetch(row, ahead + line);
            }
            *out = round(load(row, start), load(row, start + LANES));
        }
    }
}

/// `out[pair][column]` takes the column's neighbouring rows. It prefetches `ahead` values on.
#[target_feature(enable = "avx512f,avx512bw,avx512bf16")]
pub fn pair_rows(out: &mut [f32], stride: usize, source: View, ahead: usize) {
    let zip: [u16; 2 * LANES] = std::array::from_fn(|lane| (lane / 2 + lane % 2 * LANES) as u16);
    for (pair, out) in out.chunks_mut(stride).take(source.rows.div_ceil(2)).enumerate() {
        let even = source.row(2 * pair);
        let odd = if 2 * pair + 1 < source.rows { source.row(2 * pair + 1) } else { &[] };
        for (start, out) in (0..source.cols).step_by(LANES).zip(out.as_chunks_mut::<LANES>().0) {
            for row in [even, odd] {
                prefetch(row, ahead + start);
            }
            let halves = round(load(even, start), load(odd, start));
            *out = bytemuck::cast(_mm512_permutexvar_epi16(bytemuck::cast(zip), bytemuck::cast(halves)));
        }
    }
}

/// Fills a panel with `columns`.
#[target_feature(enable = "avx512f,avx512bw,avx512bf16")]
pub fn panel(panel: &mut [f32], columns: View) {
    if columns.is_row_major() {
        return pair_rows(panel, PANEL, columns, 8 * columns.row_stride);
    }
    let source = columns.transposed();
    for first in (0..source.rows).step_by(LANES) {
        for (start, rows) in (0..).step_by(2 * LANES).zip(panel.chunks_mut(LANES * PANEL)) {
            let mut block = [_mm512_setzero_ps(); LANES];
            for (column, words) in (first..source.rows).zip(&mut block) {
                let row = source.row(column);
                for line in [start, start + LANES] {
                    prefetch(row, LANES * source.row_stride + line);
                }
                *words = bytemuck::cast(round(load(row, start), load(row, start + LANES)));
            }
            store_columns(rows, first, block);
        }
    }
}
