//! What can go wrong through a user's input or machine. Our own bugs panic instead.

use std::fmt::Display;
use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each message names the place and the remedy.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A recipe key, option, stage or style that does not exist or is out of range.
    #[error("{0}")]
    Usage(String),
    /// Data that the job cannot be done with.
    #[error("{0}")]
    Input(String),
    #[error("{}: {reason}", path.display())]
    File { path: PathBuf, reason: String },
    #[error(transparent)]
    Data(#[from] limn_data::Error),
    #[error(
        "cannot get {file} of {model} from the Hugging Face hub: {reason}. Check the name, or give a folder that holds the model"
    )]
    Hub { model: String, file: String, reason: String },
    #[error("{stage} diverged at step {step}; nothing non-finite was saved. Lower its learning_rate with --set")]
    Diverged { stage: String, step: usize },
}

impl Error {
    pub fn file(path: &Path, reason: impl Display) -> Self {
        Self::File { path: path.to_owned(), reason: reason.to_string() }
    }
}

/// Names the file that a failure is about.
pub trait InFile<T> {
    fn in_file(self, path: &Path) -> Result<T>;
}

impl<T, E: Display> InFile<T> for Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T> {
        self.map_err(|reason| Error::file(path, reason))
    }
}
