//! The `limn` command. Results go to stdout and progress to stderr. It exits 1 on a fault and 2 on misuse.

mod args;
mod commands;
mod output;
mod predictions;
mod progress;
mod tables;

use std::num::NonZeroUsize;
use std::process::ExitCode;

use clap::Parser;
use limn::{Context, Error, Result};
use limn_data::Reading;
use limn_engine::{Device, Precision};

use crate::args::{Cli, DeviceChoice, PrecisionChoice};
use crate::progress::Progress;

fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(if matches!(error, Error::Usage(_)) { 2 } else { 1 })
        }
    }
}

fn run(Cli { command, global }: Cli) -> Result<()> {
    let (DeviceChoice::Auto | DeviceChoice::Cpu) = global.device;
    let with = |precision, instructions| {
        Device::with_precision(precision)
            .ok_or_else(|| Error::Usage(format!("this CPU lacks AVX-512 {instructions}; use --precision auto or f32")))
    };
    let device = match global.precision {
        PrecisionChoice::Auto => Device::fastest(),
        PrecisionChoice::F32 => Device::f32(),
        PrecisionChoice::Bf16 => with(Precision::Bf16, "BF16")?,
        PrecisionChoice::Int8 => with(Precision::Int8, "VNNI")?,
    };
    let progress = Progress::default();
    let observer = Box::new(move |event| progress.show(event));
    let reading = Reading { images: global.images, columns: global.columns, shard: command.shard() };
    let context = Context { device, reading, observer, ..Context::quiet(limn_data::default_cache_dir()?) };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(global.threads.map_or(0, NonZeroUsize::get)).build();
    let pool =
        pool.map_err(|error| Error::Usage(format!("cannot start the worker threads: {error}; lower --threads")))?;
    // The job itself runs on a worker, so that no op waits for a handover into the pool.
    pool.install(|| commands::run(&context, command, global.json))
}
