//! Reading and atomically writing the JSON files of runs and models.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;

use limn_data::ContentKey;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::{Error, InFile, Result};

const CHECKSUM: &str = "checksum";

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&fs::read(path).in_file(path)?).in_file(path)
}

/// Reads one of our own files, after checking that its `format` is one this version knows, and any checksum.
pub fn read_versioned<T: DeserializeOwned>(path: &Path, known: u32) -> Result<T> {
    let mut keys: Map<String, Value> = read_json(path)?;
    let format = keys.get("format").ok_or_else(|| Error::file(path, "it is damaged: it has no format"))?;
    if *format != known {
        return Err(Error::file(path, format!("it has format {format} and this limn reads {known}; upgrade limn")));
    }
    if keys.shift_remove(CHECKSUM).is_some_and(|stored| stored != checksum(&keys)) {
        return Err(Error::file(path, "it is damaged: its checksum differs from its content's"));
    }
    serde_json::from_value(keys.into()).in_file(path)
}

/// As [`write_json`], with a checksum, for an object in which a changed letter would pass unnoticed.
pub fn write_checked(path: &Path, object: &impl Serialize) -> Result<()> {
    let mut keys: Map<String, Value> = serde_json::to_value(object).and_then(serde_json::from_value).in_file(path)?;
    keys.insert(CHECKSUM.into(), checksum(&keys));
    write_json(path, &keys)
}

fn checksum(keys: &Map<String, Value>) -> Value {
    ContentKey::of(&serde_json::to_vec(keys).expect("JSON values serialise")).to_string().into()
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    Ok(limn_data::write_atomic(path, &serde_json::to_vec_pretty(value).in_file(path)?)?)
}

pub fn read_lines<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let file = BufReader::new(File::open(path).in_file(path)?);
    serde_json::Deserializer::from_reader(file).into_iter().collect::<Result<_, _>>().in_file(path)
}

pub fn write_lines(path: &Path, values: impl IntoIterator<Item = impl Serialize>) -> Result<()> {
    write_groups(path, values.into_iter().map(|value| Ok([value])))
}

/// As [`write_lines`], for lines that are made a few at a time, and are never all in memory.
pub fn write_groups(
    path: &Path,
    groups: impl IntoIterator<Item = Result<impl IntoIterator<Item = impl Serialize>>>,
) -> Result<()> {
    let parts = groups.into_iter().map(|group| {
        let lines = group?.into_iter().map(|value| Ok(serde_json::to_string(&value).in_file(path)? + "\n"));
        lines.collect::<Result<String>>()
    });
    limn_data::write_atomic_parts(path, parts)
}
