//! bf16 and int8 products on AVX-512.
//!
//! Both instructions multiply values that are neighbours along the inner dimension, so operands are packed as 32-bit
//! words of two or four values, held in `f32` slices. The right one is cut into panels of 64 columns, each
//! `[word][column]`.

mod bf16;
mod int8;
mod tile;
mod words;

use fearless_simd::Level;
use rayon::prelude::*;

use self::tile::{ROWS, Tile};
use self::words::PANEL;
use super::view::{Out, View};
use crate::buffer::Buffer;
use crate::device::{Device, Precision};
use crate::lanes::LANES;

/// Words of the inner dimension in one pass, so that a left block and two panels stay in the L2 cache.
const DEPTH: usize = 512;
const BAND_WORDS: usize = 4;

pub fn supports(precision: Precision) -> bool {
    Level::new().as_avx512().is_some()
        && match precision {
            Precision::F32 => true,
            Precision::Bf16 => is_x86_feature_detected!("avx512bf16"),
            Precision::Int8 => is_x86_feature_detected!("avx512vnni"),
        }
}

fn assert_supported(device: &Device, precision: Precision) {
    let has = [device.precision(), device.float_precision()].contains(&precision);
    assert!(has && precision != Precision::F32, "a device is made only if its CPU has the instructions");
}

fn words_for(precision: Precision, values: usize) -> usize {
    if precision == Precision::Int8 { int8::words_for(values) } else { values.div_ceil(2) }
}

/// All of a right operand, packed by all threads. In int8 it must be a transposed matrix, and its columns' scales
/// follow the panels.
pub fn pack_right(device: &Device, precision: Precision, right: View) -> Buffer {
    assert_supported(device, precision);
    let (words, cols) = (words_for(precision, right.rows), right.cols.next_multiple_of(PANEL));
    let columns = |panel: usize| right.cols(panel * PANEL, PANEL.min(right.cols - panel * PANEL));
    let panel_len = (PANEL * words).max(1);
    if precision == Precision::Int8 {
        let mut packed = device.buffer(cols * words + cols);
        let (panels, scales) = packed.split_at_mut(cols * words);
        let panels = panels.par_chunks_mut(panel_len).zip(scales.par_chunks_mut(PANEL)).enumerate();
        // SAFETY: the instructions were checked.
        panels.for_each(|(panel, (out, scales))| unsafe { int8::panel(out, scales, columns(panel).transposed()) });
        return packed;
    }
    let mut packed = device.buffer(cols * words);
    if !right.is_row_major() {
        let panels = packed.par_chunks_mut(panel_len).enumerate();
        // SAFETY: the instructions were checked.
        panels.for_each(|(panel, out)| unsafe { bf16::panel(out, columns(panel)) });
        return packed;
    }
    // A task takes a band of rows across all panels, so that it reads one run of memory.
    let mut parts: Vec<_> = packed.chunks_mut(panel_len).map(|panel| panel.chunks_mut(BAND_WORDS * PANEL)).collect();
    let panels = parts.len();
    let mut bands = Vec::with_capacity(words.div_ceil(BAND_WORDS) * panels);
    (0..words.div_ceil(BAND_WORDS)).for_each(|_| bands.extend(parts.iter_mut().filter_map(Iterator::next)));
    bands.par_chunks_mut(panels.max(1)).with_min_len(8).enumerate().for_each(|(band, parts)| {
        let first_row = 2 * BAND_WORDS * band;
        for (panel, part) in parts.iter_mut().enumerate() {
            let source = columns(panel).rows(first_row, (2 * BAND_WORDS).min(right.rows - first_row));
            // SAFETY: the instructions were checked.
            unsafe { bf16::pair_rows(part, PANEL, source, 2 * BAND_WORDS * right.row_stride) };
        }
    });
    packed
}

