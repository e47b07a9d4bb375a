//! The demo's data: small pictures of coloured shapes, whose captions can be checked exactly.

mod dataset;
mod draw;
mod judge;
mod tasks;
mod wording;

use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};

pub use self::dataset::{Counts, Written, write};
pub use self::tasks::{write_gqa, write_nlvr2};

/// The side of a picture, in pixels.
const SIDE: u32 = 96;

/// The side of one cell of the 3 x 3 grid, in pixels.
const CELL: u32 = SIDE / 3;

/// The grid's cells, in reading order.
const PLACES: [&str; 9] =
    ["top left", "top", "top right", "left", "centre", "right", "bottom left", "bottom", "bottom right"];

const COLOURS: [(&str, [u8; 3]); 6] = [
    ("red", [215, 30, 35]),
    ("green", [30, 155, 55]),
    ("blue", [30, 80, 220]),
    ("yellow", [235, 205, 20]),
    ("purple", [145, 45, 180]),
    ("black", [25, 25, 25]),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Circle,
    Square,
    Triangle,
    Cross,
}

impl Kind {
    const ALL: [Self; 4] = [Self::Circle, Self::Square, Self::Triangle, Self::Cross];

    fn name(self) -> &'static str {
        match self {
            Self::Circle => "circle",
            Self::Square => "square",
            Self::Triangle => "triangle",
            Self::Cross => "cross",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Shape {
    kind: Kind,
    colour: &'static str,
    place: &'static str,
    shade: [u8; 3],
    /// The top left corner of the shape's square box, in pixels.
    corner: [u32; 2],
    side: u32,
}

impl Shape {
    fn random(kind: Kind, cell: u32, rng: &mut impl Rng) -> Self {
        let &(colour, rgb) = COLOURS.choose(rng).expect("there are colours");
        let shade = rgb.map(|value| value.saturating_add_signed(rng.random_range(-15..=15)));
        let side = rng.random_range(20..=28);
        // A pixel of margin keeps neighbours apart.
        let corner = [cell % 3, cell / 3].map(|index| index * CELL + rng.random_range(1..CELL - side));
        Self { kind, colour, place: PLACES[cell as usize], shade, corner, side }
    }
}

/// One or two shapes of different kinds on a light background, each in its own cell of a 3 x 3 grid.
#[derive(Clone, Debug, PartialEq)]
pub struct Scene {
    background: [u8; 3],
    /// In reading order.
    shapes: Vec<Shape>,
}

impl Scene {
    /// A scene drawn from `rng`, with one shape or two equally often.
    pub fn random(rng: &mut impl Rng) -> Self {
        let background = [(); 3].map(|()| rng.random_range(235..=250));
        let mut kinds = Kind::ALL;
        kinds.shuffle(rng);
        let mut cells: [u32; 9] = std::array::from_fn(|cell| cell as u32);
        cells.shuffle(rng);
        let cells = &mut cells[..if rng.random() { 1 } else { 2 }];
        cells.sort_unstable();
        let shapes = cells.iter().zip(kinds).map(|(&cell, kind)| Shape::random(kind, cell, rng)).collect();
        Self { background, shapes }
    }
}
