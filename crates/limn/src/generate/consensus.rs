//! Choosing among a search's texts by their agreement with sampled ones (minimum Bayes risk decoding).

use limn_data::ContentKey;
use limn_metrics::Reward;
use rayon::prelude::*;

use super::{Caption, Decoding, Writer};
use crate::error::Result;
use crate::features::FeatureBank;

/// Images whose samples are weighed together, as CIDEr needs many to tell rare words from common ones.
const IMAGES_AT_ONCE: usize = 4096;
const CANDIDATES_FOR_EACH: usize = 3;
const SAMPLING: Decoding = Decoding { beam: 1, top_k: 5, region_mask: 0.0, length_penalty: 1.0 };

impl Writer<'_> {
    /// As [`Self::write`], but of several times as many texts it keeps those with the highest CIDEr against `samples`
    /// sampled ones. The likeliest text says little; these say what the model is surest of.
    pub fn write_by_consensus(
        &self,
        bank: &FeatureBank,
        images: &[ContentKey],
        samples: usize,
        done: impl Fn(usize),
    ) -> Result<Vec<Vec<Caption>>> {
        let mut chosen = Vec::new();
        for images in images.chunks(images.len().div_ceil(images.len().div_ceil(IMAGES_AT_ONCE).max(1)).max(1)) {
            let sampled = Writer { count: samples, decoding: &SAMPLING, ..*self }.write(bank, images, &done)?;
            let candidates = Writer { count: CANDIDATES_FOR_EACH * self.count, ..*self }.write(bank, images, drop)?;
            chosen.extend(most_agreed(candidates, &sampled, self.count));
        }
        Ok(chosen)
    }
}

fn most_agreed(mut candidates: Vec<Vec<Caption>>, sampled: &[Vec<Caption>], count: usize) -> Vec<Vec<Caption>> {
    let texts = sampled.iter().map(|captions| captions.iter().map(|caption| &caption.text).collect());
    let reward = Reward::new(&texts.collect::<Vec<Vec<&String>>>());
    candidates.par_iter_mut().enumerate().for_each(|(image, captions)| {
        let agreement = |caption: Caption| (reward.of(image, &caption.text, !caption.cut_short), caption);
        let mut ranked: Vec<(f64, Caption)> = captions.drain(..).map(agreement).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        captions.extend(ranked.into_iter().take(count).map(|(_, caption)| caption));
    });
    candidates
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_that_the_samples_agree_with_beats_the_likeliest() {
        let captions = |texts: &[&str]| -> Vec<Caption> {
            texts
                .iter()
                .map(|&text| Caption { text: text.into(), pieces: Vec::new(), confidence: 1.0, cut_short: false })
                .collect()
        };
        let sampled = [captions(&["a brown dog swims", "the dog swims"]), captions(&["a man sits", "a man reads"])];
        let candidates = vec![captions(&["a man", "a dog swims"]), captions(&["a man", "a dog swims"])];
        assert_eq!(most_agreed(candidates, &sampled, 1), [captions(&["a dog swims"]), captions(&["a man"])]);
    }
}
