//! Data set files, images and the feature store of limn.
//!
//! A [`Source`] streams [`Record`]s, [`decode`] turns an image's bytes into a [`Picture`], and a [`FeatureStore`] keeps
//! what was computed from each image under its [`ContentKey`]. A fault that stops the job is an [`Error`]; one bad item
//! is a [`Rejection`], which the caller skips and counts. Nothing here prints or knows of tensors.

#![warn(missing_docs)]

mod atomic;
mod decode;
mod detections;
mod error;
mod key;
pub mod limits;
mod picture;
mod record;
pub mod scenes;
mod source;
mod store;
mod submission;

pub use atomic::{write_atomic, write_atomic_parts};
pub use decode::decode;
pub use detections::{Detections, Labels};
pub use error::{Error, Rejection};
pub use key::ContentKey;
pub use picture::Picture;
pub use record::{Grading, ImageRef, Record, Text, style};
pub use source::{Source, id_text, split};
pub use store::{FeatureStore, default_cache_dir};
pub use submission::{Benchmark, Entries};
