//! A file of equal-sized slots that only ever grows.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use memmap2::Mmap;

use crate::Error;

pub(super) struct SlotFile {
    path: PathBuf,
    file: File,
    slot_bytes: u64,
}

/// Holds a file's lock until dropped. The system releases it too if the process dies.
pub(super) struct Lock(File);

impl SlotFile {
    pub fn open(path: PathBuf, slot_bytes: usize) -> Result<Self, Error> {
        let file = File::options().read(true).append(true).create(true).open(&path).map_err(Error::writing(&path))?;
        Ok(Self { path, file, slot_bytes: slot_bytes as u64 })
    }

    /// Waits until no other store, in this process or another, holds the lock.
    pub fn lock(&self) -> Result<Lock, Error> {
        let file = self.file.try_clone().map_err(Error::writing(&self.path))?;
        file.lock().map_err(Error::writing(&self.path))?;
        Ok(Lock(file))
    }

    /// Writes and syncs whole slots, and returns the number of the first. The store's lock must be held.
    pub fn append(&self, bytes: &[u8]) -> Result<u64, Error> {
        let append = |mut file: &File| {
            let length = file.metadata()?.len();
            let first = length.div_ceil(self.slot_bytes);
            // A slot left half written is padded, not cut off, because another process may have it mapped.
            io::copy(&mut io::repeat(0).take(first * self.slot_bytes - length), &mut file)?;
            file.write_all(bytes)?;
            file.sync_data()?;
            Ok(first)
        };
        append(&self.file).map_err(Error::writing(&self.path))
    }

    /// The bytes from slot `first` to the end.
    pub fn read_from(&self, first: u64) -> Result<Vec<u8>, Error> {
        let (mut file, mut bytes) = (&self.file, Vec::new());
        file.seek(SeekFrom::Start(first * self.slot_bytes)).map_err(Error::reading(&self.path))?;
        file.read_to_end(&mut bytes).map_err(Error::reading(&self.path))?;
        Ok(bytes)
    }

    /// Maps the file at its present length.
    #[allow(unsafe_code)]
    pub fn map(&self) -> Result<Mmap, Error> {
        // SAFETY: a map is sound while its bytes are neither changed nor cut off. limn opens this file only to append,
        // and no other program has cause to write in its cache.
        unsafe { Mmap::map(&self.file) }.map_err(Error::reading(&self.path))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing this handle would not do: the lock lasts as long as the one it was cloned from.
        let _ = self.0.unlock();
    }
}
