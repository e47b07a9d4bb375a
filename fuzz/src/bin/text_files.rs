//! Lists, tables, JSON in every layout, result files and detectors' TSV.
#![no_main]

use limn_data::{Benchmark, Detections};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = limn_fuzz::file("data", bytes);
    limn_fuzz::read_source(&path);
    let _ = Benchmark::read(&path);
    Detections::read(&path).into_iter().flatten().for_each(drop);
});
