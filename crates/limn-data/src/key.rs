//! Naming data by its content.

use std::fmt;
use std::fs::File;
use std::path::Path;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::Error;

/// The first 128 bits of the BLAKE3 hash of some bytes. It is shown and serialised as 32 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ContentKey(pub(crate) [u8; 16]);

impl ContentKey {
    /// The key of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self::from_hash(blake3::hash(bytes))
    }

    /// The key of a file's bytes, which are never all in memory.
    pub fn of_file(path: &Path) -> Result<Self, Error> {
        let hash = File::open(path).and_then(|file| Ok(blake3::Hasher::new().update_reader(file)?.finalize()));
        hash.map(Self::from_hash).map_err(Error::reading(path))
    }

    fn from_hash(hash: blake3::Hash) -> Self {
        Self(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes"))
    }

    /// The key's own 16 bytes.
    pub fn as_bytes(&self) -> &[u8; 16] {
        &self.0
    }
}

impl fmt::Display for ContentKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Debug for ContentKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ContentKey({self})")
    }
}

impl Serialize for ContentKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for ContentKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let hex = String::deserialize(deserializer)?;
        match u128::from_str_radix(&hex, 16) {
            Ok(number) if hex.len() == 32 && !hex.starts_with('+') => Ok(Self(number.to_be_bytes())),
            _ => Err(de::Error::invalid_value(de::Unexpected::Str(&hex), &"32 hex digits")),
        }
    }
}
