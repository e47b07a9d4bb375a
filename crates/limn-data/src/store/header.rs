//! Where a store lives, and the header that says what it holds.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use serde::{Deserialize, Serialize};

use crate::{ContentKey, Error, write_atomic};

const FORMAT_VERSION: u32 = 1;

#[derive(PartialEq, Serialize, Deserialize)]
struct Header {
    version: u32,
    identity: String,
    values_per_item: usize,
}

/// The one key that a header of any version has.
#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

/// `LIMN_CACHE` if it is set and not empty, else `limn` in the platform's cache folder.
pub fn default_cache_dir() -> Result<PathBuf, Error> {
    match env::var_os("LIMN_CACHE") {
        Some(dir) if !dir.is_empty() => Ok(dir.into()),
        _ => Ok(dirs::cache_dir().ok_or(Error::NoCacheDir)?.join("limn")),
    }
}

/// Returns the folder for `identity`, having made it or checked its header.
pub(super) fn prepare_folder(cache_dir: &Path, identity: &str, values_per_item: usize) -> Result<PathBuf, Error> {
    let folder = cache_dir.join(folder_name(identity));
    fs::create_dir_all(&folder).map_err(Error::writing(&folder))?;
    let path = folder.join("header.json");
    let wanted = Header { version: FORMAT_VERSION, identity: identity.to_owned(), values_per_item };
    match fs::read(&path) {
        Ok(found) => check(&found, &wanted, &folder)?,
        // Processes that race to get here write the same bytes.
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
            write_atomic(&path, &serde_json::to_vec_pretty(&wanted).expect("a header is plain data"))?;
        }
        Err(cause) => return Err(Error::Read { path, cause }),
    }
    Ok(folder)
}

/// The start of the identity for people to recognise, then its hash to tell it from every other.
fn folder_name(identity: &str) -> String {
    let words: Vec<_> = identity.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let hash = ContentKey::of(identity.as_bytes()).to_string();
    format!("{:.40}-{hash:.16}", words.join("-"))
}

fn check(found: &[u8], wanted: &Header, folder: &Path) -> Result<(), Error> {
    let unusable = |problem| Error::UnusableStore { path: folder.to_owned(), problem };
    let damaged = |error| unusable(format!("header.json is damaged ({error})"));
    let Versioned { version } = serde_json::from_slice(found).map_err(damaged)?;
    if version > FORMAT_VERSION {
        return Err(Error::NewerStore { path: folder.to_owned(), found: version, supported: FORMAT_VERSION });
    }
    let found: Header = serde_json::from_slice(found).map_err(damaged)?;
    if found != *wanted {
        let describe = |header: &Header| {
            format!("{} values an item from `{}` in format {}", header.values_per_item, header.identity, header.version)
        };
        return Err(unusable(format!("it holds {}, not {}", describe(&found), describe(wanted))));
    }
    Ok(())
}
