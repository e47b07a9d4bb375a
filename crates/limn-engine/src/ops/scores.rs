//! An attention head's scores to probabilities, and back.

use std::ops::Range;

use fearless_simd::{f32x16, prelude::*};

use crate::lanes::{LANES, dot, lane_numbers, softmax, splat};
use crate::noise::Mask;

kernel! {
    /// The first row sees `seen[0]` keys, and each later one a key more, up to `seen[1]`. The rest become zeros, as do
    /// those in a row's gap.
    pub fn softmax_rows(simd, scores: &mut [f32], stride: usize, seen: [usize; 2], gaps: &[Range<usize>]) {
        let never = splat(simd, f32::NEG_INFINITY);
        for (index, row) in scores.chunks_mut(stride).enumerate() {
            let seen = (seen[0] + index).min(seen[1]);
            let (row, unseen) = row.split_at_mut(seen.next_multiple_of(LANES));
            unseen.chunks_exact_mut(LANES).for_each(|out| splat(simd, 0.0).store_slice(out));
            let last = row.last_chunk_mut::<LANES>().expect("a query sees a key");
            let is_seen = lane_numbers(simd).simd_le(((seen - 1) % LANES) as u32);
            is_seen.select(f32x16::load_array_ref(simd, last), never).store_slice(last);
            if let Some(gap) = gaps.get(index) {
                row[gap.clone()].fill(f32::NEG_INFINITY);
            }
            softmax(simd, row, 1.0);
        }
    }
}

kernel! {
    pub fn softmax_rows_backward(simd, gradient: &mut [f32], probabilities: &[f32], stride: usize) {
        for (gradient, probabilities) in gradient.chunks_mut(stride).zip(probabilities.chunks(stride)) {
            let expected = dot(simd, gradient, probabilities);
            for_lanes!(simd, stride, |at| at.store(gradient, (at.load(gradient) - expected) * at.load(probabilities)));
        }
    }
}

kernel! {
    pub fn drop_out(simd, scores: &mut [f32], mask: Option<Mask>, position: usize) {
        if let Some(mask) = mask {
            mask.apply(simd, scores, position);
        }
    }
}
