//! Frozen public models, written on the engine's ops.

pub mod bert;
pub mod detr;
pub mod dinov2;
pub mod hub;
mod pixels;
mod resnet;
pub mod siglip;
