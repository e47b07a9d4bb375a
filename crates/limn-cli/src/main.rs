//! The `limn` command. Results go to stdout and progress to stderr. It exits 1 on a fault and 2 on misuse.

mod args;
mod commands;
mod options;
mod output;
mod predictions;
mod progress;
mod serve;
mod tables;

use std::num::NonZeroUsize;
use std::process::ExitCode;

use clap::Parser;
use limn::{Context, Error, Hardware, Result};
use limn_data::Reading;

use crate::args::Cli;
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
    let (precision, threads) =
        (Hardware::precision_named(&global.precision)?, global.threads.map_or(0, NonZeroUsize::get));
    let hardware = Hardware { device: global.device.parse()?, precision, threads };
    let progress = Progress::default();
    let observer = Box::new(move |event| progress.show(event));
    let reading = Reading { images: global.images, columns: global.columns, shard: command.shard() };
    let context = Context {
        device: hardware.open_device()?,
        reading,
        observer,
        ..Context::quiet(limn_data::default_cache_dir()?)
    };
    hardware.start_threads()?.install(|| commands::run(&context, command, global.json))
}
