//! Where a network's outputs are kept, by the precision that computed them.

use limn_data::{ContentKey, FeatureStore};
use limn_engine::Precision;

use crate::context::Context;
use crate::error::Result;

/// int8's values are kept apart, so that a finer precision never gets them. int8 does use the finer ones.
pub struct Cache {
    /// Takes what is computed now.
    pub own: FeatureStore,
    finer: Option<FeatureStore>,
}

impl Cache {
    /// Without `is_computed`, the values owe nothing to the device.
    pub fn open(context: &Context, identity: &str, values: usize, is_computed: bool) -> Result<Self> {
        let open = |identity: &str| FeatureStore::open(&context.cache_dir, identity, values);
        Ok(match is_computed && context.device.precision() == Precision::Int8 {
            true => Self { own: open(&format!("int8 {identity}"))?, finer: Some(open(identity)?) },
            false => Self { own: open(identity)?, finer: None },
        })
    }

    /// Its own store comes first, so that values which a run has seen stay the same.
    fn holder(&self, key: ContentKey) -> &FeatureStore {
        self.finer.as_ref().filter(|_| !self.own.contains(key)).unwrap_or(&self.own)
    }

    pub fn contains(&self, key: ContentKey) -> bool {
        self.holder(key).contains(key)
    }

    pub fn read(&self, key: ContentKey, out: &mut [f32]) -> Result<()> {
        Ok(self.holder(key).read(key, out)?)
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
