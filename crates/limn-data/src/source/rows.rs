//! The rows of a CSV or TSV file, each of bounded length. A stray quote costs no row.

use std::collections::VecDeque;
use std::io::{self, Read};

use csv::{ByteRecord, Reader, ReaderBuilder};
use encoding_rs_io::DecodeReaderBytes;

use crate::limits::MAX_LINE_BYTES;
use crate::lines::{decoded, utf8};

/// A row that has something in it.
pub(super) struct Row {
    /// The line that it starts on.
    pub line: usize,
    /// Without the space around them.
    pub cells: Result<Vec<String>, String>,
}

pub(super) struct Rows<R> {
    reader: Reader<Kept<DecodeReaderBytes<R, Vec<u8>>>>,
    separator: u8,
    line: usize,
    waiting: VecDeque<Row>,
    failed: bool,
}

/// Keeps what was read since the last row ended.
struct Kept<R> {
    reader: R,
    bytes: VecDeque<u8>,
}

impl<R: Read> Read for Kept<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.bytes.len() > MAX_LINE_BYTES {
            let limit = MAX_LINE_BYTES >> 20;
            return Err(io::Error::other(format!(
                "it is longer than the limit of {limit} MiB, or a quote is not closed"
            )));
        }
        let read = self.reader.read(out)?;
        self.bytes.extend(&out[..read]);
        Ok(read)
    }
}

impl<R: Read> Rows<R> {
    pub fn new(reader: R, separator: u8) -> Self {
        let kept = Kept { reader: decoded(reader), bytes: VecDeque::new() };
        let reader = ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(kept);
        Self { reader, separator, line: 1, waiting: VecDeque::new(), failed: false }
    }

    /// Whether there was a record.
    fn read_record(&mut self) -> csv::Result<bool> {
        let (mut record, start) = (ByteRecord::new(), self.reader.position().byte());
        if !self.reader.read_byte_record(&mut record)? {
            return Ok(false);
        }
        let length = (self.reader.position().byte() - start) as usize;
        let raw: Vec<u8> = self.reader.get_mut().bytes.drain(..length).collect();
        let is_break = |byte: &u8| b"\r\n".contains(byte);
        let (blank, text) = raw.split_at(raw.iter().take_while(|byte| is_break(byte)).count());
        let line = self.line + blank.iter().filter(|&&byte| byte == b'\n').count();
        self.line += raw.iter().filter(|&&byte| byte == b'\n').count();
        if is_quoted_rightly(&record, text) {
            self.waiting.push_back(row(line, &record));
        } else {
            let lines = text.split(|&byte| byte == b'\n').zip(line..);
            self.waiting.extend(lines.map(|(text, line)| row(line, text.split(|&byte| byte == self.separator))));
        }
        Ok(true)
    }
}

/// The parser takes any quotes, and would drop those of `"Big" dog`, or run on from an unclosed one into later rows.
/// Such quotes are part of the text.
fn is_quoted_rightly(record: &ByteRecord, mut raw: &[u8]) -> bool {
    record.iter().all(|cell| {
        let mut written = cell.to_vec();
        if raw.starts_with(b"\"") {
            let parts: Vec<&[u8]> = cell.split(|&byte| byte == b'"').collect();
            written = [b"\"", &parts.join(&b"\"\""[..])[..], b"\""].concat();
        }
        raw.strip_prefix(&written[..]).map(|rest| raw = rest.get(1..).unwrap_or_default()).is_some()
    })
}

fn row<'a>(line: usize, cells: impl IntoIterator<Item = &'a [u8]>) -> Row {
    Row { line, cells: cells.into_iter().map(|cell| Ok(utf8(cell)?.trim().into())).collect() }
}

impl<R: Read> Iterator for Rows<R> {
    type Item = Row;

    fn next(&mut self) -> Option<Row> {
        loop {
            match self.waiting.pop_front() {
                Some(Row { cells: Ok(cells), .. }) if cells.iter().all(String::is_empty) => {}
                Some(row) => return Some(row),
                None if self.failed => return None,
                None => match self.read_record() {
                    Ok(true) => {}
                    Ok(false) => return None,
                    Err(cause) => {
                        self.failed = true;
                        let reason = format!("cannot read this row or any after it: {cause}");
                        return Some(Row { line: self.line, cells: Err(reason) });
                    }
                },
            }
        }
    }
}
