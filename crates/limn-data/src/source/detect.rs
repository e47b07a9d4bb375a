//! Telling what kind of source a file is.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use image::ImageFormat;
use serde_json::Value;

use super::PROBED_LINES;
use super::columns::{Column, Renamer};
use super::published::nlvr2;
use super::resolve::Resolver;
use super::table::Table;
use crate::Error;
use crate::archive::tar;
use crate::lines::{Line, Lines};
use crate::names::{URL_REMEDY, has_image_extension, is_url};

pub(super) enum TextFormat {
    Lines(LineFormat),
    Table(Table),
    Document,
}

pub(super) enum LineFormat {
    List,
    /// With any remark on the keys of its first line.
    Manifest(Option<String>),
    Nlvr2,
    /// Conceptual Captions' two columns.
    CaptionThenImage,
    /// Flickr's token file, with or without the numbers after its images' names.
    ImageThenCaption,
}

fn starts_like_image(head: &[u8]) -> bool {
    match image::guess_format(head) {
        // The signature is just "BM", and a list may well start with "BMW.jpg".
        Ok(ImageFormat::Bmp) => head.iter().take(32).any(|&byte| byte == 0),
        Ok(format) => format.reading_enabled(),
        Err(_) => false,
    }
}

/// Whether the source at `path` is a single image.
pub fn is_image_file(path: &Path) -> bool {
    let head = |file: File| Vec::from_iter(BufReader::new(file).bytes().take(512).map_while(Result::ok));
    let is_one = |head: Vec<u8>| starts_like_image(&head) && !tar::starts_like_one(&head);
    !path.is_dir() && (has_image_extension(path) || (path.is_file() && File::open(path).map(head).is_ok_and(is_one)))
}

/// `a.jpg`, from `a.jpg#0`.
pub(super) fn without_caption_number(name: &str) -> &str {
    name.rsplit_once('#').filter(|(_, number)| number.parse::<u32>().is_ok()).map_or(name, |(name, _)| name)
}

/// Decides from the first lines. A file with no lines is an empty list.
pub(super) fn text_format(
    path: &Path,
    head: &[u8],
    named: &[Column],
    resolver: &Resolver,
) -> Result<TextFormat, Error> {
    let lines: Vec<Line> = Lines::new(head).take(PROBED_LINES).collect();
    let texts = lines.iter().map_while(|line| Some(String::from_utf8_lossy(line.bytes.as_ref().ok()?)));
    let texts: Vec<String> = texts.map(|text| text.trim().into()).collect();
    // The inner lines of such a document can look like a manifest's.
    if texts.first().is_some_and(|first| opens_json_document(first)) {
        return Ok(TextFormat::Document);
    }
    if let Some(format) = texts.iter().find_map(|text| json_lines_format(text, named)) {
        return Ok(TextFormat::Lines(format));
    }
    if lines.split_first().is_some_and(|(first, rest)| may_be_json_document(head, first, rest)) {
        return Ok(TextFormat::Document);
    }

    let lists_urls = || Error::Layout { path: path.to_owned(), problem: format!("it lists URLs, and {URL_REMEDY}") };
    let checked = |table: Table| if table.lists_urls(head) { Err(lists_urls()) } else { Ok(TextFormat::Table(table)) };
    if let Some(table) = Table::with_header(head, named) {
        return checked(table);
    }
    let rows: Vec<Vec<&str>> = texts.iter().map(|text| text.split('\t').map(str::trim).collect()).collect();
    let most = |is_so: &dyn Fn(&[&str]) -> bool| rows.iter().filter(|row| is_so(row)).count() * 2 >= lines.len();
    // An unknown header would say what the two columns are, and the other need not be a caption.
    let from_first = |is_so: &dyn Fn(&[&str]) -> bool| most(is_so) && is_so(&rows[0]);
    let is_image = |name: &str| names_image(name, resolver);
    Ok(TextFormat::Lines(match () {
        _ if most(&|row| matches!(row, [image] if is_image(image) && !is_url(image))) => LineFormat::List,
        _ if most(&|row| matches!(row, [image] | [_, image] if is_url(image))) => return Err(lists_urls()),
        _ if from_first(&|row| matches!(row, [_, image] if is_image(image))) => LineFormat::CaptionThenImage,
        _ if from_first(&|row| matches!(row, [image, _] if is_image(without_caption_number(image)))) => {
            LineFormat::ImageThenCaption
        }
        _ => {
            let unknown =
                || Error::UnknownSource { path: path.into(), line: lines[0].number, problem: diagnose(&lines[0]) };
            return checked(Table::of_pairs(head).ok_or_else(unknown)?);
        }
    }))
}

fn json_lines_format(line: &str, named: &[Column]) -> Option<LineFormat> {
    let (json, mut renamer) = (serde_json::from_str::<Value>(line).ok()?, Renamer::new(named));
    if json.get("image").is_none() && nlvr2::is_line(&json) {
        return Some(LineFormat::Nlvr2);
    }
    // A whole COCO file may be one line, and has a list of `images`.
    let is_item = json.get("images").is_none_or(|images| !images.is_array()) || json.get("image").is_some();
    let roles = renamer.roles(&json);
    (is_item && roles.image().is_some()).then(|| LineFormat::Manifest(roles.remark.clone()))
}

fn opens_json_document(line: &str) -> bool {
    (line.starts_with('{') && line.ends_with(['{', '[']))
        || line.strip_prefix('[').is_some_and(|rest| rest.is_empty() || rest.trim_start().starts_with('{'))
}

/// Published documents are often one line, far past the limit for lines. Several whole objects are JSON lines.
fn may_be_json_document(head: &[u8], first: &Line, rest: &[Line]) -> bool {
    let is_unfinished = |text: &str| serde_json::from_str::<Value>(text).is_err_and(|error| error.is_eof());
    let is_object = |bytes: &[u8]| bytes.trim_ascii_start().starts_with(b"{\"") || bytes.starts_with(b"{ ");
    match &first.bytes {
        Ok(bytes) => is_object(bytes) && (rest.is_empty() || first.text().is_ok_and(is_unfinished)),
        Err(_) => head.iter().take(8).any(|byte| b"{[".contains(byte)),
    }
}

/// A table's row can end in `.jpg` too, so a line with a separator in it counts only if the file is there.
fn names_image(line: &str, resolver: &Resolver) -> bool {
    let is_plain_name = has_image_extension(line) && !line.contains(['\t', ',', ';', '|', '"']);
    is_plain_name || resolver.find(line).is_some()
}

/// Says what the first line of a refused file looks like.
fn diagnose(line: &Line) -> String {
    const REMEDY: &str = "name it with --column image=NAME";
    match line.text() {
        Err(reason) if line.bytes.is_err() => reason,
        _ if line.bytes.as_ref().is_ok_and(|bytes| bytes.starts_with(b"PK\x03\x04")) => {
            "this is a zip or a workbook, to be unpacked or saved as CSV".into()
        }
        Ok(text) if text.starts_with('{') => match super::manifest::parse_json(text) {
            Ok(_) => format!("this JSON has no `image` key; if it has another, {REMEDY}"),
            Err(reason) => reason,
        },
        Ok(text) if !text.contains('\0') => match text.contains(['\t', ',', ';', '|']) {
            true => format!("this table has no header with an `image` column; add one, or {REMEDY}"),
            false => "this is neither an image path nor a JSON object".into(),
        },
        _ => "this is neither an image nor UTF-8 text".into(),
    }
}
