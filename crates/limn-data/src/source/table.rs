//! CSV and TSV: finding the separator and the header, and each row's record.

use std::io::Read;

use serde_json::Value;

use super::columns::{Column, Roles};
use super::resolve::Resolver;
use super::rows::{Row, Rows};
use super::{PROBED_LINES, manifest};
use crate::names::{has_image_extension, is_url};
use crate::{Record, spreadsheet};

const SEPARATORS: [u8; 4] = *b"\t,;|";

pub(super) struct Table {
    separator: u8,
    /// Rows up to the header, with any titles above it.
    skipped: usize,
    header: Vec<String>,
    pub roles: Roles,
}

impl Table {
    /// The table that `head` starts, if a row above the first image is a header with an image column.
    pub fn with_header(head: &[u8], named: &[Column]) -> Option<Self> {
        let candidates = SEPARATORS.into_iter().rev().flat_map(|separator| {
            let above = first_rows(head, separator).take_while(|cells| !cells.iter().any(|cell| is_image(cell)));
            above.zip(1..).map(move |(header, skipped)| Self {
                separator,
                skipped,
                roles: Roles::of(&header, named),
                header,
            })
        });
        let is_json = |cell: &String| cell.contains("\":");
        let headers = candidates.filter(|table| table.roles.image().is_some() && !table.header.iter().any(is_json));
        headers.max_by_key(|table| (table.roles.keys().iter().flatten().count(), table.header.len()))
    }

    /// Two columns with no header: an image and its caption, in either order. A tab-separated one has no quoting, and
    /// is read by lines.
    pub fn of_pairs(head: &[u8]) -> Option<Self> {
        SEPARATORS[1..].iter().find_map(|&separator| {
            let rows: Vec<_> = first_rows(head, separator).collect();
            let image_at = |cells: &Vec<String>| match &cells[..] {
                [first, second] if is_image(first) != is_image(second) => Some(usize::from(is_image(second))),
                _ => None,
            };
            let image = image_at(rows.first()?)?;
            let header = [image, 1 - image].map(|at| ["image", "caption"][at].to_owned());
            let is_usual = rows.iter().filter(|cells| image_at(cells) == Some(image)).count() * 2 > rows.len();
            is_usual.then(|| Self { separator, skipped: 0, roles: Roles::of(&header, &[]), header: header.into() })
        })
    }

    /// Whether most of its first images are URLs.
    pub fn lists_urls(&self, head: &[u8]) -> bool {
        let images = first_rows(head, self.separator).skip(self.skipped).filter_map(|mut cells| {
            self.roles.image().filter(|&at| at < cells.len()).map(|at| is_url(&cells.swap_remove(at)))
        });
        images.map(|is_url| if is_url { 1 } else { -1 }).sum::<isize>() > 0
    }

    /// Each row's line, and its record or the reason to reject it.
    pub fn records(self, file: impl Read, resolver: Resolver) -> impl Iterator<Item = (usize, Result<Record, String>)> {
        Rows::new(file, self.separator).skip(self.skipped).filter_map(move |Row { line, cells }| match cells {
            // Files that were joined end to end repeat it.
            Ok(cells) if cells == self.header => None,
            cells => Some((line, cells.and_then(|cells| manifest::record(&self.item(cells)?, &resolver)))),
        })
    }

    fn item(&self, mut cells: Vec<String>) -> Result<Value, String> {
        let columns = self.header.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        if cells.iter().skip(self.header.len()).any(|cell| !cell.is_empty()) {
            let (count, separator) = (cells.len(), char::from(self.separator));
            return Err(format!(
                "it has {count} cells for {columns} columns; a cell with {separator:?} in it needs double quotes, with no space before them"
            ));
        }
        cells.resize(self.header.len(), String::new());
        let values = cells.iter().zip(self.roles.keys()).map(|(cell, &key)| value(spreadsheet::unmarked(cell), key));
        Ok(self.roles.item(values.collect::<Result<Vec<_>, _>>()?))
    }
}

fn value(cell: &str, key: Option<&str>) -> Result<Value, String> {
    let may_be_list = matches!(key, Some("caption" | "answers" | "regions")) && cell.ends_with(']');
    Ok(match cell {
        _ if cell.is_empty() || key.is_none() => Value::Null,
        _ if may_be_list && cell.starts_with("['") => {
            return Err("a cell holds a Python list; write it as JSON, or give each text a row or a column".into());
        }
        _ if may_be_list && (cell == "[]" || cell.starts_with("[\"") || cell.starts_with("[{")) => {
            serde_json::from_str(cell).unwrap_or_else(|_| cell.into())
        }
        _ if key == Some("id") => cell
            .parse::<u64>()
            .ok()
            .filter(|number| number.to_string() == cell)
            .map_or_else(|| cell.into(), Value::from),
        _ => cell.into(),
    })
}

fn first_rows(head: &[u8], separator: u8) -> impl Iterator<Item = Vec<String>> {
    Rows::new(head, separator).take(PROBED_LINES).map(|row| row.cells.unwrap_or_default())
}

fn is_image(cell: &str) -> bool {
    has_image_extension(cell) || is_url(cell)
}
