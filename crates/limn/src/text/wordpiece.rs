//! Splitting text into words, and words into BERT's pieces.

use std::path::Path;

use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::{Model, Normalizer, OffsetReferential, OffsetType, PreTokenizedString, PreTokenizer, Token};

use crate::error::{Error, InFile, Result};

pub const UNKNOWN: &str = "[UNK]";
/// Marks a piece that continues a word.
pub const CONTINUATION: &str = "##";

/// Lower-cased words and single punctuation marks. Unlike BERT it keeps accents, which captions must be able to show.
pub fn words(text: &str) -> Vec<String> {
    let mut text = PreTokenizedString::from(text);
    let normalizer = BertNormalizer::new(true, true, Some(false), true);
    text.normalize(|text| normalizer.normalize(text))
        .and_then(|()| BertPreTokenizer.pre_tokenize(&mut text))
        .expect("BERT's splitting takes any text");
    text.get_splits(OffsetReferential::Normalized, OffsetType::None)
        .into_iter()
        .map(|(word, ..)| word.to_owned())
        .collect()
}

/// A WordPiece table, numbered in the order given.
#[derive(Clone)]
pub struct Pieces {
    model: WordPiece,
    names: Vec<String>,
    /// A vocabulary takes all of them, not only those that its texts use.
    pub keep_all: bool,
}

impl Pieces {
    /// `pieces` must include [`UNKNOWN`].
    pub(super) fn new(pieces: &[String]) -> Self {
        let ids = pieces.iter().cloned().zip(0..).collect::<ahash::AHashMap<_, _>>();
        Self {
            model: WordPiece::builder().vocab(ids).build().expect("no file is read"),
            names: pieces.to_vec(),
            keep_all: false,
        }
    }

    /// A table without pieces, which leaves every word whole.
    pub fn none() -> Self {
        Self::new(&[UNKNOWN.to_owned()])
    }

    /// Reads a `vocab.txt`.
    pub fn read(path: &Path) -> Result<Self> {
        let pieces: Vec<String> = std::fs::read_to_string(path).in_file(path)?.lines().map(String::from).collect();
        if !pieces.iter().any(|piece| piece == UNKNOWN) {
            return Err(Error::file(path, format!("it is not a WordPiece vocabulary: {UNKNOWN} is missing")));
        }
        Ok(Self::new(&pieces))
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub(super) fn id(&self, piece: &str) -> Option<usize> {
        self.model.token_to_id(piece).map(|id| id as usize)
    }

    /// The longest pieces that spell `word`, or just [`UNKNOWN`].
    pub(super) fn split(&self, word: &str) -> Vec<Token> {
        self.model.tokenize(word).expect("the table has the unknown piece")
    }
}
