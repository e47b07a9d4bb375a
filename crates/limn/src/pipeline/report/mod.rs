//! `limn report`: one self-contained page that says what a run's data added, and shows its model at work.

mod chart;
mod coherence;
mod curves;
mod inside;
mod samples;
mod verdict;

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use limn_data::ImageRef;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use self::samples::Sample;
use super::run::Run;
use crate::context::Context;
use crate::error::Result;

/// The colours and type that every page of limn's shares.
pub const STYLE: &str = include_str!("style.css");
const PHOTO_PIXELS: u32 = 360;

/// Writes the run's `report.html`, and returns its path. Photos that are no longer there are left out.
pub fn report(context: &Context, run: &Run) -> Result<PathBuf> {
    let (model, path) = (run.model(None)?, run.report_file());
    let samples = Sample::choose(context, run, &model)?;
    let name = path.canonicalize().unwrap_or_else(|_| path.clone());
    let name = name.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'";
                title { "limn: " (name) }
                style { (PreEscaped(STYLE)) }
            }
            body { main {
                p.quiet { "limn report on " b { (name) } }
                (verdict::section(run))
                (curves::section(run)?)
                (samples::section(context, run, &samples)?)
                (coherence::section(context, run)?)
                (inside::sections(context, run, &model, &samples)?)
            } }
        }
    };
    limn_data::write_atomic(&path, page.into_string().as_bytes())?;
    Ok(path)
}

/// For a run that has just ended. Its model is safe by now, so a report that fails is only remarked on.
pub(super) fn after_run(context: &Context, run: Run) -> Run {
    match context.team().is_lead().then(|| report(context, &run)) {
        Some(Ok(path)) => context.note(format!("the report is {}", path.display())),
        Some(Err(error)) => context.note(format!("the report could not be written: {error}")),
        None => {}
    }
    run
}

/// A photo's bytes, if they can still be read.
fn read_photo(context: &Context, path: &str) -> Option<Vec<u8>> {
    context.images.read(&ImageRef { name: path.into(), path: path.into() }).ok()
}

/// A small copy, as the address of an `img`.
fn embedded(bytes: &[u8]) -> Option<String> {
    Some(format!("data:image/jpeg;base64,{}", STANDARD.encode(limn_data::decode(bytes).ok()?.small_jpeg(PHOTO_PIXELS))))
}

fn photo(address: Option<&str>, path: &str) -> Markup {
    let name = Path::new(path).file_name().unwrap_or_default().to_string_lossy();
    html! {
        @match address {
            Some(address) => img src=(address) alt=(name) title=(name);,
            None => p.missing { (name) " is no longer there" },
        }
    }
}
