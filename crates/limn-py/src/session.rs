//! Runs a job without the GIL, passes its notes to `logging`, stops it on Ctrl-C, and raises its error.

use std::io::ErrorKind;
use std::panic;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use limn::{Context, Error, Event, Hardware, Result};
use limn_data::Reading;
use pyo3::exceptions::{PyFileNotFoundError, PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use serde::Serialize;

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// A `dict` with these keys.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Options {
    images: Option<PathBuf>,
    columns: Vec<String>,
    device: String,
    precision: String,
    threads: usize,
}

pub struct Session {
    hardware: Hardware,
    /// Every call's context shares its device and reads as it does.
    template: Context,
}

impl Session {
    pub fn new(Options { images, columns, device, precision, threads }: Options) -> PyResult<Self> {
        let open = || {
            let hardware =
                Hardware { device: device.parse()?, precision: Hardware::precision_named(&precision)?, threads };
            let columns = columns.iter().map(|column| column.parse().map_err(Error::Usage)).collect::<Result<_>>()?;
            let (reading, device) =
                (Reading { images, columns, shard: None }, hardware.open_device(Default::default())?);
            Ok(Self {
                hardware,
                template: Context { device, reading, ..Context::quiet(limn_data::default_cache_dir()?) },
            })
        };
        open().map_err(raised)
    }

    /// The threads are started for each call, as none would survive a `fork`.
    pub fn run<T: Send>(&self, py: Python, job: impl FnOnce(&Context) -> Result<T> + Send) -> PyResult<T> {
        let (pool, (sender, events)) = (self.hardware.start_threads().map_err(raised)?, mpsc::channel());
        let (is_stopped, events) = (Arc::new(AtomicBool::new(false)), Mutex::new(events));
        let must_stop = is_stopped.clone();
        let observer = Box::new(move |event| match event {
            // Whatever is saved is whole at any moment, so the job can simply be unwound.
            Event::Advanced(_) if must_stop.load(Ordering::Relaxed) => panic::resume_unwind(Box::new(())),
            Event::Note(note) => drop(sender.send(("info", note))),
            Event::Rejected(rejection) => drop(sender.send(("warning", format!("skipped {rejection}")))),
            _ => {}
        });
        let Context { device, reading, cache_dir, .. } = &self.template;
        let context =
            Context { device: device.clone(), reading: reading.clone(), observer, ..Context::quiet(cache_dir.clone()) };
        let logger = py.import("logging")?.call_method1("getLogger", ("limn",))?;
        std::thread::scope(|scope| {
            // The context goes with the job, so that the channel closes when that ends.
            let worker = scope.spawn(move || pool.install(|| job(&context)));
            let watched = (|| loop {
                match py.detach(|| events.lock().expect("only this thread reads them").recv_timeout(SIGNAL_INTERVAL)) {
                    Ok((level, text)) => drop(logger.call_method1(level, ("%s", text))?),
                    Err(mpsc::RecvTimeoutError::Timeout) => {}
                    Err(mpsc::RecvTimeoutError::Disconnected) => return PyResult::Ok(()),
                }
                py.check_signals()?;
            })();
            is_stopped.store(watched.is_err(), Ordering::Relaxed);
            let ended = py.detach(|| worker.join());
            watched?;
            ended
                .map_err(|_| PyRuntimeError::new_err("limn has met a bug of its own; stderr has the details"))?
                .map_err(raised)
        })
    }

    pub fn run_to_json<T: Serialize>(
        &self,
        py: Python,
        job: impl FnOnce(&Context) -> Result<T> + Send,
    ) -> PyResult<String> {
        self.run(py, |context| Ok(serde_json::to_string(&job(context)?).expect("a result is JSON")))
    }
}

/// The lines that a job gives to its callback.
pub fn collect<T>(job: impl FnOnce(&mut dyn FnMut(T) -> Result<()>) -> Result<()>) -> Result<Vec<T>> {
    let mut lines = Vec::new();
    job(&mut |line| {
        lines.push(line);
        Ok(())
    })?;
    Ok(lines)
}

fn raised(error: Error) -> PyErr {
    use limn_data::Error::{MissingImageFolder, MissingSource, Read, Write};
    let message = error.to_string();
    match error {
        Error::Data(MissingSource { .. } | MissingImageFolder { .. }) => PyFileNotFoundError::new_err(message),
        Error::Data(Read { cause, .. }) if cause.kind() == ErrorKind::NotFound => PyFileNotFoundError::new_err(message),
        Error::File { path, .. } if !path.exists() => PyFileNotFoundError::new_err(message),
        Error::Data(Read { .. } | Write { .. }) | Error::Hub { .. } => PyOSError::new_err(message),
        Error::Diverged { .. } => PyRuntimeError::new_err(message),
        _ => PyValueError::new_err(message),
    }
}
