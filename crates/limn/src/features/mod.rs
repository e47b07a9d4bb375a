//! From pictures to cached region features, and from texts to cached vectors.

mod bank;
mod extractor;
mod layout;
mod sketch;
mod text_vectors;

pub use bank::FeatureBank;
pub use extractor::{Extractor, ExtractorSpec, LoadedExtractor, SKETCH};
pub use layout::Layout;
pub use text_vectors::{TextModel, TextVectors};
