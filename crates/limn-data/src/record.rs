//! What every source yields: an image and its texts.

use std::borrow::Cow;
use std::path::PathBuf;
use std::{fmt, fs, io};

use serde::{Deserialize, Serialize, Serializer};

use crate::Rejection;
use crate::limits::{MAX_IMAGE_BYTES, image_too_large};
use crate::names::{URL_REMEDY, is_url};

/// The styles that a manifest's keys imply. A line's `style` key can name any other.
pub mod style {
    /// A sentence about the whole image.
    pub const CAPTION: &str = "caption";
    /// A phrase about one region.
    pub const DENSE: &str = "dense";
    /// A question about the image.
    pub const QUESTION: &str = "question";
    /// A sentence that is true or false of a pair of images.
    pub const STATEMENT: &str = "statement";
}

/// One line of a manifest or list, or one image of a folder. Several records may name the same image.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Record {
    /// The image, which may not exist.
    #[serde(flatten)]
    pub image: ImageRef,
    /// The right-hand image of a pair, as in NLVR2.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "name_only")]
    pub second_image: Option<Box<ImageRef>>,
    /// The line's `id`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<Id>,
    /// Captions, then region phrases, then the question. Empty for an unlabelled image.
    pub texts: Vec<Text>,
}

impl Record {
    /// An image with no text.
    pub fn unlabelled(image: ImageRef) -> Self {
        Self { image, second_image: None, id: None, texts: Vec::new() }
    }

    /// Its image, and the second if it has one.
    pub fn images(&self) -> impl Iterator<Item = &ImageRef> {
        [&self.image].into_iter().chain(self.second_image.as_deref())
    }
}

fn name_only<S: Serializer>(image: &Option<Box<ImageRef>>, serializer: S) -> Result<S::Ok, S::Error> {
    image.as_ref().map(|image| &image.name).serialize(serializer)
}

/// What a data set calls a record. It is shown without JSON's quotes, so that `7` and `"7"` look the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
#[allow(missing_docs, reason = "JSON's own types")]
pub enum Id {
    Number(serde_json::Number),
    Text(Box<str>),
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

/// A caption, region phrase or question.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Text {
    /// The words as written. Never blank.
    pub text: String,
    /// One of [`style`], or the user's own.
    pub style: Cow<'static, str>,
    /// A question's answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<String>,
    /// A region's x, y, width and height, in pixels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bounds: Option<[f32; 4]>,
    /// How an answer is marked, if not by equality with `answer`.
    #[serde(flatten)]
    pub grading: Option<Box<Grading>>,
}

impl Text {
    /// Words with no answer and no box.
    pub fn new(text: impl Into<String>, style: &str) -> Self {
        let usual = [style::CAPTION, style::DENSE, style::QUESTION].into_iter().find(|usual| *usual == style);
        let style = usual.map_or_else(|| style.to_owned().into(), Cow::Borrowed);
        Self { text: text.into(), style, answer: None, bounds: None, grading: None }
    }
}

/// What a benchmark's scorer knows of a question.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Grading {
    /// As in VQA.
    Votes {
        /// Each annotator's answer.
        #[serde(rename = "answers")]
        votes: Vec<String>,
        /// The group that it is reported in, such as `yes/no`.
        #[serde(rename = "answer_type", skip_serializing_if = "Option::is_none")]
        kind: Option<String>,
    },
    /// As in GQA.
    Gqa {
        /// Only balanced questions count towards accuracy.
        balanced: bool,
        /// Whether the answer is free, rather than one of two.
        open: Option<bool>,
        /// The ids of the questions whose answers follow from this one's.
        #[serde(skip)]
        entailed: Vec<String>,
    },
}

/// Where an image is.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ImageRef {
    /// The path as the user wrote it.
    #[serde(rename = "image")]
    pub name: String,
    /// The resolved, absolute path, with symbolic links left as they are. It may lead into an archive.
    #[serde(skip)]
    pub path: PathBuf,
}

impl ImageRef {
    /// The undecoded bytes of the image's own file. [`crate::ImageReader`] looks in archives too.
    pub fn read(&self) -> Result<Vec<u8>, Rejection> {
        let reject = |reason: String| Rejection::of_file(&self.path, reason);
        let unreadable = |cause: io::Error| match cause.kind() {
            _ if is_url(&self.name) => Rejection { item: self.name.clone(), reason: URL_REMEDY.into() },
            io::ErrorKind::NotFound => reject("the image file does not exist".into()),
            _ => reject(format!("cannot read the image: {cause}")),
        };
        let metadata = fs::metadata(&self.path).map_err(unreadable)?;
        // Reading a pipe or a device might never end.
        if !metadata.is_file() {
            return Err(reject("not a regular file".into()));
        }
        if metadata.len() > MAX_IMAGE_BYTES {
            return Err(reject(image_too_large()));
        }
        fs::read(&self.path).map_err(unreadable)
    }
}
