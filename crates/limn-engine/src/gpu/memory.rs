//! Device memory that returns to a pool, as freeing it would wait for the stream.

use std::collections::BTreeMap;
use std::sync::{Arc, MutexGuard, PoisonError};

use bytemuck::Pod;
use cudarc::driver::result;

use super::{Gpu, STREAM};

/// The addresses of idle blocks, by their bytes.
#[derive(Default)]
pub(super) struct Shelves(BTreeMap<usize, Vec<u64>>);

pub(crate) struct Allocation {
    pub gpu: Arc<Gpu>,
    pub address: u64,
    bytes: usize,
}

impl Gpu {
    fn shelves(&self) -> MutexGuard<'_, Shelves> {
        self.shelves.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// With arbitrary contents.
    pub fn allocate(self: &Arc<Self>, needed: usize) -> Allocation {
        // Eight sizes to each doubling.
        let size = needed.max(1).next_multiple_of((needed.next_power_of_two() / 16).max(512));
        let reused =
            self.shelves().0.range_mut(size..=size + size / 2).find_map(|(&bytes, shelf)| Some((shelf.pop()?, bytes)));
        // SAFETY: nothing reads the memory before it is written.
        let fresh = || unsafe { result::malloc_sync(size) };
        let (address, bytes) = reused.unwrap_or_else(|| {
            let retry = |_| {
                self.release_idle();
                fresh()
            };
            (self.call("more memory; lower train.pass_size", || fresh().or_else(retry)), size)
        });
        Allocation { gpu: self.clone(), address, bytes }
    }

    pub fn release_idle(&self) {
        let idle = std::mem::take(&mut *self.shelves());
        // SAFETY: nothing refers to an idle block, once the kernels that last used it have ended.
        self.call("freeing memory", || unsafe {
            result::stream::synchronize(STREAM)?;
            idle.0.into_values().flatten().try_for_each(|address| result::free_sync(address))
        });
    }

    pub fn upload<T: Pod>(self: &Arc<Self>, values: &[T]) -> Allocation {
        let allocation = self.allocate(size_of_val(values));
        if !values.is_empty() {
            // SAFETY: it has the room. From pageable memory, the call returns only when the driver has its own copy.
            self.call("an upload", || unsafe { result::memcpy_htod_async(allocation.address, values, STREAM) });
        }
        allocation
    }
}

impl Allocation {
    /// Waits for all work that was queued before.
    pub fn download(&self, out: &mut [f32]) {
        assert!(size_of_val(out) <= self.bytes);
        if !out.is_empty() {
            // SAFETY: both sides have the room.
            self.gpu.call("a download", || unsafe { result::memcpy_dtoh_sync(out, self.address) });
        }
    }

    pub fn zeroed(self) -> Self {
        // SAFETY: the bytes are this allocation's own.
        self.gpu.call("zeroing", || unsafe { result::memset_d8_async(self.address, 0, self.bytes, STREAM) });
        self
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.gpu.shelves().0.entry(self.bytes).or_default().push(self.address);
    }
}
