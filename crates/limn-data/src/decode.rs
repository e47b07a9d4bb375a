//! The one path from an image file's bytes to pixels.

use std::io::Cursor;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits, RgbImage};
use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::Picture;
use crate::limits::MAX_PIXELS;
use crate::panics::surviving;

/// Decodes a JPEG, PNG, WebP, TIFF, BMP or GIF, told apart by content, or gives the reason it cannot.
///
/// The EXIF orientation is applied and transparency is laid on white. A file that is cut short is refused.
pub fn decode(bytes: &[u8]) -> Result<Picture, String> {
    if bytes.is_empty() {
        return Err("the file is empty".into());
    }
    let format = image::guess_format(bytes)
        .ok()
        .filter(ImageFormat::reading_enabled)
        .ok_or("not a JPEG, PNG, WebP, TIFF, BMP or GIF image")?;
    let (mut image, orientation) = surviving(|| match format {
        ImageFormat::Jpeg => decode_jpeg(bytes),
        _ => decode_other(bytes, format),
    })?;
    image.apply_orientation(orientation);
    Ok(Picture::from_rgb(image.width(), image.height(), on_white(image)))
}

/// Goes to the decoder that `image` wraps, because `image` has it fill in the missing part of a file with grey.
fn decode_jpeg(bytes: &[u8]) -> Result<(DynamicImage, Orientation), String> {
    let reason = |error: DecodeErrors| match error.is_recoverable_eof() {
        true => "the JPEG is cut short".to_owned(),
        false => format!("cannot decode the JPEG: {}", error.to_string().trim()),
    };
    let options = DecoderOptions::default().set_strict_mode(false).set_max_width(usize::MAX).set_max_height(usize::MAX);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), options);
    // This mode reports an early end. Strict mode does too, but also refuses harmless oddities such as stray padding.
    decoder.set_incremental_mode(true);
    decoder.decode_headers().map_err(reason)?;
    let (width, height) = decoder.dimensions().expect("the headers are decoded");
    let (width, height) = (width as u32, height as u32);
    check_size(width, height)?;
    let rgb = decoder.decode().map_err(reason)?;
    let image = RgbImage::from_raw(width, height, rgb).ok_or("the JPEG has fewer pixels than its header says")?;
    let orientation = decoder.exif().and_then(|exif| Orientation::from_exif_chunk(exif));
    Ok((image.into(), orientation.unwrap_or(Orientation::NoTransforms)))
}

fn decode_other(bytes: &[u8], format: ImageFormat) -> Result<(DynamicImage, Orientation), String> {
    let reason = |error: ImageError| format!("the image is damaged, cut short or of an unsupported kind: {error}");
    let mut limits = Limits::default();
    // Room for the largest allowed image in 16-bit RGBA.
    limits.max_alloc = Some(MAX_PIXELS * 8);
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits);
    let mut decoder = reader.into_decoder().map_err(reason)?;
    let (width, height) = decoder.dimensions();
    check_size(width, height)?;
    let orientation = decoder.orientation().map_err(reason)?;
    Ok((DynamicImage::from_decoder(decoder).map_err(reason)?, orientation))
}

fn check_size(width: u32, height: u32) -> Result<(), String> {
    match u64::from(width) * u64::from(height) {
        0 => Err("the image has no pixels".into()),
        1..=MAX_PIXELS => Ok(()),
        _ => Err(format!("{width} x {height} pixels is over the limit of {} million", MAX_PIXELS / 1_000_000)),
    }
}

/// Dropping alpha instead would expose whatever colours lie under the transparent parts.
fn on_white(image: DynamicImage) -> Vec<u8> {
    if !image.color().has_alpha() {
        return image.into_rgb8().into_raw();
    }
    let rgba = image.into_rgba8();
    let mut rgb = Vec::with_capacity(rgba.len() / 4 * 3);
    for &[red, green, blue, alpha] in rgba.as_chunks::<4>().0 {
        let blend = |value: u8| 255 - ((u16::from(255 - value) * u16::from(alpha) + 127) / 255) as u8;
        rgb.extend([red, green, blue].map(blend));
    }
    rgb
}
