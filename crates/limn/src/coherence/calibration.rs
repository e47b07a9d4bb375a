//! Turns raw signals into the log-odds that a text belongs to its image.

use std::fmt;

/// The threshold never rejects more than this share of the true texts that it was fitted on. Where all images look
/// alike, true and false texts overlap, and the point between them would cost far more.
const MOST_TRUE_REJECTED: f64 = 0.025;
/// Keeps the weights of texts near the threshold from jumping between 0 and 1, however clean the sample.
const MOST_SEPARATION: f64 = 6.0;

/// The mean and the standard deviation of some values.
#[derive(Clone, Copy, Debug)]
pub struct Spread {
    pub mean: f64,
    pub deviation: f64,
}

impl Spread {
    pub fn of(values: impl Iterator<Item = f64> + Clone) -> Self {
        let count = values.clone().count().max(1) as f64;
        let mean = values.clone().sum::<f64>() / count;
        Self { mean, deviation: (values.map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt() }
    }

    /// The slope of the log-odds between two normal distributions of one width. A signal that points the wrong way
    /// gets none.
    fn slope(true_texts: Self, false_texts: Self) -> f64 {
        let gap = (true_texts.mean - false_texts.mean).max(0.0);
        let variance = (true_texts.deviation.powi(2) + false_texts.deviation.powi(2)) / 2.0;
        gap / variance.max((gap / MOST_SEPARATION).powi(2)).max(f64::MIN_POSITIVE)
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:.3} ± {:.3}", self.mean, self.deviation)
    }
}

#[derive(Clone, Debug)]
pub enum Calibration {
    /// The one signal is a cosine, taken as the probability itself.
    Raw,
    Linear {
        weights: Vec<f64>,
        bias: f64,
    },
}

impl Calibration {
    /// Fits to the signals of texts with their own images and with other images, a row for each text.
    ///
    /// Each signal is weighed by its own separation, as if they were independent. Unlike a regression, that stays
    /// stable on a few dozen images that one signal already separates completely.
    pub fn fit(own: &[Vec<f32>], swapped: &[Vec<f32>]) -> Self {
        let mut weights: Vec<f64> = spreads(own, swapped).map(|[own, swapped]| Spread::slope(own, swapped)).collect();
        let [mut own, swapped] =
            [own, swapped].map(|rows| rows.iter().map(|row| blend(&weights, row)).collect::<Vec<_>>());
        let [high, low] = [&own, &swapped].map(|values| Spread::of(values.iter().copied()));
        // As many deviations from the one mean as from the other.
        let share = (low.deviation + 1e-9) / (low.deviation + high.deviation + 2e-9);
        own.sort_by(f64::total_cmp);
        let ceiling = own[(MOST_TRUE_REJECTED * own.len() as f64) as usize];
        let threshold = (low.mean + share * (high.mean - low.mean)).min(ceiling);
        let slope = Spread::slope(high, low);
        weights.iter_mut().for_each(|weight| *weight *= slope);
        Self::Linear { weights, bias: -slope * threshold }
    }

    pub fn log_odds(&self, signals: &[f32]) -> f64 {
        match self {
            Self::Raw => {
                let probability = f64::from(signals[0]).clamp(1e-6, 1.0 - 1e-6);
                (probability / (1.0 - probability)).ln()
            }
            Self::Linear { weights, bias } => blend(weights, signals) + bias,
        }
    }
}

/// Each signal's spread in the two sets.
pub fn spreads<'a>(own: &'a [Vec<f32>], swapped: &'a [Vec<f32>]) -> impl Iterator<Item = [Spread; 2]> + 'a {
    (0..own[0].len())
        .map(move |signal| [own, swapped].map(|rows| Spread::of(rows.iter().map(|row| f64::from(row[signal])))))
}

fn blend(weights: &[f64], signals: &[f32]) -> f64 {
    weights.iter().zip(signals).map(|(weight, &signal)| weight * f64::from(signal)).sum()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rand::Rng;
    use rand_distr::StandardNormal;

    use super::*;

    /// Rows of unit normal signals around `means`.
    fn sample(means: &[f32], seed: u64) -> Vec<Vec<f32>> {
        let mut random = crate::seed::stream(seed, format_args!("{means:?}"));
        (0..1000).map(|_| means.iter().map(|mean| mean + random.sample::<f32, _>(StandardNormal)).collect()).collect()
    }

    fn kept(calibration: &Calibration, rows: &[Vec<f32>]) -> f64 {
        rows.iter().filter(|row| calibration.log_odds(row) >= 0.0).count() as f64 / rows.len() as f64
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(24))]

        #[test]
        fn true_texts_are_kept_however_weak_the_signal(gap in 0.0..8.0f32, seed: u64) {
            let calibration = Calibration::fit(&sample(&[gap], seed), &sample(&[0.0], seed));
            prop_assert!(kept(&calibration, &sample(&[gap], seed ^ 1)) > 0.95);
        }

        #[test]
        fn a_useless_signal_does_not_spoil_a_good_one_whatever_their_units(scale in 0.01..100.0f32, shift in -50.0..50.0f32, seed: u64) {
            let rows = |gap: f32, seed: u64| -> Vec<Vec<f32>> {
                sample(&[gap, 0.0], seed).into_iter().map(|row| vec![row[0] + shift, row[1] * scale]).collect()
            };
            let calibration = Calibration::fit(&rows(5.0, seed), &rows(0.0, seed));
            prop_assert!(kept(&calibration, &rows(5.0, seed ^ 1)) > 0.98 && kept(&calibration, &rows(0.0, seed ^ 1)) < 0.02);
        }
    }

    #[test]
    fn constant_signals_give_finite_scores() {
        let calibration = Calibration::fit(&vec![vec![1.0, 3.0]; 9], &vec![vec![0.0, 3.0]; 9]);
        assert!(calibration.log_odds(&[1.0, 3.0]) > 5.0 && calibration.log_odds(&[0.0, 3.0]) < -5.0);
        assert_eq!(Calibration::fit(&vec![vec![3.0]; 9], &vec![vec![3.0]; 9]).log_odds(&[7.0]), 0.0);
    }
}
