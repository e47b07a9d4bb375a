//! The binary as users run it, on drawn scenes.

mod captions;
mod demo;
mod mistakes;
mod noise;
mod support;
mod training;
