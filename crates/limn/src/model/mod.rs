//! The small model that limn trains.

mod captioner;
mod heads;
mod statistics;
mod storage;
mod ucm;

pub use captioner::Model;
pub use heads::Heads;
pub use ucm::{Architecture, EncodedImages, ImageMemory, Prompt, TextRows};
