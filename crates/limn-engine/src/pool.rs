//! Cache-line-aligned host memory that returns to a pool, so a training step touches no fresh pages.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use memmap2::MmapMut;

use crate::lanes::LANES;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([f32; LANES]);

const HUGE_PAGE_BYTES: usize = 2 << 20;
/// The pool holds at most this much more than was ever in use at once.
const MOST_SURPLUS_LINES: usize = (160 << 20) / size_of::<Line>();

enum Storage {
    Heap(Vec<Line>),
    /// Large buffers ask for huge pages: with small ones, a pass over activations waits on address translation.
    Mapped(MmapMut),
}

impl Storage {
    /// With `round_up`, a remainder of three quarters of a huge page gets a whole one.
    fn zeroed(lines: usize, round_up: bool) -> Self {
        let bytes = lines * size_of::<Line>();
        if bytes < HUGE_PAGE_BYTES / 2 {
            return Self::Heap(vec![Line([0.0; LANES]); lines]);
        }
        let rounded = bytes.max((bytes + HUGE_PAGE_BYTES / 4) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES);
        let map = MmapMut::map_anon(if round_up { rounded } else { bytes }).expect("out of memory");
        // Only a hint: the buffer works without it.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Self::Mapped(map)
    }
}

#[derive(Default)]
struct Shelves {
    by_size: BTreeMap<usize, Vec<Storage>>,
    idle_lines: usize,
    lent_lines: usize,
    peak_lent_lines: usize,
}

impl Shelves {
    fn pop(&mut self, size: usize) -> Option<Storage> {
        let shelf = self.by_size.get_mut(&size)?;
        let storage = shelf.pop();
        if shelf.is_empty() {
            self.by_size.remove(&size);
        }
        self.idle_lines -= size;
        storage
    }

    /// Row counts differ from step to step, so without a bound the pool would keep some of every size.
    fn shed_surplus(&mut self) {
        while self.idle_lines + self.lent_lines > self.peak_lent_lines + self.peak_lent_lines.min(MOST_SURPLUS_LINES) {
            let fullest = self.by_size.iter().max_by_key(|(size, shelf)| *size * shelf.len());
            let Some((&size, _)) = fullest else { break };
            self.pop(size);
        }
    }
}

#[derive(Default)]
pub(crate) struct Pool(Mutex<Shelves>);

impl Pool {
    fn shelves(&self) -> MutexGuard<'_, Shelves> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A buffer with arbitrary contents.
    pub fn take(self: &Arc<Self>, len: usize) -> Block {
        let needed = len.div_ceil(LANES).max(1);
        // Eight sizes to each doubling.
        let size = needed.next_multiple_of((needed.next_power_of_two() / 16).max(1));
        let mut shelves = self.shelves();
        let fitting = shelves.by_size.range(size..=2 * size).next().map(|(&size, _)| size);
        let reused = fitting.and_then(|size| shelves.pop(size));
        let lines = fitting.unwrap_or(size);
        shelves.lent_lines += lines;
        shelves.peak_lent_lines = shelves.peak_lent_lines.max(shelves.lent_lines);
        shelves.shed_surplus();
        drop(shelves);
        Block {
            storage: reused.unwrap_or_else(|| Storage::zeroed(lines, true)),
            lines,
            len,
            home: Arc::downgrade(self),
        }
    }

    pub fn release_idle(&self) {
        let mut shelves = self.shelves();
        *shelves = Shelves { lent_lines: shelves.lent_lines, ..Shelves::default() };
    }
}

pub(crate) struct Block {
    storage: Storage,
    lines: usize,
    len: usize,
    home: Weak<Pool>,
}

impl Block {
    /// Zeros that belong to no pool, for values that outlive a step.
    pub fn permanent(len: usize) -> Self {
        let lines = len.div_ceil(LANES);
        Self { storage: Storage::zeroed(lines, false), lines, len, home: Weak::new() }
    }
}

impl Deref for Block {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        match &self.storage {
            Storage::Heap(lines) => &bytemuck::cast_slice(lines)[..self.len],
            Storage::Mapped(bytes) => &bytemuck::cast_slice(bytes)[..self.len],
        }
    }
}

impl DerefMut for Block {
    fn deref_mut(&mut self) -> &mut [f32] {
        match &mut self.storage {
            Storage::Heap(lines) => &mut bytemuck::cast_slice_mut(lines)[..self.len],
            Storage::Mapped(bytes) => &mut bytemuck::cast_slice_mut(bytes)[..self.len],
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Some(pool) = self.home.upgrade() {
            let storage = std::mem::replace(&mut self.storage, Storage::Heap(Vec::new()));
            let mut shelves = pool.shelves();
            shelves.lent_lines -= self.lines;
            shelves.idle_lines += self.lines;
            shelves.by_size.entry(self.lines).or_default().push(storage);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_returned_buffer_is_lent_again() {
        let pool = Arc::new(Pool::default());
        pool.take(1000)[0] = 7.0;
        assert_eq!(pool.take(990)[0], 7.0);
    }

    #[test]
    fn ever_larger_requests_do_not_pile_up() {
        let pool = Arc::new(Pool::default());
        for len in (1..200).map(|step| step * 1000) {
            drop(pool.take(len));
        }
        assert!(pool.shelves().idle_lines * LANES < 3 * 200_000);
    }
}
