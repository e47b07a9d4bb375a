//! The binary as users run it, on drawn scenes.

mod captions;
mod demo;
mod finetuning;
mod mistakes;
mod noise;
mod paper;
mod stored;
mod support;
mod training;
