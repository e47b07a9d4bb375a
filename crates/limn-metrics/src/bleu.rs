//! Corpus BLEU-1 to BLEU-4.

use crate::caption::{Caption, ORDERS};

// pycocoevalcap's guards against zero counts, which are its only smoothing.
const NUMERATOR_GUARD: f64 = 1e-15;
const DENOMINATOR_GUARD: f64 = 1e-9;

/// The counts behind BLEU, for one image or summed over many.
#[derive(Clone, Copy, Debug, Default)]
pub struct BleuCounts {
    matched: [usize; ORDERS],
    total: [usize; ORDERS],
    reference_length: usize,
}

impl BleuCounts {
    /// The counts of one image.
    pub fn of(candidate: &Caption, references: &[Caption]) -> BleuCounts {
        let clipped_matches = |order: usize| {
            let most_in_a_reference = |gram| references.iter().map(|r| r.count(order, gram)).max().unwrap_or(0);
            candidate.grams[order].iter().map(|(gram, count)| most_in_a_reference(gram).min(*count) as usize).sum()
        };
        let closest_then_shortest = |&length: &usize| (length.abs_diff(candidate.length), length);
        BleuCounts {
            matched: std::array::from_fn(clipped_matches),
            total: std::array::from_fn(|order| candidate.length.saturating_sub(order)),
            reference_length: references.iter().map(|r| r.length).min_by_key(closest_then_shortest).unwrap_or(0),
        }
    }

    /// The counts of both sets of images together.
    pub fn merge(self, other: BleuCounts) -> BleuCounts {
        BleuCounts {
            matched: std::array::from_fn(|order| self.matched[order] + other.matched[order]),
            total: std::array::from_fn(|order| self.total[order] + other.total[order]),
            reference_length: self.reference_length + other.reference_length,
        }
    }

    /// BLEU-1 to BLEU-4, from 0 to 1.
    pub fn scores(&self) -> [f64; ORDERS] {
        let length_ratio = guarded_ratio(self.total[0], self.reference_length);
        let brevity_penalty = (1.0 - 1.0 / length_ratio).min(0.0).exp();
        let mut product = 1.0;
        std::array::from_fn(|order| {
            product *= guarded_ratio(self.matched[order], self.total[order]);
            brevity_penalty * product.powf(1.0 / (order + 1) as f64)
        })
    }
}

fn guarded_ratio(numerator: usize, denominator: usize) -> f64 {
    (numerator as f64 + NUMERATOR_GUARD) / (denominator as f64 + DENOMINATOR_GUARD)
}
