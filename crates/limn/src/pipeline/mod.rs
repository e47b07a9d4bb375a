//! The jobs behind the commands.

mod calibration_set;
mod caption;
mod check;
mod clean;
mod codistill;
mod demo;

mod features;
mod photos;
mod run;
mod scores;
mod self_train;
mod stages;
mod teach;
mod train;
mod training_data;

pub use caption::{CaptionLine, Captioner, Request};
pub use check::{CheckReport, check};
pub use clean::{Action, Basis, CleanLine, CleanReport, clean};
pub use demo::{Demo, DemoSample, demo};
pub use features::{FeatureReport, features};
pub use run::{Run, StageRecord};
pub use scores::{Evaluation, score};
pub use train::{TrainJob, train};
