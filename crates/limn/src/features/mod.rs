//! From pictures to cached region features, and from texts to cached vectors.

mod bank;
mod cache;
mod extractor;
mod imported;
mod layout;
mod look;
mod network;
mod sketch;
mod text_vectors;

pub use bank::FeatureBank;
pub use extractor::{Extractor, ExtractorSpec, Settings};
pub use layout::{Detection, Layout, Regions};
pub use look::{Look, LookIndex};
pub use network::Network;
pub use text_vectors::{TextModel, TextVectors};
