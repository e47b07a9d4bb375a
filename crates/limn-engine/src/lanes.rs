//! Sixteen-lane arithmetic that every kernel is written in, once, for all instruction sets.

use fearless_simd::{f32x16, prelude::*, u32x16};

pub(crate) const LANES: usize = 16;

/// Defines a function that is compiled for each instruction set and picks one by its leading `Level` argument.
macro_rules! kernel {
    ($(#[$meta:meta])* $vis:vis fn $name:ident($simd:ident $(, $arg:ident: $ty:ty)* $(,)?) $(-> $ret:ty)? $body:block) => {
        $(#[$meta])*
        $vis fn $name(level: fearless_simd::Level $(, $arg: $ty)*) $(-> $ret)? {
            #[inline(always)]
            fn generic<S: fearless_simd::Simd>($simd: S $(, $arg: $ty)*) $(-> $ret)? $body
            fearless_simd::dispatch!(level, simd => generic(simd $(, $arg)*))
        }
    };
}

/// Runs the body for each [`Window`] of `0..len`. It is expanded twice so that full windows carry no tail checks.
macro_rules! for_lanes {
    ($simd:expr, $len:expr, |$at:ident| $body:expr) => {{
        let len: usize = $len;
        let mut start = 0;
        while start + $crate::lanes::LANES <= len {
            let $at = $crate::lanes::Window { simd: $simd, start, len: $crate::lanes::LANES };
            $body;
            start += $crate::lanes::LANES;
        }
        if start < len {
            let $at = $crate::lanes::Window { simd: $simd, start, len: len - start };
            $body;
        }
    }};
}

/// Up to sixteen consecutive positions of a slice.
#[derive(Clone, Copy)]
pub(crate) struct Window<S> {
    pub simd: S,
    pub start: usize,
    pub len: usize,
}

impl<S: Simd> Window<S> {
    #[inline(always)]
    pub fn load(self, values: &[f32]) -> f32x16<S> {
        self.load_or(values, 0.0)
    }

    #[inline(always)]
    pub fn load_or(self, values: &[f32], padding: f32) -> f32x16<S> {
        if self.len == LANES {
            return f32x16::from_slice(self.simd, &values[self.start..self.start + LANES]);
        }
        let mut padded = [padding; LANES];
        padded[..self.len].copy_from_slice(&values[self.start..self.start + self.len]);
        f32x16::from_slice(self.simd, &padded)
    }

    #[inline(always)]
    pub fn store(self, values: &mut [f32], vector: f32x16<S>) {
        if self.len == LANES {
            vector.store_slice(&mut values[self.start..self.start + LANES]);
        } else {
            values[self.start..self.start + self.len].copy_from_slice(&vector.to_array()[..self.len]);
        }
    }
}

#[inline(always)]
pub(crate) fn splat<S: Simd>(simd: S, value: f32) -> f32x16<S> {
    f32x16::splat(simd, value)
}

/// Asks for the cache line `offset` values into `values`, which may lie past their end.
#[inline(always)]
#[allow(unsafe_code, unused_variables)]
pub(crate) fn prefetch(values: &[f32], offset: usize) {
    // SAFETY: SSE is part of x86-64, and a prefetch never faults.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(values.as_ptr().wrapping_add(offset).cast());
    }
}

#[inline(always)]
pub(crate) fn lane_numbers<S: Simd>(simd: S) -> u32x16<S> {
    u32x16::from_slice(simd, &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15])
}

/// `e^x` to within a few units in the last place; exactly zero from -88 down, so that masked scores vanish.
#[inline(always)]
pub(crate) fn exp<S: Simd>(simd: S, x: f32x16<S>) -> f32x16<S> {
    use std::f32::consts::{LN_2, LOG2_E};
    // Adding this rounds to a whole number, and leaves that with the exponent's bias in the lowest bits.
    const ROUNDER: f32 = (3 << 22) as f32 + 127.0;
    let bounded = x.max(-88.0).min(80.0);
    let rounded = bounded.mul_add(LOG2_E, ROUNDER);
    let rest = bounded.mul_add(LOG2_E, splat(simd, ROUNDER) - rounded);
    // A fit to 2^rest on -0.5..0.5.
    let mut series = splat(simd, 0.001_326_472_7);
    for coefficient in [0.009_671_513, 0.055_507_336, 0.240_222_42, LN_2, 1.0] {
        series = series.mul_add(rest, coefficient);
    }
    series * (rounded.bitcast::<u32x16<S>>() << 23).bitcast::<f32x16<S>>()
}

#[inline(always)]
pub(crate) fn dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let mut total = splat(simd, 0.0);
    for_lanes!(simd, a.len(), |at| total = at.load(a).mul_add(at.load(b), total));
    total.reduce_sum()
}

#[inline(always)]
pub(crate) fn sum<S: Simd>(simd: S, values: &[f32]) -> f32 {
    let mut total = splat(simd, 0.0);
    for_lanes!(simd, values.len(), |at| total += at.load(values));
    total.reduce_sum()
}

#[inline(always)]
pub(crate) fn maximum<S: Simd>(simd: S, values: &[f32]) -> f32 {
    let mut peak = splat(simd, f32::NEG_INFINITY);
    for_lanes!(simd, values.len(), |at| peak = peak.max(at.load_or(values, f32::NEG_INFINITY)));
    peak.reduce_max()
}

/// `out += scale * values`.
#[inline(always)]
pub(crate) fn add_scaled<S: Simd>(simd: S, out: &mut [f32], values: &[f32], scale: f32) {
    for_lanes!(simd, out.len(), |at| at.store(out, at.load(values).mul_add(scale, at.load(out))));
}

/// Replaces `row` by `total` times its softmax, and returns the log of the sum of its exponentials.
#[inline(always)]
pub(crate) fn softmax<S: Simd>(simd: S, row: &mut [f32], total: f32) -> f32 {
    let peak = maximum(simd, row);
    let mut mass = splat(simd, 0.0);
    for_lanes!(simd, row.len(), |at| {
        let value = exp(simd, at.load_or(row, f32::NEG_INFINITY) - peak);
        at.store(row, value);
        mass += value;
    });
    let mass = mass.reduce_sum();
    let scale = total / mass;
    for_lanes!(simd, row.len(), |at| at.store(row, at.load(row) * scale));
    peak + mass.ln()
}

/// Transposes a 16 x 16 block.
#[inline(always)]
pub(crate) fn transpose<S: Simd>(mut rows: [f32x16<S>; LANES]) -> [f32x16<S>; LANES] {
    for _ in 0..LANES.ilog2() {
        let before = rows;
        for i in 0..LANES / 2 {
            (rows[2 * i], rows[2 * i + 1]) = before[i].interleave(before[i + LANES / 2]);
        }
    }
    rows
}

kernel! {
    /// `out += scale * values`, for callers outside a kernel.
    pub(crate) fn accumulate(simd, out: &mut [f32], values: &[f32], scale: f32) {
        add_scaled(simd, out, values, scale)
    }
}

kernel! {
    /// [`dot`], for callers outside a kernel.
    pub(crate) fn inner_product(simd, a: &[f32], b: &[f32]) -> f32 {
        dot(simd, a, b)
    }
}
