//! What packing shares between the two formats.

use std::arch::x86_64::*;

use crate::lanes::LANES;
use crate::product::View;

pub const PANEL_VECTORS: usize = 4;
pub const PANEL: usize = PANEL_VECTORS * LANES;
/// How far packing reads ahead: the hardware's own prefetching stops at the end of each row.
const PREFETCH_VALUES: usize = 2048;

pub fn rows_ahead(source: View) -> usize {
    PREFETCH_VALUES.div_ceil(source.cols) * source.row_stride
}

#[inline(always)]
pub fn first_lanes(count: usize) -> __mmask16 {
    ((1u32 << count.min(LANES)) - 1) as __mmask16
}

/// Sixteen values from `start` on, with zeros past the end.
#[inline]
#[target_feature(enable = "avx512f")]
pub fn load(values: &[f32], start: usize) -> __m512 {
    match values.get(start..).and_then(<[f32]>::first_chunk::<LANES>) {
        Some(whole) => bytemuck::cast(*whole),
        // SAFETY: the mask covers only lanes inside `values`.
        None => unsafe {
            _mm512_maskz_loadu_ps(first_lanes(values.len().saturating_sub(start)), values.as_ptr().wrapping_add(start))
        },
    }
}

/// Writes sixteen words of each of sixteen columns into `rows` of a panel, from the column `first` on.
#[inline]
#[target_feature(enable = "avx512f")]
pub fn store_columns(rows: &mut [f32], first: usize, mut columns: [__m512; LANES]) {
    let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
    for _ in 0..LANES.ilog2() {
        let before = columns;
        for index in 0..LANES / 2 {
            columns[2 * index] = _mm512_permutex2var_ps(before[index], low, before[index + LANES / 2]);
            columns[2 * index + 1] = _mm512_permutex2var_ps(before[index], high, before[index + LANES / 2]);
        }
    }
    for (row, words) in rows.as_chunks_mut::<PANEL>().0.iter_mut().zip(&columns) {
        row.as_chunks_mut::<LANES>().0[first / LANES] = bytemuck::cast(*words);
    }
}
