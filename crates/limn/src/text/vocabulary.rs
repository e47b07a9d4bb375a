//! The tokens, condition flags and answers that one model knows.

use std::collections::{BTreeMap, BTreeSet};

use limn_data::Text;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::spacing;
use super::tokens::Tokens;
use super::wordpiece::{CONTINUATION, Pieces, UNKNOWN, words};
use crate::error::{Error, Result};

const SPECIAL: [&str; 4] = [UNKNOWN, "[CLS]", "[SEP]", "[MASK]"];
pub const CLS: usize = 1;
pub const SEP: usize = 2;
pub const MASK: usize = 3;

/// The size of LXMERT's answer table. Rarer answers are left out.
const MOST_ANSWERS: usize = 9500;

/// A text as the model reads it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Sentence {
    /// `[CLS]`, the flag, the pieces and `[SEP]`. A text that was cut has no `[SEP]`, so no false ending is learnt.
    pub tokens: Tokens,
    pub answer: Option<usize>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Tables {
    styles: Vec<String>,
    pieces: Vec<String>,
    answers: Vec<String>,
    /// The last two pieces of clean texts that end in a word like "on": "looks on" is whole and "sits on" is not.
    closings: BTreeSet<[String; 2]>,
    /// Pieces in the longest text.
    longest: usize,
}

/// Ids run over the special tokens, then one flag for each style, then the pieces.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Tables", into = "Tables")]
pub struct Vocabulary {
    tables: Tables,
    tokens: Vec<String>,
    splitter: Pieces,
    answer_ids: BTreeMap<String, usize>,
}

impl From<Tables> for Vocabulary {
    fn from(tables: Tables) -> Self {
        // Brackets are words of their own, so no text can spell a flag or a special token.
        let flags = tables.styles.iter().map(|style| format!("[CND {style}]"));
        let tokens: Vec<String> =
            SPECIAL.map(String::from).into_iter().chain(flags).chain(tables.pieces.clone()).collect();
        let answer_ids = tables.answers.iter().cloned().zip(0..).collect();
        Self { splitter: Pieces::new(&tokens), tokens, answer_ids, tables }
    }
}

impl From<Vocabulary> for Tables {
    fn from(vocabulary: Vocabulary) -> Self {
        vocabulary.tables
    }
}

impl Vocabulary {
    /// The pieces of `table` that the texts use, with all that `earlier` knows. A word that the table cannot
    /// spell becomes a piece itself. Only `clean` texts show how a text may end.
    pub fn build(table: &Pieces, clean: &[&Text], other: &[&Text], earlier: Option<&Self>) -> Self {
        let earlier = earlier.map(|earlier| earlier.tables.clone()).unwrap_or_default();
        let texts = || clean.iter().chain(other);
        let split = |text: &&Text| -> Vec<String> {
            let pieces = words(&text.text).into_iter().flat_map(|word| match table.split(&word) {
                pieces if pieces[0].value == UNKNOWN => vec![word],
                pieces => pieces.into_iter().map(|piece| piece.value).collect(),
            });
            pieces.collect()
        };
        let mut pieces = BTreeSet::from_iter(earlier.pieces);
        let is_special = |name: &str| name.len() > 2 && name.starts_with('[') && name.ends_with(']');
        pieces.extend(table.names().iter().filter(|name| table.keep_all && !is_special(name)).cloned());
        let (mut closings, mut longest) = (earlier.closings, earlier.longest);
        for (texts, is_clean) in [(clean, true), (other, false)] {
            for text in texts.chunks(1 << 14).flat_map(|chunk| chunk.par_iter().map(split).collect::<Vec<_>>()) {
                longest = longest.max(text.len());
                closings.extend(dangling_end(text.iter().map(String::as_str)).filter(|_| is_clean));
                pieces.extend(text);
            }
        }
        let styles: BTreeSet<String> = texts().map(|text| text.style.to_string()).chain(earlier.styles).collect();

        let mut counts: BTreeMap<String, usize> = earlier.answers.into_iter().map(|answer| (answer, 1)).collect();
        texts()
            .filter_map(|text| text.answer.as_ref())
            .for_each(|answer| *counts.entry(plain_answer(answer)).or_default() += 1);
        let mut answers: Vec<_> = counts.into_iter().collect();
        answers.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let answers = answers.into_iter().take(MOST_ANSWERS).map(|(answer, _)| answer).collect();
        Tables {
            styles: styles.into_iter().collect(),
            pieces: pieces.into_iter().collect(),
            answers,
            closings,
            longest,
        }
        .into()
    }

    /// Every token, by id.
    pub fn tokens(&self) -> &[String] {
        &self.tokens
    }

    pub fn styles(&self) -> &[String] {
        &self.tables.styles
    }

    pub fn answers(&self) -> &[String] {
        &self.tables.answers
    }

    pub fn answer(&self, answer: &str) -> Option<usize> {
        self.answer_ids.get(&plain_answer(answer)).copied()
    }

    pub fn flags(&self) -> std::ops::Range<usize> {
        SPECIAL.len()..self.first_piece()
    }

    /// Ids from here on are word pieces.
    pub fn first_piece(&self) -> usize {
        SPECIAL.len() + self.styles().len()
    }

    pub fn longest_text(&self) -> usize {
        self.tables.longest
    }

    pub fn flag(&self, style: &str) -> Result<usize> {
        match self.styles().iter().position(|known| known == style) {
            Some(index) => Ok(SPECIAL.len() + index),
            None => {
                Err(Error::Usage(format!("the model has no style {style}; it learnt: {}", self.styles().join(", "))))
            }
        }
    }

