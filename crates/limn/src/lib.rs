//! Trains a small captioner from a few clean captions, noisy text and unlabelled images.
//!
//! [`pipeline`] has one function for each command of the `limn` binary. Each takes a [`Context`], runs on the current
//! rayon pool, and reports through the context's observer. `examples/first_run.rs` trains a model and uses it.
//!
//! ```no_run
//! use limn::pipeline::{Captioner, Journal};
//!
//! let context = limn::Context::quiet(limn_data::default_cache_dir()?);
//! let captioner = Captioner::open("runs/first".as_ref(), None)?;
//! let request = captioner.default_request();
//! captioner.caption(&context, &["holiday/".into()], &request, &mut Journal::default(), |line| {
//!     println!("{}: {}", line.image, line.caption);
//!     Ok(())
//! })?;
//! # Ok::<(), limn::Error>(())
//! ```
//!
//! The modules that are hidden here are public for limn's own tests and benchmarks, and change freely.

#[doc(hidden)]
pub mod coherence;
mod context;
mod error;
#[doc(hidden)]
pub mod features;
#[doc(hidden)]
pub mod files;
#[doc(hidden)]
pub mod generate;
mod hardware;
#[doc(hidden)]
pub mod model;
#[doc(hidden)]
pub mod nn;
#[doc(hidden)]
pub mod objective;
pub mod pipeline;
#[doc(hidden)]
pub mod pretrained;
mod ranks;
pub mod recipe;
#[doc(hidden)]
pub mod seed;
#[cfg(test)]
mod testing;
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod train;

pub use context::{Context, Event};
pub use error::{Error, Result};
pub use hardware::{DeviceChoice, Hardware};
pub use recipe::Recipe;
