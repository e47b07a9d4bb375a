//! bf16 products with f32 sums on AVX-512.
//!
//! `vdpbf16ps` multiplies pairs that are neighbours along the inner dimension, so both operands are packed as
//! 32-bit pairs, held in `f32` slices. The right one is cut into panels of 64 columns, each `[pair][column]`.

use std::arch::x86_64::*;
use std::mem::transmute;

use fearless_simd::{Avx512, Level, f32x16, prelude::*};
use rayon::prelude::*;

use super::View;
use crate::buffer::Buffer;
use crate::device::Device;
use crate::lanes::{LANES, prefetch, transpose};

const TILE_ROWS: usize = 6;
const PANEL_VECTORS: usize = 4;
const PANEL: usize = PANEL_VECTORS * LANES;
/// Pairs of the inner dimension in one pass, so that a left block and two panels stay in the L2 cache.
const DEPTH: usize = 512;
const BAND_PAIRS: usize = 4;
/// How far packing reads ahead: the hardware's own prefetching stops at the end of each row.
const PREFETCH_VALUES: usize = 2048;

pub fn is_supported() -> bool {
    Level::new().as_avx512().is_some() && is_x86_feature_detected!("avx512bf16")
}

fn token(device: &Device) -> Avx512 {
    assert!(is_x86_feature_detected!("avx512bf16"));
    device.level.as_avx512().expect("a bf16 device has AVX-512")
}

pub fn pack_right(device: &Device, right: View) -> Buffer {
    let simd = token(device);
    let pairs = right.rows.div_ceil(2);
    let mut packed = device.buffer(right.cols.next_multiple_of(PANEL) * pairs);
    let panels = packed.chunks_mut((PANEL * pairs).max(1));
    let columns = |panel: usize| right.cols(panel * PANEL, PANEL.min(right.cols - panel * PANEL));
    if right.is_row_major() {
        // A task takes a band of rows across all panels, so that it reads one run of memory.
        let mut bands: Vec<Vec<&mut [f32]>> = (0..pairs.div_ceil(BAND_PAIRS)).map(|_| Vec::new()).collect();
        for panel in panels {
            bands.iter_mut().zip(panel.chunks_mut(BAND_PAIRS * PANEL)).for_each(|(band, part)| band.push(part));
        }
        bands.into_par_iter().enumerate().for_each(|(band, parts)| {
            let first_row = 2 * BAND_PAIRS * band;
            for (panel, part) in parts.into_iter().enumerate() {
                let source = columns(panel).rows(first_row, (2 * BAND_PAIRS).min(right.rows - first_row));
                // SAFETY: `token` checked the instructions.
                unsafe { pair_rows(part, PANEL, source, 2 * BAND_PAIRS * right.row_stride) };
            }
        });
    } else {
        panels.collect::<Vec<_>>().into_par_iter().enumerate().for_each(|(panel, out)| {
            // SAFETY: `token` checked the instructions.
            unsafe { pair_and_transpose(simd, out, columns(panel).transposed()) };
        });
    }
    packed
}

/// `out (+)= left x right`, where `panels` is `pack_right(right)` and `right` has `cols` columns.
pub fn multiply(device: &Device, out: &mut [f32], left: View, panels: &[f32], cols: usize, add: bool) {
    token(device);
    let all_pairs = left.cols.div_ceil(2);
    assert_eq!(out.len(), left.rows * cols);
    assert_eq!(panels.len(), cols.next_multiple_of(PANEL) * all_pairs);
    let depth = all_pairs.div_ceil(all_pairs.div_ceil(DEPTH));
    // An odd number of cache lines between a tile's rows spreads them over the cache sets.
    let stride = |len: usize| (len.div_ceil(LANES) | 1) * LANES;
    let (row_step, pair_step) = if left.is_row_major() { (stride(depth), 1) } else { (1, stride(left.rows)) };
    let mut block = device.buffer((left.rows * row_step).max(depth * pair_step));
    let tiles = left.rows.div_ceil(TILE_ROWS);

    for first_pair in (0..all_pairs).step_by(depth) {
        let pairs = depth.min(all_pairs - first_pair);
        let part = left.cols(2 * first_pair, (2 * pairs).min(left.cols - 2 * first_pair));
        // SAFETY: `token` checked the instructions.
        unsafe {
            if left.is_row_major() {
                pair_columns(&mut block, row_step, part);
            } else {
                pair_rows(&mut block, pair_step, part.transposed(), rows_ahead(part.transposed()));
            }
        }
        for first_col in (0..cols).step_by(PANEL) {
            let panel = &panels[first_col * all_pairs + first_pair * PANEL..][..pairs * PANEL];
            // The tiles of this panel share the job of fetching the next.
            let fetch_step = (PANEL / tiles).max(1);
            for tile in 0..tiles {
                let first_row = tile * TILE_ROWS;
                let job = Tile {
                    left: block[first_row * row_step..].as_ptr(),
                    row_step,
                    pair_step,
                    panel,
                    fetch: panel.as_ptr().wrapping_add(PANEL * all_pairs + tile * pairs * fetch_step),
                    fetch_step,
                    out: out[first_row * cols + first_col..].as_mut_ptr(),
                    out_stride: cols,
                    width: cols - first_col,
                    add: add || first_pair > 0,
                };
                // SAFETY: the tile's rows exist in both `block` and `out`, and columns past `width` are masked.
                unsafe {
                    match left.rows - first_row {
                        1 => job.run::<1>(),
                        2 => job.run::<2>(),
                        3 => job.run::<3>(),
                        4 => job.run::<4>(),
                        5 => job.run::<5>(),
                        _ => job.run::<TILE_ROWS>(),
                    }
                }
            }
        }
    }
}

