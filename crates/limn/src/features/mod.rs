//! From pictures to cached region features.

mod bank;
mod extractor;
mod layout;
mod sketch;

pub use bank::FeatureBank;
pub use extractor::{Extractor, ExtractorSpec, LoadedExtractor};
pub use layout::Layout;
