//! Where a job runs, as its user chooses that.

use std::str::FromStr;

use limn_engine::{Device, Precision};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Error, Result};

/// The choices that every interface offers. The default is the fastest that the machine has.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hardware {
    /// Where to compute.
    pub device: DeviceChoice,
    /// `None` is the fastest that the device has.
    pub precision: Option<Precision>,
    /// 0 is one for each core.
    pub threads: usize,
}

/// A kind of device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeviceChoice {
    /// The CPU.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
}

impl Hardware {
    /// What [`DeviceChoice`] parses.
    pub const DEVICES: [&str; 2] = ["auto", "cpu"];
    /// What [`Self::precision_named`] takes.
    pub const PRECISIONS: [&str; 4] = ["auto", "f32", "bf16", "int8"];

    /// The value of [`Self::precision`] for one of [`Self::PRECISIONS`].
    pub fn precision_named(name: &str) -> Result<Option<Precision>> {
        named(name, Self::PRECISIONS, [None, Some(Precision::F32), Some(Precision::Bf16), Some(Precision::Int8)])
    }

    /// The device, or why this machine lacks it.
    pub fn open_device(&self) -> Result<Device> {
        let Some(precision) = self.precision else { return Ok(Device::fastest()) };
        let instructions = if precision == Precision::Bf16 { "BF16" } else { "VNNI" };
        Device::with_precision(precision)
            .ok_or_else(|| Error::Usage(format!("this CPU lacks AVX-512 {instructions}; use --precision auto or f32")))
    }

    /// Run a job inside this pool, with `install`: on a worker, no op waits for a handover.
    pub fn start_threads(&self) -> Result<ThreadPool> {
        let pool = ThreadPoolBuilder::new().num_threads(self.threads).build();
        pool.map_err(|error| Error::Usage(format!("cannot start the worker threads: {error}; lower --threads")))
    }
}

impl FromStr for DeviceChoice {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        named(name, Hardware::DEVICES, [Self::Auto, Self::Cpu])
    }
}

fn named<T, const N: usize>(name: &str, names: [&str; N], values: [T; N]) -> Result<T> {
    let found = names.into_iter().zip(values).find(|(known, _)| *known == name);
    found.map(|(_, value)| value).ok_or_else(|| Error::Usage(format!("{name} is not one of: {}", names.join(", "))))
}
