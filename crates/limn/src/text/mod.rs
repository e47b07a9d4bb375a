//! Text to token ids and back.

mod chat;
mod spacing;
mod tokens;
mod vocabulary;
mod wordpiece;

pub use chat::Chat;
pub use tokens::Tokens;
pub use vocabulary::{CLS, MASK, SEP, Sentence, Vocabulary, is_wordlike, plain_answer};
pub use wordpiece::Pieces;
