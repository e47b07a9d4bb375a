//! The largest inputs limn reads. Each lies well above real data, and bounds the memory that one wrong file can take.

/// Bytes in one line of a manifest or list, one row of a table or one item of a JSON document.
pub const MAX_LINE_BYTES: usize = 16 << 20;

/// Bytes in one caption, phrase, question, answer or image name.
pub const MAX_TEXT_BYTES: usize = 64 << 10;

/// Bytes in one image file.
pub const MAX_IMAGE_BYTES: u64 = 1 << 30;

/// Pixels in one image.
pub const MAX_PIXELS: u64 = 250_000_000;

/// `what` is the text's name in a message.
pub(crate) fn within_text_limit<'a>(text: &'a str, what: &str) -> Result<&'a str, String> {
    let too_long = || format!("`{what}` is longer than the limit of {} KiB", MAX_TEXT_BYTES >> 10);
    if text.len() > MAX_TEXT_BYTES { Err(too_long()) } else { Ok(text) }
}

pub(crate) fn image_too_large() -> String {
    format!("the file is larger than the limit of {} MiB", MAX_IMAGE_BYTES >> 20)
}
