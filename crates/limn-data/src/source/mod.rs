//! Streams of records. Each format is a module that makes an iterator, and [`Source::open`] picks among them.

mod detect;
mod folder;
mod lines;
mod manifest;
mod resolve;

use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::path::{self, Path};
use std::{fmt, iter};

use self::detect::TextFormat;
use self::lines::Lines;
use self::resolve::Resolver;
use crate::{Error, ImageRef, Record, Rejection};

/// The records of an image, a folder, a list of images or a manifest, read as they are asked for.
///
/// A bad item comes out as a [`Rejection`] and the stream goes on. Images are not opened, so a record's image may be
/// missing or damaged.
pub struct Source(Box<dyn Iterator<Item = Result<Record, Rejection>> + Send>);

impl Source {
    /// Opens `path` as whatever its content shows it to be.
    ///
    /// Relative image paths in a list or manifest resolve against `images` if it is given, and otherwise against the
    /// file's folder and then that folder's `images/`.
    pub fn open(path: &Path, images: Option<&Path>) -> Result<Self, Error> {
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
        if detect::has_image_extension(path) || detect::starts_like_image(&head) {
            let name = path.display().to_string();
            let path = path::absolute(path).map_err(Error::reading(path))?;
            return Ok(Self(Box::new(iter::once(Ok(Record::unlabelled(ImageRef { name, path }))))));
        }
        // Putting the head back, where a seek would do for a file, lets a pipe be a source too.
        Self::from_text(path, Cursor::new(head).chain(file), Resolver::new(path, images)?)
    }

    fn from_text(path: &Path, reader: impl Read + Send + 'static, resolver: Resolver) -> Result<Self, Error> {
        let mut lines = Lines::new(reader);
        let (format, first_lines) = detect::text_format(path, &mut lines, &resolver)?;
        let file = path.display().to_string();
        Ok(Self(Box::new(first_lines.into_iter().chain(lines).map(move |line| {
            let record = line.text().and_then(|text| match format {
                TextFormat::List => resolver.resolve(text).map(Record::unlabelled),
                TextFormat::Manifest => manifest::parse(text, &resolver),
            });
            record.map_err(|reason| Rejection { item: format!("{file}:{}", line.number), reason })
        }))))
    }
}

impl Iterator for Source {
    type Item = Result<Record, Rejection>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source").finish_non_exhaustive()
    }
}