    pub fn encode(&self, text: &str, flag: impl Into<Option<usize>>, max_tokens: usize) -> Vec<usize> {
        let pieces = words(text).into_iter().flat_map(|word| match self.splitter.id(&word) {
            // Found directly, because WordPiece gives up on very long words.
            Some(id) => vec![id],
            None => self.splitter.split(&word).into_iter().map(|piece| piece.id as usize).collect(),
        });
        [CLS].into_iter().chain(flag.into()).chain(pieces).chain([SEP]).take(max_tokens).collect()
    }

    pub fn sentence(&self, text: &Text, max_tokens: usize) -> Result<Sentence> {
        let answer = text.answer.as_ref().and_then(|answer| self.answer(answer));
        Ok(Sentence { tokens: self.encode(&text.text, self.flag(&text.style)?, max_tokens).into(), answer })
    }

    pub fn decode(&self, pieces: &[usize]) -> String {
        let mut words: Vec<String> = Vec::new();
        for piece in pieces.iter().map(|&id| &self.tokens[id]) {
            match (piece.strip_prefix(CONTINUATION), words.last_mut()) {
                (Some(rest), Some(word)) => word.push_str(rest),
                _ => words.push(piece.clone()),
            }
        }
        spacing::join(&words)
    }

    pub fn continues_word(&self, id: usize) -> bool {
        self.tokens[id].starts_with(CONTINUATION)
    }

    /// Whether a text of these pieces has a word, and does not break off as in "a dog with a".
    pub fn may_end(&self, pieces: &[usize]) -> bool {
        let pieces = || pieces.iter().map(|&id| self.tokens[id].as_str());
        pieces().any(is_wordlike) && dangling_end(pieces()).is_none_or(|end| self.tables.closings.contains(&end))
    }
}

/// An answer as it is learnt and compared: "Green." is "green".
pub fn plain_answer(answer: &str) -> String {
    let answer = answer.trim();
    answer.strip_suffix('.').filter(|rest| !rest.is_empty()).unwrap_or(answer).to_lowercase()
}

pub fn is_wordlike(piece: &str) -> bool {
    !piece.chars().all(|character| character.is_ascii_punctuation())
}

/// The last two pieces before any closing punctuation, if the last is a word that rarely ends a sentence.
fn dangling_end<'a>(pieces: impl DoubleEndedIterator<Item = &'a str>) -> Option<[String; 2]> {
    let mut backwards = pieces.rev().skip_while(|piece| !is_wordlike(piece));
    let last = backwards.next().filter(|last| limn_metrics::is_bad_ending(last))?;
    Some([backwards.next().unwrap_or_default().to_owned(), last.to_owned()])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{seeded, text};

    fn round_trip(table: &Pieces, caption: &str) -> (Vocabulary, Vec<usize>) {
        let vocabulary = Vocabulary::build(table, &[&text(caption, "caption")], &[], None);
        let tokens = vocabulary.encode(caption, vocabulary.flag("caption").unwrap(), 1000);
        (vocabulary, tokens[2..tokens.len() - 1].to_vec())
    }

    fn table(pieces: &str) -> Pieces {
        Pieces::new(&pieces.split(' ').map(String::from).collect::<Vec<_>>())
    }

    #[test]
    fn only_the_pieces_in_use_are_kept() {
        let (vocabulary, pieces) = round_trip(&table("[UNK] cat dog ##s ##gy run"), "Dogs run");
        assert_eq!(vocabulary.tokens()[vocabulary.first_piece()..], ["##s", "dog", "run"]);
        assert_eq!(vocabulary.decode(&pieces), "dogs run");
    }

    #[test]
    fn ordinary_text_comes_back_as_written() {
        for caption in [
            "a man's t-shirt says \"go\" (twice), for $3.50!",
            "the dogs' toys aren't 100% red/blue.",
            "ein mädchen läuft über die straße.",
            "犬が公園で走っている。",
        ] {
            let (vocabulary, pieces) = round_trip(&Pieces::none(), caption);
            assert_eq!(vocabulary.decode(&pieces), caption);
        }
    }

    #[test]
    fn only_endings_seen_in_clean_text_may_dangle() {
        let (clean, noisy) = (text("a man looks on .", "caption"), text("a man sits on", "caption"));
        let vocabulary = Vocabulary::build(&Pieces::none(), &[&clean], &[&noisy], None);
        for (caption, expected) in
            [("a man", true), ("man looks on", true), ("man sits on .", false), ("on a", false), (".", false)]
        {
            let tokens = vocabulary.encode(caption, 0, 100);
            assert_eq!(vocabulary.may_end(&tokens[2..tokens.len() - 1]), expected, "{caption}");
        }
    }

    #[test]
    fn a_cut_text_has_no_end_token() {
        let (vocabulary, _) = round_trip(&Pieces::none(), "one two three");
        assert_eq!(vocabulary.encode("one two three", 4, 6).last(), Some(&SEP));
        assert!(!vocabulary.encode("one two three", 4, 5).contains(&SEP));
    }

    proptest! {
        #![proptest_config(seeded(128))]

        #[test]
        fn training_text_never_becomes_an_unknown_or_special_token(caption in "(\\PC|[ab #]|\\[SEP\\]|\\[CND caption\\]){0,40}") {
            let (vocabulary, pieces) = round_trip(&table("[UNK] a b ab ##a ##b ##ba"), &caption);
            prop_assert!(pieces.iter().all(|&id| id >= vocabulary.first_piece()));
        }
    }
}
