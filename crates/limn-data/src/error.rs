//! The two ways input can be wrong: as a whole, or in one item.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::ContentKey;

/// A fault that stops the job. Each message says where it is and what to do about it.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say what each variant and field means")]
pub enum Error {
    #[error("cannot read {path}: {cause}; check the path and its permissions")]
    Read { path: PathBuf, cause: io::Error },

    #[error("cannot write {path}: {cause}; check that the folder exists, is writable and has room")]
    Write { path: PathBuf, cause: io::Error },

    #[error("{path} does not exist; give an image, a folder, a list of images or a data set file")]
    MissingSource { path: PathBuf },

    #[error("{path} is not a folder; give the folder that the image paths are relative to")]
    MissingImageFolder { path: PathBuf },

    #[error(
        "{path}:{line}: {problem}. A source is an image, a folder, a list of images, a tar, \
         or a CSV, JSON or Parquet file of images and captions"
    )]
    UnknownSource { path: PathBuf, line: usize, problem: String },

    #[error("{path}: {problem}")]
    Layout { path: PathBuf, problem: String },

    #[error("this system has no cache folder; set LIMN_CACHE to a folder for the features")]
    NoCacheDir,

    #[error(
        "the feature cache {path} has format {found}, newer than this limn's {supported}; \
         upgrade limn or set LIMN_CACHE to another folder"
    )]
    NewerStore { path: PathBuf, found: u32, supported: u32 },

    #[error("the feature cache {path} cannot be used: {problem}; delete that folder to have it computed again")]
    UnusableStore { path: PathBuf, problem: String },

    #[error("the feature cache {path} has no intact item {key}; run the command again to compute it")]
    MissingFeatures { path: PathBuf, key: ContentKey },

    #[error(
        "cannot add item {key} to the feature cache {path}: its value {value} is not a finite 16-bit float \
         (at most 65504 in size); check the extractor's weights and precision"
    )]
    UnstorableValue { path: PathBuf, key: ContentKey, value: f32 },
}

impl Error {
    pub(crate) fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Read { path: path.to_owned(), cause }
    }

    pub(crate) fn writing(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Write { path: path.to_owned(), cause }
    }
}

/// One bad item, which is skipped and counted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rejection {
    /// Which item: a line such as `train.jsonl:12`, or an image's path.
    pub item: String,
    /// What is wrong with it.
    pub reason: String,
}

impl Rejection {
    pub(crate) fn of_file(path: &Path, reason: impl ToString) -> Self {
        Self { item: path.display().to_string(), reason: reason.to_string() }
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.item, self.reason)
    }
}

impl std::error::Error for Rejection {}
