//! Trains a small captioner from a few clean captions, noisy text and unlabelled images.
//!
//! [`pipeline`] has one function for each command of the `limn` binary. Each takes a [`Context`], and reports
//! through its observer.

pub mod coherence;
mod context;
mod error;
pub mod features;
mod files;
pub mod generate;
pub mod model;
pub mod nn;
pub mod objective;
pub mod pipeline;
pub mod pretrained;
pub mod recipe;
pub mod seed;
#[cfg(test)]
mod testing;
pub mod text;
pub mod train;

pub use context::{Context, Event};
pub use error::{Error, Result};
pub use recipe::Recipe;
