//! Writing texts for images.

mod author;
mod consensus;
mod decoder;
mod rules;
mod search;

use limn_data::ContentKey;
use limn_engine::{Device, Tape};
use rand::Rng;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use self::author::Author;
pub(crate) use self::consensus::by_agreement;
use self::search::{Search, Sequence, Strategy};
use crate::error::Result;
use crate::features::FeatureBank;
use crate::ranks::Ranks;
use crate::seed;

/// Sequences that one thread decodes together: enough for fast products, few enough to stay in its cache.
const BATCH_ROWS: usize = 288;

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

    pub const fn sampling(top_k: usize) -> Self {
        Self { beam: 1, top_k, region_mask: 0.0, length_penalty: 1.0 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Caption {
    pub text: String,
    #[serde(skip)]
    pub pieces: Vec<usize>,
    /// The geometric mean of its tokens' probabilities, the end token included.
    pub confidence: f32,
    /// It reached the length limit, and was cut back to where it came nearest to ending.
    pub cut_short: bool,
    /// If it was sampled: for each token, the others that could have been drawn in its place.
    #[serde(skip)]
    pub rivals: Vec<Vec<usize>>,
}

/// A model, set up to write `count` texts of one style for each image.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub device: &'a Device,
    pub model: &'a dyn Author,
    pub style: &'a str,
    pub count: usize,
    pub decoding: &'a Decoding,
    pub seed: u64,
}

impl Writer<'_> {
    /// Each image's texts, which do not depend on the other images. `done` is told of each finished batch's size.
    pub fn write(
        &self,
        bank: &FeatureBank,
        images: &[ContentKey],
        done: impl Fn(usize) + Sync,
    ) -> Result<Vec<Vec<Caption>>> {
        Ok(Self::write_together(&[*self], bank, images, done)?.into_iter().flatten().collect())
    }

    /// For each image, the texts of each of `writers`. They have one model, and share what work they can.
    pub fn write_together(
        writers: &[Self],
        bank: &FeatureBank,
        images: &[ContentKey],
        done: impl Fn(usize) + Sync,
    ) -> Result<Vec<Vec<Vec<Caption>>>> {
        let team = writers[0].device.team();
        team.split(images, |own| Self::write_share(writers, own, bank, |count| done(count * team.size())))
    }

    fn write_share(
        writers: &[Self],
        images: &[ContentKey],
        bank: &FeatureBank,
        done: impl Fn(usize) + Sync,
    ) -> Result<Vec<Vec<Vec<Caption>>>> {
        let rows: usize = writers.iter().map(|writer| writer.searches_each() * writer.width()).sum();
        let batches = images.len().div_ceil(BATCH_ROWS.div_ceil(rows)).next_multiple_of(rayon::current_num_threads());
        // Threads take batches of their own, so that none waits for another at the end of each op.
        let written = images.par_chunks(images.len().div_ceil(batches.max(1)).max(1)).with_max_len(1).map(|batch| {
            let texts = Self::write_batch(writers, batch, &writers[0].model.read(bank, batch)?);
            done(batch.len());
            texts
        });
        Ok(written.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    /// Without any randomness, several texts are the best few of one search.
    fn searches_each(&self) -> usize {
        if self.decoding.top_k > 0 || self.decoding.region_mask > 0.0 { self.count } else { 1 }
    }

    /// The sequences that one search keeps.
    fn width(&self) -> usize {
        if self.decoding.top_k > 0 { 1 } else { self.decoding.beam.max(self.count / self.searches_each()) }
    }

    /// As [`Self::write_together`], from standardised features.
    pub(crate) fn write_batch(
        writers: &[Self],
        images: &[ContentKey],
        features: &[f32],
    ) -> Result<Vec<Vec<Vec<Caption>>>> {
        let Self { device, model, .. } = writers[0];
        let layout = model.layout();
        let (mut views, mut searches) = (Vec::with_capacity(features.len()), Vec::new());
        for (image, features) in images.iter().zip(features.chunks(layout.values())) {
            let mut unmasked = None;
            for (writer, index) in
                writers.iter().flat_map(|writer| (0..writer.searches_each()).map(move |at| (writer, at)))
            {
                let Decoding { top_k, region_mask, .. } = *writer.decoding;
                let mut random = seed::stream(writer.seed, format_args!("{image}/{}/{index}", writer.style));
                let fresh = views.len() / layout.values();
                let view = if region_mask > 0.0 { fresh } else { *unmasked.get_or_insert(fresh) };
                if view == fresh {
                    views.extend_from_slice(features);
                }
                if region_mask > 0.0 || index == 0 {
                    let regions = views[view * layout.values()..][..layout.values()].chunks_mut(layout.row());
                    regions.filter(|_| random.random_bool(region_mask)).for_each(|row| row[..layout.width].fill(0.0));
                }
                let strategy = match top_k {
                    0 => Strategy::Beam(writer.width()),
                    _ => Strategy::Sample { top_k, random: random.into() },
                };
                searches.push(Search::new(view, model.opening(writer.style)?, strategy));
            }
        }

        let tape = Tape::inference(device, model.weights());
        let mut results =
            search::run(searches, model.rules(), model.most_pieces(), model.decoder(&tape, &views)).into_iter();
        let mut of_writer = |writer: &Self| {
            let each = writer.searches_each();
            results.by_ref().take(each).flat_map(|result| writer.best(result, writer.count / each)).collect()
        };
        Ok(images.iter().map(|_| writers.iter().map(&mut of_writer).collect()).collect())
    }

    fn best(&self, mut sequences: Vec<Sequence>, count: usize) -> impl Iterator<Item = Caption> {
        let per_token = |sequence: &Sequence, power: f64| {
            sequence.log_probability / ((sequence.pieces.len() + 1) as f32).powf(power as f32)
        };
        let score = |sequence: &Sequence| per_token(sequence, self.decoding.length_penalty);
        sequences.sort_by(|a, b| a.cut_short.cmp(&b.cut_short).then(score(b).total_cmp(&score(a))));
        sequences.into_iter().take(count).map(move |sequence| {
            let (text, confidence) = (self.model.text(&sequence.pieces), per_token(&sequence, 1.0).exp());
            let Sequence { pieces, cut_short, rivals, .. } = sequence;
            Caption { text, pieces, confidence, cut_short, rivals }
        })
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
            let together = Writer::write_batch(&[writer], &images, &features).unwrap().concat();
            let alone = Writer::write_batch(&[writer], &images[2..], &features[2 * LAYOUT.values()..]).unwrap().concat();
            prop_assert!(together.len() == 3 && together.iter().all(|captions| captions.len() == count));
            for (a, b) in together[2].iter().zip(&alone[0]) {
                prop_assert!(a.text == b.text && !a.text.is_empty() && !a.text.contains('['));
                prop_assert!((a.confidence - b.confidence).abs() < 1e-3 && a.confidence > 0.0 && a.confidence <= 1.0);
            }

            let exact = Writer { device: &Device::f32(), ..writer };
            let writers = [Writer { style: "question", ..exact }, exact, Writer { seed: seed + 1, ..exact }];
            let texts = |captions: &[Caption]| Vec::from_iter(captions.iter().map(|caption| caption.text.clone()));
            let shared = Writer::write_batch(&writers, &images, &features).unwrap();
            for (index, writer) in writers.into_iter().enumerate() {
                let own = Writer::write_batch(&[writer], &images, &features).unwrap();
                prop_assert!(own.iter().zip(&shared).all(|(own, shared)| texts(&own[0]) == texts(&shared[index])));
            }
        }
    }
}
