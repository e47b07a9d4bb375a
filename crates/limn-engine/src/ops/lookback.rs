//! Attention for single queries, each to its own list of rows. A decoder's cache is then never copied or reordered.

use fearless_simd::{f32x16, prelude::*};
use rayon::prelude::*;

use super::heads::Heads;
use crate::gpu::ops::attention as on_gpu;
use crate::lanes::{LANES, Window, softmax, splat};
use crate::tape::Tape;
use crate::tensor::Tensor;

const QUERIES_PER_TASK: usize = 8;

/// A row of one of several tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub source: u32,
    pub row: u32,
}

impl Tape<'_> {
    /// As [`Tape::attention`], where each query reads the rows of `keys_values` that `seen` lists for it. No gradient
    /// passes back.
    pub fn detached_attention_to(
        &self,
        queries: &Tensor,
        keys_values: &[Tensor],
        heads: usize,
        seen: &[Vec<Place>],
    ) -> Tensor {
        assert_eq!(seen.len(), queries.rows(), "one list for each query");
        let (device, width, heads) = (self.device, queries.cols(), Heads::new(queries, &keys_values[0], heads));
        if let Some(gpu) = &self.device.gpu {
            return on_gpu::attention_to(gpu, queries, keys_values, heads, seen);
        }
        let sources: Vec<&[f32]> = keys_values.iter().map(Tensor::values).collect();
        let row = |place: &Place| &sources[place.source as usize][place.row as usize * heads.row..][..heads.row];
        let mut out = device.buffer(queries.values().len());
        let tasks = (out.par_chunks_mut(width), queries.values().par_chunks(width), seen).into_par_iter();
        tasks.with_min_len(QUERIES_PER_TASK).for_each_init(
            || (Vec::new(), Vec::new()),
            |(rows, scores), (out, query, seen)| {
                rows.clear();
                rows.extend(seen.iter().map(row));
                scores.resize(rows.len().next_multiple_of(LANES), 0.0);
                look_back(device.level, out, query, rows, heads, scores);
            },
        );
        Tensor::constant(out, width)
    }
}

kernel! {
    /// `scores` has room for a score of each row, in whole vectors.
    pub(super) fn look_back(simd, out: &mut [f32], query: &[f32], rows: &[&[f32]], heads: Heads, scores: &mut [f32]) {
        assert!(!rows.is_empty(), "a query sees no key");
        let scores = &mut scores[..rows.len().next_multiple_of(LANES)];
        for (head, (out, query)) in out.chunks_mut(heads.size).zip(query.chunks(heads.size)).enumerate() {
            let head = Head { rows, columns: heads.columns(head), scale: heads.scale() };
            // The usual size gets loops of a known length.
            match heads.size {
                64 => head.read::<S, 4>(simd, &mut out[..64], &query[..64], scores),
                _ => head.read::<S, 1>(simd, out, query, scores),
            }
        }
    }
}

struct Head<'a> {
    rows: &'a [&'a [f32]],
    /// Where its key and its value start in a row.
    columns: [usize; 2],
    scale: f32,
}

impl Head<'_> {
    /// Works on `STRIP` vectors of the head at once, which must divide it unless it is one.
    #[inline(always)]
    fn read<S: Simd, const STRIP: usize>(&self, simd: S, out: &mut [f32], query: &[f32], scores: &mut [f32]) {
        let (size, [key, value]) = (query.len(), self.columns);
        for (rows, scores) in self.rows.chunks(LANES).zip(scores.chunks_mut(LANES)) {
            let mut products = [splat(simd, f32::NEG_INFINITY); LANES];
            for (row, product) in rows.iter().zip(&mut products) {
                let (key, mut sum) = (&row[key..][..size], splat(simd, 0.0));
                for_lanes!(simd, size, |at| sum = at.load(query).mul_add(at.load(key), sum));
                *product = sum;
            }
            (sum_each(products) * self.scale).store_slice(scores);
        }
        softmax(simd, scores, 1.0);
        for start in (0..size).step_by(STRIP * LANES) {
            let len = if STRIP > 1 { LANES } else { LANES.min(size - start) };
            let mut sums = [splat(simd, 0.0); STRIP];
            for (row, &share) in self.rows.iter().zip(&*scores) {
                let strip = &row[value + start..][..STRIP * len];
                for (index, sum) in sums.iter_mut().enumerate() {
                    *sum = Window { simd, start: index * LANES, len }.load(strip).mul_add(share, *sum);
                }
            }
            for (index, sum) in sums.into_iter().enumerate() {
                Window { simd, start: start + index * LANES, len }.store(out, sum);
            }
        }
    }
}

/// Lane `i` of the result is the sum of the lanes of vector `i`.
#[inline(always)]
fn sum_each<S: Simd>(mut vectors: [f32x16<S>; LANES]) -> f32x16<S> {
    for count in [8, 4, 2, 1] {
        for index in 0..count {
            let (even, odd) = vectors[2 * index].deinterleave(vectors[2 * index + 1]);
            vectors[index] = even + odd;
        }
    }
    vectors[0]
}