/// As [`pack_right`] in bf16, on this thread and into the start of `scratch`.
pub fn stage_right<'a>(device: &Device, right: View, scratch: &'a mut [f32]) -> &'a [f32] {
    assert_supported(device, Precision::Bf16);
    let words = right.rows.div_ceil(2);
    let packed = &mut scratch[..right.cols.next_multiple_of(PANEL) * words];
    for (first, out) in (0..right.cols).step_by(PANEL).zip(packed.chunks_mut(PANEL * words)) {
        // SAFETY: the instructions were checked.
        unsafe { bf16::panel(out, right.cols(first, PANEL.min(right.cols - first))) };
    }
    packed
}

/// An odd number of cache lines between a tile's rows spreads them over the cache sets.
fn spread(len: usize) -> usize {
    (len.div_ceil(LANES) | 1) * LANES
}

/// The scratch space that [`multiply`] needs for a left operand of at most this size.
pub fn block_len(rows: usize, inner: usize) -> usize {
    spread(rows) * spread(inner.div_ceil(2).min(DEPTH))
}

/// `left x right`, where `packed` is `pack_right(right)` and `right` has `cols` columns.
pub fn multiply(
    device: &Device,
    precision: Precision,
    out: Out,
    left: View,
    (packed, cols): (&[f32], usize),
    block: &mut [f32],
) {
    assert_supported(device, precision);
    let (is_int8, all_words) = (precision == Precision::Int8, words_for(precision, left.cols));
    let (panels, column_scales) = packed.split_at(cols.next_multiple_of(PANEL) * all_words);
    let has_sizes =
        out.bias.is_none_or(|bias| bias.len() == cols) && out.base.is_none_or(|base| base.len() == out.values.len());
    assert!(has_sizes, "what is added to a product");
    assert!(left.rows == 0 || out.values.len() >= (left.rows - 1) * out.stride + cols, "a product's output");
    assert!(block.len() >= block_len(left.rows, left.cols), "a product's scratch space");
    let depth = all_words.div_ceil(all_words.div_ceil(DEPTH)).next_multiple_of(LANES).min(all_words);
    let (row_step, word_step) = if left.is_row_major() { (spread(depth), 1) } else { (1, spread(left.rows)) };
    let mut terms = vec![int8::RowTerms::default(); if is_int8 { left.rows } else { 0 }];
    let (tiles, per_word) = (left.rows.div_ceil(ROWS), if is_int8 { 4 } else { 2 });

    for first_word in (0..all_words).step_by(depth) {
        let (words, first) = (depth.min(all_words - first_word), per_word * first_word);
        let part = left.cols(first, (per_word * words).min(left.cols - first));
        // SAFETY: the instructions were checked.
        unsafe {
            match left.is_row_major() {
                _ if is_int8 => int8::rows(block, row_step, &mut terms, part),
                true => bf16::pair_columns(block, row_step, part),
                false => bf16::pair_rows(block, word_step, part.transposed(), words::rows_ahead(part.transposed())),
            }
        }
        for first_col in (0..cols).step_by(PANEL) {
            let panel = &panels[first_col * all_words + first_word * PANEL..][..words * PANEL];
            // The tiles of this panel share the job of fetching the next.
            let fetch_step = (PANEL / tiles.max(1)).max(1);
            for (tile, first_row) in (0..left.rows).step_by(ROWS).enumerate() {
                let (corner, is_first) = (first_row * out.stride + first_col, first_word == 0);
                let target = out.values[corner..].as_mut_ptr();
                let base = if out.add || !is_first {
                    Some(target.cast_const())
                } else {
                    out.base.map(|base| base[corner..].as_ptr())
                };
                let job = Tile {
                    left: block[first_row * row_step..].as_ptr(),
                    row_step,
                    word_step,
                    panel,
                    fetch: panel.as_ptr().wrapping_add(PANEL * all_words + tile * words * fetch_step),
                    fetch_step,
                    out: target,
                    out_stride: out.stride,
                    rows: left.rows - first_row,
                    width: cols - first_col,
                    base,
                    bias: out.bias.filter(|_| is_first).map_or(&[], |bias| &bias[first_col..]),
                    scale: out.scale,
                    int8: is_int8.then(|| (&terms[first_row..], &column_scales[first_col..][..PANEL])),
                };
                // SAFETY: the instructions were checked, and the tile's rows exist in both `block` and `out`.
                unsafe { job.run() }
            }
        }
    }
}
