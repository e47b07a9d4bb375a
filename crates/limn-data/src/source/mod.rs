//! Streams of records. Each format is a module that makes an iterator, and [`Source::open`] picks among them.

mod detect;
pub(crate) mod document;
mod fields;
mod folder;
pub(crate) mod lines;
mod manifest;
mod published;
mod resolve;

use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::path::{self, Path};
use std::{fmt, iter};

use self::detect::TextFormat;
use self::lines::Lines;
pub use self::published::id_text;
use self::published::nlvr2;
use self::resolve::Resolver;
use crate::{Error, ImageRef, Record, Rejection, Text, style};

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
pub struct Source(Box<dyn Iterator<Item = Item> + Send>);

impl Source {
    /// Opens `path` as whatever its content shows it to be.
    ///
    /// Relative image paths in a data set file resolve against `images` if it is given, and otherwise against the
    /// file's folder and then that folder's `images/`.
    pub fn open(path: &Path, images: Option<&Path>) -> Result<Self, Error> {
        Self::open_split(path, images, split::ALL)
    }

    /// As [`Self::open`]. Of a file that holds several splits, only `usual` is read, or the one that the path names
    /// as in `dataset.json#val`.
    pub fn open_split(path: &Path, images: Option<&Path>, usual: &str) -> Result<Self, Error> {
        let (path, named) = Self::file_and_split(path);
        let metadata = fs::metadata(path).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => Error::MissingSource { path: path.to_owned() },
            _ => Error::reading(path)(cause),
        })?;
        if metadata.is_dir() {
            return Ok(Self(Box::new(folder::records(path)?)));
        }

        let mut file = File::open(path).map_err(Error::reading(path))?;
        let mut head = Vec::new();
        file.by_ref().take(detect::HEAD_BYTES).read_to_end(&mut head).map_err(Error::reading(path))?;
        let refuse = |problem: String| Err(Error::Layout { path: path.to_owned(), problem });
        if detect::has_image_extension(path) || detect::starts_like_image(&head) {
            let name = path.display().to_string();
            let path = path::absolute(path).map_err(Error::reading(path))?;
            return Ok(Self(Box::new(iter::once(Ok(Record::unlabelled(ImageRef { name, path }))))));
        }
        // Putting the head back, where a seek would do for a file, lets a pipe be a source too.
        let (mut lines, resolver) = (Lines::new(Cursor::new(head).chain(file)), Resolver::new(path, images)?);
        let (format, first_lines) = detect::text_format(path, &mut lines, &resolver)?;
        let (source, splits) = match format {
            Some(format) => (Self::from_lines(path, format, first_lines.into_iter().chain(lines), resolver), [].into()),
            None if !metadata.is_file() => return refuse("a JSON document must be a file, not a pipe".into()),
            None => {
                let (items, splits) = published::read(path, &resolver, named.unwrap_or(usual))?;
                (Self(Box::new(items.into_iter())), splits)
            }
        };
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

    fn from_lines(
        path: &Path,
        format: TextFormat,
        lines: impl Iterator<Item = lines::Line> + Send + 'static,
        resolver: Resolver,
    ) -> Self {
        let file = path.display().to_string();
        Self(Box::new(lines.map(move |line| {
            let record = line.text().and_then(|text| match format {
                TextFormat::List => resolver.resolve(text).map(Record::unlabelled),
                TextFormat::Manifest => manifest::record(&manifest::parse_json(text)?, &resolver),
                TextFormat::Nlvr2 => nlvr2::record(&manifest::parse_json(text)?, &resolver),
                TextFormat::CaptionThenImage => caption_then_image(text, &resolver),
            });
            record.map_err(|reason| Rejection { item: format!("{file}:{}", line.number), reason })
        })))
    }
}

/// A row of Conceptual Captions. Quotes are part of the caption.
fn caption_then_image(row: &str, resolver: &Resolver) -> Result<Record, String> {
    let (caption, image) = row.rsplit_once('\t').ok_or("expected a caption, a tab and an image")?;
    let caption = fields::words(&caption.into(), "caption")?.map(|text| Text::new(text, style::CAPTION));
    Ok(Record { texts: Vec::from_iter(caption), ..Record::unlabelled(resolver.resolve(image.trim())?) })
}

impl Iterator for Source {
    type Item = Item;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source").finish_non_exhaustive()
    }
}
