//! The report's opening: each stage against the first.

use maud::{Markup, html};

use crate::pipeline::run::{MENTOR, Run};
use crate::pipeline::stage_record::{StageRecord, Verdict};

/// What a stage adds to those before it, and whether that is data.
fn addition(run: &Run, stage: &str) -> (&'static str, bool) {
    let has_more = run.sizes().is_none_or(|sizes| sizes.noisy + sizes.unlabelled > 0);
    match stage {
        "teacher" => ("The clean texts alone", false),
        "start" => ("The model before fine-tuning", false),
        _ if run.task().is_some() => ("Fine-tuning", false),
        "codistill" => ("The noisy text, weighed by its coherence", true),
        MENTOR => ("A pretrained captioner; shown for comparison", false),
        "mentored" if has_more => ("The mentor's captions for the other images", true),
        "mentored" => ("The mentor's captions for the clean images", false),
        "scst" => ("Tuning for CIDEr; no new data", false),
        _ => ("Its own captions for the unlabelled images", true),
    }
}

fn answer(run: &Run) -> (&'static str, String) {
    let judged = run.stages().iter().filter(|record| addition(run, &record.stage).1 || run.task().is_some());
    let best = judged.filter_map(|record| Some((record, record.gain?))).max_by(|a, b| a.1.mean.total_cmp(&b.1.mean));
    let Some((record @ StageRecord { stage, validation, .. }, gain)) = best else {
        return ("No stage has used any.", "Give --noisy or --unlabelled images to find out what they add.".into());
    };
    let word = match record.verdict() {
        Some(Verdict::Helped) => "Yes.",
        Some(Verdict::Unclear) => "Not clearly.",
        _ => "No.",
    };
    let (first, unit) = (&run.stages()[0].stage, validation.score().name());
    let credit = if stage == "mentored" { " Part of that is what the mentor knew already." } else { "" };
    let range = format!("95% interval {:+.1} to {:+.1}", gain.low, gain.high);
    (
        word,
        format!(
            "At its best, in the {stage} stage, it changed {unit} by {:+.1} against the {first} ({range}).{credit}",
            gain.mean
        ),
    )
}

pub fn section(run: &Run) -> Markup {
    let (stages, (word, detail)) = (run.summary(), answer(run));
    let gains = || run.stages().iter().filter_map(|record| record.gain);
    let (low, high) =
        gains().fold((-1.0, 1.0), |(low, high): (f64, f64), gain| (low.min(gain.low), high.max(gain.high)));
    let at = |gain: f64| format!("{:.1}%", 4.0 + 92.0 * (gain - low) / (high - low));
    let first = &run.stages()[0];
    html! {
        section #verdict {
            h1 { @if run.task().is_some() { "Did fine-tuning help?" } @else { "Did my noisy and unlabelled data help?" } }
            p.answer { b { (word) } " " (detail) }
            table.stages {
                thead { tr { th { "Stage" } th.number { (first.validation.score().name()) } th colspan="2" { "Against the " (first.stage) } } }
                tbody { @for stage in &stages {
                    @let record = stage.record;
                    tr {
                        td {
                            b { (record.stage) } @if stage.chosen { " " span.badge { "chosen" } }
                            div.quiet { (addition(run, &record.stage).0) }
                        }
                        td.number { (format!("{:.1}", record.validation.score().value())) }
                        td { @if let Some((gain, verdict)) = record.gain.zip(record.verdict()) {
                            b { (format!("{:+.1}", gain.mean)) } " " (verdict)
                            div.quiet { (format!("{:+.1} to {:+.1}", gain.low, gain.high)) }
                        } }
                        td.interval { svg width="100%" height="36" aria-hidden="true" {
                            line.rule x1=(at(0.0)) x2=(at(0.0)) y1="0" y2="36" {}
                            @if let Some(gain) = record.gain {
                                g.good[record.verdict() == Some(Verdict::Helped)] {
                                    line x1=(at(gain.low)) x2=(at(gain.high)) y1="18" y2="18" stroke-width="3" {}
                                    circle cx=(at(gain.mean)) cy="18" r="5" {}
                                }
                            }
                        } }
                    }
                } }
            }
            p.quiet {
                @if let Some(sizes) = run.sizes() {
                    (format!("Images: {} clean, {} noisy, {} unlabelled and {} for validation. ", sizes.clean, sizes.noisy, sizes.unlabelled, sizes.validation))
                }
                "Each stage builds on those above it. Intervals are from a paired bootstrap of the validation items, and leave out the luck of the seed. "
                "Stages were chosen on those same items, so quote a score from " code { "limn eval" } " on a test set."
            }
        }
    }
}
