//! Signs of degenerate captions that overlap scores can hide.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::spacing::Spacing;

const BAD_ENDINGS: [&str; 18] = [
    "a", "after", "am", "an", "and", "are", "at", "before", "for", "in", "is", "near", "of", "on", "the", "to", "upon",
    "with",
];

/// Whether a caption that ends in `word` is unfinished, as in "a dog with a". Case is ignored.
pub fn is_bad_ending(word: &str) -> bool {
    BAD_ENDINGS.iter().any(|ending| ending.eq_ignore_ascii_case(word))
}

/// How long, varied and complete a set of captions is, counted on [`tokenize`]d words.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fluency {
    /// The mean number of words in a caption.
    pub mean_length: f64,
    /// The number of different words used.
    pub distinct_words: usize,
    /// The number of different captions, as a percentage of all captions.
    pub distinct_captions: f64,
    /// The percentage of captions whose last word [`is_bad_ending`].
    pub bad_endings: f64,
}

impl Fluency {
    /// Measures `captions`. No captions give zeros.
    pub fn of<S: AsRef<str>>(captions: &[S]) -> Fluency {
        let spacing = Spacing::of(captions.iter().map(AsRef::as_ref));
        let captions: Vec<Vec<String>> = captions.iter().map(|caption| spacing.tokenize(caption.as_ref())).collect();
        let per_caption = |count: usize| count as f64 / captions.len().max(1) as f64;
        let unfinished = captions.iter().filter_map(|words| words.last()).filter(|word| is_bad_ending(word)).count();
        Fluency {
            mean_length: per_caption(captions.iter().map(Vec::len).sum()),
            distinct_words: captions.iter().flatten().collect::<HashSet<_>>().len(),
            distinct_captions: per_caption(100 * captions.iter().collect::<HashSet<_>>().len()),
            bad_endings: per_caption(100 * unfinished),
        }
    }
}
