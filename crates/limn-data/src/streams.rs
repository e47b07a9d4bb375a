//! Readers that the file formats share.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use flate2::bufread::MultiGzDecoder;

use crate::limits::MAX_LINE_BYTES;

pub(crate) type Stream = Box<dyn Read + Send>;

/// The content, gzipped or not, and which it was.
pub(crate) fn unzipped(reader: impl Read + Send + 'static) -> io::Result<(Stream, bool)> {
    let mut reader = BufReader::new(reader);
    let is_gzipped = reader.fill_buf()?.starts_with(b"\x1f\x8b");
    Ok((if is_gzipped { Box::new(MultiGzDecoder::new(reader)) } else { Box::new(reader) }, is_gzipped))
}

/// Fails once the bytes `left` are used up. Its owner tops them up for each item, so that no parser holds a huge one.
pub(crate) struct Metered<'a, R> {
    pub reader: R,
    pub left: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let read = self.reader.read(out)?;
        let too_long = || io::Error::other(format!("an item is longer than the limit of {} MiB", MAX_LINE_BYTES >> 20));
        self.left.set(self.left.get().checked_sub(read as u64).ok_or_else(too_long)?);
        Ok(read)
    }
}

impl<R: Seek> Seek for Metered<'_, R> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.reader.seek(position)
    }
}
