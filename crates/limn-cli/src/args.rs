//! The command line's grammar. Doc comments here are the help text.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use limn::recipe::Task;
use limn_data::{Benchmark, Column, Shard};

use crate::predictions::Format;

/// Train a small captioner from a few clean captions, noisy text and unlabelled images.
///
/// SRC is an image, a folder, a list of images, a CSV, TSV, JSON or Parquet file, a WebDataset tar, a published data
/// set's file (COCO, Flickr, Karpathy, Visual Genome, VQA, GQA, NLVR2), or a manifest of JSON lines such as {"image": "dog.jpg", "caption": "A dog runs."}
#[derive(Parser)]
#[command(name = "limn", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "For every command")]
pub struct Global {
    /// Print results as JSON lines
    #[arg(long, global = true)]
    pub json: bool,
    /// Resolve the image paths in data set files against this folder
    #[arg(long, global = true, value_name = "DIR")]
    pub images: Option<PathBuf>,
    /// Read KEY (image, caption, id, question, answer...) from the column or JSON key NAME
    #[arg(long = "column", global = true, value_name = "KEY=NAME")]
    pub columns: Vec<Column>,
    /// Worker threads [default: one for each core]
    #[arg(long, global = true, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
    /// Where to compute
    #[arg(long, global = true, default_value = "auto")]
    pub device: DeviceChoice,
    /// The number format of matrix products; auto is the fastest that the CPU has. Training never uses int8
    #[arg(long, global = true, default_value = "auto")]
    pub precision: PrecisionChoice,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum DeviceChoice {
    Auto,
    Cpu,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum PrecisionChoice {
    Auto,
    F32,
    Bf16,
    Int8,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the whole job on generated scenes, with no download
    #[command(after_help = "Example: limn demo --out runs/demo")]
    Demo {
        /// Keep the run and its scenes in this folder
        #[arg(long, value_name = "RUN")]
        out: Option<PathBuf>,
        /// The seed of the scenes and of training
        #[arg(long, value_name = "N", default_value_t = 0)]
        seed: u64,
    },
    /// Show what is read from sources, and what is rejected and why
    #[command(after_help = "Example: limn check train.jsonl photos/ --list")]
    Check {
        #[arg(value_name = "SRC", required = true)]
        sources: Vec<PathBuf>,
        /// Print each record
        #[arg(long)]
        list: bool,
    },
    /// Fill the feature cache ahead of time
    #[command(after_help = "Example: limn features photos/")]
    Features {
        #[arg(value_name = "SRC", required = true)]
        sources: Vec<PathBuf>,
        #[command(flatten)]
        recipe: RecipeArgs,
        #[command(flatten)]
        share: ShareArgs,
    },
    /// Train every stage that there is data for; the same command again resumes
    #[command(
        after_help = "Example: limn train --clean captions.jsonl --noisy alt.jsonl --unlabelled photos/ --out runs/first"
    )]
    Train(TrainArgs),
    /// Train a run's model on for one task, in a new run; the same command again resumes
    #[command(after_help = "Example: limn finetune runs/first --task vqa --data questions.jsonl --out runs/vqa")]
    Finetune(FinetuneArgs),
    /// Write captions for images
    #[command(after_help = "Example: limn caption runs/first holiday/ --style dense -n 3")]
    Caption {
        #[command(flatten)]
        writing: WritingArgs,
        /// Texts for each image
        #[arg(short = 'n', value_name = "K", default_value_t = 1)]
        count: usize,
        /// coco is COCO's result file, and txt a file beside each image [default: csv for a .csv, else jsonl]
        #[arg(long, value_parser = format(&CAPTION_FORMATS))]
        format: Option<Format>,
        #[command(flatten)]
        share: ShareArgs,
        #[command(flatten)]
        out: OutArgs,
    },
    /// Answer one question about each image, or a data set's own questions
    #[command(after_help = "Example: limn ask runs/vqa dog.jpg \"What colour is the ball?\"")]
    Ask(AskArgs),
    /// Score each caption against its image, and keep or drop it; with a run, replace it too
    #[command(after_help = "Example: limn clean --run runs/first alt.jsonl --out repaired.jsonl")]
    Clean(CleanArgs),
    /// Caption images or answer questions, then score the predictions
    #[command(after_help = "Example: limn eval runs/first test.jsonl --stage teacher")]
    Eval {
        #[command(flatten)]
        writing: WritingArgs,
        /// Score even images that the run trained on
        #[arg(long)]
        allow_seen: bool,
        /// What to predict [default: the run's task, or else what SRC has references for]
        #[arg(long, value_parser = task())]
        task: Option<Task>,
        /// Show the model the wrong images, to see what it scores without looking
        #[arg(long)]
        shuffle_images: bool,
    },
    /// Score anyone's predictions; needs no images and no model
    #[command(after_help = "Example: limn score predictions.jsonl --refs test.jsonl")]
    Score {
        /// What `limn caption` or `limn ask` wrote, or a result file for COCO, VQA, GQA or NLVR2
        predictions: PathBuf,
        /// The reference captions or answers
        #[arg(long, value_name = "SRC", required = true)]
        refs: Vec<PathBuf>,
    },
}

impl Command {
    pub fn shard(&self) -> Option<Shard> {
        match self {
            Self::Features { share, .. } | Self::Caption { share, .. } | Self::Clean(CleanArgs { share, .. }) => {
                share.shard
            }
            _ => None,
        }
    }
}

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

fn task() -> impl TypedValueParser<Value = Task> {
    PossibleValuesParser::new(Task::NAMES).try_map(|name| name.parse())
}

const CAPTION_FORMATS: [(&str, Format); 5] = [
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

fn format(named: &'static [(&'static str, Format)]) -> impl TypedValueParser<Value = Format> {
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
