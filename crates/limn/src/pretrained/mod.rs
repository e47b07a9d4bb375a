//! Frozen public models, written on the engine's ops.

pub mod bert;
pub mod hub;
pub mod siglip;