/// A few rows of the left operand against one panel, with all sums in registers.
struct Tile<'a> {
    left: *const f32,
    row_step: usize,
    pair_step: usize,
    panel: &'a [f32],
    fetch: *const f32,
    fetch_step: usize,
    out: *mut f32,
    out_stride: usize,
    width: usize,
    add: bool,
}

impl Tile<'_> {
    /// # Safety
    /// `left` must hold `ROWS` rows of the panel's pairs, and `out` `ROWS` rows of `width` values (at most a panel's).
    #[target_feature(enable = "avx512f,avx512bf16")]
    unsafe fn run<const ROWS: usize>(&self) {
        let mut sums = [[_mm512_setzero_ps(); PANEL_VECTORS]; ROWS];
        for row in 0..ROWS {
            for vector in 0..PANEL_VECTORS {
                _mm_prefetch::<_MM_HINT_T0>(self.out.wrapping_add(row * self.out_stride + vector * LANES).cast());
            }
        }
        let (mut left, mut fetch) = (self.left, self.fetch);
        for pair in self.panel.as_chunks::<PANEL>().0 {
            _mm_prefetch::<_MM_HINT_T1>(fetch.cast());
            // SAFETY: four vectors are exactly one panel row.
            let right: [__m512bh; PANEL_VECTORS] = unsafe { pair.as_ptr().cast::<[__m512bh; 4]>().read_unaligned() };
            for (row, sums) in sums.iter_mut().enumerate() {
                // SAFETY: by this function's contract.
                let value = unsafe { transmute::<__m512, __m512bh>(_mm512_set1_ps(*left.add(row * self.row_step))) };
                for (sum, right) in sums.iter_mut().zip(right) {
                    *sum = _mm512_dpbf16_ps(*sum, value, right);
                }
            }
            left = left.wrapping_add(self.pair_step);
            fetch = fetch.wrapping_add(self.fetch_step);
        }
        for (row, sums) in sums.into_iter().enumerate() {
            for (vector, mut sum) in sums.into_iter().enumerate() {
                let mask = first_lanes(self.width.saturating_sub(vector * LANES));
                let out = self.out.wrapping_add(row * self.out_stride + vector * LANES);
                // SAFETY: by this function's contract; masked lanes are not accessed.
                unsafe {
                    if self.add {
                        sum = _mm512_add_ps(sum, _mm512_maskz_loadu_ps(mask, out));
                    }
                    _mm512_mask_storeu_ps(out, mask, sum);
                }
            }
        }
    }
}

fn rows_ahead(source: View) -> usize {
    PREFETCH_VALUES.div_ceil(source.cols) * source.row_stride
}

fn first_lanes(count: usize) -> __mmask16 {
    ((1u32 << count.min(LANES)) - 1) as __mmask16
}

/// Sixteen values from `start` on, with zeros past the end.
#[inline]
#[target_feature(enable = "avx512f")]
fn load(values: &[f32], start: usize) -> __m512 {
    // SAFETY: the mask covers only lanes inside `values`.
    unsafe {
        _mm512_maskz_loadu_ps(first_lanes(values.len().saturating_sub(start)), values.as_ptr().wrapping_add(start))
    }
}

/// Rounds 32 values to bf16, `low` first.
#[inline]
#[target_feature(enable = "avx512f,avx512bf16")]
fn round(low: __m512, high: __m512) -> [f32; LANES] {
    // SAFETY: both are 64 plain bytes.
    unsafe { transmute(_mm512_cvtne2ps_pbh(high, low)) }
}

/// `out[row][pair]` takes the row's neighbouring columns.
#[target_feature(enable = "avx512f,avx512bf16")]
fn pair_columns(out: &mut [f32], stride: usize, source: View) {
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
fn pair_rows(out: &mut [f32], stride: usize, source: View, ahead: usize) {
    let zip: [u16; 2 * LANES] = std::array::from_fn(|lane| (lane / 2 + lane % 2 * LANES) as u16);
    for (pair, out) in out.chunks_mut(stride).take(source.rows.div_ceil(2)).enumerate() {
        let even = source.row(2 * pair);
        let odd = if 2 * pair + 1 < source.rows { source.row(2 * pair + 1) } else { &[] };
        for (vector, out) in out.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
            let start = vector * LANES;
            for row in [even, odd] {
                prefetch(row, ahead + start);
            }
            let halves = round(load(even, start), load(odd, start));
            *out = bytemuck::cast(_mm512_permutexvar_epi16(bytemuck::cast(zip), bytemuck::cast(halves)));
        }
    }
}

/// Fills a panel whose columns are the rows of `source`.
#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512bf16")]
fn pair_and_transpose(simd: Avx512, panel: &mut [f32], source: View) {
    simd.vectorize(
        #[inline(always)]
        || {
            for first_row in (0..PANEL).step_by(LANES) {
                for (index, out) in panel.chunks_mut(LANES * PANEL).enumerate() {
                    let start = index * 2 * LANES;
                    let mut block = [f32x16::splat(simd, 0.0); LANES];
                    for (row, pairs) in (first_row..source.rows).zip(&mut block) {
                        let row = source.row(row);
                        *pairs = f32x16::load_array(simd, round(load(row, start), load(row, start + LANES)));
                    }
                    for (out, vector) in out.chunks_mut(PANEL).zip(transpose(block)) {
                        vector.store_slice(&mut out[first_row..first_row + LANES]);
                    }
                }
            }
        },
    );
}
