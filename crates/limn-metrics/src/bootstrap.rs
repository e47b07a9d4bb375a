//! Whether one system's lead over another is more than the luck of the test images.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

const RESAMPLES: usize = 10_000;
/// The number of resampled means left outside each end of a 95% interval.
const TAIL: usize = RESAMPLES / 40;

/// A mean difference and its 95% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    /// The observed mean difference.
    pub mean: f64,
    /// The 2.5th percentile of the resampled means.
    pub low: f64,
    /// The 97.5th percentile of the resampled means.
    pub high: f64,
}

/// The mean of `other - baseline` over images, with a percentile interval from 10,000 resamples of the images.
///
/// Both slices hold one score an image, in the same order. No images give an interval of zeros.
///
/// # Panics
/// If the slices differ in length.
pub fn paired_bootstrap(baseline: &[f64], other: &[f64], seed: u64) -> Interval {
    assert_eq!(baseline.len(), other.len(), "a paired bootstrap needs both scores for every image");
    if baseline.is_empty() {
        return Interval { mean: 0.0, low: 0.0, high: 0.0 };
    }
    let differences: Vec<f64> = other.iter().zip(baseline).map(|(other, baseline)| other - baseline).collect();
    let count = differences.len();
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut means: Vec<f64> = (0..RESAMPLES)
        .map(|_| (0..count).map(|_| differences[rng.random_range(0..count)]).sum::<f64>() / count as f64)
        .collect();
    means.sort_unstable_by(f64::total_cmp);
    Interval {
        mean: differences.iter().sum::<f64>() / count as f64,
        low: means[TAIL],
        high: means[RESAMPLES - 1 - TAIL],
    }
}
