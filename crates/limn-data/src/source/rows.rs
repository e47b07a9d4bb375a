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
    /// `None` once the file cannot be read.
    reader: Option<Reader<Kept<R>>>,
    separator: u8,
    line: usize,
    waiting: VecDeque<Row>,
}

/// Keeps what was read since the last row ended.
struct Kept<R> {
    reader: DecodeReaderBytes<R, Vec<u8>>,
    bytes: VecDeque<u8>,
    /// To be read again, before any more.
    put_back: VecDeque<u8>,
}

impl<R: Read> Read for Kept<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.bytes.len() > MAX_LINE_BYTES {
            let limit = MAX_LINE_BYTES >> 20;
            return Err(io::Error::other(format!("it is longer than the limit of {limit} MiB")));
        }
        let read = if self.put_back.is_empty() { self.reader.read(out) } else { self.put_back.read(out) }?;
        self.bytes.extend(&out[..read]);
        Ok(read)
    }
}

impl<R: Read> Rows<R> {
    pub fn new(reader: R, separator: u8) -> Self {
        let kept = Kept { reader: decoded(reader), bytes: VecDeque::new(), put_back: VecDeque::new() };
        Self { reader: Some(parser(kept, separator)), separator, line: 1, waiting: VecDeque::new() }
    }

    /// Whether there was anything left to read.
    fn read_record(&mut self) -> bool {
        let Some(mut reader) = self.reader.take() else { return false };
        let (mut record, start) = (ByteRecord::new(), reader.position().byte());
        match reader.read_byte_record(&mut record) {
            Ok(false) => return false,
            Ok(true) => {
                let length = (reader.position().byte() - start) as usize;
                self.add(Some(&record), &Vec::from_iter(reader.get_mut().bytes.drain(..length)));
                self.reader = Some(reader);
            }
            Err(cause) => {
                let mut kept = reader.into_inner();
                match kept.bytes.iter().position(|&byte| byte == b'\n').filter(|_| kept.bytes.len() > MAX_LINE_BYTES) {
                    // A quote that is never closed.
                    Some(end) => {
                        self.add(None, &Vec::from_iter(kept.bytes.drain(..=end)));
                        kept.put_back = kept.bytes.drain(..).chain(kept.put_back).collect();
                        self.reader = Some(parser(kept, self.separator));
                    }
                    None => {
                        let reason = format!("cannot read this row or any after it: {cause}");
                        self.waiting.push_back(Row { line: self.line, cells: Err(reason) });
                    }
                }
            }
        }
        true
    }

    /// The record that the parser made of `raw`, or else each line of that as it stands.
    fn add(&mut self, record: Option<&ByteRecord>, raw: &[u8]) {
        let is_break = |byte: &u8| b"\r\n".contains(byte);
        let (blank, text) = raw.split_at(raw.iter().take_while(|byte| is_break(byte)).count());
        let line = self.line + blank.iter().filter(|&&byte| byte == b'\n').count();
        self.line += raw.iter().filter(|&&byte| byte == b'\n').count();
        if let Some(record) = record.filter(|record| is_quoted_rightly(record, text)) {
            self.waiting.push_back(row(line, record));
        } else {
            let lines = text.split(|&byte| byte == b'\n').zip(line..);
            self.waiting.extend(lines.map(|(text, line)| row(line, text.split(|&byte| byte == self.separator))));
        }
    }
}

fn parser<R: Read>(reader: R, separator: u8) -> Reader<R> {
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(reader)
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
                None if self.read_record() => {}
                None => return None,
            }
        }
    }
}
