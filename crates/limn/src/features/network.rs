//! Pictures to region features.

use limn_data::Picture;
use limn_engine::Device;
use rayon::prelude::*;

use super::layout::{Detection, pool};
use super::sketch;
use crate::pretrained::detr::Detr;
use crate::pretrained::dinov2::Dinov2;
use crate::pretrained::siglip::VisionTower;
use crate::pretrained::smolvlm::Eye;

/// An extractor with its weights in memory.
pub enum Network {
    Sketch { grid: usize },
    Siglip { tower: VisionTower, grid: usize },
    Dinov2 { tower: Dinov2, grid: usize },
    Smolvlm { eye: Eye, grid: usize },
    Detr { detector: Detr, size: usize, count: usize },
}

impl Network {
    /// The picture at the size that [`Self::extract`] takes, which is small whatever the original's.
    pub fn prepare(&self, picture: &Picture) -> Picture {
        let side = match self {
            Self::Sketch { grid } => sketch::size(*grid),
            Self::Siglip { tower, .. } => tower.encoder.config.image_size,
            Self::Dinov2 { tower, .. } => tower.image_size(),
            Self::Smolvlm { eye, .. } => return eye.resize(picture),
            Self::Detr { size, .. } => return Detr::resize(picture, *size),
        };
        picture.resized(side as u32, side as u32)
    }

    /// Each prepared picture's rows.
    pub fn extract(&self, device: &Device, pictures: &[Picture]) -> Vec<Vec<f32>> {
        match self {
            Self::Sketch { grid } => pictures.par_iter().map(|picture| sketch::extract(picture, *grid)).collect(),
            Self::Siglip { tower, grid } => {
                let output = tower.forward(device, pictures);
                let (width, patches) = (output.patches.cols(), output.patches.values());
                let images = patches.par_chunks(patches.len() / pictures.len()).enumerate();
                images
                    .map(|(image, patches)| [output.pooled.row(image), &pool(patches, width, *grid)].concat())
                    .collect()
            }
            Self::Dinov2 { tower, grid } => {
                let states = tower.forward(device, pictures);
                let width = states.cols();
                let images = states.values().par_chunks(states.values().len() / pictures.len());
                images.map(|rows| [&rows[..width], &pool(&rows[width..], width, *grid)].concat()).collect()
            }
            Self::Smolvlm { eye, grid } => {
                let tokens = pictures.iter().map(|picture| eye.forward(device, picture));
                tokens
                    .map(|tokens| [1, *grid].map(|grid| pool(tokens.values(), tokens.cols(), grid)).concat())
                    .collect()
            }
            Self::Detr { detector, count, .. } => {
                let rows = |picture| {
                    let mut found = detector.forward(device, picture);
                    found.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
                    let rows = found[..*count].iter().flat_map(|object| {
                        let (corners, confidence) = (object.corners, object.confidence);
                        Detection { corners, object: object.class, attribute: 0, confidence }.after(&object.state)
                    });
                    rows.collect()
                };
                pictures.iter().map(rows).collect()
            }
        }
    }
}
