//! One entry of a store's index.

use crate::ContentKey;

/// Says where an item's values are and what they should be.
pub(super) struct Entry {
    pub key: ContentKey,
    /// The item's position in the values file, counted in items.
    pub slot: u64,
    /// The [`checksum`] of the item.
    pub checksum: u32,
}

impl Entry {
    pub const BYTES: usize = 32;

    pub fn to_bytes(&self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        bytes[..16].copy_from_slice(self.key.as_bytes());
        bytes[16..24].copy_from_slice(&self.slot.to_le_bytes());
        bytes[24..28].copy_from_slice(&self.checksum.to_le_bytes());
        let seal = crc32fast::hash(&bytes[..28]);
        bytes[28..].copy_from_slice(&seal.to_le_bytes());
        bytes
    }

    /// `None` if the entry itself is damaged or half written.
    pub fn from_bytes(bytes: &[u8; Self::BYTES]) -> Option<Self> {
        let (key, rest) = bytes.split_first_chunk()?;
        let (slot, rest) = rest.split_first_chunk()?;
        let (checksum, seal) = rest.split_first_chunk()?;
        (seal == crc32fast::hash(&bytes[..28]).to_le_bytes()).then(|| Self {
            key: ContentKey(*key),
            slot: u64::from_le_bytes(*slot),
            checksum: u32::from_le_bytes(*checksum),
        })
    }
}

/// Covers the key too, so that an entry whose values were lost cannot claim another item later written in their place.
pub(super) fn checksum(key: ContentKey, values: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key.as_bytes());
    hasher.update(values);
    hasher.finalize()
}
