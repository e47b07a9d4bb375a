//! The ops, each with its forward and backward pass, as methods of [`crate::Tape`].

mod activation;
mod attention;
mod elementwise;
mod gather;
mod image;
mod linear;
mod loss;
mod norm;

pub use activation::Activation;
pub use attention::{Span, Visibility};
pub use image::Sweep;
pub use linear::{Epilogue, Linear};
pub use norm::Norm;
