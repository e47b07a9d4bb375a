//! Telling what kind of source a file is.

use std::path::Path;

use image::ImageFormat;
use serde_json::Value;

use super::lines::Line;
use super::resolve::Resolver;
use crate::Error;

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

/// Decides from the first lines, and returns the lines it took. A file with none is an empty list.
pub(super) fn text_format(
    path: &Path,
    lines: impl Iterator<Item = Line>,
    resolver: &Resolver,
) -> Result<(TextFormat, Vec<Line>), Error> {
    let refuse = |line: &Line, problem| Error::UnknownSource { path: path.to_owned(), line: line.number, problem };
    let mut taken = Vec::new();
    let mut image_names = 0;
    for line in lines.take(PROBED_LINES) {
        let Ok(bytes) = &line.bytes else {
            taken.push(line);
            break;
        };
        let text = String::from_utf8_lossy(bytes);
        let text = text.trim();
        // The inner lines of such a document can look like a manifest's.
        if taken.is_empty() && opens_json_document(text) {
            return Err(refuse(&line, "this is one JSON document, not JSON lines".into()));
        }
        let is_manifest_line = serde_json::from_str::<Value>(text).is_ok_and(|value| value.get("image").is_some());
        image_names += usize::from(!is_manifest_line && names_image(text, resolver));
        taken.push(line);
        if is_manifest_line {
            return Ok((TextFormat::Manifest, taken));
        }
    }
    if image_names * 2 >= taken.len() {
        return Ok((TextFormat::List, taken));
    }
    Err(refuse(&taken[0], diagnose(&taken[0])))
}

fn opens_json_document(line: &str) -> bool {
    line == "{" || line.strip_prefix('[').is_some_and(|rest| rest.is_empty() || rest.trim_start().starts_with('{'))
}

/// A table's row can end in `.jpg` too, so a line with a separator in it counts only if the file is there.
fn names_image(line: &str, resolver: &Resolver) -> bool {
    let is_plain_name = has_image_extension(Path::new(line)) && !line.contains(['\t', ',', ';', '|', '"']);
    is_plain_name || resolver.find(line).is_some()
}

/// Says what the first line of a refused file looks like.
fn diagnose(line: &Line) -> String {
    match line.text() {
        Err(reason) if line.bytes.is_err() => reason,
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
