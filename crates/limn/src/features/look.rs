//! What a picture looks like, in 81 bytes that resizing and recompression barely change.

use std::collections::HashMap;
use std::f32::consts::PI;

use limn_data::Picture;

/// The side of the picture that [`extract`] takes.
pub const SIDE: usize = 64;
/// The lowest frequencies along each side, each pair of which gives one bit.
const FREQUENCIES: usize = 16;
const SHAPE_BYTES: usize = FREQUENCIES * FREQUENCIES / 8;
const CELLS: usize = 4;
/// Copies differ in at most this many of the shape's 256 bits (unrelated photos in 70 or more),
const MOST_BITS: u32 = 30;
/// and by this much in any cell's colour.
const MOST_TINT: u8 = 12;
/// A pixel is on an edge if it differs from its neighbours by more levels than this.
const EDGE_STEP: f32 = 4.0;
/// Photos have more of their pixels on edges than this percentage, and simple drawings have fewer.
const PLAIN_BELOW: u8 = 15;

/// The signs of a picture's coarse frequencies about their median, the colours of a grid of cells, and the
/// percentage of its pixels that are on edges.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Look(pub [u8; Self::BYTES]);

impl Look {
    pub const BYTES: usize = SHAPE_BYTES + 3 * CELLS * CELLS + 1;

    pub fn from_values(values: &[f32]) -> Self {
        Self(std::array::from_fn(|at| values[at] as u8))
    }

    /// Two such pictures may well look alike by chance.
    pub fn is_plain(&self) -> bool {
        self.0[Self::BYTES - 1] < PLAIN_BELOW
    }

    fn is_copy_of(&self, other: &Self) -> bool {
        let pairs = || self.0[..Self::BYTES - 1].iter().zip(&other.0);
        pairs().take(SHAPE_BYTES).map(|(a, b)| (a ^ b).count_ones()).sum::<u32>() <= MOST_BITS
            && pairs().skip(SHAPE_BYTES).all(|(a, b)| a.abs_diff(*b) <= MOST_TINT)
    }

    /// Copies differ in so few bits that they nearly always share one of these.
    fn bands(&self) -> impl Iterator<Item = (usize, [u8; 2])> {
        self.0[..SHAPE_BYTES].as_chunks().0.iter().copied().enumerate()
    }
}

/// A [`Look`]'s bytes, as the feature cache takes them.
pub fn extract(picture: &Picture) -> Vec<f32> {
    let pixels = picture.rgb().as_chunks::<3>().0;
    let grey: Vec<f32> =
        pixels.iter().map(|&[r, g, b]| 0.299 * f32::from(r) + 0.587 * f32::from(g) + 0.114 * f32::from(b)).collect();
    let cosine = |at: usize| (PI * (at / SIDE + 1) as f32 * ((at % SIDE) as f32 + 0.5) / SIDE as f32).cos();
    let waves: Vec<f32> = (0..FREQUENCIES * SIDE).map(cosine).collect();
    // Transforms each row, and turns the result on its side.
    let transform = |rows: &[f32]| -> Vec<f32> {
        let dot = |wave: &[f32], row: &[f32]| wave.iter().zip(row).map(|(a, b)| a * b).sum::<f32>();
        waves.chunks(SIDE).flat_map(|wave| rows.chunks(SIDE).map(move |row| dot(wave, row))).collect()
    };
    let spectrum = transform(&transform(&grey));
    let mut sorted = spectrum.clone();
    let (_, &mut median, _) = sorted.select_nth_unstable_by(spectrum.len() / 2, f32::total_cmp);
    let shape =
        spectrum.chunks(8).map(|eight| eight.iter().fold(0, |byte, &value| byte << 1 | u8::from(value > median)));
    let is_edge = |&at: &usize| (grey[at] - grey[at - 1]).abs() + (grey[at] - grey[at - SIDE]).abs() > EDGE_STEP;
    let edges = (SIDE..grey.len()).filter(|at| at % SIDE > 0).filter(is_edge).count() * 100 / (SIDE - 1).pow(2);
    let cells = picture.resized_bilinear(CELLS as u32, CELLS as u32);
    shape.chain(cells.rgb().iter().copied()).chain([edges as u8]).map(f32::from).collect()
}

/// Finds a picture's copies among many, without comparing it with each.
pub struct LookIndex<'a> {
    looks: &'a [Look],
    by_band: HashMap<(usize, [u8; 2]), Vec<usize>>,
}

impl<'a> LookIndex<'a> {
    pub fn new(looks: &'a [Look]) -> Self {
        let mut by_band = HashMap::<_, Vec<usize>>::new();
        for (place, look) in looks.iter().enumerate() {
            look.bands().for_each(|band| by_band.entry(band).or_default().push(place));
        }
        Self { looks, by_band }
    }

    /// Their places, some more than once.
    pub fn copies_of(&self, look: &Look) -> impl Iterator<Item = usize> {
        let near = look.bands().filter_map(|band| self.by_band.get(&band)).flatten().copied();
        near.filter(move |&place| self.looks[place].is_copy_of(look))
    }
}
