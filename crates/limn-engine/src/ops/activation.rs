//! Activation functions, each computed together with its slope.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use fearless_simd::{f32x16, prelude::*};

use crate::lanes::{exp, splat};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    /// GELU in its exact form, as in BERT.
    Gelu,
    /// GELU in its tanh approximation, as in SigLIP.
    GeluTanh,
    Tanh,
    Relu,
}

const SQRT_2_OVER_PI: f32 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;

impl Activation {
    /// The value and the slope at `x`.
    #[inline(always)]
    pub(crate) fn at<S: Simd>(self, simd: S, x: f32x16<S>) -> (f32x16<S>, f32x16<S>) {
        let one = splat(simd, 1.0);
        match self {
            Self::Gelu => {
                // Abramowitz and Stegun 7.1.26: erf to 1.5e-7, from the same exponential as the density.
                let bell = exp(simd, x * x * -0.5);
                let t = one / x.abs().mul_add(0.327_591_1 * FRAC_1_SQRT_2, one);
                let mut series = splat(simd, 1.061_405_4);
                for coefficient in [-1.453_152_1, 1.421_413_8, -0.284_496_72, 0.254_829_6] {
                    series = series.mul_add(t, coefficient);
                }
                let tail = series * t * bell * 0.5;
                let below = x.simd_lt(0.0).select(tail, one - tail);
                (x * below, (x * bell).mul_add(0.5 * SQRT_2_OVER_PI, below))
            }
            Self::GeluTanh => {
                const LINEAR: f32 = 2.0 * SQRT_2_OVER_PI;
                const CUBIC: f32 = LINEAR * 0.044_715;
                let gate = sigmoid(simd, (x * x).mul_add(CUBIC, LINEAR) * x);
                let inner_slope = (x * x).mul_add(3.0 * CUBIC, LINEAR);
                (x * gate, (x * gate * (one - gate)).mul_add(inner_slope, gate))
            }
            Self::Tanh => {
                let value = sigmoid(simd, x * 2.0).mul_add(2.0, -1.0);
                (value, one - value * value)
            }
            Self::Relu => (x.max(0.0), x.simd_gt(0.0).select(one, splat(simd, 0.0))),
        }
    }
}

#[inline(always)]
pub(super) fn sigmoid<S: Simd>(simd: S, x: f32x16<S>) -> f32x16<S> {
    splat(simd, 1.0) / (exp(simd, -x) + 1.0)
}
