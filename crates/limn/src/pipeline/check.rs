//! `limn check`: what the sources hold, and what is wrong with them.

use std::collections::HashSet;
use std::path::PathBuf;

use limn_data::{Record, Rejection, split};
use serde::Serialize;

use super::inspection::Depth;
use super::photos;
use crate::context::Context;
use crate::error::Result;

/// What [`check`] found.
#[derive(Default, Serialize)]
pub struct CheckReport {
    /// Distinct image files that could be decoded.
    pub images: usize,
    /// The texts of those images.
    pub texts: usize,
    pub rejected: Vec<Rejection>,
}

/// Reads every record and decodes every image. `each` is given each good record.
pub fn check(
    context: &Context,
    sources: &[PathBuf],
    mut each: impl FnMut(&Record) -> Result<()>,
) -> Result<CheckReport> {
    let (mut report, mut files) = (CheckReport::default(), HashSet::new());
    for contents in photos::open_images(context, photos::read_all(context, sources, split::ALL)?, None, Depth::Check)? {
        report.rejected.extend(contents.rejected);
        for photo in contents.items {
            each(&photo.record)?;
            report.texts += photo.record.texts.len();
            files.extend(photo.record.images().map(|image| image.path.clone()));
        }
    }
    Ok(CheckReport { images: files.len(), ..report })
}
