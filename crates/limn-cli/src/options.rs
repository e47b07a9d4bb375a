//! The longer lists of options, and those that commands share. Doc comments here are the help text.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use limn::pipeline::Captioner;
use limn::recipe::Task;
use limn_data::{Benchmark, Shard};

use crate::predictions::Format;

#[derive(Args)]
pub struct ShareArgs {
    /// Do only share I of N, as one job of an array
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
}

#[derive(Args)]
pub struct RecipeArgs {
    /// A preset (default, quick, ucm-paper, codistill-paper, demo) or a TOML file of keys to change
    #[arg(long, value_name = "NAME|FILE", default_value = "default")]
    pub recipe: String,
    /// Change one key of the recipe, as in train.epochs=5
    #[arg(long = "set", value_name = "KEY=VALUE")]
    pub settings: Vec<String>,
}

#[derive(Args)]
pub struct TrainArgs {
    /// Images with trusted texts, in the style to learn
    #[arg(long, value_name = "SRC", required = true)]
    pub clean: Vec<PathBuf>,
    /// Images with text that may be wrong, such as alt-text
    #[arg(long, value_name = "SRC")]
    pub noisy: Vec<PathBuf>,
    /// Images without text
    #[arg(long, value_name = "SRC")]
    pub unlabelled: Vec<PathBuf>,
    /// Images to score each stage on [default: a tenth of the clean images]
    #[arg(long, value_name = "SRC")]
    pub val: Vec<PathBuf>,
    /// The run's folder
    #[arg(long, value_name = "RUN")]
    pub out: PathBuf,
    #[command(flatten)]
    pub recipe: RecipeArgs,
    /// The seed of all random choices [default: the recipe's]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Start from this run's chosen model
    #[arg(long, value_name = "RUN")]
    pub init: Option<PathBuf>,
}

#[derive(Args)]
pub struct FinetuneArgs {
    /// The run to start from. Its recipe is the one that --recipe and --set change
    pub run: PathBuf,
    /// scst tunes captions for CIDEr; nlvr2 judges statements about two images
    #[arg(long, value_parser = task())]
    pub task: Task,
    /// Images with the task's texts
    #[arg(long, value_name = "SRC", required = true)]
    pub data: Vec<PathBuf>,
    /// Images to score on [default: up to a tenth of --data, from images that RUN has not trained on]
    #[arg(long, value_name = "SRC")]
    pub val: Vec<PathBuf>,
    /// The new run's folder
    #[arg(long, value_name = "RUN")]
    pub out: PathBuf,
    #[command(flatten)]
    pub model: ModelArgs,
    #[command(flatten)]
    pub recipe: RecipeArgs,
    /// The seed of all random choices [default: the recipe's]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
}

#[derive(Args)]
pub struct AskArgs {
    /// A run that has learnt from questions with answers
    pub run: PathBuf,
    #[arg(value_name = "SRC")]
    pub source: PathBuf,
    /// Asked of every image [default: the questions in SRC]
    pub question: Option<String>,
    #[command(flatten)]
    pub model: ModelArgs,
    /// A benchmark's name gives its result file [default: csv for a .csv, else jsonl]
    #[arg(long, value_parser = format(&ANSWER_FORMATS))]
    pub format: Option<Format>,
    #[command(flatten)]
    pub out: OutArgs,
}

pub fn task() -> impl TypedValueParser<Value = Task> {
    PossibleValuesParser::new(Task::NAMES).try_map(|name| name.parse())
}

pub const CAPTION_FORMATS: [(&str, Format); 5] = [
    ("jsonl", Format::JsonLines),
    ("csv", Format::Csv),
    ("coco", Format::Results(Benchmark::Coco)),
    ("coco-captions", Format::CocoCaptions),
    ("txt", Format::SideFiles),
];
const CLEAN_FORMATS: [(&str, Format); 5] = [
    ("jsonl", Format::JsonLines),
    ("csv", Format::Csv),
    ("coco", Format::CocoCaptions),
    ("coco-captions", Format::CocoCaptions),
    ("txt", Format::SideFiles),
];
const ANSWER_FORMATS: [(&str, Format); 5] = [
    ("jsonl", Format::JsonLines),
    ("csv", Format::Csv),
    ("vqa", Format::Results(Benchmark::Vqa)),
    ("gqa", Format::Results(Benchmark::Gqa)),
    ("nlvr2", Format::Results(Benchmark::Nlvr2)),
];

pub fn format(named: &'static [(&'static str, Format)]) -> impl TypedValueParser<Value = Format> {
    let find = |name: String| named.iter().find(|known| known.0 == name).expect("clap has checked the name").1;
    PossibleValuesParser::new(named.iter().map(|known| known.0)).map(find)
}

#[derive(Args)]
pub struct ModelArgs {
    /// The stage to use, such as teacher or mentor [default: the small model that is best on validation]
    #[arg(long, value_name = "NAME", requires = "run")]
    pub stage: Option<String>,
    /// Where the feature extractor is, if it has moved since the run was trained
    #[arg(long, value_name = "NAME|PATH")]
    pub extractor: Option<String>,
}

impl ModelArgs {
    pub fn open(&self, run: &std::path::Path) -> limn::Result<Captioner> {
        Ok(Captioner::open(run, self.stage.as_deref())?.with_extractor(self.extractor.as_deref()))
    }
}

#[derive(Args)]
pub struct WritingArgs {
    /// A folder that `limn train` or `limn finetune` wrote
    pub run: PathBuf,
    #[arg(value_name = "SRC", required = true)]
    pub sources: Vec<PathBuf>,
    #[command(flatten)]
    pub model: ModelArgs,
    /// caption, dense, question or a style of your own [default: the one the run was validated in]
    #[arg(long)]
    pub style: Option<String>,
    /// The beam's width; 1 is greedy [default: the recipe's]
    #[arg(long, value_name = "N")]
    pub beam: Option<usize>,
    /// Draw each word from the K likeliest, in place of a search
    #[arg(long, value_name = "K", conflicts_with = "beam")]
    pub top_k: Option<usize>,
    /// Hide this share of the regions from each text
    #[arg(long, value_name = "SHARE")]
    pub region_mask: Option<f64>,
    /// The seed of sampling and region masks [default: the run's]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
}

#[derive(Args)]
pub struct CleanArgs {
    #[arg(value_name = "SRC")]
    pub source: PathBuf,
    /// Calibrate the score on this run's data, and let its model write replacements
    #[arg(long, value_name = "RUN")]
    pub run: Option<PathBuf>,
    #[command(flatten)]
    pub model: ModelArgs,
    /// Keep captions whose score, a log-odds, reaches this; higher is stricter
    #[arg(long, value_name = "SCORE", default_value_t = 0.0, allow_negative_numbers = true)]
    pub threshold: f64,
    /// txt is a file beside each image [default: csv for a .csv, else jsonl]
    #[arg(long, value_parser = format(&CLEAN_FORMATS))]
    pub format: Option<Format>,
    #[command(flatten)]
    pub share: ShareArgs,
    #[command(flatten)]
    pub out: OutArgs,
}

#[derive(Args)]
pub struct OutArgs {
    /// Write to this file; if the command is stopped, the same one again goes on
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Replace the file, or the images' caption files, if they exist
    #[arg(long)]
    pub overwrite: bool,
}
