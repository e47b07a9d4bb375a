//! A small training engine: two-dimensional buffers of packed rows, a [`Tape`] and a few fused ops.
//!
//! Ops are methods of [`Tape`]. They run on the current rayon pool and sum in a fixed order, so a seed gives the
//! same bytes again. A shape mismatch is the caller's bug and panics.

#[macro_use]
mod lanes;

mod adamw;
mod buffer;
mod device;
mod noise;
mod ops;
mod params;
mod product;
mod tape;
mod tensor;

pub use adamw::{AdamW, Update};
pub use device::{Device, Precision};
pub use ops::{Activation, Angles, Epilogue, Linear, Norm, Place, Span, Sweep, Visibility};
pub use params::{ParamId, Params};
pub use tape::{Gradients, Tape};
pub use tensor::Tensor;
