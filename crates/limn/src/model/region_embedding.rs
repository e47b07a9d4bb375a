//! Regions' features and boxes to their first states.

use limn_engine::{Linear, Norm, Tape, Tensor};

use super::architecture::{Architecture, RegionInput};
use super::statistics::column_means;
use crate::features::{Layout, Regions};
use crate::nn::builder::Builder;

#[derive(Clone)]
pub(super) struct RegionEmbedding {
    pub features: (Linear, Norm),
    pub boxes: (Linear, Norm),
    /// The whole image's own way into the words. Cross-attention would need many examples to find it.
    whole: Option<(Linear, Norm)>,
    input: RegionInput,
    layout: Layout,
    dropout: f32,
    feature_dropout: f32,
}

impl RegionEmbedding {
    pub fn new(builder: &mut Builder, architecture: &Architecture, layout: Layout) -> Self {
        let shape = architecture.layer_shape();
        let mut projection = |name: &str, inputs: usize, gain: f32| {
            let norm = builder.norm(&format!("{name}_norm"), shape.width, shape.epsilon);
            builder.params.values_mut(norm.weight).fill(gain);
            (builder.linear(name, inputs, shape.width), norm)
        };
        // Boxes start fainter, as they say less about an image.
        let to_mean = if architecture.region_input == RegionInput::Paper { 0.5 } else { 1.0 };
        let features = projection("regions.features", layout.width, 2.0 * to_mean);
        let boxes = projection("regions.boxes", 4, 0.7 * to_mean);
        let whole = architecture.image_in_words.then(|| projection("regions.whole", layout.width, 1.0));
        // The norm discards scale. Without a bias, boxes that differ only in size would start out the same.
        builder.randomise(boxes.0.bias, 0.2);
        for row in 0..shape.width {
            let at_centre = 0.5 * builder.params.get(boxes.0.weight).row(row).iter().sum::<f32>();
            builder.params.values_mut(boxes.0.bias)[row] -= at_centre;
        }
        let (input, feature_dropout) = (architecture.region_input, architecture.feature_dropout as f32);
        Self { features, boxes, whole, input, layout, dropout: shape.dropout, feature_dropout }
    }

    /// The states of standardised rows, and for `image_in_words` a state for each whole image.
    pub fn forward(&self, tape: &Tape, rows: &[f32]) -> (Tensor, Option<Tensor>) {
        let Self { layout, input, .. } = *self;
        let project = |x: &Tensor, (linear, norm): (Linear, Norm)| tape.layer_norm(&tape.linear(x, linear), norm);
        let constant = |values: &[f32]| tape.dropout(tape.constant(values, layout.width), self.feature_dropout);
        let features = constant(&layout.features(rows));
        let (mut boxes, mut scale) = (layout.corners(rows), 0.5);
        if input == RegionInput::Paper {
            boxes.iter_mut().for_each(|[x1, y1, x2, y2]| (*x2, *y2) = (*x2 - *x1, *y2 - *y1));
            scale = 1.0;
        }
        let places: Vec<usize> = (0..features.rows()).map(|row| row % boxes.len()).collect();
        let boxes = tape.gather(&project(&tape.constant(boxes.as_flattened(), 4), self.boxes), &places);
        let states = tape.dropout(tape.scaled_sum(&project(&features, self.features), &boxes, scale), self.dropout);
        let whole = self.whole.map(|whole| {
            let mean = |image: &[f32]| {
                column_means(image.chunks(layout.row()).map(|row| &row[..layout.width]), layout.width, |_, value| value)
            };
            let images = match layout.kind {
                Regions::Grid(_) => {
                    tape.gather(&features, &Vec::from_iter((0..features.rows()).step_by(layout.regions())))
                }
                Regions::Detected { .. } => constant(&rows.chunks(layout.values()).flat_map(mean).collect::<Vec<_>>()),
            };
            project(&images, whole)
        });
        (states, whole)
    }
}
