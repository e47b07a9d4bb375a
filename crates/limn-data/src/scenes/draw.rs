//! A scene's pixels.

use std::fs;
use std::path::Path;

use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder};

use super::{Kind, SIDE, Scene, Shape};
use crate::{Error, Picture};

/// Each pixel is sampled on a grid with this many points a side, to smooth the edges.
const GRID: u32 = 4;
const SAMPLES: u32 = GRID * GRID;

impl Scene {
    /// The scene as a 96 x 96 picture. Only integers are used, so every machine gets the same pixels.
    pub fn draw(&self) -> Picture {
        let mut pixels = vec![self.background; (SIDE * SIDE) as usize];
        for shape in &self.shapes {
            let [left, top] = shape.corner;
            for (x, y) in square(shape.side) {
                let covered = shape.samples_covered(x, y);
                let pixel = &mut pixels[((top + y) * SIDE + left + x) as usize];
                for (value, ink) in pixel.iter_mut().zip(shape.shade) {
                    *value = ((u32::from(ink) * covered + u32::from(*value) * (SAMPLES - covered)) / SAMPLES) as u8;
                }
            }
        }
        Picture::from_rgb(SIDE, SIDE, pixels.into_flattened())
    }

    /// Writes the picture as a PNG.
    pub(super) fn save(&self, path: &Path) -> Result<(), Error> {
        let mut bytes = Vec::new();
        PngEncoder::new(&mut bytes)
            .write_image(self.draw().rgb(), SIDE, SIDE, ExtendedColorType::Rgb8)
            .expect("encoding RGB into memory cannot fail");
        fs::write(path, bytes).map_err(Error::writing(path))
    }
}

impl Shape {
    /// How many samples of the pixel at `x`, `y` of the shape's box lie inside the shape.
    fn samples_covered(&self, x: u32, y: u32) -> u32 {
        // In units of half a sample, measured from the middle of the box.
        let radius = (self.side * GRID) as i32;
        let offset = |pixel: u32, sample: u32| (2 * (pixel * GRID + sample) + 1) as i32 - radius;
        square(GRID).filter(|&(i, j)| self.kind.covers(offset(x, i), offset(y, j), radius)).count() as u32
    }
}

impl Kind {
    fn covers(self, x: i32, y: i32, radius: i32) -> bool {
        match self {
            Self::Circle => x * x + y * y <= radius * radius,
            Self::Square => true,
            Self::Triangle => 2 * x.abs() <= y + radius,
            Self::Cross => 3 * x.abs().min(y.abs()) <= radius,
        }
    }
}

fn square(side: u32) -> impl Iterator<Item = (u32, u32)> {
    (0..side).flat_map(move |y| (0..side).map(move |x| (x, y)))
}
