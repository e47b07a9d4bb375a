//! Dropout masks from a counter-based generator: the backward pass recomputes them instead of storing them.

use fearless_simd::{f32x16, prelude::*};

use crate::lanes::{lane_numbers, splat};

/// One op's dropout mask, a pure function of the value's position.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Mask {
    keys: [u32; 2],
    drop_below: u32,
    kept_scale: f32,
}

impl Mask {
    /// It keeps everything.
    pub const NONE: Self = Self { keys: [0; 2], drop_below: 0, kept_scale: 1.0 };

    /// The mask of the `draw`-th op of the tape seeded with `seed`.
    pub fn new(seed: u64, draw: u64, rate: f32) -> Self {
        assert!((0.0..1.0).contains(&rate), "dropout rate {rate}");
        let key = scramble(scramble(seed).wrapping_add(draw));
        Self {
            keys: [key as u32, (key >> 32) as u32],
            drop_below: (f64::from(rate) * f64::from(u32::MAX)) as u32,
            kept_scale: 1.0 / (1.0 - rate),
        }
    }

    /// The factors of the sixteen values from `position` on.
    #[inline(always)]
    pub fn factors<S: Simd>(self, simd: S, position: usize) -> f32x16<S> {
        let mut bits = lane_numbers(simd) + (position as u32).wrapping_add(self.keys[0]);
        bits = (bits ^ (bits >> 16)) * 0x7feb_352d;
        bits = (bits ^ (bits >> 15) ^ self.keys[1]) * 0x846c_a68b;
        bits.simd_lt(self.drop_below).select(splat(simd, 0.0), splat(simd, self.kept_scale))
    }

    /// Masks `values`, which start at `position`.
    #[inline(always)]
    pub fn apply<S: Simd>(self, simd: S, values: &mut [f32], position: usize) {
        for_lanes!(simd, values.len(), |at| {
            at.store(values, at.load(values) * self.factors(simd, position + at.start))
        });
    }
}

/// The SplitMix64 step.
fn scramble(state: u64) -> u64 {
    let mut bits = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
