//! Streams of records. Each format is a module that makes an iterator, and [`Source::open`] picks among them.

mod columns;
mod detect;
pub(crate) mod document;
mod fields;
mod file;
mod folder;
mod manifest;
mod parquet;
mod published;
mod resolve;
mod rows;
mod shard;
mod table;
mod webdataset;

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

pub use self::columns::Column;
pub use self::detect::is_image_file;
use self::folder::Folder;
pub(crate) use self::published::id_text;
pub use self::shard::Shard;
use crate::{Error, Record, Rejection};

/// How many lines decide a text file's format. More than one, so that a bad first line costs only itself.
const PROBED_LINES: usize = 32;

type Item = Result<Record, Rejection>;

/// The names of the parts of a file that holds a whole data set.
pub mod split {
    /// To learn from.
    pub const TRAIN: &str = "train";
    /// To validate on.
    pub const VALIDATION: &str = "val";
    /// To report on.
    pub const TEST: &str = "test";
    /// Every part.
    pub const ALL: &str = "all";
}

/// The records of an image, a folder or a data set file, read as they are asked for.
///
/// A bad item comes out as a [`Rejection`] and the stream goes on. Images are not opened, so a record's image may be
/// missing or damaged.
pub struct Source {
    items: Box<dyn Iterator<Item = Item> + Send>,
    /// A choice among its columns that the user should hear of.
    pub remark: Option<String>,
}

/// What the user says of the sources' layout.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// The folder that relative image paths resolve against. Without it, the file's folder and then its `images/`.
    pub images: Option<PathBuf>,
    /// Used in every source that has them, ahead of the usual names.
    pub columns: Vec<Column>,
    /// Only this share of each source is read.
    pub shard: Option<Shard>,
}

impl Source {
    fn new(items: impl Iterator<Item = Item> + Send + 'static, remark: Option<String>) -> Self {
        Self { items: Box::new(items), remark }
    }

    /// Opens `path` as whatever its content shows it to be. `images` is as in [`Reading`].
    pub fn open(path: &Path, images: Option<&Path>) -> Result<Self, Error> {
        Self::open_split(path, &Reading { images: images.map(Path::to_owned), ..Reading::default() }, split::ALL)
    }

    /// As [`Self::open`]. Of a file that holds several splits, only `usual` is read, or the one that the path names
    /// as in `dataset.json#val`.
    pub fn open_split(path: &Path, reading: &Reading, usual: &str) -> Result<Self, Error> {
        let (Self { items, remark }, shard) = (Self::open_whole(path, reading, usual)?, reading.shard);
        Ok(Self::new(items.filter(move |item| shard.is_none_or(|shard| shard.has(item))), remark))
    }

    fn open_whole(path: &Path, reading: &Reading, usual: &str) -> Result<Self, Error> {
        let (path, named) = Self::file_and_split(path);
        let metadata = fs::metadata(path).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => Error::MissingSource { path: path.to_owned() },
            _ => Error::reading(path)(cause),
        })?;
        if metadata.is_dir() {
            return Folder::open(path, reading);
        }
        let (source, splits) = file::open(path, reading, named.unwrap_or(usual))?;
        let refuse = |problem: String| Err(Error::Layout { path: path.to_owned(), problem });
        match named.unwrap_or(usual) {
            wanted if wanted == split::ALL || splits.iter().any(|own| published::is_in(own, wanted)) => Ok(source),
            _ if splits.is_empty() && named.is_none() => Ok(source),
            _ if splits.is_empty() => refuse("it has no splits to choose from".into()),
            wanted => refuse(format!(
                "it has no {wanted} split; end its path with one of #{} or #all",
                Vec::from_iter(splits).join(", #")
            )),
        }
    }

    /// The file that a source's path means, and the split that the path names after a `#`.
    pub fn file_and_split(path: &Path) -> (&Path, Option<&str>) {
        match path.to_str().and_then(|path| path.rsplit_once('#')) {
            Some((file, split)) if !path.exists() && Path::new(file).is_file() => (Path::new(file), Some(split)),
            _ => (path, None),
        }
    }
}

impl Iterator for Source {
    type Item = Item;

    fn next(&mut self) -> Option<Self::Item> {
        let mut item = self.items.next()?;
        // Callers hold millions of these.
        if let Ok(Record { image, texts, .. }) = &mut item {
            texts.shrink_to_fit();
            image.name.shrink_to_fit();
            image.path.shrink_to_fit();
        }
        Some(item)
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source").finish_non_exhaustive()
    }
}
