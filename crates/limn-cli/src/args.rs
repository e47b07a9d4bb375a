//! The command line's grammar. Doc comments here are the help text.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use limn::Hardware;
use limn::recipe::Task;
use limn_data::{Column, Shard};

use crate::options::{
    AskArgs, CAPTION_FORMATS, CleanArgs, FinetuneArgs, OutArgs, RecipeArgs, ShareArgs, TrainArgs, WritingArgs, format,
    task,
};
use crate::predictions::Format;
use crate::serve::ServeArgs;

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
    /// Where to compute; auto is the CPU
    #[arg(long, global = true, default_value = "auto", value_parser = Hardware::DEVICES)]
    pub device: String,
    /// The number format of matrix products; auto is the fastest that the device has. Training never uses int8
    #[arg(long, global = true, default_value = "auto", value_parser = Hardware::PRECISIONS)]
    pub precision: String,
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
    /// Write a run's report.html again
    #[command(after_help = "Example: limn report runs/first")]
    Report {
        /// A folder that `limn train` or `limn finetune` wrote
        run: PathBuf,
    },
    /// Serve a JSON API, and pages to try the model, review cleaned captions and rate two models
    #[command(after_help = "Example: limn serve runs/first --review repaired.jsonl --out reviewed.jsonl")]
    Serve(ServeArgs),
    /// Print a shell's completion script
    #[command(after_help = "Example: source <(limn completions bash)")]
    Completions { shell: clap_complete::Shell },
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
