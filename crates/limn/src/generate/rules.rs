//! Which tokens may come next: no loops, and no text that breaks off.

use crate::text::{Chat, SEP, Vocabulary, is_wordlike};

/// No run of this many pieces occurs twice. Three would forbid "a man in a blue hat and a girl in a blue coat".
const UNIQUE_RUN: usize = 4;

/// What a search may write in one model's tokens.
pub trait Rules: Sync {
    /// The token that ends a text.
    fn end(&self) -> usize;

    fn allows(&self, pieces: &[usize], next: usize) -> bool;
}

impl Rules for Vocabulary {
    fn end(&self) -> usize {
        SEP
    }

    fn allows(&self, pieces: &[usize], next: usize) -> bool {
        if next == SEP {
            return self.may_end(pieces);
        }
        let starts_mid_word = pieces.is_empty() && self.continues_word(next);
        // Digits, punctuation and parts of words do stand twice in a row.
        let shortest_echo = if self.tokens()[next].bytes().all(|byte| byte.is_ascii_alphabetic()) { 1 } else { 2 };
        next >= self.first_piece() && !starts_mid_word && !loops(pieces, next, shortest_echo)
    }
}

impl Rules for Chat {
    fn end(&self) -> usize {
        self.end
    }

    fn allows(&self, pieces: &[usize], next: usize) -> bool {
        let spelt = |piece: &usize| self.spelling(*piece);
        if next == self.end {
            let last_word = pieces.iter().rev().filter_map(spelt).find(|text| is_wordlike(text.trim()));
            return last_word.is_some_and(|word| !word.strip_prefix(' ').is_some_and(limn_metrics::is_bad_ending));
        }
        let is_word =
            |text: &str| text.strip_prefix(' ').is_some_and(|word| word.bytes().all(|byte| byte.is_ascii_alphabetic()));
        spelt(&next).is_some_and(|text| !loops(pieces, next, if is_word(text) { 1 } else { 2 }))
    }
}

/// Whether `next` completes a repeat: of a long run from anywhere, or of the short run just before it.
fn loops(pieces: &[usize], next: usize, shortest_echo: usize) -> bool {
    let completes =
        |run: &[usize]| run.split_last().is_some_and(|(&last, start)| last == next && pieces.ends_with(start));
    let echoes = |len: usize| {
        (pieces.len() + 1).checked_sub(2 * len).is_some_and(|start| completes(&pieces[start..start + len]))
    };
    pieces.windows(UNIQUE_RUN).any(completes) || (shortest_echo..UNIQUE_RUN).any(echoes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_are_loops_and_parallel_phrases_are_not() {
        assert!(loops(&[1, 2], 2, 1) && !loops(&[1, 2], 2, 2));
        assert!(loops(&[9, 1, 2, 1], 2, 2));
        assert!(loops(&[1, 2, 3, 1, 2], 3, 2));
        assert!(loops(&[1, 2, 3, 4, 9, 1, 2, 3], 4, 2));
        assert!(!loops(&[1, 2, 3, 4, 9, 1, 2], 3, 1));
        assert!(!loops(&[], 1, 1));
    }
}
