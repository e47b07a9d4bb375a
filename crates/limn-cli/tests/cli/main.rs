//! The binary as users run it, on drawn scenes.

mod captions;
mod demo;
mod finetuning;
mod mentor;
mod mistakes;
mod noise;
mod paper;
mod stored;
mod support;
mod training;
