//! Writing texts for images.

mod cache;
mod consensus;
mod rules;
mod search;
mod uncached;

use limn_data::ContentKey;
use limn_engine::{Device, Tape, Tensor};
use rand::Rng;
use serde::{Deserialize, Serialize};

use self::cache::{Decoder, Extension};
pub(crate) use self::search::likeliest;
use self::search::{Search, Sequence, Strategy};
use self::uncached::UncachedDecoder;
use crate::error::Result;
use crate::features::FeatureBank;
use crate::model::Model;
use crate::seed;

/// Sequences decoded together: enough for fast products, few enough for the cache to stay small.
const BATCH_ROWS: usize = 384;
/// How far past the longest training text a text may run.
const EXTRA_PIECES: usize = 8;

/// The `[decode]` table of a recipe.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decoding {
    pub beam: usize,
    pub top_k: usize,
    pub region_mask: f64,
    pub length_penalty: f64,
}

impl Decoding {
    /// The limit on a beam, on `top_k` and on the texts for one image.
    pub const MOST: usize = 1000;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Caption {
    pub text: String,
    pub pieces: Vec<usize>,
    /// The geometric mean of its tokens' probabilities, the end token included.
    pub confidence: f32,
    /// It reached the length limit, and was cut back to where it came nearest to ending.
    pub cut_short: bool,
}

/// A model, set up to write `count` texts of one style for each image.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub device: &'a Device,
    pub model: &'a Model,
    pub style: &'a str,
    pub count: usize,
    pub decoding: &'a Decoding,
    pub seed: u64,
}

impl Writer<'_> {
    /// Each image's texts, which do not depend on the other images. `done` is told of each finished batch's size.
    pub fn write(&self, bank: &FeatureBank, images: &[ContentKey], done: impl Fn(usize)) -> Result<Vec<Vec<Caption>>> {
        let flag = self.model.vocabulary.flag(self.style)?;
        let mut captions = Vec::with_capacity(images.len());
        for batch in images.chunks(BATCH_ROWS.div_ceil(self.count * self.decoding.beam)) {
            captions.extend(self.write_batch(batch, &self.model.features(bank, batch)?, flag));
            done(batch.len());
        }
        Ok(captions)
    }

    /// As [`Self::write`], from standardised features.
    pub(crate) fn write_batch(&self, images: &[ContentKey], features: &[f32], flag: usize) -> Vec<Vec<Caption>> {
        let (model, layout) = (self.model, self.model.extractor.layout);
        let Decoding { beam, top_k, region_mask, .. } = *self.decoding;
        // Without any randomness, several texts are the best few of one search.
        let searches_each = if top_k > 0 || region_mask > 0.0 { self.count } else { 1 };
        let kept = self.count / searches_each;

        let (mut views, mut searches) = (Vec::new(), Vec::new());
        for (image, features) in images.iter().zip(features.chunks(layout.values())) {
            for index in 0..searches_each {
                let mut random = seed::stream(self.seed, format_args!("{image}/{}/{index}", self.style));
                if index == 0 || region_mask > 0.0 {
                    for region in features.chunks(layout.row()) {
                        let shown = if random.random_bool(region_mask) { 0.0 } else { 1.0 };
                        let (feature, detection) = region.split_at(layout.width);
                        views.extend(feature.iter().map(|value| value * shown).chain(detection.iter().copied()));
                    }
                }
                let strategy = match top_k {
                    0 => Strategy::Beam(beam.max(kept)),
                    _ => Strategy::Sample { top_k, random: random.into() },
                };
                searches.push(Search::new(views.len() / layout.values() - 1, strategy));
            }
        }

        let tape = Tape::inference(self.device, &model.params);
        let step = decoder(model, &tape, &views);
        let most_pieces = (model.vocabulary.longest_text() + EXTRA_PIECES).min(model.architecture.max_tokens - 3);
        let results = search::run(searches, &model.vocabulary, flag, most_pieces, step);
        let of_image = |results: &[Vec<Sequence>]| results.iter().flat_map(|result| self.best(result, kept)).collect();
        results.chunks(searches_each).map(of_image).collect()
    }

    fn best(&self, sequences: &[Sequence], count: usize) -> Vec<Caption> {
        let per_token = |sequence: &Sequence, power: f64| {
            sequence.log_probability / ((sequence.pieces.len() + 1) as f32).powf(power as f32)
        };
        let score = |sequence| per_token(sequence, self.decoding.length_penalty);
        let mut ranked: Vec<&Sequence> = sequences.iter().collect();
        ranked.sort_by(|a, b| a.cut_short.cmp(&b.cut_short).then(score(b).total_cmp(&score(a))));
        let captions = ranked.into_iter().take(count).map(|sequence| Caption {
            text: self.model.vocabulary.decode(&sequence.pieces),
            pieces: sequence.pieces.clone(),
            confidence: per_token(sequence, 1.0).exp(),
            cut_short: sequence.cut_short,
        });
        captions.collect()
    }
}

/// Gives the log-probabilities of the token after each extension of its last sequences.
type Step<'a> = Box<dyn FnMut(&[Extension]) -> Tensor + 'a>;

fn decoder<'a>(model: &'a Model, tape: &'a Tape, features: &[f32]) -> Step<'a> {
    if model.architecture.regions_read_text {
        let mut decoder = UncachedDecoder::new(model, tape, features);
        Box::new(move |extensions| decoder.step(extensions))
    } else {
        let mut decoder = Decoder::new(model, tape, features);
        Box::new(move |extensions| decoder.step(extensions))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{self, LAYOUT};

    proptest! {
        #![proptest_config(testing::seeded(32))]

        #[test]
        fn each_image_gets_its_count_of_texts_whatever_its_batch(
            (count, beam) in (1..5usize, 1..4usize),
            top_k in prop::sample::select(vec![0, 5]),
            region_mask in prop::sample::select(vec![0.0, 0.5]),
            seed in 0..100u64,
            regions_read_text: bool,
        ) {
            let (model, features) = (testing::model_with(seed, regions_read_text), testing::features(3, seed));
            let decoding = Decoding { beam, top_k, region_mask, length_penalty: 1.0 };
            let writer = Writer { device: &Device::fastest(), model: &model, style: "caption", count, decoding: &decoding, seed };
            let images = [b"a", b"b", b"c"].map(|bytes| ContentKey::of(bytes));
            let together = writer.write_batch(&images, &features, 4);
            let alone = writer.write_batch(&images[2..], &features[2 * LAYOUT.values()..], 4);
            prop_assert!(together.len() == 3 && together.iter().all(|captions| captions.len() == count));
            for (a, b) in together[2].iter().zip(&alone[0]) {
                prop_assert!(a.text == b.text && !a.text.is_empty() && !a.text.contains('['));
                prop_assert!((a.confidence - b.confidence).abs() < 1e-3 && a.confidence > 0.0 && a.confidence <= 1.0);
            }
        }
    }
}
