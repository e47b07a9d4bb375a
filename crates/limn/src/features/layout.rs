//! The regions of an image, and how their features lie in memory: a row for each region, image after image.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    #[serde(flatten)]
    pub kind: Regions,
    /// Values in one region's feature.
    pub width: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Regions {
    /// The whole image, then a square of cells with this many along each edge.
    Grid(usize),
    /// `count` boxes, each with a [`Detection`] after its feature. A detector that gives no objects or no attributes
    /// has 0 classes of them.
    Detected { count: usize, objects: usize, attributes: usize },
}

/// What a detector says of a region. The cache's 16-bit floats hold classes exactly up to [`Self::MOST_CLASSES`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Detection {
    /// `(x1, y1, x2, y2)`, as shares of the image.
    pub corners: [f32; 4],
    pub object: usize,
    pub attribute: usize,
    pub confidence: f32,
}

impl Detection {
    pub const MOST_CLASSES: usize = 2048;
    const VALUES: usize = 7;

    /// A region's row.
    pub fn after(self, feature: &[f32]) -> Vec<f32> {
        [feature, &self.corners, &[self.object as f32, self.attribute as f32, self.confidence]].concat()
    }

    pub fn of(row: &[f32]) -> Self {
        let &[x1, y1, x2, y2, object, attribute, confidence] =
            row.last_chunk::<{ Self::VALUES }>().expect("a detected region's row");
        Self { corners: [x1, y1, x2, y2], object: object as usize, attribute: attribute as usize, confidence }
    }
}

impl Layout {
    pub fn regions(self) -> usize {
        match self.kind {
            Regions::Grid(side) => 1 + side * side,
            Regions::Detected { count, .. } => count,
        }
    }

    /// Values in one region's row, which starts with its feature.
    pub fn row(self) -> usize {
        self.width + if matches!(self.kind, Regions::Grid(_)) { 0 } else { Detection::VALUES }
    }

    /// Values in one image.
    pub fn values(self) -> usize {
        self.regions() * self.row()
    }

    /// The detector's numbers of object and attribute classes.
    pub fn classes(self) -> [usize; 2] {
        match self.kind {
            Regions::Grid(_) => [0, 0],
            Regions::Detected { objects, attributes, .. } => [objects, attributes],
        }
    }

    /// The rows' features alone.
    pub fn features(self, rows: &[f32]) -> Cow<'_, [f32]> {
        match self.kind {
            Regions::Grid(_) => rows.into(),
            Regions::Detected { .. } => rows.chunks(self.row()).flat_map(|row| &row[..self.width]).copied().collect(),
        }
    }

    /// The corners of each of the rows' regions; of a grid, those of one image, as all images share them.
    pub fn corners(self, rows: &[f32]) -> Vec<[f32; 4]> {
        let Regions::Grid(side) = self.kind else {
            return rows.chunks(self.row()).map(|row| Detection::of(row).corners).collect();
        };
        let cells = (0..side * side).map(|cell| {
            let (x, y) = (cell % side, cell / side);
            [x, y, x + 1, y + 1].map(|edge| edge as f32 / side as f32)
        });
        [[0.0, 0.0, 1.0, 1.0]].into_iter().chain(cells).collect()
    }

    /// The detector's mean confidence in one image's regions, if it gives any.
    pub fn confidence(self, image: &[f32]) -> Option<f32> {
        let total = || image.chunks(self.row()).map(|row| Detection::of(row).confidence).sum::<f32>();
        (self.classes()[0] > 0).then(|| total() / self.regions() as f32)
    }
}

/// Averages a square of `width`-wide patches into `grid` x `grid` cells. As in adaptive pooling, neighbours may share
/// patches.
pub fn pool(patches: &[f32], width: usize, grid: usize) -> Vec<f32> {
    let side = (patches.len() / width).isqrt();
    let covered = |cell: usize| cell * side / grid..((cell + 1) * side).div_ceil(grid);
    let mut cells = vec![0.0; grid * grid * width];
    for (cell, out) in cells.chunks_mut(width).enumerate() {
        let (xs, ys) = (covered(cell % grid), covered(cell / grid));
        let share = 1.0 / (xs.len() * ys.len()) as f32;
        for patch in ys.flat_map(|y| xs.clone().map(move |x| y * side + x)) {
            out.iter_mut().zip(&patches[patch * width..]).for_each(|(sum, value)| *sum += share * value);
        }
    }
    cells
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_average_the_patches_under_them() {
        let patches: Vec<f32> = (0..9u8).map(f32::from).collect();
        assert_eq!(pool(&patches, 1, 2), [2.0, 3.0, 5.0, 6.0]);
        assert_eq!(Layout { kind: Regions::Grid(2), width: 1 }.corners(&[])[2], [0.5, 0.0, 1.0, 0.5]);
    }

    #[test]
    fn a_detected_row_comes_apart_as_it_was_put_together() {
        let layout = Layout { kind: Regions::Detected { count: 2, objects: 9, attributes: 0 }, width: 2 };
        let first = Detection { corners: [0.1, 0.2, 0.3, 0.4], object: 8, attribute: 0, confidence: 0.75 };
        let image = [first.after(&[1.0, 2.0]), Detection { confidence: 0.25, ..first }.after(&[3.0, 4.0])].concat();
        assert_eq!((image.len(), layout.confidence(&image)), (layout.values(), Some(0.5)));
        assert_eq!(
            (&*layout.features(&image), Detection::of(&image[..layout.row()])),
            (&[1.0, 2.0, 3.0, 4.0][..], first)
        );
    }
}
