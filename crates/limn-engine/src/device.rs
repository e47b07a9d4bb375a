//! Where ops run, and in what precision they multiply.

use std::sync::Arc;

use fearless_simd::Level;
use rayon::prelude::*;

use crate::buffer::{Buffer, Pool};
use crate::product::bf16;

/// Values that one task of an element-wise op handles: enough to repay the handover to another thread.
pub(crate) const TASK_VALUES: usize = 16 * 1024;

/// Rows that one task of a row-wise op handles. It ignores the thread count, which keeps sums in one order.
pub(crate) fn task_rows(cols: usize) -> usize {
    (TASK_VALUES / cols).max(16)
}

/// The number format of matrix products. Weights, activations and sums are f32 in both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    F32,
    Bf16,
}

/// A CPU with its instruction set, found at run time, and its pool of buffers. Clones share the pool.
#[derive(Clone)]
pub struct Device {
    precision: Precision,
    pub(crate) level: Level,
    pool: Arc<Pool>,
}

impl Device {
    /// This CPU at the fastest precision it has.
    pub fn fastest() -> Self {
        Self::with_precision(Precision::Bf16).unwrap_or_else(Self::f32)
    }

    /// This CPU, multiplying in f32.
    pub fn f32() -> Self {
        Self { precision: Precision::F32, level: Level::new(), pool: Arc::default() }
    }

    /// `None` if this CPU lacks the instructions for `precision`.
    pub fn with_precision(precision: Precision) -> Option<Self> {
        (precision == Precision::F32 || bf16::is_supported()).then(|| Self { precision, ..Self::f32() })
    }

    /// f32 with only the vector instructions that every CPU of this architecture has in its fused ops.
    pub fn baseline() -> Self {
        Self { level: Level::baseline(), ..Self::f32() }
    }

    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// Gives pooled memory back to the system. Call it between jobs of different shapes.
    pub fn release_memory(&self) {
        self.pool.release_idle();
    }

    /// A buffer with arbitrary contents.
    pub(crate) fn buffer(&self, len: usize) -> Buffer {
        self.pool.take(len)
    }

    pub(crate) fn zeros(&self, len: usize) -> Buffer {
        let mut buffer = self.buffer(len);
        buffer.par_chunks_mut(TASK_VALUES).for_each(|chunk| chunk.fill(0.0));
        buffer
    }

    pub(crate) fn copy(&self, values: &[f32]) -> Buffer {
        let mut buffer = self.buffer(values.len());
        let chunks = buffer.par_chunks_mut(TASK_VALUES).zip(values.par_chunks(TASK_VALUES));
        chunks.for_each(|(to, from)| to.copy_from_slice(from));
        buffer
    }

    /// Adds up the `width`-wide partial sums of an op's tasks, first to last.
    pub(crate) fn sum_partials(&self, partials: &[f32], width: usize) -> Buffer {
        let mut total = self.zeros(width);
        for partial in partials.chunks(width) {
            crate::lanes::accumulate(self.level, &mut total, partial, 1.0);
        }
        total
    }
}
