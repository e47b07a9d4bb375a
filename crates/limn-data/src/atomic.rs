//! Replacing a file in one step.

use std::io::Write;
use std::path::Path;

use atomic_write_file::AtomicWriteFile;

use crate::Error;

/// Writes and syncs `bytes` so that, even after a crash, `path` holds either its old content or all of the new.
///
/// The folder must exist. A new file gets ordinary permissions, and a replaced one keeps its own.
pub fn write_atomic(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    write_atomic_parts(path, [bytes])
}

/// As [`write_atomic`], for content that is not in one piece.
pub fn write_atomic_parts<'a>(path: &Path, parts: impl IntoIterator<Item = &'a [u8]>) -> Result<(), Error> {
    let mut file = AtomicWriteFile::open(path).map_err(Error::writing(path))?;
    parts
        .into_iter()
        .try_for_each(|part| file.write_all(part))
        .and_then(|()| file.commit())
        .map_err(Error::writing(path))
}
