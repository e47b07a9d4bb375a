//! The one value type: a matrix of packed rows.

use std::sync::{Arc, OnceLock};

use crate::buffer::Buffer;
use crate::device::Device;

/// An immutable row-major matrix. Clones share the values.
#[derive(Clone)]
pub struct Tensor {
    pub(crate) values: Arc<Buffer>,
    pub(crate) cols: usize,
    /// The values packed for products: in bf16 as they are and transposed, in int8, and for a GPU. Each is made
    /// on first use.
    pub(crate) packed: Arc<[OnceLock<Arc<Buffer>>; 4]>,
    /// Where its tape collects its gradient; `None` for a constant.
    pub(crate) slot: Option<usize>,
}

impl Tensor {
    pub(crate) const GPU_BF16: usize = 3;

    pub(crate) fn constant(values: Buffer, cols: usize) -> Self {
        assert!(cols > 0 && values.len().is_multiple_of(cols), "{} values are not rows of {cols}", values.len());
        Self { values: Arc::new(values), cols, packed: Arc::default(), slot: None }
    }

    /// A constant holding a copy of `values`.
    pub fn new(device: &Device, values: &[f32], cols: usize) -> Self {
        Self::constant(device.copy(values), cols)
    }

    pub(crate) fn len(&self) -> usize {
        self.values.len()
    }

    pub fn rows(&self) -> usize {
        self.values.len() / self.cols
    }

    pub fn cols(&self) -> usize {
        self.cols
    }

    /// On a GPU, it waits for them and fetches them.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    pub fn row(&self, index: usize) -> &[f32] {
        &self.values[index * self.cols..][..self.cols]
    }

    /// The same values and gradient as rows of `cols`.
    pub fn reshaped(&self, cols: usize) -> Self {
        assert!(self.values.len().is_multiple_of(cols), "{} values are not rows of {cols}", self.values.len());
        Self { cols, packed: Arc::default(), ..self.clone() }
    }

    /// The values, to be overwritten: without a copy if nothing else holds them.
    pub(crate) fn into_buffer(self, device: &Device) -> Buffer {
        Arc::try_unwrap(self.values).unwrap_or_else(|shared| match &device.gpu {
            Some(gpu) => gpu.copy(&shared),
            None => device.copy(&shared),
        })
    }
}
