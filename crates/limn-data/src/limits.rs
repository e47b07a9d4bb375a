//! The largest inputs limn reads. Each lies well above real data, and bounds the memory that one wrong file can take.

/// Bytes in one line of a manifest or list.
pub const MAX_LINE_BYTES: usize = 16 << 20;

/// Bytes in one caption, phrase, question, answer or image name.
pub const MAX_TEXT_BYTES: usize = 64 << 10;

/// Bytes in one image file.
pub const MAX_IMAGE_BYTES: u64 = 1 << 30;

/// Pixels in one image.
pub const MAX_PIXELS: u64 = 250_000_000;
