//! Replacing a file in one step.

use std::io::{BufWriter, Write};
use std::path::Path;

use atomic_write_file::AtomicWriteFile;

use crate::Error;

/// Writes and syncs `bytes` so that, even after a crash, `path` holds either its old content or all of the new.
///
/// The folder must exist. A new file gets ordinary permissions, and a replaced one keeps its own.
pub fn write_atomic(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    write_atomic_parts(path, [Ok(bytes)])
}

/// As [`write_atomic`], for content that is not in one piece. If a part cannot be had, nothing changes.
pub fn write_atomic_parts<E: From<Error>>(
    path: &Path,
    parts: impl IntoIterator<Item = Result<impl AsRef<[u8]>, E>>,
) -> Result<(), E> {
    let mut file = BufWriter::new(AtomicWriteFile::open(path).map_err(Error::writing(path))?);
    for part in parts {
        file.write_all(part?.as_ref()).map_err(Error::writing(path))?;
    }
    Ok(file.into_inner().map_err(Into::into).and_then(AtomicWriteFile::commit).map_err(Error::writing(path))?)
}
