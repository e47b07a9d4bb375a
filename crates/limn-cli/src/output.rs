//! Where results go: stdout, as text or JSON lines, or a file that appears only when it is whole.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use limn::pipeline::Run;
use limn::{Error, Result};
use limn_data::Source;
use serde::Serialize;

pub enum Output {
    /// That of any rank but the lead.
    Nowhere,
    Stdout {
        json: bool,
    },
    File {
        path: PathBuf,
        writer: BufWriter<AtomicWriteFile>,
    },
}

impl Output {
    pub fn open(json: bool, out: Option<PathBuf>, overwrite: bool, inputs: &[PathBuf]) -> Result<Self> {
        let Some(path) = out else { return Ok(Self::Stdout { json }) };
        expect_other(&path, inputs)?;
        if path.exists() && !(overwrite && path.is_file()) {
            return Err(Error::file(&path, "it exists; choose another --out, or replace a file with --overwrite"));
        }
        let writer = BufWriter::new(AtomicWriteFile::open(&path).map_err(|error| Error::file(&path, error))?);
        Ok(Self::File { path, writer })
    }

    /// Writes `value` as a JSON line, or what `text` makes of it.
    pub fn write<T: Serialize>(&mut self, value: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
        let line = match self {
            Self::Stdout { json: false } => text(value),
            _ => serde_json::to_string(value).map_err(|error| Error::Input(error.to_string()))?,
        };
        self.write_raw(&(line + "\n"))
    }

    pub fn write_raw(&mut self, text: &str) -> Result<()> {
        match self {
            Self::Nowhere => Ok(()),
            Self::File { path, writer } => writer.write_all(text.as_bytes()).map_err(|error| Error::file(path, error)),
            Self::Stdout { .. } => match io::stdout().write_all(text.as_bytes()) {
                // The reader, such as `head`, has all that it wants.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
                written => written.map_err(|error| Error::file(Path::new("stdout"), error)),
            },
        }
    }

    /// Writes a line that only people need, such as a table's header.
    pub fn heading(&mut self, text: &str) -> Result<()> {
        if matches!(self, Self::Stdout { json: false }) { self.write_raw(&format!("{text}\n")) } else { Ok(()) }
    }

    pub fn finish(self) -> Result<()> {
        let Self::File { path, writer } = self else { return Ok(()) };
        let file = writer.into_inner().map_err(io::Error::from);
        file.and_then(AtomicWriteFile::commit).map_err(|error| Error::file(&path, error))
    }
}

/// `inputs` and the files of a run are never written over, even on request.
pub fn expect_other(out: &Path, inputs: &[PathBuf]) -> Result<()> {
    let Ok(existing) = out.canonicalize() else { return Ok(()) };
    let is_it = |input: &PathBuf| Source::file_and_split(input).0.canonicalize().is_ok_and(|input| input == existing);
    let what = match (inputs.iter().any(is_it), Run::is_part(&existing)) {
        (true, _) => "also an input",
        (_, true) => "part of a run",
        _ => return Ok(()),
    };
    Err(Error::Usage(format!("{} is {what}; choose another file", out.display())))
}

/// Users' text with its control characters spelt out, so that it can neither break a line nor steer the terminal.
pub fn one_line(text: &str) -> String {
    let shown = |character: char| {
        if character.is_control() { character.escape_default().to_string() } else { character.into() }
    };
    text.chars().map(shown).collect()
}
