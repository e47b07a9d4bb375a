//! A file of JSON lines that one server keeps. A change is on disk before it is acknowledged.

use std::fs::{File, TryLockError};
use std::path::PathBuf;

use limn::files::{read_lines, write_lines};
use limn::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub struct Ledger<T> {
    pub path: PathBuf,
    lines: Vec<T>,
    _lock: File,
}

impl<T: Serialize + DeserializeOwned> Ledger<T> {
    /// Takes up the file at `path`, which must have a line that `continues` each of `fresh`; or else starts from those.
    pub fn open(path: PathBuf, fresh: Vec<T>, continues: impl Fn(&T, &T) -> bool) -> Result<Self> {
        // The file itself is replaced by every change, and its lock would go with it.
        let lock_path = path.with_file_name(format!(".{}.lock", path.file_name().unwrap_or_default().display()));
        let lock = File::create(&lock_path).map_err(|error| Error::file(&path, error))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::file(&path, "another limn is writing to it"),
            TryLockError::Error(error) => Error::file(&lock_path, error),
        })?;
        if !path.exists() {
            return write_lines(&path, &fresh).map(|()| Self { path, lines: fresh, _lock: lock });
        }
        let is_same_work = |lines: &Vec<T>| {
            lines.len() == fresh.len() && lines.iter().zip(&fresh).all(|(old, new)| continues(old, new))
        };
        match read_lines(&path).ok().filter(is_same_work) {
            Some(lines) => Ok(Self { path, lines, _lock: lock }),
            None => {
                Err(Error::file(&path, "it exists, and is not earlier work on the same captions; choose another file"))
            }
        }
    }

    pub fn lines(&self) -> &[T] {
        &self.lines
    }

    /// If the file cannot be written, nothing changes.
    pub fn replace(&mut self, index: usize, line: T) -> Result<()> {
        let old = std::mem::replace(&mut self.lines[index], line);
        write_lines(&self.path, &self.lines).inspect_err(|_| self.lines[index] = old)
    }
}
