//! Finds a pretrained model's files, in a folder or on the Hugging Face hub.

use std::path::{Path, PathBuf};

use hf_hub::{HFClientSync, HFResult};

use crate::context::Context;
use crate::error::{Error, InFile, Result};
use crate::files::read_json;

pub const CONFIG: &str = "config.json";
pub const WEIGHTS: &str = "model.safetensors";

/// The path of `file` of `model`, which is a folder or a hub name. A file is downloaded once, to the hub's cache.
pub fn fetch(context: &Context, model: &str, file: &str) -> Result<PathBuf> {
    // The local copy comes first: it needs no network, and a change upstream must not change a run's features.
    if let Some(path) = local(model, file)? {
        return Ok(path);
    }
    context.note(format!("downloading {file} of {model}"));
    from_hub(hub_name(model)?, file, false).map_err(|error| Error::Hub {
        model: model.into(),
        file: file.into(),
        reason: error.to_string(),
    })
}

/// The file, or `None` if it has yet to be downloaded.
pub fn local(model: &str, file: &str) -> Result<Option<PathBuf>> {
    let folder = Path::new(model);
    match folder.join(file) {
        _ if !folder.is_dir() => Ok(from_hub(hub_name(model)?, file, true).ok()),
        path if path.is_file() => Ok(Some(path)),
        _ => Err(Error::file(folder, format!("it has no {file}"))),
    }
}

/// A name or a path in a form that holds from any folder, as a run is used from others than it was started in.
pub fn anchored(source: &str) -> Result<String> {
    let path = Path::new(source);
    Ok(if path.exists() { std::path::absolute(path).in_file(path)?.display().to_string() } else { source.into() })
}

/// The kind of network that a `config.json` describes.
pub fn model_type(config: &Path) -> Result<String> {
    Ok(read_json::<serde_json::Value>(config)?["model_type"].as_str().unwrap_or_default().into())
}

fn hub_name(model: &str) -> Result<(&str, &str)> {
    let is_name = |part: &str| !part.is_empty() && !part.starts_with(['.', '~']) && !part.contains(['/', '\\']);
    let name = model.split_once('/').filter(|(owner, name)| is_name(owner) && is_name(name));
    name.ok_or_else(|| Error::Usage(format!("{model} is neither a folder nor a hub name of the form owner/name")))
}

fn from_hub((owner, name): (&str, &str), file: &str, cached_only: bool) -> HFResult<PathBuf> {
    HFClientSync::new()?.model(owner, name).download_file().filename(file).local_files_only(cached_only).send()
}
