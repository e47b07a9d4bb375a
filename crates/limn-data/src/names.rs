//! What a file's name says of it.

use std::path::Path;

/// The last four cannot be decoded. They are listed so that such photos are counted as rejected, not passed over.
const IMAGE_EXTENSIONS: [&str; 14] =
    ["jpg", "jpeg", "jpe", "jfif", "png", "webp", "tif", "tiff", "bmp", "gif", "avif", "heic", "heif", "jxl"];

pub(crate) const URL_REMEDY: &str = "limn downloads no images; fetch them with img2dataset and give its output folder";

pub(crate) fn has_extension(path: impl AsRef<Path>, known: &[&str]) -> bool {
    path.as_ref().extension().is_some_and(|found| known.iter().any(|known| found.eq_ignore_ascii_case(known)))
}

pub(crate) fn has_image_extension(path: impl AsRef<Path>) -> bool {
    has_extension(path, &IMAGE_EXTENSIONS)
}

pub(crate) fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

pub(crate) fn is_url(name: &str) -> bool {
    name.starts_with("http://") || name.starts_with("https://")
}
