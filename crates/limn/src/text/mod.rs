//! Text to token ids and back.

mod chat;
mod spacing;
mod vocabulary;
mod wordpiece;

pub use chat::Chat;
pub use vocabulary::{CLS, MASK, SEP, Sentence, Vocabulary, is_wordlike, plain_answer};
pub use wordpiece::Pieces;
