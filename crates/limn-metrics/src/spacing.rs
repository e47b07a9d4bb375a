//! Scripts that put no spaces between words. By Treebank rules, a whole sentence of one would be a single word.

use crate::tokenize;

/// Longer than nearly any word of a text that its authors have split already.
const LONG_RUN: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spacing {
    Spaced,
    /// Each character of such a script counts as a word.
    Unspaced,
}

impl Spacing {
    /// That of most of the texts.
    pub fn of<'a>(texts: impl ExactSizeIterator<Item = &'a str>) -> Self {
        let has_run = |text: &&str| {
            !text.is_ascii() && text.split(|letter| !is_unspaced(letter)).any(|run| run.chars().count() >= LONG_RUN)
        };
        if texts.len() < 2 * texts.filter(has_run).count() { Self::Unspaced } else { Self::Spaced }
    }

    pub fn tokenize(self, text: &str) -> Vec<String> {
        if self == Self::Spaced {
            return tokenize(text);
        }
        let parts = text.split_inclusive(is_unspaced).flat_map(|part| {
            let last = part.chars().next_back().filter(|&last| is_unspaced(last) && last.is_alphanumeric());
            tokenize(part.trim_end_matches(is_unspaced)).into_iter().chain(last.map(String::from))
        });
        parts.collect()
    }
}

/// Chinese and Japanese, with their punctuation.
pub fn is_unspaced(character: char) -> bool {
    matches!(character, '\u{3000}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ff00}'..='\u{ffef}')
}
