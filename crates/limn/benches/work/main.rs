//! limn's side of `reference/benchmark.py`: `work JOB`, where the job is in JSON.
//!
//! For each line of standard input it does one turn of the job, and prints its seconds and multiply-adds.

mod encoding;
mod four_layers;
mod material;
mod mentor;
mod training;
mod writing;

use std::path::PathBuf;
use std::time::Instant;

use limn::{Context, Result};
use limn_engine::{Device, Precision};
use serde::Deserialize;

use self::material::Material;

#[derive(Deserialize)]
pub struct Job {
    work: String,
    /// int8, bf16, avx2 or cuda.
    device: String,
    /// Images or texts in a turn.
    count: usize,
    /// A preset, for an untrained model of its size; or the name of a pretrained one.
    model: String,
    run: PathBuf,
    manifest: PathBuf,
    scratch: PathBuf,
}

/// Is given a turn's work, and does it once for each request.
pub type Serve<'a> = &'a (dyn Fn(&mut dyn FnMut() -> Result<()>) -> Result<()> + Sync);

fn main() -> Result<()> {
    // `cargo bench` passes only flags.
    let Some(job) = std::env::args().skip(1).find(|argument| argument.starts_with('{')) else { return Ok(()) };
    let job: Job = serde_json::from_str(&job).expect("the argument is a job");
    let device = match job.device.as_str() {
        "int8" => Device::with_precision(Precision::Int8),
        "bf16" => Device::with_precision(Precision::Bf16),
        "cuda" => Some(Device::cuda(Precision::Bf16, Default::default()).expect("a GPU")),
        _ => Device::avx2(),
    };
    let device = device.expect("this CPU has the instructions");
    let context = &Context { device: device.clone(), ..Context::quiet(limn_data::default_cache_dir()?) };
    let counts = || [Precision::F32, Precision::Bf16, Precision::Int8].map(|precision| device.multiply_adds(precision));
    let serve: Serve = &|turn| {
        std::io::stdin().lines().try_for_each(|_| {
            let (start, before) = (Instant::now(), counts());
            turn()?;
            let done = Vec::from_iter(counts().into_iter().zip(before).map(|(after, before)| after - before));
            println!("{}", serde_json::json!({ "seconds": start.elapsed().as_secs_f64(), "multiply_adds": done }));
            Ok(())
        })
    };
    // Inside the pool, as the command line runs, so that no op waits for a handover.
    rayon::scope(|_| match job.work.as_str() {
        "peak" => four_layers::peak(&device, serve),
        "four-layers" => four_layers::step(&device, job.count, serve),
        "photos" => encoding::photos(context, &job, serve),
        "texts" => encoding::texts(context, &job, serve),
        "mentor-steps" => mentor::steps(context, &job, serve),
        "mentor-captions" => mentor::captions(context, &job, serve),
        "export" => Material::read(context, &job)?.export(&job.scratch),
        "pretrain" => training::pretrain(&device, Material::read(context, &job)?, serve),
        "codistill" => training::codistill(&device, Material::read(context, &job)?, serve),
        "scst" => training::scst(&device, Material::read(context, &job)?, serve),
        "labels" => writing::labels(&device, Material::read(context, &job)?, serve),
        "beam" => writing::beam(&device, &Material::read(context, &job)?, serve),
        other => panic!("no work is called {other}"),
    })
}
