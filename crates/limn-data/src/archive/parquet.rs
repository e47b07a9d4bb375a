//! The rows of a Parquet file, and the images in them.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use parquet::basic::Type as Physical;
use parquet::file::reader::FileReader;
use parquet::file::serialized_reader::{ReadOptionsBuilder, SerializedFileReader};
use parquet::record::Field;
use parquet::record::reader::RowIter;
use parquet::schema::types::{Type, TypePtr};

use crate::panics::surviving;

/// Each may hold an image.
const ROWS_AT_ONCE: usize = 16;

pub(crate) type Row = Vec<(String, Field)>;

pub(crate) fn starts_like_one(head: &[u8]) -> bool {
    head.starts_with(b"PAR1\x15")
}

pub(crate) struct Parquet(SerializedFileReader<File>);

impl Parquet {
    pub fn open(path: &Path) -> Result<Self, String> {
        Self::open_part(path, ReadOptionsBuilder::new())
    }

    fn open_part(path: &Path, options: ReadOptionsBuilder) -> Result<Self, String> {
        let file = File::open(path).map_err(damaged)?;
        surviving(|| SerializedFileReader::new_with_options(file, options.build()).map(Self).map_err(damaged))
    }

    /// Only the row group that has `row`, and the numbers of its rows.
    pub fn open_around(path: &Path, row: u64) -> Result<(Self, Range<u64>), String> {
        let mut rows = 0..0u64;
        for (index, group) in Self::open(path)?.0.metadata().row_groups().iter().enumerate() {
            rows = rows.end..rows.end.saturating_add(group.num_rows().unsigned_abs());
            if rows.contains(&row) {
                let only = ReadOptionsBuilder::new().with_predicate(Box::new(move |_, at| at == index));
                return Ok((Self::open_part(path, only)?, rows));
            }
        }
        Err(format!("the Parquet file has no row {row}"))
    }

    fn columns(&self) -> &[TypePtr] {
        self.0.metadata().file_metadata().schema().get_fields()
    }

    pub fn names(&self) -> Vec<String> {
        self.columns().iter().map(|column| column.name().into()).collect()
    }

    /// The first column of plain bytes, or of Hugging Face's `{bytes, path}`.
    pub fn bytes_column(&self) -> Option<&str> {
        let is_bytes = |column: &TypePtr| {
            column.is_primitive()
                && column.get_physical_type() == Physical::BYTE_ARRAY
                && column.get_basic_info().converted_type() == parquet::basic::ConvertedType::NONE
        };
        let has_bytes = |column: &TypePtr| column.is_group() && column.get_fields().iter().any(is_bytes);
        self.columns().iter().find(|column| is_bytes(column) || has_bytes(column)).map(|column| column.name())
    }

    /// Reads only the `wanted` columns. An error is the last item.
    pub fn rows(self, wanted: &[&str]) -> impl Iterator<Item = Result<Row, String>> + Send + use<> {
        let fields = self.columns().iter().filter(|column| wanted.contains(&column.name())).cloned().collect();
        let name = self.0.metadata().file_metadata().schema().name().to_owned();
        let schema = Type::group_type_builder(&name).with_fields(fields);
        let mut rows = Some(surviving(|| {
            let rows = RowIter::from_file_into(Box::new(self.0)).with_batch_size(ROWS_AT_ONCE);
            schema.build().and_then(|schema| rows.project(Some(schema))).map_err(damaged)
        }));
        std::iter::from_fn(move || {
            let row = rows.take()?.and_then(|mut rest| {
                let row = surviving(|| rest.next().transpose().map_err(damaged))?;
                rows = Some(Ok(rest));
                Ok(row.map(|row| row.into_columns()))
            });
            row.transpose()
        })
    }
}

/// The image in a cell, if it holds one.
pub(crate) fn bytes_in(cell: &Field) -> Option<&[u8]> {
    match cell {
        Field::Bytes(bytes) => Some(bytes.data()),
        Field::Group(parts) => parts.get_column_iter().find_map(|(_, part)| bytes_in(part)),
        _ => None,
    }
}

/// What a cell's image is called inside its file. The zeros make paths sort in the order of the rows.
pub(crate) fn member_name(column: &str, row: u64) -> PathBuf {
    format!("{}/{row:09}", folder_name(column)).into()
}

/// A column's name, as one part of a path.
fn folder_name(column: &str) -> String {
    let name = column.replace(|character: char| !character.is_alphanumeric(), "_");
    if name.is_empty() { "_".into() } else { name }
}

fn damaged(cause: impl std::fmt::Display) -> String {
    format!("the Parquet file cannot be read: {cause}")
}
