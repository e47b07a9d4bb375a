//! Files that hold many images. One of those images has the archive's path, followed by its own name.

pub(crate) mod parquet;
pub(crate) mod tar;
mod unpacked;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use self::unpacked::Unpacked;
use crate::{ImageRef, Rejection};

/// Enough for every thread to find its archive, as images are asked for roughly in order.
const KEPT_OPEN: usize = 8;

/// Reads images' bytes, from their own files or from inside archives.
pub struct ImageReader {
    scratch: PathBuf,
    /// The most recently opened is last.
    open: Mutex<Vec<Arc<Unpacked>>>,
}

impl ImageReader {
    /// A gzipped tar or a Parquet row group is copied into a nameless file in the folder `scratch` while it is read.
    pub fn new(scratch: PathBuf) -> Self {
        Self { scratch, open: Mutex::default() }
    }

    /// The image's undecoded bytes.
    pub fn read(&self, image: &ImageRef) -> Result<Vec<u8>, Rejection> {
        image.read().or_else(|rejection| {
            let (archive, member) = split(&image.path).ok_or(rejection)?;
            self.holder(archive, member).read(member).map_err(|reason| Rejection::of_file(&image.path, reason))
        })
    }

    fn holder(&self, archive: &Path, member: &Path) -> Arc<Unpacked> {
        let mut open = self.open.lock().expect("unpacking does not panic");
        open.iter().find(|unpacked| unpacked.covers(archive, member)).cloned().unwrap_or_else(|| {
            if open.len() == KEPT_OPEN {
                open.remove(0);
            }
            open.push_mut(Arc::new(Unpacked::new(archive, member, &self.scratch))).clone()
        })
    }
}

/// The archive that a path leads into, and the rest of the path.
pub(crate) fn split(path: &Path) -> Option<(&Path, &Path)> {
    let archive = path.ancestors().skip(1).find(|above| above.exists()).filter(|above| above.is_file())?;
    Some((archive, path.strip_prefix(archive).ok()?))
}
