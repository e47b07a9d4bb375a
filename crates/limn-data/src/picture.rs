//! Decoded pixels, and resizing them.

use std::fmt;

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};
use image::ExtendedColorType;
use image::codecs::jpeg::JpegEncoder;

/// An upright, opaque image of 8-bit RGB pixels.
#[derive(Clone, PartialEq, Eq)]
pub struct Picture {
    width: u32,
    height: u32,
    rgb: Vec<u8>,
}

impl Picture {
    /// Wraps rows of RGB pixels, top row first.
    ///
    /// # Panics
    /// If a side is zero or `rgb` does not hold three bytes for each pixel.
    pub fn from_rgb(width: u32, height: u32, rgb: Vec<u8>) -> Self {
        assert!(width > 0 && height > 0, "a picture needs at least one pixel");
        assert_eq!(rgb.len(), width as usize * height as usize * 3, "bytes of a {width} x {height} picture");
        Self { width, height, rgb }
    }

    /// Pixels in a row.
    pub fn width(&self) -> u32 {
        self.width
    }

    /// Pixels in a column.
    pub fn height(&self) -> u32 {
        self.height
    }

    /// Rows of RGB pixels, top row first, with no padding.
    pub fn rgb(&self) -> &[u8] {
        &self.rgb
    }

    /// The picture stretched to a new size with Pillow's bicubic filter, which pretrained encoders expect.
    ///
    /// # Panics
    /// If a side is zero.
    pub fn resized(&self, width: u32, height: u32) -> Self {
        self.resized_with(FilterType::CatmullRom, width, height)
    }

    /// As [`Self::resized`], with Pillow's bilinear filter.
    pub fn resized_bilinear(&self, width: u32, height: u32) -> Self {
        self.resized_with(FilterType::Bilinear, width, height)
    }

    /// As [`Self::resized`], with Pillow's Lanczos filter.
    pub fn resized_lanczos(&self, width: u32, height: u32) -> Self {
        self.resized_with(FilterType::Lanczos3, width, height)
    }

    /// A JPEG for a page, whose longer side is at most `most_pixels`.
    pub fn small_jpeg(&self, most_pixels: u32) -> Vec<u8> {
        let scale = (f64::from(most_pixels) / f64::from(self.width.max(self.height))).min(1.0);
        let [width, height] = [self.width, self.height].map(|side| ((f64::from(side) * scale).round() as u32).max(1));
        let mut bytes = Vec::new();
        let encoded = JpegEncoder::new_with_quality(&mut bytes, 88).encode(
            &self.resized(width, height).rgb,
            width,
            height,
            ExtendedColorType::Rgb8,
        );
        encoded.expect("memory takes any small picture");
        bytes
    }

    fn resized_with(&self, filter: FilterType, width: u32, height: u32) -> Self {
        // Each pass rounds and clips to bytes, so their order shows. In one call the library would go down the columns
        // first; Pillow goes along the rows first.
        self.resampled(filter, width, self.height).resampled(filter, width, height)
    }

    fn resampled(&self, filter: FilterType, width: u32, height: u32) -> Self {
        const SIZED: &str = "the buffer matches the picture's size";
        let mut rgb = vec![0; width as usize * height as usize * 3];
        let source = TypedImageRef::<U8x3>::from_buffer(self.width, self.height, &self.rgb).expect(SIZED);
        let mut target = TypedImage::<U8x3>::from_buffer(width, height, &mut rgb).expect(SIZED);
        let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(filter));
        Resizer::new().resize_typed(&source, &mut target, &options).expect("no crop is asked for");
        Self::from_rgb(width, height, rgb)
    }
}

impl fmt::Debug for Picture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Picture({} x {})", self.width, self.height)
    }
}
