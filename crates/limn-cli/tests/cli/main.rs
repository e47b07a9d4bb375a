//! The binary as users run it, on drawn scenes.

mod captions;
mod demo;
mod finetuning;
mod leaks;
mod mentor;
mod mistakes;
mod noise;
mod odd_jobs;
mod outputs;
mod paper;
mod report;
mod serving;
mod stored;
mod support;
mod training;
