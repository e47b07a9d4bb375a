//! The regions of an image: the whole of it, then a square grid of cells.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    /// Cells along each edge.
    pub grid: usize,
    /// Values in one region's feature.
    pub width: usize,
}

impl Layout {
    pub fn regions(self) -> usize {
        1 + self.grid * self.grid
    }

    pub fn values(self) -> usize {
        self.regions() * self.width
    }

    /// Each region's corners `(x1, y1, x2, y2)`, as shares of the image.
    pub fn boxes(self) -> Vec<f32> {
        let cells = (0..self.grid * self.grid).flat_map(|cell| {
            let (x, y) = (cell % self.grid, cell / self.grid);
            [x, y, x + 1, y + 1].map(|edge| edge as f32 / self.grid as f32)
        });
        [0.0, 0.0, 1.0, 1.0].into_iter().chain(cells).collect()
    }

    /// Averages a `side` x `side` square of patches into cells. As in adaptive pooling, neighbours may share patches.
    pub fn pool(self, patches: &[f32], side: usize) -> Vec<f32> {
        let covered = |cell: usize| cell * side / self.grid..((cell + 1) * side).div_ceil(self.grid);
        let mut cells = vec![0.0; self.grid * self.grid * self.width];
        for (cell, out) in cells.chunks_mut(self.width).enumerate() {
            let (xs, ys) = (covered(cell % self.grid), covered(cell / self.grid));
            let share = 1.0 / (xs.len() * ys.len()) as f32;
            for patch in ys.flat_map(|y| xs.clone().map(move |x| y * side + x)) {
                out.iter_mut().zip(&patches[patch * self.width..]).for_each(|(sum, value)| *sum += share * value);
            }
        }
        cells
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_average_the_patches_under_them() {
        let patches: Vec<f32> = (0..9u8).map(f32::from).collect();
        assert_eq!(Layout { grid: 2, width: 1 }.pool(&patches, 3), [2.0, 3.0, 5.0, 6.0]);
        assert_eq!(Layout { grid: 2, width: 1 }.boxes()[8..12], [0.5, 0.0, 1.0, 0.5]);
    }
}
