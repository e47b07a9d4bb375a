//! A Parquet file with images, or with their paths.

use std::path::Path;

use parquet::record::Field;
use serde_json::Value;

use super::columns::{Column, Roles};
use super::resolve::Resolver;
use super::{Source, manifest};
use crate::archive::parquet::{Parquet, bytes_in, member_name};
use crate::{Error, ImageRef, Rejection};

/// `absolute` is the file's path, and `as_written` the user's spelling of it.
pub(super) fn open(absolute: &Path, as_written: &Path, named: &[Column], resolver: Resolver) -> Result<Source, Error> {
    let refuse = |problem: String| Error::Layout { path: as_written.to_owned(), problem };
    let file = Parquet::open(absolute).map_err(refuse)?;
    let names = file.names();
    // Bytes are preferred to a column of paths or URLs that says where they came from.
    let has_named = named.iter().any(Column::is_image);
    let bytes = file.bytes_column().filter(|_| !has_named).map(Column::image);
    let roles = Roles::of(&names, &[named, bytes.as_slice()].concat());
    let image = roles.image().map(|at| names[at].clone()).ok_or_else(|| {
        refuse(format!("none of its columns ({}) is an image; name one with --column image=NAME", names.join(", ")))
    })?;
    let wanted = names.iter().zip(roles.keys()).filter_map(|(name, key)| key.map(|_| name.as_str()));
    let (rows, remark) = (file.rows(&Vec::from_iter(wanted)), roles.remark.clone());

    let (absolute, as_written) = (absolute.to_owned(), as_written.to_owned());
    let items = rows.zip(0..).map(move |(row, number)| {
        let record = row.and_then(|row| {
            let cell = |name: &String| row.iter().find(|(own, _)| own == name).map(|(_, cell)| cell);
            let item = roles.item(names.iter().map(|name| cell(name).map_or(Value::Null, json)));
            if cell(&image).and_then(bytes_in).is_none() {
                return manifest::record(&item, &resolver);
            }
            let member = member_name(&image, number);
            let name = as_written.join(&member).display().to_string();
            manifest::record_of(ImageRef { name, path: absolute.join(member) }, &item, &resolver)
        });
        record.map_err(|reason| Rejection { item: format!("{}, row {number}", as_written.display()), reason })
    });
    Ok(Source::new(items, remark))
}

fn json(cell: &Field) -> Value {
    match cell {
        Field::Null | Field::Bytes(_) => Value::Null,
        Field::Str(text) => text.as_str().into(),
        Field::Group(parts) => parts.get_column_iter().map(|(name, part)| (name.clone(), json(part))).collect(),
        Field::ListInternal(list) => list.elements().iter().map(json).collect(),
        other => serde_json::from_str(&other.to_string()).unwrap_or_else(|_| other.to_string().into()),
    }
}
