//! Reading and atomically writing the JSON files of runs and models.

use std::fs;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, InFile, Result};

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&fs::read(path).in_file(path)?).in_file(path)
}

/// Reads one of our own files, after checking that its `format` is one this version knows.
pub fn read_versioned<T: DeserializeOwned>(path: &Path, known: u32) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    match read_json::<Versioned>(path)?.format {
        format if format == known => read_json(path),
        format => Err(Error::file(path, format!("it has format {format} and this limn reads {known}; upgrade limn"))),
    }
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    Ok(limn_data::write_atomic(path, &serde_json::to_vec_pretty(value).in_file(path)?)?)
}

pub fn read_lines<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let bytes = fs::read(path).in_file(path)?;
    serde_json::Deserializer::from_slice(&bytes).into_iter().collect::<Result<_, _>>().in_file(path)
}

pub fn write_lines(path: &Path, values: impl IntoIterator<Item = impl Serialize>) -> Result<()> {
    let mut bytes = Vec::new();
    for value in values {
        serde_json::to_writer(&mut bytes, &value).in_file(path)?;
        bytes.push(b'\n');
    }
    Ok(limn_data::write_atomic(path, &bytes)?)
}
