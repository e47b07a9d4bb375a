//! Where a job runs, as its user chooses that.

use std::str::FromStr;

use limn_engine::{Device, Precision, Team};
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
    /// The CPU, until the CUDA path has been run on hardware.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// An NVIDIA GPU: the first, or the one for this rank's place on its machine.
    Cuda,
}

impl Hardware {
    /// What [`DeviceChoice`] parses.
    pub const DEVICES: [&str; 3] = ["auto", "cpu", "cuda"];
    /// What [`Self::precision_named`] takes.
    pub const PRECISIONS: [&str; 4] = ["auto", "f32", "bf16", "int8"];

    /// The value of [`Self::precision`] for one of [`Self::PRECISIONS`].
    pub fn precision_named(name: &str) -> Result<Option<Precision>> {
        named(name, Self::PRECISIONS, [None, Some(Precision::F32), Some(Precision::Bf16), Some(Precision::Int8)])
    }

    /// The device, or why this machine lacks it.
    pub fn open_device(&self, team: Team) -> Result<Device> {
        if self.device != DeviceChoice::Cuda {
            return self.open_cpu().map(|device| device.in_team(team));
        }
        let gpu = Device::cuda(self.precision.unwrap_or(Precision::Bf16), team);
        gpu.map_err(|reason| Error::Input(format!("--device cuda cannot be used: {reason}")))
    }

    fn open_cpu(&self) -> Result<Device> {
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
        named(name, Hardware::DEVICES, [Self::Auto, Self::Cpu, Self::Cuda])
    }
}

fn named<T, const N: usize>(name: &str, names: [&str; N], values: [T; N]) -> Result<T> {
    let found = names.into_iter().zip(values).find(|(known, _)| *known == name);
    found.map(|(_, value)| value).ok_or_else(|| Error::Usage(format!("{name} is not one of: {}", names.join(", "))))
}
