//! The small model that limn trains, and its mentor.

mod answer_fit;
mod architecture;
mod captioner;
mod flag_attention;
mod heads;
mod learner;
mod mentor;
mod prompt;
mod question_head;
mod region_embedding;
mod start;
mod statistics;
mod storage;
mod ucm;

pub use answer_fit::AnswerFit;
pub use architecture::{Architecture, Kind};
pub use captioner::Model;
pub use heads::Heads;
pub use learner::Learner;
pub use mentor::{Mentor, MentorCard};
pub use prompt::{Prompt, TextRows};
pub use question_head::QuestionEncoder;
pub use start::Start;
pub use ucm::{EncodedImages, ImageMemory};
