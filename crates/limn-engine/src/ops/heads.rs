//! The heads of an attention.

use crate::tensor::Tensor;

/// How rows of queries, and of keys beside their values, divide into heads.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Heads {
    pub count: usize,
    pub size: usize,
    /// Neighbouring heads that share their keys and values.
    pub group: usize,
    /// Values in a row of keys and values.
    pub row: usize,
}

impl Heads {
    pub fn new(queries: &Tensor, keys_values: &Tensor, count: usize) -> Self {
        let (width, row) = (queries.cols(), keys_values.cols());
        let size = width / count;
        assert!(
            width == size * count && row.is_multiple_of(2 * size) && (2 * width).is_multiple_of(row),
            "head widths"
        );
        Self { count, size, group: 2 * width / row, row }
    }

    /// Where a head's key and its value start.
    pub fn columns(self, head: usize) -> [usize; 2] {
        [0, self.row / 2].map(|start| start + head / self.group * self.size)
    }

    pub fn scale(self) -> f32 {
        1.0 / (self.size as f32).sqrt()
    }
}
