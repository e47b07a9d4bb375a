//! A few rows of the left operand against one panel, with all sums in registers.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::int8::RowTerms;
use super::words::{PANEL, PANEL_VECTORS, first_lanes, load};
use crate::lanes::LANES;

pub const ROWS: usize = 6;

pub struct Tile<'a> {
    pub left: *const f32,
    pub row_step: usize,
    pub word_step: usize,
    pub panel: &'a [f32],
    /// Memory to prefetch, a step for each word.
    pub fetch: *const f32,
    pub fetch_step: usize,
    pub out: *mut f32,
    pub out_stride: usize,
    /// The rows and columns that are left, which may be more than a tile's.
    pub rows: usize,
    pub width: usize,
    /// Added to the product: a matrix laid out as `out` is, which may be `out`; and a row, which may be empty.
    pub base: Option<*const f32>,
    pub bias: &'a [f32],
    pub scale: f32,
    /// The rows' terms and the columns' scales. Without them the words hold bf16.
    pub int8: Option<(&'a [RowTerms], &'a [f32])>,
}

impl Tile<'_> {
    /// # Safety
    /// The CPU must have the format's instruction. `left` must hold the tile's rows of the panel's words, and `out`
    /// and `base` those rows of the tile's columns.
    #[inline]
    pub unsafe fn run(&self) {
        // SAFETY: by this function's contract.
        unsafe {
            match self.rows {
                1 => self.of_height::<1>(),
                2 => self.of_height::<2>(),
                3 => self.of_height::<3>(),
                4 => self.of_height::<4>(),
                5 => self.of_height::<5>(),
                _ => self.of_height::<ROWS>(),
            }
        }
    }

    #[inline]
    unsafe fn of_height<const HEIGHT: usize>(&self) {
        // SAFETY: as for `run`.
        unsafe {
            match (self.int8.is_some(), self.width.div_ceil(LANES)) {
                (true, 1) => self.in_int8::<HEIGHT, 1>(),
                (true, 2) => self.in_int8::<HEIGHT, 2>(),
                (true, _) => self.in_int8::<HEIGHT, PANEL_VECTORS>(),
                (false, 1) => self.in_bf16::<HEIGHT, 1>(),
                (false, 2) => self.in_bf16::<HEIGHT, 2>(),
                (false, 3) => self.in_bf16::<HEIGHT, 3>(),
                (false, _) => self.in_bf16::<HEIGHT, PANEL_VECTORS>(),
            }
        }
    }

    #[target_feature(enable = "avx512f,avx512bf16")]
    unsafe fn in_bf16<const HEIGHT: usize, const VECTORS: usize>(&self) {
        // SAFETY: as for `run`; the vectors are 64 plain bytes.
        unsafe {
            let pairs = |words| transmute::<__m512, __m512bh>(words);
            let step = |sum, left, right| _mm512_dpbf16_ps(sum, pairs(left), pairs(right));
            let sums = self.sum([[_mm512_setzero_ps(); VECTORS]; HEIGHT], step);
            self.store(sums, |_, _, sum| _mm512_mul_ps(sum, _mm512_set1_ps(self.scale)));
        }
    }

    #[target_feature(enable = "avx512f,avx512vnni")]
    unsafe fn in_int8<const HEIGHT: usize, const VECTORS: usize>(&self) {
        let Some((terms, scales)) = self.int8 else { return };
        let (terms, scales) = (&terms[..HEIGHT], &scales.as_chunks::<LANES>().0[..VECTORS]);
        let mut starts = [[_mm512_setzero_si512(); VECTORS]; HEIGHT];
        for (starts, terms) in starts.iter_mut().zip(terms) {
            *starts = [_mm512_set1_epi32(terms.start); VECTORS];
        }
        let step = |sum, left, right| _mm512_dpbusd_epi32(sum, _mm512_castps_si512(right), _mm512_castps_si512(left));
        // SAFETY: as for `run`.
        unsafe {
            self.store(self.sum(starts, step), |row, vector, sum| {
                let scale =
                    _mm512_mul_ps(_mm512_set1_ps(self.scale * terms[row].scale), bytemuck::cast(scales[vector]));
                _mm512_mul_ps(_mm512_cvtepi32_ps(sum), scale)
            });
        }
    }

    #[inline(always)]
    unsafe fn sum<Sum: Copy, const HEIGHT: usize, const VECTORS: usize>(
        &self,
        mut sums: [[Sum; VECTORS]; HEIGHT],
        step: impl Fn(Sum, __m512, __m512) -> Sum,
    ) -> [[Sum; VECTORS]; HEIGHT] {
        // SAFETY: as for `run`; the vectors lie within one row of the panel, and a prefetch never faults.
        unsafe {
            for row in 0..HEIGHT {
                for vector in 0..VECTORS {
                    let at = row * self.out_stride + vector * LANES;
                    _mm_prefetch::<_MM_HINT_T0>(self.out.wrapping_add(at).cast());
                    if let Some(base) = self.base {
                        _mm_prefetch::<_MM_HINT_T0>(base.wrapping_add(at).cast());
                    }
                }
            }
            let (mut left, mut fetch) = (self.left, self.fetch);
            for words in self.panel.as_chunks::<PANEL>().0 {
                _mm_prefetch::<_MM_HINT_T1>(fetch.cast());
                let right = words.as_ptr().cast::<[__m512; VECTORS]>().read_unaligned();
                for (row, sums) in sums.iter_mut().enumerate() {
                    let word = _mm512_set1_ps(*left.add(row * self.row_step));
                    for (sum, right) in sums.iter_mut().zip(right) {
                        *sum = step(*sum, word, right);
                    }
                }
                left = left.wrapping_add(self.word_step);
                fetch = fetch.wrapping_add(self.fetch_step);
            }
        }
        sums
    }

    #[inline(always)]
    unsafe fn store<Sum: Copy, const HEIGHT: usize, const VECTORS: usize>(
        &self,
        sums: [[Sum; VECTORS]; HEIGHT],
        value: impl Fn(usize, usize, Sum) -> __m512,
    ) {
        let Self { out, out_stride, base, width, bias, .. } = *self;
        for vector in 0..VECTORS {
            let mask = first_lanes(width.saturating_sub(vector * LANES));
            // SAFETY: as for `run`; masked lanes are not accessed.
            unsafe {
                let bias = if bias.is_empty() { _mm512_setzero_ps() } else { load(bias, vector * LANES) };
                for (row, sums) in sums.iter().enumerate() {
                    let (at, mut value) =
                        (row * out_stride + vector * LANES, _mm512_add_ps(value(row, vector, sums[vector]), bias));
                    if let Some(base) = base {
                        value = _mm512_add_ps(value, _mm512_maskz_loadu_ps(mask, base.wrapping_add(at)));
                    }
                    _mm512_mask_storeu_ps(out.wrapping_add(at), mask, value);
                }
            }
        }
    }
}
