//! The images of a tar or of one Parquet row group, ready to be read in any order.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::parquet::{self, Parquet};
use super::tar::{self, Member};
use crate::limits::{MAX_IMAGE_BYTES, image_too_large};
use crate::names::has_image_extension;

pub(super) struct Unpacked {
    archive: PathBuf,
    /// Of a Parquet file.
    rows: Option<Range<u64>>,
    /// The tar itself, or a scratch file.
    file: Mutex<Option<File>>,
    /// Each image's offset and size in `file`.
    places: HashMap<PathBuf, (u64, u64)>,
    /// Why the archive was not read to its end. The images before that point are still good.
    fault: Option<String>,
}

impl Unpacked {
    /// The part of `archive` that would hold `member`.
    pub fn new(archive: &Path, member: &Path, scratch: &Path) -> Self {
        let mut unpacked =
            Self { archive: archive.into(), rows: None, file: None.into(), places: HashMap::new(), fault: None };
        let read = match row_of(member) {
            Some(row) => unpacked.add_row_group(row, scratch),
            None => unpacked.add_tar(scratch),
        };
        Self { fault: read.err().map(|cause| format!("cannot read it from its archive: {cause}")), ..unpacked }
    }

    pub fn covers(&self, archive: &Path, member: &Path) -> bool {
        let row = row_of(member);
        self.archive == archive
            && self.rows.as_ref().map_or(row.is_none(), |rows| row.is_some_and(|row| rows.contains(&row)))
    }

    pub fn read(&self, member: &Path) -> Result<Vec<u8>, String> {
        let absent = || self.fault.clone().unwrap_or_else(|| "its archive has no such image".into());
        let &(offset, size) = self.places.get(member).ok_or_else(absent)?;
        if size > MAX_IMAGE_BYTES {
            return Err(image_too_large());
        }
        let (file, mut bytes) = (self.file.lock().expect("reading does not panic"), vec![0; size as usize]);
        let mut file = file.as_ref().ok_or_else(absent)?;
        let read = file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(&mut bytes));
        read.map(|()| bytes).map_err(|cause| format!("cannot read the image: {cause}"))
    }

    fn add_tar(&mut self, scratch: &Path) -> io::Result<()> {
        tar::walk(&self.archive.clone(), |Member { name, size, offset, bytes }| {
            let Some(bytes) = bytes.filter(|_| has_image_extension(&name) && !self.places.contains_key(&name)) else {
                return Ok(());
            };
            let offset = match offset {
                Some(offset) => self.file(|archive| File::open(archive)).map(|_| offset)?,
                None if size > MAX_IMAGE_BYTES => 0,
                None => self.copy(bytes, scratch)?,
            };
            self.places.insert(name, (offset, size));
            Ok(())
        })
    }

    fn add_row_group(&mut self, row: u64, scratch: &Path) -> io::Result<()> {
        self.rows = Some(row..row.saturating_add(1));
        let (group, rows) = Parquet::open_around(&self.archive, row).map_err(io::Error::other)?;
        self.rows = Some(rows.clone());
        let names = group.names();
        for (number, row) in rows.zip(group.rows(&Vec::from_iter(names.iter().map(String::as_str)))) {
            for (column, cell) in row.map_err(io::Error::other)? {
                if let Some(mut bytes) = parquet::bytes_in(&cell) {
                    let size = bytes.len() as u64;
                    let offset = self.copy(&mut bytes, scratch)?;
                    self.places.insert(parquet::member_name(&column, number), (offset, size));
                }
            }
        }
        Ok(())
    }

    fn file(&mut self, open: impl FnOnce(&Path) -> io::Result<File>) -> io::Result<&mut File> {
        match self.file.get_mut().expect("reading does not panic") {
            Some(file) => Ok(file),
            empty => Ok(empty.insert(open(&self.archive)?)),
        }
    }

    /// Returns the offset of the copy.
    fn copy(&mut self, bytes: &mut dyn Read, scratch: &Path) -> io::Result<u64> {
        let file = self.file(|_| fs::create_dir_all(scratch).and_then(|()| tempfile::tempfile_in(scratch)))?;
        let offset = file.stream_position()?;
        io::copy(bytes, file).map(|_| offset)
    }
}

/// An image in a tar ends in its extension, so a number is a Parquet row's.
fn row_of(member: &Path) -> Option<u64> {
    member.file_name()?.to_str()?.parse().ok()
}
