//! A small training engine: two-dimensional buffers of packed rows, a [`Tape`] and a few fused ops.
//!
//! Ops are methods of [`Tape`]. They run on the current rayon pool or on a GPU, and sum in a fixed order, so a seed gives the
//! same bytes again. A shape mismatch is the caller's bug and panics.

#[macro_use]
mod lanes;

mod adamw;
mod buffer;
mod device;
mod gpu;
mod noise;
mod ops;
mod params;
mod pool;
mod product;
mod tape;
mod team;
mod tensor;
mod together;

pub use adamw::{AdamW, Update};
pub use device::{Device, Precision};
pub use gpu::compile_kernels;
pub use ops::{Activation, Angles, Epilogue, Linear, Norm, Place, Span, Sweep, Visibility};
pub use params::{ParamId, Params};
pub use tape::{Gradients, Tape};
pub use team::Team;
pub use tensor::Tensor;
