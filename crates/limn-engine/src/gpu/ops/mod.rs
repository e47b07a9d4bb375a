//! The GPU's side of each op. The op of the same name in `crate::ops` checks the shapes and then comes here.

pub mod adamw;
pub mod attention;
pub mod elementwise;
pub mod linear;
pub mod loss;
pub mod rows;

use std::sync::Arc;

use super::{Gpu, Work};
use crate::buffer::Buffer;
use crate::tape::Gradients;

const NULL: u64 = 0;

impl Gpu {
    /// With arbitrary contents.
    pub fn buffer(self: &Arc<Self>, len: usize) -> Buffer {
        Buffer::on_gpu(self.allocate(len * size_of::<f32>()), len)
    }

    pub fn zeros(self: &Arc<Self>, len: usize) -> Buffer {
        Buffer::on_gpu(self.allocate(len * size_of::<f32>()).zeroed(), len)
    }

    /// `scale * (a + b)`.
    fn scaled_sum(self: &Arc<Self>, a: &Buffer, b: Option<&Buffer>, scale: f32) -> Buffer {
        let (mut out, b) = (self.buffer(a.len()), b.map_or(NULL, |b| b.at(self)));
        self.launch("scaled_sum", Work::Threads(a.len()), &[&out.at_mut(self), &a.at(self), &b, &scale]);
        out
    }

    pub fn copy(self: &Arc<Self>, values: &Buffer) -> Buffer {
        self.scaled_sum(values, None, 1.0)
    }

    /// Sets `total` to `scale * (total + part)`.
    pub fn add_and_scale(self: &Arc<Self>, total: &mut Buffer, part: Option<&Buffer>, scale: f32) {
        let (own, part) = (total.at_mut(self), part.map_or(NULL, |part| part.at(self)));
        self.launch("scaled_sum", Work::Threads(total.len()), &[&own, &own, &part, &scale]);
    }

    fn column_sums(self: &Arc<Self>, values: &Buffer, cols: usize) -> Buffer {
        const BAND: usize = 64;
        let rows = values.len() / cols;
        let mut out = self.buffer(rows.div_ceil(BAND).max(1) * cols);
        self.launch("sum_bands", Work::Threads(out.len()), &[&out.at_mut(self), &values.at(self), &rows, &cols, &BAND]);
        if out.len() == cols { out } else { self.column_sums(&out, cols) }
    }

    /// The address of a slot's gradient, to add to.
    fn gradient_at(self: &Arc<Self>, gradients: &mut Gradients, slot: usize, len: usize) -> u64 {
        gradients.slots[slot].get_or_insert_with(|| self.zeros(len)).at_mut(self)
    }
}

fn narrow(index: usize) -> u32 {
    index.try_into().expect("a pass has fewer than 2^32 rows")
}
