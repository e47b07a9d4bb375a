//! The feature cache: an append-only file of values, and a small index into it.

mod entry;
mod header;
mod slots;

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use half::f16;
use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};
use memmap2::Mmap;

use self::entry::{Entry, checksum};
pub use self::header::default_cache_dir;
use self::slots::SlotFile;
use crate::{ContentKey, Error};

const _: () = assert!(cfg!(target_endian = "little"), "values are little-endian on disk and are used in place");

/// The features of many images from one extractor, kept on disk as 16-bit floats and read through a memory map.
///
/// Any number of processes may share a store. Each sees the others' items when it opens the store or appends to it.
pub struct FeatureStore {
    folder: PathBuf,
    values_per_item: usize,
    index: SlotFile,
    values: SlotFile,
    map: Mmap,
    items: HashMap<ContentKey, Item>,
    entries_read: u64,
}

struct Item {
    slot: usize,
    checksum: u32,
    /// Checked at first use, so that opening touches no values and training checks each item once.
    intact: OnceLock<bool>,
}

impl FeatureStore {
    /// Opens or creates the store for `identity` under `cache_dir`.
    ///
    /// The identity must name everything that the values depend on, such as the weights and the preprocessing.
    ///
    /// # Panics
    /// If `values_per_item` is zero.
    pub fn open(cache_dir: &Path, identity: &str, values_per_item: usize) -> Result<Self, Error> {
        assert!(values_per_item > 0, "an item needs at least one value");
        let folder = header::prepare_folder(cache_dir, identity, values_per_item)?;
        let index = SlotFile::open(folder.join("index.bin"), Entry::BYTES)?;
        let values = SlotFile::open(folder.join("values.f16"), values_per_item * size_of::<f16>())?;
        let _lock = index.lock()?;
        let map = values.map()?;
        let mut store = Self { folder, values_per_item, index, values, map, items: HashMap::new(), entries_read: 0 };
        store.read_new_entries()?;
        Ok(store)
    }

    /// Whether the item is there and undamaged. If it is damaged, appending it again repairs it.
    pub fn contains(&self, key: ContentKey) -> bool {
        self.intact_bytes(key).is_some()
    }

    /// How many distinct keys the index lists. Their values are not checked.
    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// Whether the index lists no keys.
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// Adds items and syncs them to disk. A key that is already there gets the new values.
    ///
    /// If any value is not finite as a 16-bit float, nothing is added.
    ///
    /// # Panics
    /// If an item does not have the store's number of values.
    pub fn append(&mut self, items: &[(ContentKey, &[f32])]) -> Result<(), Error> {
        if items.is_empty() {
            return Ok(());
        }
        let halves = self.to_halves(items)?;
        let bytes: &[u8] = bytemuck::cast_slice(halves.reinterpret_cast());

        let _lock = self.index.lock()?;
        // Values reach the disk first, so the index never names an unfinished item.
        let first_slot = self.values.append(bytes)?;
        let entries: Vec<u8> = (items.iter().zip(bytes.chunks_exact(self.item_bytes())).zip(first_slot..))
            .flat_map(|((&(key, _), bytes), slot)| Entry { key, slot, checksum: checksum(key, bytes) }.to_bytes())
            .collect();
        self.index.append(&entries)?;
        self.map = self.values.map()?;
        self.read_new_entries()
    }

    /// Takes in what other processes have added.
    pub fn refresh(&mut self) -> Result<(), Error> {
        let _lock = self.index.lock()?;
        self.map = self.values.map()?;
        self.read_new_entries()
    }

    /// Fills `out` with an item's values.
    ///
    /// # Panics
    /// If `out` does not have the store's number of values.
    pub fn read(&self, key: ContentKey, out: &mut [f32]) -> Result<(), Error> {
        assert_eq!(out.len(), self.values_per_item, "values in an item");
        let bytes = self.intact_bytes(key).ok_or_else(|| Error::MissingFeatures { path: self.folder.clone(), key })?;
        bytemuck::cast_slice::<u8, u16>(bytes).reinterpret_cast::<f16>().convert_to_f32_slice(out);
        Ok(())
    }

    fn item_bytes(&self) -> usize {
        self.values_per_item * size_of::<f16>()
    }

    fn intact_bytes(&self, key: ContentKey) -> Option<&[u8]> {
        let item = self.items.get(&key)?;
        let bytes = self.map.chunks_exact(self.item_bytes()).nth(item.slot)?;
        item.intact.get_or_init(|| checksum(key, bytes) == item.checksum).then_some(bytes)
    }

    fn to_halves(&self, items: &[(ContentKey, &[f32])]) -> Result<Vec<f16>, Error> {
        let mut halves = vec![f16::ZERO; items.len() * self.values_per_item];
        for (&(key, values), halves) in items.iter().zip(halves.chunks_exact_mut(self.values_per_item)) {
            assert_eq!(values.len(), self.values_per_item, "values in an item");
            halves.convert_from_f32_slice(values);
            if let Some(at) = halves.iter().position(|half| !half.is_finite()) {
                return Err(Error::UnstorableValue { path: self.folder.clone(), key, value: values[at] });
            }
        }
        Ok(halves)
    }

    /// Takes in what any process has added to the index since the last call. The lock must be held.
    fn read_new_entries(&mut self) -> Result<(), Error> {
        let bytes = self.index.read_from(self.entries_read)?;
        let (entries, _half_written) = bytes.as_chunks();
        let slots = (self.map.len() / self.item_bytes()) as u64;
        for entry in entries.iter().filter_map(Entry::from_bytes).filter(|entry| entry.slot < slots) {
            let item = Item { slot: entry.slot as usize, checksum: entry.checksum, intact: OnceLock::new() };
            self.items.insert(entry.key, item);
        }
        self.entries_read += entries.len() as u64;
        Ok(())
    }
}

impl fmt::Debug for FeatureStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FeatureStore").field("folder", &self.folder).field("len", &self.len()).finish_non_exhaustive()
    }
}
