//! The parts that every network here is built from.

pub mod builder;
pub mod layers;
pub mod sight;
pub mod weights;
