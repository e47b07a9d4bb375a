//! Beam search and top-k sampling over many texts at once. Greedy decoding is a beam of one.

use ahash::AHashMap;
use limn_engine::Tensor;
use rand::seq::IndexedRandom;
use rayon::prelude::*;

use super::rules::Rules;
use crate::seed::Random;

/// A sequence of the next step: one of the last step, with one more token.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Extension {
    pub parent: usize,
    pub token: usize,
}

/// How one search picks its next tokens.
pub enum Strategy {
    /// Keeps this many sequences. Each one that ends narrows the beam, so as many are returned.
    Beam(usize),
    Sample {
        top_k: usize,
        random: Box<Random>,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Sequence {
    pub pieces: Vec<usize>,
    /// Of the pieces and, once it has ended, of the end token.
    pub log_probability: f32,
    /// It did not end by itself, and was cut back to where it came nearest to ending.
    pub cut_short: bool,
    /// For each token that was sampled, the others that could have been.
    pub rivals: Vec<Vec<usize>>,
}

#[derive(Clone, Default)]
struct Hypothesis {
    sequence: Sequence,
    /// Its place among the sequences of the decoder's latest step.
    row: usize,
    likeliest_end: Option<End>,
}

#[derive(Clone, Copy)]
struct End {
    pieces: usize,
    log_probability: f32,
    of_sequence: f32,
}

impl Hypothesis {
    fn cut_back(mut self) -> Sequence {
        if let Some(end) = self.likeliest_end {
            self.sequence.pieces.truncate(end.pieces);
            self.sequence.log_probability = end.of_sequence;
        }
        Sequence { cut_short: true, ..self.sequence }
    }
}

pub struct Search {
    strategy: Strategy,
    opening: usize,
    live: Vec<Hypothesis>,
    ended: Vec<Sequence>,
}

impl Search {
    /// A search that continues the decoder's sequence `start`, after the token `opening`.
    pub fn new(start: usize, opening: usize, strategy: Strategy) -> Self {
        Self { strategy, opening, live: vec![Hypothesis { row: start, ..Hypothesis::default() }], ended: Vec::new() }
    }

    fn advance(&mut self, rules: &dyn Rules, log_probabilities: &Tensor) {
        let end = rules.end();
        let mut live = std::mem::take(&mut self.live);
        let wanted = match self.strategy {
            Strategy::Beam(width) => width - self.ended.len(),
            Strategy::Sample { top_k, .. } => top_k,
        };
        let mut candidates = Vec::new();
        for (index, Hypothesis { sequence, row, likeliest_end }) in live.iter_mut().enumerate() {
            let row = log_probabilities.row(*row);
            if likeliest_end.is_none_or(|best| row[end] > best.log_probability) && rules.allows(&sequence.pieces, end) {
                let of_sequence = sequence.log_probability + row[end];
                *likeliest_end = Some(End { pieces: sequence.pieces.len(), log_probability: row[end], of_sequence });
            }
            let tokens = likeliest(rules, &sequence.pieces, row, wanted).into_iter();
            candidates.extend(tokens.map(|token| (index, token, sequence.log_probability + row[token])));
        }
        candidates.sort_by(|a, b| b.2.total_cmp(&a.2));
        candidates.truncate(wanted);
        let Some(&(_, _, best)) = candidates.first() else {
            return self.ended.extend(live.into_iter().map(Hypothesis::cut_back));
        };
        if let Strategy::Sample { random, .. } = &mut self.strategy {
            let drawn = *candidates.choose_weighted(random, |next| (next.2 - best).exp()).unwrap_or(&candidates[0]);
            live[0]
                .sequence
                .rivals
                .push(candidates.iter().map(|next| next.1).filter(|&token| token != drawn.1).collect());
            candidates = vec![drawn];
        }
        let is_alone = candidates.len() == 1;
        for (index, token, log_probability) in candidates {
            let mut next = if is_alone { std::mem::take(&mut live[index]) } else { live[index].clone() };
            next.sequence.log_probability = log_probability;
            if token == end {
                self.ended.push(next.sequence);
            } else {
                next.sequence.pieces.push(token);
                self.live.push(next);
            }
        }
    }
}

/// Runs the searches in step until each has ended or has `most_pieces`, and returns each one's sequences.
pub fn run(
    mut searches: Vec<Search>,
    rules: &dyn Rules,
    most_pieces: usize,
    mut step: impl FnMut(&[Extension]) -> Tensor,
) -> Vec<Vec<Sequence>> {
    for _ in 0..=most_pieces {
        // Searches that have written the same so far, as samples of one image often have, share a row.
        let (mut extensions, mut rows) = (Vec::new(), AHashMap::new());
        for Search { live, opening, .. } in &mut searches {
            for Hypothesis { sequence, row, .. } in live {
                let extension = Extension { parent: *row, token: *sequence.pieces.last().unwrap_or(opening) };
                *row = *rows.entry(extension).or_insert_with(|| {
                    extensions.push(extension);
                    extensions.len() - 1
                });
            }
        }
        if extensions.is_empty() {
            break;
        }
        let log_probabilities = step(&extensions);
        searches.par_iter_mut().for_each(|search| search.advance(rules, &log_probabilities));
    }
    let finish =
        |search: Search| search.ended.into_iter().chain(search.live.into_iter().map(Hypothesis::cut_back)).collect();
    searches.into_iter().map(finish).collect()
}

/// Of the tokens that may follow `pieces`, the `count` with the highest values in `row`, best first.
fn likeliest(rules: &dyn Rules, pieces: &[usize], row: &[f32], count: usize) -> Vec<usize> {
    const CHUNK: usize = 32;
    let (mut best, mut bar): (Vec<usize>, _) = (Vec::new(), f32::NEG_INFINITY);
    for (index, chunk) in row.chunks(CHUNK).enumerate() {
        // Without an early exit this test is vectorised, and nearly every chunk fails it.
        if !chunk.iter().fold(false, |any, &value| any | (value > bar)) {
            continue;
        }
        for (&value, token) in chunk.iter().zip(index * CHUNK..) {
            if value > bar && rules.allows(pieces, token) {
                best.insert(best.partition_point(|&other| row[other] >= value), token);
                best.truncate(count);
                if best.len() == count {
                    bar = row[best[count - 1]];
                }
            }
        }
    }
    best
}

#[cfg(test)]
mod tests {
    use limn_engine::Device;

    use super::*;
    use crate::testing::vocabulary;

    /// Searches a model in which each word depends on the last alone. Unlisted steps are all but impossible.
    fn search(strategies: Vec<Strategy>, chain: &[(&str, &str, f32)]) -> Vec<Vec<(String, bool)>> {
        let vocabulary = vocabulary();
        let tokens = vocabulary.tokens();
        let searches = strategies.into_iter().map(|strategy| Search::new(0, crate::text::CLS, strategy)).collect();
        let results = run(searches, &vocabulary, 6, |extensions| {
            let rows = extensions.iter().flat_map(|last| tokens.iter().map(|next| (&tokens[last.token], next)));
            let listed = |last: &str, next: &str| chain.iter().find(|link| (link.0, link.1) == (last, next));
            let rows: Vec<f32> =
                rows.map(|(last, next)| listed(last, next).map_or(-30.0, |link| link.2.ln())).collect();
            Tensor::new(&Device::f32(), &rows, tokens.len())
        });
        let texts =
            |sequences: Vec<Sequence>| sequences.iter().map(|s| (vocabulary.decode(&s.pieces), s.cut_short)).collect();
        results.into_iter().map(texts).collect()
    }

    const FORK: [(&str, &str, f32); 8] = [
        ("[CLS]", "red", 0.5),
        ("[CLS]", "old", 0.4),
        ("[CLS]", "two", 0.1),
        ("red", "ball", 0.4),
        ("old", "men", 1.0),
        ("two", "men", 1.0),
        ("ball", "[SEP]", 1.0),
        ("men", "[SEP]", 1.0),
    ];

    #[test]
    fn a_beam_finds_what_greedy_decoding_misses() {
        let results = search(vec![Strategy::Beam(1), Strategy::Beam(2)], &FORK);
        assert_eq!(results[0], [("red ball".into(), false)]);
        assert_eq!(results[1], [("old men".into(), false), ("red ball".into(), false)]);
    }

    #[test]
    fn sampling_follows_the_top_k_probabilities() {
        let samplers =
            (0..2000).map(|seed| Strategy::Sample { top_k: 2, random: crate::seed::stream(seed, "test").into() });
        let results = search(samplers.collect(), &FORK);
        let count = |text: &str| results.iter().filter(|result| result[0].0 == text).count();
        assert_eq!(count("red ball") + count("old men"), 2000);
        assert!((count("red ball") as f32 / 2000.0 - 5.0 / 9.0).abs() < 0.03);
    }

    #[test]
    fn a_text_neither_loops_nor_ends_on_a_dangling_word() {
        let chain = [
            ("[CLS]", "dog", 1.0),
            ("dog", "dog", 0.9),
            ("dog", "with", 0.1),
            ("with", "[SEP]", 0.9),
            ("with", "ball", 0.1),
            ("ball", "[SEP]", 1.0),
        ];
        assert_eq!(search(vec![Strategy::Beam(1)], &chain)[0], [("dog with ball".into(), false)]);
    }

    #[test]
    fn a_text_that_reaches_the_limit_is_cut_back_and_marked() {
        let words = ["[CLS]", "two", "old", "men", "near", "the", "red", "ball"];
        let mut chain: Vec<_> = words.windows(2).map(|pair| (pair[0], pair[1], 0.6)).collect();
        chain.push(("men", "[SEP]", 0.4));
        assert_eq!(search(vec![Strategy::Beam(1)], &chain)[0], [("two old men".into(), true)]);
    }
}
