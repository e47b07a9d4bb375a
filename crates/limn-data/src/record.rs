//! What every source yields: an image and its texts.

use std::path::PathBuf;
use std::{fs, io};

use serde::Serialize;

use crate::Rejection;
use crate::limits::MAX_IMAGE_BYTES;

/// The styles that a manifest's keys imply. A line's `style` key can name any other.
pub mod style {
    /// A sentence about the whole image.
    pub const CAPTION: &str = "caption";
    /// A phrase about one region.
    pub const DENSE: &str = "dense";
    /// A question about the image.
    pub const QUESTION: &str = "question";
}

/// One line of a manifest or list, or one image of a folder. Several records may name the same image.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Record {
    /// The image, which may not exist.
    #[serde(flatten)]
    pub image: ImageRef,
    /// The line's `id`: a string or a number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<serde_json::Value>,
    /// Captions, then region phrases, then the question. Empty for an unlabelled image.
    pub texts: Vec<Text>,
}

impl Record {
    pub(crate) fn unlabelled(image: ImageRef) -> Self {
        Self { image, id: None, texts: Vec::new() }
    }
}

/// A caption, region phrase or question.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Text {
    /// The words as written. Never blank.
    pub text: String,
    /// One of [`style`], or the user's own.
    pub style: String,
    /// A question's answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<String>,
    /// A region's x, y, width and height, in pixels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bounds: Option<[f32; 4]>,
}

/// Where an image is.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ImageRef {
    /// The path as the user wrote it.
    #[serde(rename = "image")]
    pub name: String,
    /// The resolved, absolute path, with symbolic links left as they are.
    #[serde(skip)]
    pub path: PathBuf,
}

impl ImageRef {
    /// The image's undecoded bytes.
    pub fn read(&self) -> Result<Vec<u8>, Rejection> {
        let reject = |reason: String| Rejection::of_file(&self.path, reason);
        let unreadable = |cause: io::Error| match cause.kind() {
            io::ErrorKind::NotFound => reject("the image file does not exist".into()),
            _ => reject(format!("cannot read the image: {cause}")),
        };
        let metadata = fs::metadata(&self.path).map_err(unreadable)?;
        // Reading a pipe or a device might never end.
        if !metadata.is_file() {
            return Err(reject("not a regular file".into()));
        }
        if metadata.len() > MAX_IMAGE_BYTES {
            return Err(reject(format!("the file is larger than the limit of {} MiB", MAX_IMAGE_BYTES >> 20)));
        }
        fs::read(&self.path).map_err(unreadable)
    }
}
