//! Each command: its arguments to a library call, and the result to the output.

use std::path::PathBuf;

use clap::CommandFactory;
use limn::pipeline::{self, Basis, Captioner, CleanReport, FinetuneJob, Request, Run, TrainJob, Trial, Wishes};
use limn::recipe::Task;
use limn::{Context, Error, Event, Recipe, Result};
use limn_data::Benchmark;
use serde_json::json;

use crate::args::{Cli, Command};
use crate::options::{AskArgs, CleanArgs, FinetuneArgs, OutArgs, TrainArgs, WritingArgs};
use crate::output::Output;
use crate::predictions::{Destination, Format, Predictions};
use crate::{serve, tables};

const CAPTION_COLUMNS: [&str; 6] = ["image", "id", "style", "caption", "confidence", "cut_short"];
const ANSWER_COLUMNS: [&str; 6] = ["image", "second_image", "id", "question", "answer", "confidence"];
const CLEAN_COLUMNS: [&str; 8] = ["image", "id", "original", "score", "action", "caption", "style", "reason"];

pub fn run(context: &Context, command: Command, json: bool) -> Result<()> {
    let stdout = &mut if context.device.team().is_lead() { Output::Stdout { json } } else { Output::Nowhere };
    match command {
        Command::Demo { out, seed } => demo(context, stdout, out, seed),
        Command::Check { sources, list } => {
            let report =
                pipeline::check(
                    context,
                    &sources,
                    |record| {
                        if list { stdout.write(record, tables::record) } else { Ok(()) }
                    },
                )?;
            stdout.write(&report, tables::check)?;
            let lack = if report.rejected.is_empty() { "the sources have no images" } else { "no image could be used" };
            if report.images == 0 { Err(Error::Input(lack.into())) } else { Ok(()) }
        }
        Command::Features { sources, recipe, .. } => {
            let report =
                pipeline::features(context, &Recipe::load(&recipe.recipe, &recipe.settings)?.features, &sources)?;
            stdout.write(&report, |report| format!("{} images, {} of them new", report.images, report.computed))
        }
        Command::Train(TrainArgs { clean, noisy, unlabelled, val, out, mut recipe, seed, init }) => {
            recipe.settings.extend(seed.map(|seed| format!("seed={seed}")));
            let recipe = Recipe::load(&recipe.recipe, &recipe.settings)?;
            let run =
                pipeline::train(context, &TrainJob { clean, noisy, unlabelled, validation: val, init, recipe, out })?;
            tables::write_stages(stdout, &run)
        }
        Command::Finetune(FinetuneArgs { run, task, data, val, out, model, mut recipe, seed }) => {
            recipe.settings.extend(seed.map(|seed| format!("seed={seed}")));
            let base = model.open(&run)?;
            let recipe = Recipe { features: base.features(), ..base.run.recipe.clone() }
                .changed(&recipe.recipe, &recipe.settings)?;
            let run = pipeline::finetune(context, base, &FinetuneJob { task, data, validation: val, recipe, out })?;
            tables::write_stages(stdout, &run)
        }
        Command::Caption { writing, count, format, out: OutArgs { out, overwrite }, .. } => {
            if count > 1 && format == Some(Format::Results(Benchmark::Coco)) {
                return Err(Error::Usage(
                    "COCO's result file has one caption an image; use --format coco-captions".into(),
                ));
            }
            let ((captioner, request), inputs) = (prepare(&writing)?, &writing.sources);
            let request = Request { count, skip_captioned: format == Some(Format::SideFiles) && !overwrite, ..request };
            let destination = Destination { json, format, out, overwrite, inputs, columns: &CAPTION_COLUMNS };
            let (mut output, mut journal) = Predictions::open(context, destination)?;
            captioner.caption(context, inputs, &request, &mut journal, |line| output.write(&line, tables::caption))?;
            output.finish(context, journal)
        }
        Command::Ask(AskArgs { run, source, question, model, format, out: OutArgs { out, overwrite } }) => {
            if question.is_some() && matches!(format, Some(Format::Results(_))) {
                return Err(Error::Usage("a result file answers its benchmark's own questions; give no other".into()));
            }
            let (captioner, inputs) = (model.open(&run)?, &[source]);
            let destination = Destination { json, format, out, overwrite, inputs, columns: &ANSWER_COLUMNS };
            let (mut output, mut journal) = Predictions::open(context, destination)?;
            captioner
                .ask(context, inputs, question.as_deref(), &mut journal, |line| output.write(&line, tables::answer))?;
            output.finish(context, journal)
        }
        Command::Clean(args) => clean(context, args, json),
        Command::Eval { writing, allow_seen, task, shuffle_images } => {
            let (captioner, request) = prepare(&writing)?;
            let task = task.or(writing.style.as_ref().map(|_| Task::Caption));
            let trial = Trial { task, allow_seen, shuffle_images };
            stdout.write(&captioner.evaluate(context, &writing.sources, &request, trial)?, tables::scores)
        }
        Command::Score { predictions, refs } => {
            stdout.write(&pipeline::score(context, &predictions, &refs)?, tables::scores)
        }
        Command::Report { run } => {
            let path = pipeline::report(context, &Run::open(&run)?)?.display().to_string();
            stdout.write(&json!({ "report": path }), |_| path.clone())
        }
        Command::Serve(args) => serve::serve(context, stdout, args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "limn", &mut script);
            stdout.write_raw(&String::from_utf8_lossy(&script))
        }
    }
}

fn prepare(args: &WritingArgs) -> Result<(Captioner, Request)> {
    let (captioner, &WritingArgs { ref style, beam, top_k, region_mask, seed, .. }) =
        (args.model.open(&args.run)?, args);
    let request =
        captioner.default_request().with(Wishes { style: style.clone(), count: None, beam, top_k, region_mask, seed });
    Ok((captioner, request))
}

fn clean(context: &Context, args: CleanArgs, json: bool) -> Result<()> {
    let CleanArgs { source, run, model, threshold, format, out: OutArgs { out, overwrite }, .. } = args;
    let captioner = run.map(|run| model.open(&run)).transpose()?;
    let basis = captioner.as_ref().map_or(Basis::Siglip(model.extractor.as_deref()), Basis::Run);
    let destination =
        Destination { json, format, out, overwrite, inputs: std::slice::from_ref(&source), columns: &CLEAN_COLUMNS };
    let (mut output, mut journal) = Predictions::open(context, destination)?;
    let CleanReport { kept, replaced, dropped } =
        pipeline::clean(context, &source, basis, threshold, &mut journal, |line| output.write(&line, tables::cleaned))?;
    (context.observer)(Event::Note(format!("captions: {kept} kept, {replaced} replaced, {dropped} dropped")));
    output.finish(context, journal)
}

fn demo(context: &Context, output: &mut Output, out: Option<PathBuf>, seed: u64) -> Result<()> {
    let demo = match out {
        Some(out) => pipeline::demo(context, &out, seed)?,
        None => {
            let scratch = tempfile::tempdir().map_err(|error| Error::file(&std::env::temp_dir(), error))?;
            let demo = pipeline::demo(context, scratch.path(), seed)?;
            (context.observer)(Event::Note("that folder is not kept; --out RUN keeps the run and its report".into()));
            demo
        }
    };
    demo.samples.iter().try_for_each(|sample| output.write(sample, tables::demo_sample))?;
    let (unseen, described) = (demo.unseen, demo.described);
    output.write(&json!({ "unseen": unseen, "described": described }), |_| {
        format!("\n{described} of {unseen} unseen scenes have every shape, colour and place right\n")
    })?;
    tables::write_stages(output, &demo.run)
}
