//! Captions in files beside their images, one a line, as img2dataset and kohya's scripts write them.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::limits::within_text_limit;
use crate::lines::Lines;
use crate::{Error, Rejection, Text, archive, style, write_atomic};

pub(crate) const EXTENSIONS: [&str; 2] = ["txt", "caption"];

/// The files that have the image's stem and a caption file's extension, in either case.
pub fn find(image: &Path) -> Vec<PathBuf> {
    let spellings = |extension: &str| [extension.into(), extension.to_uppercase()].map(|own| image.with_extension(own));
    EXTENSIONS
        .into_iter()
        .filter_map(|extension| spellings(extension).into_iter().find(|path| path.is_file()))
        .collect()
}

/// Whether anything is written in them.
pub fn has_caption(image: &Path) -> bool {
    !read(image).is_ok_and(|texts| texts.is_empty())
}

pub(crate) fn read(image: &Path) -> Result<Vec<Text>, Rejection> {
    let mut texts = Vec::new();
    for path in find(image) {
        let read = File::open(&path).map_err(|cause| cause.to_string()).and_then(parse);
        texts.extend(read.map_err(|reason| Rejection::of_file(&path, reason))?);
    }
    Ok(texts)
}

pub(crate) fn parse(file: impl Read) -> Result<Vec<Text>, String> {
    Lines::new(file).map(|line| Ok(Text::new(within_text_limit(line.text()?, "caption")?, style::CAPTION))).collect()
}

/// An image inside an archive has no place for a file beside it.
pub fn expect_room(image: &Path) -> Result<(), Error> {
    archive::split(image).map_or(Ok(()), |(archive, _)| {
        let problem = "its images can have no files beside them; choose another --format".into();
        Err(Error::Layout { path: archive.to_owned(), problem })
    })
}

/// Replaces what the image's files hold, or makes a `.txt`. A line break in a caption becomes a space.
pub fn write(image: &Path, captions: &[String]) -> Result<(), Error> {
    let text: String = captions.iter().map(|caption| caption.replace(['\r', '\n'], " ") + "\n").collect();
    let mut paths = find(image);
    paths.extend((paths.is_empty() && !text.is_empty()).then(|| image.with_extension(EXTENSIONS[0])));
    paths.iter().try_for_each(|path| write_atomic(path, text.as_bytes()))
}
