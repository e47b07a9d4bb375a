//! Text to token ids and back.

mod spacing;
mod vocabulary;
mod wordpiece;

pub use vocabulary::{CLS, MASK, SEP, Sentence, Vocabulary};
pub use wordpiece::Pieces;
