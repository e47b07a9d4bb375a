//! Text to token ids and back.

mod spacing;
mod vocabulary;
mod wordpiece;

pub use vocabulary::{CLS, MASK, SEP, Sentence, Vocabulary, plain_answer};
pub use wordpiece::Pieces;
