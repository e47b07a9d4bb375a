//! Where ops run, and in what precision they multiply.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fearless_simd::Level;
use rayon::prelude::*;

use crate::buffer::Buffer;
use crate::gpu::{self, Gpu};
use crate::pool::Pool;
use crate::product::avx512;
use crate::team::Team;

/// Values that one task of an element-wise op handles: enough to repay the handover to another thread.
pub(crate) const TASK_VALUES: usize = 16 * 1024;

/// Rows that one task of a row-wise op handles. It ignores the thread count, which keeps sums in one order.
pub(crate) fn task_rows(cols: usize) -> usize {
    (TASK_VALUES / cols).max(16)
}

/// The number format of matrix products. Weights, activations and sums are f32 in all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    F32,
    Bf16,
    /// For the linear layers of an inference pass. All other products are in the CPU's fastest float format.
    Int8,
}

/// A CPU with its instruction set, found at run time, and its pool of buffers; or a GPU. Clones share the pool.
#[derive(Clone)]
pub struct Device {
    precision: Precision,
    float_precision: Precision,
    pub(crate) level: Level,
    pool: Arc<Pool>,
    pub(crate) gpu: Option<Arc<Gpu>>,
    team: Team,
    multiply_adds: Arc<[AtomicU64; 3]>,
}

impl Device {
    /// This CPU at the fastest precision it has.
    pub fn fastest() -> Self {
        [Precision::Int8, Precision::Bf16].into_iter().find_map(Self::with_precision).unwrap_or_else(Self::f32)
    }

    /// This CPU, multiplying in f32.
    pub fn f32() -> Self {
        let (precision, level) = (Precision::F32, Level::new());
        Self {
            precision,
            float_precision: precision,
            level,
            pool: Arc::default(),
            gpu: None,
            team: Team::default(),
            multiply_adds: Arc::default(),
        }
    }

    /// `None` if this CPU lacks the instructions for `precision`.
    pub fn with_precision(precision: Precision) -> Option<Self> {
        let is_bf16 = precision != Precision::F32 && avx512::supports(Precision::Bf16);
        let float_precision = if is_bf16 { Precision::Bf16 } else { Precision::F32 };
        (precision == Precision::F32 || avx512::supports(precision)).then(|| Self {
            precision,
            float_precision,
            ..Self::f32()
        })
    }

    /// f32 with only the vector instructions that every CPU of this architecture has in its fused ops.
    pub fn baseline() -> Self {
        Self { level: Level::baseline(), ..Self::f32() }
    }

    /// f32 as a CPU with AVX2 and no AVX-512 computes it; `None` without AVX2.
    pub fn avx2() -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        return Level::new().as_avx2().map(|simd| Self { level: Level::Avx2(simd), ..Self::f32() });
        #[cfg(not(target_arch = "x86_64"))]
        None
    }

    /// The GPU of this rank's place on its machine, once every op on it has agreed with the CPU; or why there is none.
    /// It has no int8.
    pub fn cuda(precision: Precision, team: Team) -> Result<Self, String> {
        if precision == Precision::Int8 {
            return Err("a GPU multiplies in bf16 or f32, not int8".into());
        }
        let device =
            Self { precision, float_precision: precision, gpu: Some(Gpu::open(team.local_rank())?), ..Self::f32() };
        gpu::compare_with_cpu(&device).map(|()| device.in_team(team))
    }

    /// `None` for a CPU.
    pub fn gpu_name(&self) -> Option<&str> {
        self.gpu.as_ref().map(|gpu| &*gpu.name)
    }

    /// The same device, as one of a team's.
    pub fn in_team(self, team: Team) -> Self {
        Self { team, ..self }
    }

    pub fn team(&self) -> Team {
        self.team
    }

    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// That of attention, and of every product in a training pass.
    pub fn float_precision(&self) -> Precision {
        self.float_precision
    }

    /// The multiply-adds that this device's products have done in `precision`.
    pub fn multiply_adds(&self, precision: Precision) -> u64 {
        self.multiply_adds[precision as usize].load(Ordering::Relaxed)
    }

    pub(crate) fn count(&self, precision: Precision, multiply_adds: usize) {
        self.multiply_adds[precision as usize].fetch_add(multiply_adds as u64, Ordering::Relaxed);
    }

    /// Gives pooled memory back to the system. Call it between jobs of different shapes.
    pub fn release_memory(&self) {
        self.pool.release_idle();
        self.gpu.iter().for_each(|gpu| gpu.release_idle());
    }

    /// A buffer in the host's memory, with arbitrary contents.
    pub(crate) fn buffer(&self, len: usize) -> Buffer {
        Buffer::on_host(self.pool.take(len))
    }

    pub(crate) fn zeros(&self, len: usize) -> Buffer {
        let mut buffer = self.buffer(len);
        buffer.par_chunks_mut(TASK_VALUES).with_min_len(8).for_each(|chunk| chunk.fill(0.0));
        buffer
    }

    pub(crate) fn copy(&self, values: &[f32]) -> Buffer {
        let mut buffer = self.buffer(values.len());
        let chunks = buffer.par_chunks_mut(TASK_VALUES).zip(values.par_chunks(TASK_VALUES));
        chunks.for_each(|(to, from)| to.copy_from_slice(from));
        buffer
    }

    pub(crate) fn scale(&self, values: &mut Buffer, factor: f32) {
        match &self.gpu {
            Some(gpu) => gpu.add_and_scale(values, None, factor),
            None => {
                values.par_chunks_mut(TASK_VALUES).for_each(|chunk| chunk.iter_mut().for_each(|value| *value *= factor))
            }
        }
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
