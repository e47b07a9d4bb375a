//! Data set files, images and the feature store of limn.
//!
//! A [`Source`] streams [`Record`]s, [`decode`] turns an image's bytes into a [`Picture`], and a [`FeatureStore`] keeps
//! what was computed from each image under its [`ContentKey`]. A fault that stops the job is an [`Error`]; one bad item
//! is a [`Rejection`], which the caller skips and counts. Nothing here prints or knows of tensors.

#![warn(missing_docs)]

mod archive;
mod atomic;
mod decode;
mod detections;
mod error;
mod export;
mod key;
pub mod limits;
mod lines;
mod names;
mod panics;
mod picture;
mod record;
pub mod scenes;
pub mod side_files;
mod source;
mod spreadsheet;
mod store;
mod streams;
mod submission;

pub use archive::ImageReader;
pub use atomic::{write_atomic, write_atomic_parts};
pub use decode::decode;
pub use detections::{Detections, Labels};
pub use error::{Error, Rejection};
pub use export::Export;
pub use key::ContentKey;
pub use picture::Picture;
pub use record::{Grading, Id, ImageRef, Record, Text, style};
pub use source::{Column, Reading, Shard, Source, is_image_file, split};
pub use store::{FeatureStore, default_cache_dir};
pub use submission::{Benchmark, Entries};
