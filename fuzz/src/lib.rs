//! What the fuzz targets share.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use limn_data::{ImageReader, Source};

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    // libFuzzer's hook would abort even on a panic of Parquet's decoder, which limn catches. Any other still ends the run.
    drop(std::panic::take_hook());
    tempfile::tempdir().unwrap().keep()
});

pub fn file(name: &str, bytes: &[u8]) -> PathBuf {
    let path = FOLDER.join(name);
    std::fs::write(&path, bytes).unwrap();
    path
}

pub fn folder() -> &'static Path {
    &FOLDER
}

/// Reads the records, and the images that are inside the file itself.
pub fn read_source(path: &Path) {
    let reader = ImageReader::new(FOLDER.clone());
    for record in Source::open(path, None).into_iter().flatten().take(1000).flatten() {
        if record.image.path.starts_with(path) {
            let _ = reader.read(&record.image);
        }
    }
}
