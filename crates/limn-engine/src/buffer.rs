//! Values that are in the host's memory, in a GPU's, or in both. Each side gets its copy when it first asks.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, OnceLock};

use crate::gpu::{Allocation, Gpu};
use crate::pool::Block;

/// At least one side has the values, and a side that writes drops the other's copy.
pub(crate) struct Buffer {
    host: OnceLock<Block>,
    gpu: OnceLock<Allocation>,
    len: usize,
}

impl Buffer {
    pub fn on_host(block: Block) -> Self {
        Self { len: block.len(), host: block.into(), gpu: OnceLock::new() }
    }

    pub fn on_gpu(allocation: Allocation, len: usize) -> Self {
        Self { host: OnceLock::new(), gpu: allocation.into(), len }
    }

    /// Zeros that belong to no pool, for values that outlive a step.
    pub fn permanent(len: usize) -> Self {
        Self::on_host(Block::permanent(len))
    }

    /// Unlike the slice's own, it moves nothing.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_on_host(&self) -> bool {
        self.host.get().is_some()
    }

    /// The values' address on the GPU, to read.
    pub fn at(&self, gpu: &Arc<Gpu>) -> u64 {
        let allocation = self.gpu.get_or_init(|| gpu.upload(self));
        assert!(Arc::ptr_eq(&allocation.gpu, gpu), "the values are on another GPU");
        allocation.address
    }

    /// The same, to write.
    pub fn at_mut(&mut self, gpu: &Arc<Gpu>) -> u64 {
        let address = self.at(gpu);
        self.host.take();
        address
    }
}

impl Deref for Buffer {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        self.host.get_or_init(|| {
            let mut block = Block::permanent(self.len);
            self.gpu.get().expect("one side has the values").download(&mut block);
            block
        })
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        if self.gpu.get().is_some() {
            let _ = Buffer::deref(self);
            self.gpu.take();
        }
        self.host.get_mut().expect("one side has the values")
    }
}
