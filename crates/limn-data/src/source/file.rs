//! A single file, opened as whatever its content shows it to be.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Cursor, Read};
use std::iter;
use std::path::{self, Path};

use super::columns::Renamer;
use super::detect::{self, LineFormat, TextFormat};
use super::published::{self, nlvr2};
use super::resolve::Resolver;
use super::{Reading, Source, fields, manifest, parquet, webdataset};
use crate::limits::MAX_LINE_BYTES;
use crate::lines::Lines;
use crate::streams::{Stream, unzipped};
use crate::{Error, ImageRef, Record, Rejection, Text, archive, style};

/// Enough for any binary format's signature.
const SIGNATURE_BYTES: u64 = 512;

/// The records of the `split`, and the names of the file's splits if it has any.
pub(super) fn open(path: &Path, reading: &Reading, split: &str) -> Result<(Source, BTreeSet<String>), Error> {
    let Reading { images, columns, .. } = reading;
    let absolute = path::absolute(path).map_err(Error::reading(path))?;
    let (mut stream, _) = File::open(path).and_then(unzipped).map_err(Error::reading(path))?;
    let mut head = Vec::new();
    stream.by_ref().take(SIGNATURE_BYTES).read_to_end(&mut head).map_err(Error::reading(path))?;
    if detect::is_image_file(path) {
        let image = ImageRef { name: path.display().to_string(), path: absolute };
        return Ok((Source::new(iter::once(Ok(Record::unlabelled(image))), None), [].into()));
    }
    let resolver = Resolver::new(path, images.as_deref())?;
    let expect_file = |kind: &str| match path.is_file() {
        true => Ok(()),
        false => Err(Error::Layout { path: path.to_owned(), problem: format!("{kind} must be a file, not a pipe") }),
    };
    let source = if archive::tar::starts_like_one(&head) {
        expect_file("a tar")?;
        Source::new(webdataset::records(&absolute, path, columns), None)
    } else if archive::parquet::starts_like_one(&head) {
        expect_file("Parquet")?;
        parquet::open(&absolute, path, columns, resolver)?
    } else {
        // Twice the limit, as UTF-16 takes two bytes a letter. A fault comes up again when the rest is read.
        let _ = stream.by_ref().take(2 * MAX_LINE_BYTES as u64).read_to_end(&mut head);
        let format = detect::text_format(path, &head, columns, &resolver)?;
        // Putting the head back, where a seek would do for a file, lets a pipe be a source too.
        let stream: Stream = Box::new(Cursor::new(head).chain(stream));
        match format {
            TextFormat::Lines(format) => from_lines(path, stream, format, resolver, Renamer::new(columns)),
            TextFormat::Table(table) => {
                let remark = table.roles.remark.clone();
                numbered(path, table.records(stream, resolver), remark)
            }
            TextFormat::Document => {
                expect_file("a JSON document")?;
                drop(stream);
                return published::read(path, &resolver, columns, split);
            }
        }
    };
    Ok((source, [].into()))
}

fn from_lines(path: &Path, stream: Stream, format: LineFormat, resolver: Resolver, mut renamer: Renamer) -> Source {
    let remark = if let LineFormat::Manifest(remark) = &format { remark.clone() } else { None };
    let records = Lines::new(stream).map(move |line| {
        let record = line.text().and_then(|text| match format {
            LineFormat::List => resolver.resolve(text).map(Record::unlabelled),
            LineFormat::Manifest(_) => manifest::record(&renamer.rename(manifest::parse_json(text)?), &resolver),
            LineFormat::Nlvr2 => nlvr2::record(&manifest::parse_json(text)?, &resolver),
            LineFormat::CaptionThenImage => {
                let (caption, image) = text.rsplit_once('\t').ok_or("expected a caption, a tab and an image")?;
                pair(image.trim(), caption, &resolver)
            }
            LineFormat::ImageThenCaption => {
                let (image, caption) = text.split_once('\t').unwrap_or((text, ""));
                pair(detect::without_caption_number(image.trim()), caption.trim(), &resolver)
            }
        });
        (line.number, record)
    });
    numbered(path, records, remark)
}

/// Quotes are part of the caption.
fn pair(image: &str, caption: &str, resolver: &Resolver) -> Result<Record, String> {
    let caption = fields::words(&caption.into(), "caption")?.map(|text| Text::new(text, style::CAPTION));
    Ok(Record { texts: Vec::from_iter(caption), ..Record::unlabelled(resolver.resolve(image)?) })
}

fn numbered(
    path: &Path,
    records: impl Iterator<Item = (usize, Result<Record, String>)> + Send + 'static,
    remark: Option<String>,
) -> Source {
    let file = path.display().to_string();
    let reject = move |line: usize, reason| Rejection { item: format!("{file}:{line}"), reason };
    Source::new(records.map(move |(line, record)| record.map_err(|reason| reject(line, reason))), remark)
}
