//! Where a network's outputs are kept, by the precision that computed them.

use std::collections::HashMap;

use half::f16;
use limn_data::{ContentKey, FeatureStore};
use limn_engine::Precision;

use crate::context::Context;
use crate::error::Result;

/// int8's values are kept apart, so that a finer precision never gets them. int8 does use the finer ones.
pub struct Cache {
    /// Takes what is computed now.
    pub own: FeatureStore,
    finer: Option<FeatureStore>,
    /// Set if new values stay off the disk.
    held: Option<HashMap<ContentKey, Vec<f32>>>,
}

impl Cache {
    /// Without `is_computed`, the values owe nothing to the device.
    pub fn open(context: &Context, identity: &str, values: usize, is_computed: bool) -> Result<Self> {
        let open = |identity: &str| FeatureStore::open(&context.cache_dir, identity, values);
        Ok(match is_computed && context.device.precision() == Precision::Int8 {
            true => Self { own: open(&format!("int8 {identity}"))?, finer: Some(open(identity)?), held: None },
            false => Self { own: open(identity)?, finer: None, held: None },
        })
    }

    /// Its own store comes first, so that values which a run has seen stay the same.
    fn holder(&self, key: ContentKey) -> &FeatureStore {
        self.finer.as_ref().filter(|_| !self.own.contains(key)).unwrap_or(&self.own)
    }

    pub fn contains(&self, key: ContentKey) -> bool {
        self.held(key).is_some() || self.holder(key).contains(key)
    }

    fn held(&self, key: ContentKey) -> Option<&Vec<f32>> {
        self.held.as_ref()?.get(&key)
    }

    /// Forgets what is held in memory, and from now on holds new values there.
    pub fn stay_in_memory(&mut self) {
        self.held = Some(HashMap::new());
    }

    pub fn append(&mut self, items: &[(ContentKey, &[f32])]) -> Result<()> {
        let Some(held) = &mut self.held else { return Ok(self.own.append(items)?) };
        // Rounded as the store does, so that results do not depend on which has them.
        let rounded = |values: &[f32]| values.iter().map(|&value| f16::from_f32(value).to_f32()).collect();
        held.extend(items.iter().map(|&(key, values)| (key, rounded(values))));
        Ok(())
    }

    pub fn read(&self, key: ContentKey, out: &mut [f32]) -> Result<()> {
        let Some(values) = self.held(key) else { return Ok(self.holder(key).read(key, out)?) };
        out.copy_from_slice(values);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use limn_engine::Device;

    use super::*;

    #[test]
    fn int8_uses_finer_values_and_never_passes_its_own_off_as_those() {
        let Some(int8) = Device::with_precision(Precision::Int8) else { return };
        let folder = tempfile::tempdir().unwrap();
        let open =
            |device| Cache::open(&Context { device, ..Context::quiet(folder.path().into()) }, "net", 1, true).unwrap();
        let [fine, coarse] = [b"a", b"b"].map(|bytes| ContentKey::of(bytes));
        open(Device::f32()).own.append(&[(fine, &[1.0])]).unwrap();
        open(int8.clone()).own.append(&[(coarse, &[2.0])]).unwrap();
        assert_eq!([fine, coarse].map(|key| open(int8.clone()).contains(key)), [true, true]);
        assert_eq!([fine, coarse].map(|key| open(Device::f32()).contains(key)), [true, false]);
    }
}
