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
const SAMPLING: Decoding = Decoding::sampling(5);

impl Writer<'_> {
    /// Equal groups, whose texts do not depend on another group's.
    pub fn weighed_together<T>(images: &[T]) -> std::slice::Chunks<'_, T> {
        images.chunks(images.len().div_ceil(images.len().div_ceil(IMAGES_AT_ONCE).max(1)).max(1))
    }

    /// As [`Self::write_together`]. If `samples` is above 0, the first writer writes several times as many texts, and
    /// keeps those with the highest CIDEr against that many sampled ones. The likeliest text says little; these say what
    /// the model is surest of.
    pub fn write_by_consensus(
        writers: &[Self],
        bank: &FeatureBank,
        images: &[ContentKey],
        samples: usize,
        done: impl Fn(usize) + Sync,
    ) -> Result<Vec<Vec<Vec<Caption>>>> {
        if samples == 0 {
            return Self::write_together(writers, bank, images, done);
        }
        let (first, mut chosen) = (writers[0], Vec::new());
        let wider = Self { count: CANDIDATES_FOR_EACH * first.count, ..first };
        let writers = [&[wider], &writers[1..], &[Self { count: samples, decoding: &SAMPLING, ..first }]].concat();
        for images in Self::weighed_together(images) {
            let mut written = Self::write_together(&writers, bank, images, &done)?;
            let sampled: Vec<_> = written.iter_mut().filter_map(Vec::pop).collect();
            let candidates = written.iter_mut().map(|texts| std::mem::take(&mut texts[0])).collect();
            written
                .iter_mut()
                .zip(most_agreed(candidates, &sampled, first.count))
                .for_each(|(texts, best)| texts[0] = best);
            chosen.extend(written);
        }
        Ok(chosen)
    }
}

/// Each image's texts, from the one that agrees best with the others to the one that agrees least.
pub fn by_agreement(texts: Vec<Vec<Caption>>) -> Vec<Vec<Caption>> {
    most_agreed(texts.clone(), &texts, usize::MAX)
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
            texts.iter().map(|&text| Caption { text: text.into(), ..Caption::default() }).collect()
        };
        let sampled = [captions(&["a brown dog swims", "the dog swims"]), captions(&["a man sits", "a man reads"])];
        let candidates = vec![captions(&["a man", "a dog swims"]), captions(&["a man", "a dog swims"])];
        assert_eq!(most_agreed(candidates, &sampled, 1), [captions(&["a dog swims"]), captions(&["a man"])]);
    }
}
