//! The `[finetune]` table of a recipe.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::objective::answer::AnswerLoss;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Task {
    Vqa,
    Gqa,
    Nlvr2,
    Caption,
    Scst,
}

impl Task {
    pub const ALL: [Self; 5] = [Self::Vqa, Self::Gqa, Self::Nlvr2, Self::Caption, Self::Scst];
    pub const NAMES: [&str; 5] = ["vqa", "gqa", "nlvr2", "caption", "scst"];

    pub fn answers_questions(self) -> bool {
        matches!(self, Self::Vqa | Self::Gqa)
    }

    pub fn writes_captions(self) -> bool {
        matches!(self, Self::Caption | Self::Scst)
    }
}

impl fmt::Display for Task {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(Self::NAMES[*self as usize])
    }
}

impl FromStr for Task {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let task = Self::ALL.into_iter().find(|task| task.to_string() == name);
        task.ok_or_else(|| format!("the tasks are {}", Self::NAMES.join(", ")))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finetuning {
    pub flag: bool,
    pub answer_loss: AnswerLoss,
    pub answer_fit: f64,
    pub question_encoder: String,
    pub region_mask: f64,
    pub samples: usize,
    pub top_k: usize,
    vqa: TaskSchedule,
    gqa: TaskSchedule,
    nlvr2: TaskSchedule,
    caption: TaskSchedule,
    scst: TaskSchedule,
}

/// What a task changes of the `[train]` table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskSchedule {
    pub epochs: usize,
    pub batch_size: usize,
    pub pass_size: usize,
    pub learning_rate: f64,
}

impl Finetuning {
    pub fn schedule(&self, task: Task) -> &TaskSchedule {
        [&self.vqa, &self.gqa, &self.nlvr2, &self.caption, &self.scst][task as usize]
    }
}
