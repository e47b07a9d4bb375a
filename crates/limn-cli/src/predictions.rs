//! Captions and answers on their way out, in the format asked for, with the journal that lets a stopped job go on.

use std::collections::BTreeMap;
use std::fs;
use std::path::{self, PathBuf};

use limn::pipeline::Journal;
use limn::{Context, Error, Event, Result};
use limn_data::{Benchmark, ContentKey, Export, side_files};
use serde::Serialize;
use serde_json::Value;

use crate::output::Output;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    JsonLines,
    Csv,
    CocoCaptions,
    SideFiles,
    Results(Benchmark),
}

/// Where a command's lines go.
pub struct Destination<'a> {
    pub json: bool,
    pub format: Option<Format>,
    pub out: Option<PathBuf>,
    pub overwrite: bool,
    pub inputs: &'a [PathBuf],
    /// The keys that a table has.
    pub columns: &'static [&'static str],
}

pub struct Predictions {
    output: Output,
    sink: Sink,
}

enum Sink {
    Lines,
    Export(Export),
    /// They are written at the end, as an image's lines need not be neighbours.
    SideFiles {
        captions: BTreeMap<PathBuf, Vec<String>>,
        overwrite: bool,
    },
}

impl Predictions {
    pub fn open(context: &Context, destination: Destination) -> Result<(Self, Journal)> {
        if !context.device.team().is_lead() {
            return Ok((Self { output: Output::Nowhere, sink: Sink::Lines }, Journal::default()));
        }
        let Destination { json, format, out, overwrite, inputs, columns } = destination;
        let is_csv =
            out.as_ref().and_then(|out| out.extension()).is_some_and(|ending| ending.eq_ignore_ascii_case("csv"));
        let format = format.or(is_csv.then_some(Format::Csv));
        let journal = match (&out, format == Some(Format::SideFiles)) {
            (Some(_), true) => {
                return Err(Error::Usage("--format txt writes beside the images, and takes no --out".into()));
            }
            (None, false) if overwrite => return Err(Error::Usage("--overwrite needs --out or --format txt".into())),
            (None, false) => None,
            (Some(out), false) => Some(out.with_added_extension("unfinished")),
            (None, true) => Some(cached_journal(context, inputs)?),
        };
        let output = Output::open(json || format.is_some(), out, overwrite, inputs)?;
        let sink = match format {
            None | Some(Format::JsonLines) => Sink::Lines,
            Some(Format::Csv) => Sink::Export(Export::csv(columns)),
            Some(Format::CocoCaptions) => Sink::Export(Export::coco_captions()),
            Some(Format::Results(benchmark)) => Sink::Export(Export::results(benchmark)),
            Some(Format::SideFiles) => Sink::SideFiles { captions: BTreeMap::new(), overwrite },
        };
        Ok((Self { output, sink }, journal.map(|path| Journal::open(context, &path)).transpose()?.unwrap_or_default()))
    }

    pub fn write<T: Serialize>(&mut self, line: &T, show: impl FnOnce(&T) -> String) -> Result<()> {
        // By way of its text, so that an f32 keeps its few digits.
        let keys = || {
            serde_json::to_string(line).and_then(|text| serde_json::from_str::<Value>(&text)).expect("a line is JSON")
        };
        match &mut self.sink {
            Sink::Lines => self.output.write(line, show),
            Sink::Export(export) => self.output.write_raw(&export.add(&keys()).map_err(Error::Input)?),
            Sink::SideFiles { captions, .. } => {
                let keys = keys();
                // An image that could not be read has not been judged, and keeps what it has.
                if let Some(image) = keys["image"].as_str().map(PathBuf::from).filter(|_| keys["reason"].is_null()) {
                    side_files::expect_room(&image)?;
                    captions.entry(image).or_default().extend(keys["caption"].as_str().map(String::from));
                }
                Ok(())
            }
        }
    }

    pub fn finish(mut self, context: &Context, journal: Journal) -> Result<()> {
        match self.sink {
            Sink::Lines => {}
            Sink::Export(export) => self.output.write_raw(&export.finish())?,
            Sink::SideFiles { captions, overwrite } => write_side_files(context, captions, overwrite)?,
        }
        self.output.finish().and_then(|()| journal.finish())
    }
}

fn cached_journal(context: &Context, inputs: &[PathBuf]) -> Result<PathBuf> {
    let folder = context.cache_dir.join("journals");
    fs::create_dir_all(&folder).map_err(|error| Error::file(&folder, error))?;
    let job = format!("{:?} {:?}", Vec::from_iter(inputs.iter().map(path::absolute)), context.reading.shard);
    Ok(folder.join(ContentKey::of(job.as_bytes()).to_string()))
}

fn write_side_files(context: &Context, captions: BTreeMap<PathBuf, Vec<String>>, overwrite: bool) -> Result<()> {
    let (mut stems, mut kept) = (std::collections::HashSet::new(), 0);
    for (image, captions) in &captions {
        if !stems.insert(image.with_extension("")) {
            let note = format!("{} gets no caption file, as another image has the same stem", image.display());
            (context.observer)(Event::Note(note));
        } else if overwrite || !side_files::has_caption(image) {
            side_files::write(image, captions)?;
        } else {
            kept += 1;
        }
    }
    let remedy =
        if kept > 0 { format!("; {kept} had captions, which only --overwrite replaces") } else { String::new() };
    (context.observer)(Event::Note(format!("caption files for {} images{remedy}", stems.len() - kept)));
    Ok(())
}
