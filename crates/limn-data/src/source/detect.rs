//! Telling what kind of source a file is.

use std::path::Path;

use image::ImageFormat;
use serde_json::Value;

use super::lines::Line;
use super::published::nlvr2;
use super::resolve::Resolver;
use crate::Error;
use crate::record::{URL_REMEDY, is_url};

/// How much of a file [`starts_like_image`] needs.
pub(super) const HEAD_BYTES: u64 = 32;

/// How many lines decide a text file's format. More than one, so that a bad first line costs only itself.
const PROBED_LINES: usize = 32;

/// The last four cannot be decoded. They are listed so that such photos are counted as rejected, not passed over.
const IMAGE_EXTENSIONS: [&str; 14] =
    ["jpg", "jpeg", "jpe", "jfif", "png", "webp", "tif", "tiff", "bmp", "gif", "avif", "heic", "heif", "jxl"];

#[derive(Clone, Copy)]
pub(super) enum TextFormat {
    List,
    Manifest,
    Nlvr2,
    /// Conceptual Captions' two columns.
    CaptionThenImage,
}

pub(super) fn has_image_extension(path: &Path) -> bool {
    path.extension().is_some_and(|found| IMAGE_EXTENSIONS.iter().any(|known| found.eq_ignore_ascii_case(known)))
}

pub(super) fn starts_like_image(head: &[u8]) -> bool {
    match image::guess_format(head) {
        // The signature is just "BM", and a list may well start with "BMW.jpg".
        Ok(ImageFormat::Bmp) => head.contains(&0),
        Ok(format) => format.reading_enabled(),
        Err(_) => false,
    }
}

/// Decides from the first lines, and returns the lines it took. `None` is one JSON document, and a file with no lines
/// is an empty list.
pub(super) fn text_format(
    path: &Path,
    lines: impl Iterator<Item = Line>,
    resolver: &Resolver,
) -> Result<(Option<TextFormat>, Vec<Line>), Error> {
    let mut taken = Vec::new();
    let (mut image_names, mut captioned_names, mut urls) = (0, 0, 0);
    for line in lines.take(PROBED_LINES) {
        let Ok(bytes) = &line.bytes else {
            taken.push(line);
            break;
        };
        let text = String::from_utf8_lossy(bytes);
        let text = text.trim();
        // The inner lines of such a document can look like a manifest's.
        if taken.is_empty() && opens_json_document(text) {
            return Ok((None, taken));
        }
        let format = match serde_json::from_str::<Value>(text) {
            Ok(json) if json.get("image").is_some() => Some(TextFormat::Manifest),
            Ok(json) if nlvr2::is_line(&json) => Some(TextFormat::Nlvr2),
            _ => None,
        };
        match text.split('\t').collect::<Vec<_>>()[..] {
            _ if format.is_some() => {}
            [image] | [_, image] if is_url(image) => urls += 1,
            [image] => image_names += usize::from(names_image(image, resolver)),
            [_, image] => captioned_names += usize::from(names_image(image, resolver)),
            _ => {}
        }
        taken.push(line);
        if format.is_some() {
            return Ok((format, taken));
        }
    }
    let are_most = |count: usize| count * 2 >= taken.len();
    match &taken[..] {
        _ if are_most(image_names) => Ok((Some(TextFormat::List), taken)),
        // A header would say what the two columns are, and the first need not be a caption.
        _ if captioned_names + urls == taken.len() && !are_most(urls) => {
            Ok((Some(TextFormat::CaptionThenImage), taken))
        }
        _ if are_most(urls) => {
            Err(Error::Layout { path: path.to_owned(), problem: format!("it lists URLs, and {URL_REMEDY}") })
        }
        [first, rest @ ..] if may_be_json_document(first, rest) => Ok((None, taken)),
        _ => Err(Error::UnknownSource { path: path.to_owned(), line: taken[0].number, problem: diagnose(&taken[0]) }),
    }
}

fn opens_json_document(line: &str) -> bool {
    line == "{" || line.strip_prefix('[').is_some_and(|rest| rest.is_empty() || rest.trim_start().starts_with('{'))
}

/// Published documents are often one line, far past the limit for lines. Several whole objects are JSON lines.
fn may_be_json_document(first: &Line, rest: &[Line]) -> bool {
    let is_unfinished = |text: &str| serde_json::from_str::<Value>(text).is_err_and(|error| error.is_eof());
    first.bytes.is_err()
        || first.text().is_ok_and(|text| text.starts_with('{') && (rest.is_empty() || is_unfinished(text)))
}

/// A table's row can end in `.jpg` too, so a line with a separator in it counts only if the file is there.
fn names_image(line: &str, resolver: &Resolver) -> bool {
    let is_plain_name = has_image_extension(Path::new(line)) && !line.contains(['\t', ',', ';', '|', '"']);
    is_plain_name || resolver.find(line).is_some()
}

/// Says what the first line of a refused file looks like.
fn diagnose(line: &Line) -> String {
    match line.text() {
        Ok(text) if text.starts_with('{') => match super::manifest::parse_json(text) {
            Ok(_) => "this JSON has no `image` key".into(),
            Err(reason) => reason,
        },
        Ok(text) if !text.contains('\0') => match text.contains(['\t', ',']) {
            true => "this looks like a table (CSV or TSV), which limn does not read".into(),
            false => "this is neither an image path nor a JSON object".into(),
        },
        _ => "this is neither an image nor UTF-8 text".into(),
    }
}
