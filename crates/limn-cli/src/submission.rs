//! Captions and answers on their way out: as limn's own lines, or as a benchmark's result file.

use limn::{Error, Result};
use limn_data::Benchmark;
use serde::Serialize;
use serde_json::Value;

use crate::output::Output;

pub struct Predictions {
    output: Output,
    benchmark: Option<Benchmark>,
    is_first: bool,
}

impl Predictions {
    pub fn new(output: Output, benchmark: Option<Benchmark>) -> Self {
        Self { output, benchmark, is_first: true }
    }

    /// A result file takes only the line's `id` and its predicted `text`.
    pub fn write<T: Serialize>(
        &mut self,
        line: &T,
        (image, id, text): (&str, &Option<Value>, &str),
        show: impl FnOnce(&T) -> String,
    ) -> Result<()> {
        let Some(benchmark) = self.benchmark else { return self.output.write(line, show) };
        let id = id.as_ref().ok_or_else(|| {
            Error::Input(format!(
                "{image} has no id, which --format needs; give the benchmark's own file as the source"
            ))
        })?;
        let [opening, separator, _] = benchmark.frame();
        let before = if std::mem::take(&mut self.is_first) { opening } else { separator };
        self.output.write_raw(&format!("{before}{}", benchmark.entry(id, text).map_err(Error::Input)?))
    }

    pub fn finish(mut self) -> Result<()> {
        self.benchmark.into_iter().try_for_each(|benchmark| self.output.write_raw(benchmark.frame()[2]))?;
        self.output.finish()
    }
}
