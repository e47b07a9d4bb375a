//! The images under a folder, with the captions in files beside them or in a Hugging Face `metadata` file; or, if it
//! has no image files, those in its shards.

use std::collections::{HashSet, VecDeque};
use std::path::{self, Path, PathBuf};
use std::{fs, io, iter};

use walkdir::{DirEntry, FilterEntry, WalkDir};

use super::{Item, Reading, Source, file, split};
use crate::archive::parquet::Parquet;
use crate::names::{has_extension, has_image_extension, is_hidden};
use crate::{ContentKey, Error, ImageRef, Record, Rejection, side_files};

const METADATA: [&str; 3] = ["metadata.jsonl", "metadata.csv", "metadata.parquet"];

pub(super) struct Folder {
    walk: FilterEntry<walkdir::IntoIter, fn(&DirEntry) -> bool>,
    root: PathBuf,
    as_written: PathBuf,
    reading: Reading,
    /// A metadata file or a shard.
    current: Option<Source>,
    /// The hashes of the paths that metadata files have named.
    listed: HashSet<ContentKey>,
    shards: VecDeque<PathBuf>,
    has_images: bool,
}

impl Folder {
    /// Walks `folder` depth first, each folder's entries in order of name.
    pub fn open(folder: &Path, reading: &Reading) -> Result<Source, Error> {
        fs::read_dir(folder).map_err(Error::reading(folder))?;
        let root = path::absolute(folder).map_err(Error::reading(folder))?;
        let is_visible: fn(&DirEntry) -> bool = |entry| entry.depth() == 0 || !is_hidden(entry.path());
        let walk = WalkDir::new(&root).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visible);
        let (reading, as_written) = (Reading { images: None, ..reading.clone() }, folder.to_owned());
        let (listed, shards) = Default::default();
        let mut folder = Self { walk, root, as_written, reading, current: None, listed, shards, has_images: false };
        let first = folder.next();
        let remark = folder.current.as_ref().and_then(|source| source.remark.clone());
        Ok(Source::new(first.into_iter().chain(folder), remark))
    }

    fn visit(&mut self, entry: DirEntry) -> Option<Item> {
        let written =
            self.as_written.join(entry.path().strip_prefix(&self.root).expect("the walk stays under its root"));
        if entry.file_type().is_dir() {
            self.current =
                METADATA.iter().map(|name| written.join(name)).find(|path| path.is_file()).map(|path| self.file(&path));
        } else if entry.file_type().is_file() && has_image_extension(&written) {
            self.has_images = true;
            let image = ImageRef { name: written.display().to_string(), path: entry.into_path() };
            return match side_files::read(&image.path) {
                Ok(texts) if texts.is_empty() && self.listed.contains(&key(&image.path)) => None,
                texts => Some(texts.map(|texts| Record { texts, ..Record::unlabelled(image) })),
            };
        } else if entry.file_type().is_file() && is_shard(&written) {
            self.shards.push_back(written);
        }
        None
    }

    /// One that cannot be opened is one rejection.
    fn file(&self, path: &Path) -> Source {
        match file::open(path, &self.reading, split::ALL) {
            Ok((source, _)) => source,
            Err(error) => Source::new(iter::once(Err(Rejection::of_file(path, error))), None),
        }
    }
}

impl Iterator for Folder {
    type Item = Item;

    fn next(&mut self) -> Option<Item> {
        loop {
            if let Some(item) = self.current.as_mut().and_then(Iterator::next) {
                // Shards come after the walk, which alone reads `listed`.
                let named = item.iter().filter(|record| record.image.path.is_file());
                self.listed.extend(named.map(|record| key(&record.image.path)));
                return Some(item);
            }
            self.current = None;
            let found = match self.walk.next() {
                Some(Ok(entry)) => self.visit(entry),
                Some(Err(error)) => lost_images(&error, &self.root).map(Err),
                // Beside image files, an archive is most likely a copy of them.
                None if self.has_images => return None,
                None => {
                    let shard = self.shards.pop_front()?;
                    self.current = (!is_index(&shard)).then(|| self.file(&shard));
                    None
                }
            };
            if found.is_some() {
                return found;
            }
        }
    }
}

fn key(path: &Path) -> ContentKey {
    ContentKey::of(path.components().collect::<PathBuf>().as_os_str().as_encoded_bytes())
}

fn is_shard(path: &Path) -> bool {
    has_extension(path, &["tar", "tgz", "parquet"])
        || (has_extension(path, &["gz"]) && has_extension(path.with_extension(""), &["tar"]))
}

/// img2dataset puts a Parquet file of captions and URLs beside each tar.
fn is_index(shard: &Path) -> bool {
    has_extension(shard, &["parquet"]) && Parquet::open(shard).is_ok_and(|file| file.bytes_column().is_none())
}

/// A rejection, if the error may have hidden an image. A link back to a parent, which is no I/O error, hides none.
fn lost_images(error: &walkdir::Error, root: &Path) -> Option<Rejection> {
    let cause = error.io_error()?;
    let path = error.path().unwrap_or(root);
    let is_broken_link_to_other_file =
        cause.kind() == io::ErrorKind::NotFound && !has_image_extension(path) && !is_shard(path);
    let is_harmless = is_broken_link_to_other_file || (path != root && is_hidden(path));
    (!is_harmless).then(|| Rejection::of_file(path, format!("cannot be read: {cause}")))
}
