//! The lines of a text file, each of bounded length.

use std::io::{self, BufRead, BufReader, Read};
use std::mem;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use crate::limits::MAX_LINE_BYTES;

/// A line that is not blank.
pub(crate) struct Line {
    /// Counted from 1, blank lines included.
    pub number: usize,
    /// The line without its ending, or why it could not be read.
    pub bytes: Result<Vec<u8>, String>,
}

impl Line {
    /// The line without the space around it, or the reason to reject it.
    pub fn text(&self) -> Result<&str, String> {
        Ok(utf8(self.bytes.as_ref()?)?.trim())
    }
}

pub(crate) fn utf8(bytes: &[u8]) -> Result<&str, String> {
    str::from_utf8(bytes)
        .map_err(|error| format!("not valid UTF-8 at byte {}; save the file as UTF-8", error.valid_up_to() + 1))
}

/// UTF-8 without its byte-order mark, from UTF-8 or marked UTF-16. A bad byte passes through, to be reported.
pub(crate) fn decoded<R: Read>(reader: R) -> DecodeReaderBytes<R, Vec<u8>> {
    DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(reader)
}

pub(crate) struct Lines<R> {
    reader: BufReader<DecodeReaderBytes<R, Vec<u8>>>,
    number: usize,
    /// The rest of an overlong line is skipped only when the next is asked for, so that refusing it is quick.
    inside_long_line: bool,
    after_carriage_return: bool,
    /// An I/O error tends to repeat for ever, so the first ends the stream.
    failed: bool,
}

impl<R: Read> Lines<R> {
    pub fn new(reader: R) -> Self {
        Self {
            reader: BufReader::new(decoded(reader)),
            number: 0,
            inside_long_line: false,
            after_carriage_return: false,
            failed: false,
        }
    }

    /// The next line, cut soon after the limit, or `None` at the end of the file. LF, CRLF and CR each end one.
    fn read_line(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        loop {
            let buffer = self.reader.fill_buf()?;
            if buffer.is_empty() {
                return Ok((!bytes.is_empty()).then_some(bytes));
            }
            let start = usize::from(mem::take(&mut self.after_carriage_return) && buffer[0] == b'\n');
            let end = memchr::memchr2(b'\n', b'\r', &buffer[start..]).map(|length| start + length);
            if !self.inside_long_line {
                bytes.extend_from_slice(&buffer[start..end.unwrap_or(buffer.len())]);
            }
            self.after_carriage_return = end.is_some_and(|end| buffer[end] == b'\r');
            let used = end.map_or(buffer.len(), |end| end + 1);
            self.reader.consume(used);
            if bytes.len() > MAX_LINE_BYTES {
                self.inside_long_line = end.is_none();
                return Ok(Some(bytes));
            }
            if end.is_some() && !mem::take(&mut self.inside_long_line) {
                return Ok(Some(bytes));
            }
        }
    }
}

impl<R: Read> Iterator for Lines<R> {
    type Item = Line;

    fn next(&mut self) -> Option<Line> {
        while !self.failed {
            self.number += 1;
            let bytes = match self.read_line().transpose()? {
                Ok(bytes) if bytes.len() > MAX_LINE_BYTES => {
                    Err(format!("the line is longer than the limit of {} MiB", MAX_LINE_BYTES >> 20))
                }
                Ok(bytes) => Ok(bytes),
                Err(cause) => {
                    self.failed = true;
                    Err(format!("cannot read this line or any after it: {cause}"))
                }
            };
            let line = Line { number: self.number, bytes };
            if line.text() != Ok("") {
                return Some(line);
            }
        }
        None
    }
}
