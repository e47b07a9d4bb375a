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
use limn::{Context, Error, Event, Hardware, Result};
use limn_data::Reading;
use limn_engine::Team;

use crate::args::{Cli, Command};
use crate::progress::Progress;

fn main() -> ExitCode {
    let cli = Cli::parse();
    ExitCode::from(Team::run(|team| match run(cli, team) {
        Ok(()) => 0,
        Err(error) => {
            eprintln!("error: {error}");
            if matches!(error, Error::Usage(_)) { 2 } else { 1 }
        }
    }))
}

fn check_team(command: &Command, team: Team) -> Result<()> {
    let is_one_of_many = std::env::var("OMPI_COMM_WORLD_SIZE").is_ok_and(|size| size != "1");
    Err(Error::Usage(match command {
        _ if is_one_of_many && team.size() == 1 && command.shard().is_none() => {
            "this limn was built without MPI; install it with --features mpi".into()
        }
        _ if team.size() > 1 && command.shard().is_some() => {
            "ranks share out the work themselves, and take no --shard".into()
        }
        Command::Demo { .. } | Command::Serve(_) | Command::Report { .. } if team.size() > 1 => {
            "this command runs as one process".into()
        }
        _ => return Ok(()),
    }))
}

fn run(Cli { command, global }: Cli, team: Team) -> Result<()> {
    check_team(&command, team)?;
    let (precision, threads) =
        (Hardware::precision_named(&global.precision)?, global.threads.map_or(0, NonZeroUsize::get));
    let hardware = Hardware { device: global.device.parse()?, precision, threads };
    let progress = Progress::default();
    let observer = Box::new(move |event| {
        if team.is_lead() {
            progress.show(event)
        }
    });
    let reading = Reading { images: global.images, columns: global.columns, shard: command.shard() };
    let context = Context {
        device: hardware.open_device(team)?,
        reading,
        observer,
        ..Context::quiet(limn_data::default_cache_dir()?)
    };
    if let Some(name) = context.device.gpu_name() {
        (context.observer)(Event::Note(format!("on the GPU {name}, in {:?}", context.device.precision())));
    }
    hardware.start_threads()?.install(|| commands::run(&context, command, global.json))
}
