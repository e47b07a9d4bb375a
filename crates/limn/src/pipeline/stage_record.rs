//! What a run keeps of each finished stage.

use std::fmt;

use limn_metrics::Interval;
use serde::{Deserialize, Serialize};

use super::exam::Scores;

/// A finished stage.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StageRecord {
    /// Its name.
    pub stage: String,
    /// Its scores on the validation set.
    #[serde(flatten)]
    pub validation: Scores,
    /// Its score minus the first stage's, with a 95% paired bootstrap interval. The first has none.
    pub gain: Option<Interval>,
}

/// A line of `limn train --json`.
#[derive(Serialize)]
pub struct StageSummary<'a> {
    /// The stage.
    #[serde(flatten)]
    pub record: &'a StageRecord,
    /// Whether it is the one that commands use unless told otherwise.
    pub chosen: bool,
}

/// What a stage's gain says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Its whole interval is above zero.
    Helped,
    /// Only its mean is.
    Unclear,
    /// Not even that.
    DidNotHelp,
}

impl StageRecord {
    /// The first stage has none.
    pub fn verdict(&self) -> Option<Verdict> {
        self.gain.map(|gain| match gain {
            _ if gain.low > 0.0 => Verdict::Helped,
            _ if gain.mean > 0.0 => Verdict::Unclear,
            _ => Verdict::DidNotHelp,
        })
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(["helped", "no clear gain", "did not help"][*self as usize])
    }
}
