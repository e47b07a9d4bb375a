//! Public models, written on the engine's ops.

pub mod bert;
pub mod detr;
pub mod dinov2;
pub mod hub;
pub mod llama;
mod pixels;
mod resnet;
pub mod siglip;
pub mod smolvlm;
