//! The images under a folder, with the captions in files beside them.

use std::path::{self, Path};
use std::{fs, io};

use walkdir::WalkDir;

use super::detect::has_image_extension;
use super::fields::words;
use super::lines::Lines;
use crate::{Error, ImageRef, Record, Rejection, Text, style};

/// Walks `folder` depth first, each folder's entries in order of name.
pub(super) fn records(folder: &Path) -> Result<impl Iterator<Item = Result<Record, Rejection>> + Send + use<>, Error> {
    fs::read_dir(folder).map_err(Error::reading(folder))?;
    let root = path::absolute(folder).map_err(Error::reading(folder))?;
    let as_written = folder.to_owned();
    let walk = WalkDir::new(&root).follow_links(true).sort_by_file_name().into_iter();
    let visible = walk.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.path()));
    Ok(visible.filter_map(move |entry| match entry {
        Ok(entry) if entry.file_type().is_file() && has_image_extension(entry.path()) => {
            let inside = entry.path().strip_prefix(&root).expect("the walk stays under its root");
            let name = as_written.join(inside).display().to_string();
            let texts = side_captions(entry.path());
            Some(texts.map(|texts| Record { texts, ..Record::unlabelled(ImageRef { name, path: entry.into_path() }) }))
        }
        Ok(_) => None,
        Err(error) => lost_images(&error, &root).map(Err),
    }))
}

/// Each line of the `.txt` and `.caption` files with the image's stem, as img2dataset and kohya's scripts write them.
fn side_captions(image: &Path) -> Result<Vec<Text>, Rejection> {
    let mut texts = Vec::new();
    for path in ["txt", "caption"].map(|extension| image.with_extension(extension)).iter().filter(|path| path.is_file())
    {
        for line in Lines::new(fs::File::open(path).map_err(|cause| Rejection::of_file(path, cause))?) {
            let text = line.text().and_then(|text| words(&text.into(), "caption"));
            texts.extend(
                text.map_err(|reason| Rejection::of_file(path, reason))?.map(|text| Text::new(text, style::CAPTION)),
            );
        }
    }
    Ok(texts)
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// A rejection, if the error may have hidden an image. A link back to a parent, which is no I/O error, hides none.
fn lost_images(error: &walkdir::Error, root: &Path) -> Option<Rejection> {
    let cause = error.io_error()?;
    let path = error.path().unwrap_or(root);
    let is_broken_link_to_other_file = cause.kind() == io::ErrorKind::NotFound && !has_image_extension(path);
    let is_harmless = is_broken_link_to_other_file || (path != root && is_hidden(path));
    (!is_harmless).then(|| Rejection::of_file(path, format!("cannot be read: {cause}")))
}
