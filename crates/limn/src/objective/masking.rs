//! The random part of a pre-training batch: hidden regions, hidden words and mismatched pairs.

use rand::Rng;
use rand::seq::IndexedRandom;
use serde::Deserialize;

use super::Visit;
use crate::features::Layout;
use crate::seed::Random;
use crate::text::{MASK, Sentence, Vocabulary};

/// A text for the two-way branch.
#[derive(Debug, Deserialize)]
pub struct Pair {
    pub image: usize,
    pub tokens: Vec<usize>,
    /// The position and the true token of each word to predict.
    pub hidden: Vec<(usize, usize)>,
    pub matched: bool,
    pub answer: Option<usize>,
}

/// BERT's treatment of a chosen item: 80% blank, 10% another, 10% as it is.
fn disguise<T>(original: T, blank: T, other: impl FnOnce(&mut Random) -> T, random: &mut Random) -> T {
    match random.random_range(0..10) {
        0 => original,
        1 => other(random),
        _ => blank,
    }
}

/// Hides a share `rate` of the regions, and returns their rows and what those held. A hidden region keeps its box.
pub fn hide_regions(features: &mut [f32], layout: Layout, rate: f64, random: &mut Random) -> (Vec<usize>, Vec<f32>) {
    let (len, width) = (layout.row(), layout.width);
    let count = features.len() / len;
    let rows: Vec<usize> = (0..count).filter(|_| random.random_bool(rate)).collect();
    let originals = rows.iter().flat_map(|row| &features[row * len..][..len]).copied().collect();
    for &row in &rows {
        match disguise(Some(row), None, |random| Some(random.random_range(0..count)), random) {
            Some(source) => features.copy_within(source * len..source * len + width, row * len),
            None => features[row * len..][..width].fill(0.0),
        }
    }
    (rows, originals)
}

impl Pair {
    /// With probability `mismatch`, another image's text stands in for `sentence`. A share `rate` of words is hidden.
    pub fn draw(
        batch: &[Visit<Sentence>],
        image: usize,
        sentence: &Sentence,
        vocabulary: &Vocabulary,
        [mismatch, rate]: [f64; 2],
        random: &mut Random,
    ) -> Self {
        let stand_in = batch
            .choose(random)
            .filter(|other| random.random_bool(mismatch) && other.image != batch[image].image)
            .and_then(|other| other.texts.choose(random))
            // The same words under two images are true of both.
            .filter(|other| batch[image].texts.iter().all(|own| own.tokens != other.tokens));
        let mut tokens = stand_in.unwrap_or(&sentence).tokens.to_vec();
        let pieces = vocabulary.first_piece()..vocabulary.tokens().len();
        let mut hidden = Vec::new();
        for (position, token) in tokens.iter_mut().enumerate() {
            if pieces.contains(token) && random.random_bool(rate) {
                hidden.push((position, *token));
                *token = disguise(*token, MASK, |random| random.random_range(pieces.clone()), random);
            }
        }
        let matched = stand_in.is_none();
        Self { image, tokens, hidden, matched, answer: sentence.answer.filter(|_| matched) }
    }
}

#[cfg(test)]
mod tests {
    use limn_data::ContentKey;

    use super::*;
    use crate::seed::stream;

    fn assert_share(part: usize, whole: usize, expected: f64) {
        let share = part as f64 / whole as f64;
        assert!((share - expected).abs() < 0.02, "{share} is not {expected}");
    }

    #[test]
    fn regions_are_hidden_at_the_papers_rates() {
        let original: Vec<f32> = (1..=20_000u16).map(f32::from).collect();
        let mut features = original.clone();
        let (rows, targets) =
            hide_regions(&mut features, Layout { width: 1, ..crate::testing::LAYOUT }, 0.15, &mut stream(0, "test"));
        assert_share(rows.len(), original.len(), 0.15);
        assert_eq!(targets, rows.iter().map(|&row| original[row]).collect::<Vec<_>>());
        assert_share(rows.iter().filter(|&&row| features[row] == 0.0).count(), rows.len(), 0.8);
        assert_share(rows.iter().filter(|&&row| features[row] == original[row]).count(), rows.len(), 0.1);
        assert!((0..original.len()).all(|row| features[row] == original[row] || rows.binary_search(&row).is_ok()));
    }

    #[test]
    fn pairs_hide_only_words_and_mismatches_lose_their_answer() {
        let vocabulary = crate::testing::vocabulary();
        let words = &vocabulary.tokens()[vocabulary.first_piece()..];
        let texts = words.iter().flat_map(|first| words.iter().map(move |second| format!("{first} {second}")));
        let sentences: Vec<_> =
            texts.map(|text| Sentence { tokens: vocabulary.encode(&text, 4, 9).into(), answer: Some(0) }).collect();
        let visits = sentences.iter().zip(0u32..);
        let batch: Vec<_> = visits
            .map(|(text, index)| Visit { image: ContentKey::of(&index.to_le_bytes()), texts: vec![text] })
            .collect();
        let mut random = stream(0, "test");
        let pairs: Vec<_> =
            (0..10_000).map(|_| Pair::draw(&batch, 0, &sentences[0], &vocabulary, [0.5, 0.15], &mut random)).collect();
        assert_share(pairs.iter().filter(|pair| pair.matched).count(), pairs.len(), 0.5);
        assert_share(pairs.iter().map(|pair| pair.hidden.len()).sum(), 2 * pairs.len(), 0.15);
        for mut pair in pairs {
            assert!(pair.hidden.iter().all(|(position, _)| (2..4).contains(position)));
            pair.hidden.iter().for_each(|&(position, token)| pair.tokens[position] = token);
            assert_eq!(pair.tokens == sentences[0].tokens.to_vec(), pair.matched);
            assert_eq!(pair.answer.is_some(), pair.matched);
        }
    }
}
