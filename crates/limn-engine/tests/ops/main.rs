//! Each op against a plain statement of what it computes, and against finite differences.

mod attention;
mod gradients;
mod int8;
mod nvrtc;
mod support;
mod values;
