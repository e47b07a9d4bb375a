//! Pictures to region features.

use std::slice;

use limn_data::Picture;
use limn_engine::Device;

use super::layout::{Detection, pool};
use super::{look, sketch};
use crate::pretrained::detr::Detr;
use crate::pretrained::dinov2::Dinov2;
use crate::pretrained::siglip::VisionTower;
use crate::pretrained::smolvlm::Eye;

/// An extractor with its weights in memory.
pub enum Network {
    Look,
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
            Self::Look => look::SIDE,
            Self::Sketch { grid } => sketch::size(*grid),
            Self::Siglip { tower, .. } => tower.encoder.config.image_size,
            Self::Dinov2 { tower, .. } => tower.image_size(),
            Self::Smolvlm { eye, .. } => return eye.resize(picture),
            Self::Detr { size, .. } => return Detr::resize(picture, *size),
        };
        picture.resized(side as u32, side as u32)
    }

    /// A prepared picture's rows.
    pub fn extract(&self, device: &Device, picture: &Picture) -> Vec<f32> {
        match self {
            Self::Look => look::extract(picture),
            Self::Sketch { grid } => sketch::extract(picture, *grid),
            Self::Siglip { tower, grid } => {
                let output = tower.forward(device, slice::from_ref(picture));
                [output.pooled.row(0), &pool(output.patches.values(), output.patches.cols(), *grid)].concat()
            }
            Self::Dinov2 { tower, grid } => {
                let states = tower.forward(device, slice::from_ref(picture));
                let (whole, patches) = states.values().split_at(states.cols());
                [whole, &pool(patches, whole.len(), *grid)].concat()
            }
            Self::Smolvlm { eye, grid } => {
                let tokens = eye.forward(device, picture);
                [1, *grid].map(|grid| pool(tokens.values(), tokens.cols(), grid)).concat()
            }
            Self::Detr { detector, count, .. } => {
                let mut found = detector.forward(device, picture);
                found.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
                let rows = found[..*count].iter().flat_map(|object| {
                    let (corners, confidence) = (object.corners, object.confidence);
                    Detection { corners, object: object.class, attribute: 0, confidence }.after(&object.state)
                });
                rows.collect()
            }
        }
    }
}
