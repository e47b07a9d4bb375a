//! What every job is given: the device, the cache, and someone to tell. The library never prints.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use limn_data::{ImageReader, Reading, Rejection};
use limn_engine::{Device, Team};

/// Something a job reports while it runs.
#[derive(Clone, Debug)]
pub enum Event {
    /// A task of `total` units begins, in place of any task before it. 0 is an unknown number.
    Started {
        task: String,
        total: usize,
    },
    /// That many more units of the task are done. It may be 0.
    Advanced(usize),
    Finished,
    /// An item was skipped.
    Rejected(Rejection),
    /// Something that a person should read.
    Note(String),
}

/// What every job is given. Start from [`Context::quiet`], and replace what you need.
pub struct Context {
    pub device: Device,
    /// Where features are kept between runs.
    pub cache_dir: PathBuf,
    /// How sources are read.
    pub reading: Reading,
    pub images: ImageReader,
    /// Called on any of the job's threads.
    pub observer: Box<dyn Fn(Event) + Send + Sync>,
}

impl Context {
    /// The fastest device, and nobody listening.
    pub fn quiet(cache_dir: PathBuf) -> Self {
        let (reading, images) = (Reading::default(), ImageReader::new(cache_dir.clone()));
        Self { device: Device::fastest(), cache_dir, reading, images, observer: Box::new(drop) }
    }

    pub(crate) fn team(&self) -> Team {
        self.device.team()
    }

    pub(crate) fn note(&self, text: impl Into<String>) {
        (self.observer)(Event::Note(text.into()));
    }

    pub(crate) fn task(&self, task: impl Into<String>, total: usize) -> Task<'_> {
        (self.observer)(Event::Started { task: task.into(), total });
        Task(self, AtomicUsize::new(0))
    }

    /// Lets the observer know that long work with no task of its own goes on.
    pub(crate) fn pulse(&self) {
        (self.observer)(Event::Advanced(0));
    }
}

/// A running task, which finishes when it is dropped.
pub(crate) struct Task<'a>(&'a Context, AtomicUsize);

impl Task<'_> {
    pub fn advance(&self, units: usize) {
        self.1.fetch_add(units, Ordering::Relaxed);
        (self.0.observer)(Event::Advanced(units));
    }

    /// Does `units` of the task, of which `work` may report some or none as it goes.
    pub fn cover<T>(&self, units: usize, work: impl FnOnce() -> T) -> T {
        let (before, result) = (self.1.load(Ordering::Relaxed), work());
        self.advance((before + units).saturating_sub(self.1.load(Ordering::Relaxed)));
        result
    }
}

impl Drop for Task<'_> {
    fn drop(&mut self) {
        (self.0.observer)(Event::Finished);
    }
}
