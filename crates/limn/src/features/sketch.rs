//! A feature extractor with no weights: each region's colour and the directions of its edges.
//!
//! It is enough for drawings such as the demo's, and far too weak for photos.

use std::f32::consts::TAU;

use limn_data::Picture;

/// Pixels along the edge of one grid cell.
const CELL: usize = 32;
const DIRECTIONS: usize = 12;
/// Three levels of each of red, green and blue.
const COLOURS: usize = 27;
/// The share of what stands out that has each colour, then the share of edges in each direction.
pub const WIDTH: usize = COLOURS + DIRECTIONS;

/// The side of the picture that [`extract`] takes.
pub fn size(grid: usize) -> usize {
    grid * CELL
}

/// The whole picture's row, then each cell's.
pub fn extract(picture: &Picture, grid: usize) -> Vec<f32> {
    let side = size(grid);
    let pixel = |x: usize, y: usize| [0, 1, 2].map(|c| f32::from(picture.rgb()[3 * (y * side + x) + c]) / 255.0);
    let cells = (0..grid * grid).map(|cell| describe(|x, y| pixel(cell % grid * CELL + x, cell / grid * CELL + y)));
    let cells: Vec<[f32; WIDTH]> = cells.collect();
    let whole = (0..WIDTH).map(|index| cells.iter().map(|cell| cell[index]).sum::<f32>() / cells.len() as f32);
    whole.chain(cells.iter().flatten().copied()).collect()
}

fn describe(pixel: impl Fn(usize, usize) -> [f32; 3]) -> [f32; WIDTH] {
    let corner = pixel(0, 0);
    let contrast = |x: usize, y: usize| pixel(x, y).iter().zip(corner).map(|(a, b)| (a - b).abs()).sum::<f32>();
    let mut row = [0.0; WIDTH];
    // Starting at one keeps a blank cell's noise from being scaled up.
    let (mut contrast_total, mut edge_total) = (1.0, 1.0);
    for (x, y) in (1..CELL - 1).flat_map(|y| (1..CELL - 1).map(move |x| (x, y))) {
        let weight = contrast(x, y);
        contrast_total += weight;
        row[pixel(x, y).into_iter().fold(0, |colour, value| 3 * colour + (value * 2.99) as usize)] += weight;
        let (across, down) = (contrast(x + 1, y) - contrast(x - 1, y), contrast(x, y + 1) - contrast(x, y - 1));
        let direction = (down.atan2(across).rem_euclid(TAU) / TAU * DIRECTIONS as f32).round() as usize % DIRECTIONS;
        row[COLOURS + direction] += across.hypot(down);
        edge_total += across.hypot(down);
    }
    row[..COLOURS].iter_mut().for_each(|value| *value /= contrast_total);
    row[COLOURS..].iter_mut().for_each(|value| *value /= edge_total);
    row
}
