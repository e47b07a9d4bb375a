//! The jobs behind the commands.

mod ask;
mod calibration_set;
mod caption;
mod check;
mod clean;
mod codistill;
mod demo;
mod evaluate;
mod exam;
mod features;
mod finetune;
mod inspection;
mod marking;
mod photos;
mod run;
mod scores;
mod self_train;
mod stages;
mod teach;
mod train;
mod training_data;

pub use ask::AnswerLine;
pub use caption::{CaptionLine, Captioner, Request};
pub use check::{CheckReport, check};
pub use clean::{Action, Basis, CleanLine, CleanReport, clean};
pub use demo::{Demo, DemoSample, demo};
pub use evaluate::Trial;
pub use exam::{Evaluation, Scores};
pub use features::{FeatureReport, features};
pub use finetune::{FinetuneJob, finetune};
pub use marking::Accuracy;
pub use run::{Run, StageRecord};
pub use scores::score;
pub use train::{TrainJob, train};
