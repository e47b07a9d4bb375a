//! CIDEr-D: clipped cosine similarity of tf-idf n-gram vectors, with a penalty on length.

use rayon::prelude::*;

use crate::caption::{Caption, Gram, ORDERS};
use crate::gram_map::GramMap;

/// The standard deviation of the Gaussian length penalty, in words.
const LENGTH_SIGMA: f64 = 6.0;
/// The factor in CIDEr-D's definition; the hundredfold of published tables comes on top.
const SCALE: f64 = 10.0;

/// What CIDEr-D learns from the references before it sees a candidate.
#[derive(Clone, Debug)]
pub struct Cider {
    rarity: Rarity,
    /// The vector norms by image, reference and order.
    reference_norms: Vec<Vec<[f64; ORDERS]>>,
}

impl Cider {
    /// Weighs the n-grams of `images`, each of which is one document.
    pub fn new(images: &[Vec<Caption>]) -> Cider {
        let rarity = Rarity::new(images);
        let norms = |caption: &Caption| std::array::from_fn(|order| norm(rarity.weigh(caption, order)));
        let reference_norms = images.par_iter().map(|references| references.iter().map(norms).collect()).collect();
        Cider { rarity, reference_norms }
    }

    /// The score, from 0 to 10, of `candidate` against the `references` of image number `image`.
    pub fn score(&self, image: usize, candidate: &Caption, references: &[Caption]) -> f64 {
        let mut sum = 0.0;
        for order in 0..ORDERS {
            let weighted: Vec<Weighted> = self.rarity.weigh(candidate, order).collect();
            let candidate_norm = norm(weighted.iter().copied());
            for (reference, reference_norms) in references.iter().zip(&self.reference_norms[image]) {
                let norms = candidate_norm * reference_norms[order];
                if norms > 0.0 {
                    sum += clipped_dot(&weighted, reference, order) / norms * length_penalty(candidate, reference);
                }
            }
        }
        SCALE * sum / (ORDERS * references.len()) as f64
    }
}

/// Inverse document frequencies.
#[derive(Clone, Debug)]
struct Rarity {
    images_with: [GramMap<u32>; ORDERS],
    /// The weight of an n-gram by the number of images that have it; none weighs the same as one.
    idf_by_frequency: Vec<f64>,
}

#[derive(Clone, Copy)]
struct Weighted {
    gram: Gram,
    count: u32,
    idf: f64,
}

impl Rarity {
    fn new(images: &[Vec<Caption>]) -> Rarity {
        let mut images_with: [GramMap<u32>; ORDERS] = Default::default();
        images_with.par_iter_mut().enumerate().for_each(|(order, counts)| {
            let mut grams: Vec<Gram> = Vec::new();
            for references in images {
                grams.extend(references.iter().flat_map(|caption| &caption.grams[order]).map(|&(gram, _)| gram));
                grams.sort_unstable();
                grams.dedup();
                grams.drain(..).for_each(|gram| *counts.entry(gram).or_insert(0) += 1);
            }
        });
        let log = |count: usize| (count.max(1) as f64).ln();
        let idf_by_frequency = (0..=images.len()).map(|frequency| log(images.len()) - log(frequency)).collect();
        Rarity { images_with, idf_by_frequency }
    }

    fn weigh(&self, caption: &Caption, order: usize) -> impl Iterator<Item = Weighted> {
        caption.grams[order].iter().map(move |&(gram, count)| {
            let frequency = self.images_with[order].get(&gram).copied().unwrap_or(0);
            Weighted { gram, count, idf: self.idf_by_frequency[frequency as usize] }
        })
    }
}

fn norm(vector: impl Iterator<Item = Weighted>) -> f64 {
    vector.map(|entry| (f64::from(entry.count) * entry.idf).powi(2)).sum::<f64>().sqrt()
}

/// Clipping to the reference's count keeps a candidate from gaining by repeating a rare word.
fn clipped_dot(candidate: &[Weighted], reference: &Caption, order: usize) -> f64 {
    let term = |entry: &Weighted| {
        let in_reference = reference.count(order, &entry.gram);
        f64::from(entry.count.min(in_reference)) * f64::from(in_reference) * entry.idf * entry.idf
    };
    candidate.iter().map(term).sum()
}

fn length_penalty(candidate: &Caption, reference: &Caption) -> f64 {
    let difference = candidate.length.abs_diff(reference.length) as f64;
    (-difference * difference / (2.0 * LENGTH_SIGMA * LENGTH_SIGMA)).exp()
}
