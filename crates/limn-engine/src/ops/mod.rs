//! The ops, each with its forward and backward pass, as methods of [`crate::Tape`].

mod activation;
mod attention;
mod elementwise;
mod gather;
mod heads;
mod image;
mod linear;
mod llama;
mod lookback;
mod loss;
mod norm;
mod scores;
mod shortlist;
mod visibility;

pub use activation::Activation;
pub(crate) use heads::Heads;
pub use image::Sweep;
pub use linear::{Epilogue, Linear};
pub use llama::Angles;
pub use lookback::Place;
pub use norm::Norm;
pub use visibility::{Span, Visibility};
