//! Rounding operands to bytes, with one scale for each row of activations and one for each output's weights.
//!
//! Trained transformers have a few channels that are far larger than the rest, and that would use up the whole range.
//! So both operands are first turned by the same Hadamard matrix in groups of 64 channels. That leaves the product as
//! it is, and shares each channel out evenly. Nothing is calibrated, and no row depends on another.

use std::arch::x86_64::*;

use super::words::{PANEL, load, rows_ahead, store_columns};
use crate::lanes::{LANES, prefetch};
use crate::product::View;

const GROUP: usize = 4 * LANES;
/// Without a sign for each channel of a group, the turn would gather a row's mean into one of them.
const SIGNS: u64 = 0x9e37_79b9_7f4a_7c15;
/// The instruction takes unsigned weights, so they are stored this much too high.
const WEIGHT_OFFSET: i32 = 128;

/// What turns a row's integer sums into its values.
#[derive(Clone, Copy, Default)]
pub struct RowTerms {
    pub start: i32,
    pub scale: f32,
}

pub fn words_for(values: usize) -> usize {
    values.div_ceil(GROUP) * LANES
}

/// It comes out eight times as long.
#[inline]
#[target_feature(enable = "avx512f")]
fn turn(group: &[f32; GROUP]) -> [__m512; 4] {
    let signs = |upper: __mmask16| _mm512_mask_blend_ps(upper, _mm512_set1_ps(1.0), _mm512_set1_ps(-1.0));
    let mut parts: [__m512; 4] = bytemuck::cast(*group);
    for (index, part) in parts.iter_mut().enumerate() {
        let x = _mm512_mul_ps(*part, signs((SIGNS >> (index * LANES)) as __mmask16));
        let x = _mm512_fmadd_ps(x, signs(0xaaaa), _mm512_permute_ps::<0xb1>(x));
        let x = _mm512_fmadd_ps(x, signs(0xcccc), _mm512_permute_ps::<0x4e>(x));
        let x = _mm512_fmadd_ps(x, signs(0xf0f0), _mm512_shuffle_f32x4::<0xb1>(x, x));
        *part = _mm512_fmadd_ps(x, signs(0xff00), _mm512_shuffle_f32x4::<0x4e>(x, x));
    }
    let [a, b, c, d] = parts;
    let [a, b, c, d] = [_mm512_add_ps(a, b), _mm512_sub_ps(a, b), _mm512_add_ps(c, d), _mm512_sub_ps(c, d)];
    [_mm512_add_ps(a, c), _mm512_sub_ps(a, c), _mm512_add_ps(b, d), _mm512_sub_ps(b, d)]
}

fn room_for(source: View) -> Vec<[__m512; 4]> {
    vec![bytemuck::Zeroable::zeroed(); source.cols.div_ceil(GROUP)]
}

/// Turns and rounds `row` into `out`. The bytes of a group come out shuffled, alike in both operands.
#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
fn quantise(out: &mut [f32], row: &[f32], ahead: usize, turned: &mut [[__m512; 4]]) -> RowTerms {
    // Compared as integers, NaN is the largest of all, and so reaches the result through the scale.
    let mut peak = _mm512_setzero_si512();
    let (whole, rest) = row.as_chunks::<GROUP>();
    let mut padded = [0.0; GROUP];
    padded[..rest.len()].copy_from_slice(rest);
    for (index, out) in turned.iter_mut().enumerate() {
        let group = whole.get(index).unwrap_or(&padded);
        (0..4).for_each(|line| prefetch(group, ahead + line * LANES));
        *out = turn(group);
        let [a, b, c, d] = *out;
        let larger =
            |a, b| _mm512_max_epi32(_mm512_castps_si512(_mm512_abs_ps(a)), _mm512_castps_si512(_mm512_abs_ps(b)));
        peak = _mm512_max_epi32(peak, _mm512_max_epi32(larger(a, b), larger(c, d)));
    }
    let scale = f32::from_bits(_mm512_reduce_max_epi32(peak) as u32) / 127.0;
    let (inverse, mut sums) = (_mm512_set1_ps(1.0 / scale.max(f32::MIN_POSITIVE)), _mm512_setzero_si512());
    for (&[a, b, c, d], out) in turned.iter().zip(out.as_chunks_mut::<LANES>().0) {
        let whole = |part| _mm512_cvtps_epi32(_mm512_mul_ps(part, inverse));
        let bytes = _mm512_packs_epi16(_mm512_packs_epi32(whole(a), whole(b)), _mm512_packs_epi32(whole(c), whole(d)));
        sums = _mm512_dpbusd_epi32(sums, _mm512_set1_epi8(1), bytes);
        *out = bytemuck::cast(bytes);
    }
    RowTerms { start: -WEIGHT_OFFSET * _mm512_reduce_add_epi32(sums), scale }
}

/// `out[row][word]` takes the row's bytes.
#[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
pub fn rows(out: &mut [f32], stride: usize, terms: &mut [RowTerms], source: View) {
    let (ahead, mut turned) = (rows_ahead(source), room_for(source));
    for (index, (out, terms)) in out.chunks_mut(stride).zip(terms).enumerate() {
        *terms = quantise(out, source.row(index), ahead, &mut turned);
    }
}

/// Fills a panel whose columns are the rows of `weights`.
#[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
pub fn panel(panel: &mut [f32], scales: &mut [f32], weights: View) {
    let (words, mut turned) = (words_for(weights.cols), room_for(weights));
    let mut bytes = vec![0.0; LANES * words];
    for first in (0..weights.rows).step_by(LANES) {
        for (column, out) in (first..weights.rows).zip(bytes.chunks_mut(words)) {
            scales[column] = quantise(out, weights.row(column), rows_ahead(weights), &mut turned).scale / GROUP as f32;
        }
        for (start, rows) in (0..).step_by(LANES).zip(panel.chunks_mut(LANES * PANEL)) {
            let mut block = [_mm512_setzero_ps(); LANES];
            for (column, unsigned) in bytes.chunks(words).zip(&mut block) {
                let signed = _mm512_castps_si512(load(column, start));
                *unsigned = _mm512_castsi512_ps(_mm512_add_epi8(signed, _mm512_set1_epi8(WEIGHT_OFFSET as i8)));
            }
            store_columns(rows, first, block);
        }
    }
}
