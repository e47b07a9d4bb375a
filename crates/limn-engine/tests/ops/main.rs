//! Each op against a plain statement of what it computes, and against finite differences.

mod gradients;
mod support;
mod values;
