//! The files in a tar, gzipped or not. Nothing is ever unpacked under its own name.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use tar::{Archive, Entries};

use crate::limits::MAX_LINE_BYTES;
use crate::names::is_hidden;
use crate::streams::{Metered, unzipped};

pub(crate) struct Member<'a> {
    /// Relative, with no `..`.
    pub name: PathBuf,
    pub size: u64,
    /// Where its bytes start in the tar's own file, unless that is gzipped.
    pub offset: Option<u64>,
    /// `None` for a link or any other entry that holds no bytes of its own.
    pub bytes: Option<&'a mut dyn Read>,
}

pub(crate) fn starts_like_one(head: &[u8]) -> bool {
    head.get(257..263).is_some_and(|magic| magic == b"ustar\0" || magic == b"ustar ") && head[..257].contains(&0)
}

/// Gives `each` every member that is neither hidden nor a folder, in order.
pub(crate) fn walk(path: &Path, each: impl FnMut(Member) -> io::Result<()>) -> io::Result<()> {
    let left = &Cell::new(MAX_LINE_BYTES as u64);
    match unzipped(File::open(path)?)? {
        (reader, true) => visit(Archive::new(Metered { reader, left }).entries()?, left, None, each),
        _ => {
            let reader = File::open(path)?;
            let length = reader.metadata()?.len();
            visit(Archive::new(Metered { reader, left }).entries_with_seek()?, left, Some(length), each)
        }
    }
}

fn visit(
    entries: Entries<impl Read>,
    left: &Cell<u64>,
    file_length: Option<u64>,
    mut each: impl FnMut(Member) -> io::Result<()>,
) -> io::Result<()> {
    for entry in entries {
        let mut entry = entry?;
        let (size, offset, kind) = (entry.size(), entry.raw_file_position(), entry.header().entry_type());
        left.set(size.saturating_add(MAX_LINE_BYTES as u64));
        // A seek past the end succeeds, and would pass for the end of a whole tar.
        if file_length.is_some_and(|length| offset.saturating_add(size) > length) && kind.is_file() {
            return Err(io::Error::other("it is cut short"));
        }
        let name: PathBuf = entry.path()?.components().filter(|part| matches!(part, Component::Normal(_))).collect();
        if !kind.is_dir() && !name.ancestors().any(is_hidden) {
            let bytes = kind.is_file().then_some(&mut entry as &mut dyn Read);
            each(Member { name, size, offset: file_length.map(|_| offset), bytes })?;
        }
    }
    Ok(())
}
