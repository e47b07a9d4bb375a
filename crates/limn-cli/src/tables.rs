//! Results as text for people.

use limn::pipeline::{
    Accuracy, Action, AnswerLine, CaptionLine, CheckReport, CleanLine, DemoSample, Evaluation, Run, Scores,
    StageRecord, StageSummary,
};
use limn_data::Record;

use crate::output::{Output, one_line};

pub fn write_stages(output: &mut Output, run: &Run) -> limn::Result<()> {
    let Some(first) = run.stages().first() else { return Ok(()) };
    let columns: &[&str] =
        if matches!(first.validation, Scores::Captions(_)) { &["CIDEr", "BLEU-4", "length"] } else { &["accuracy"] };
    let columns: String = columns.iter().map(|name| format!("{name:>8}")).collect();
    output.heading(&format!("{:<14}{columns}  against the {} (95% interval)", "stage", first.stage))?;
    run.summary().iter().try_for_each(|stage| output.write(stage, stage_row))
}

fn stage_row(
    StageSummary { record: record @ StageRecord { stage, validation, gain }, chosen }: &StageSummary,
) -> String {
    let comparison = gain
        .zip(record.verdict())
        .map(|(gain, verdict)| format!("{:+.1} ({:+.1} to {:+.1}), {verdict}", gain.mean, gain.low, gain.high));
    let remarks: Vec<String> = comparison.into_iter().chain(chosen.then(|| "chosen".into())).collect();
    let figures = match validation {
        Scores::Captions(Evaluation { cider, bleu4, fluency, .. }) => vec![cider, bleu4, &fluency.mean_length],
        Scores::Answers(Accuracy { accuracy, .. }) => vec![accuracy],
    };
    let figures: String = figures.iter().map(|figure| format!("{figure:>8.1}")).collect();
    format!("{stage:<14}{figures}  {}", remarks.join("; ")).trim_end().into()
}

pub fn scores(scores: &Scores) -> String {
    match scores {
        Scores::Captions(scores) => evaluation(scores),
        Scores::Answers(Accuracy { count, accuracy, by_kind, consistency }) => {
            let kinds = by_kind.iter().map(|(kind, value)| (format!("  {}", one_line(kind)), value));
            let rows = [("accuracy".into(), accuracy)]
                .into_iter()
                .chain(kinds)
                .chain(consistency.iter().map(|value| ("consistency".into(), value)));
            rows.fold(format!("{count} questions; scores x 100"), |text, (name, value)| {
                format!("{text}\n{name:<13}{value:.2}")
            })
        }
    }
}

fn evaluation(scores: &Evaluation) -> String {
    let Evaluation { count, bleu1, bleu2, bleu3, bleu4, rouge_l, cider, fluency } = scores;
    format!(
        "{count} images; PTB tokens; scores x 100\n\
         BLEU-1 to 4  {bleu1:.1} {bleu2:.1} {bleu3:.1} {bleu4:.1}\n\
         ROUGE-L      {rouge_l:.1}\n\
         CIDEr-D      {cider:.1}\n\
         mean length {:.1} words; {} distinct words; {:.1}% distinct captions; {:.1}% bad endings",
        fluency.mean_length, fluency.distinct_words, fluency.distinct_captions, fluency.bad_endings
    )
}

pub fn caption(line: &CaptionLine) -> String {
    let remark = if line.cut_short { "\tcut short" } else { "" };
    format!("{}\t{}\t{:.2}{remark}", one_line(&line.image), one_line(&line.caption), line.confidence)
}

pub fn answer(line: &AnswerLine) -> String {
    let columns = [&line.image].into_iter().chain(&line.second_image).chain([&line.question, &line.answer]);
    format!("{}{:.2}", columns.map(|text| one_line(text) + "\t").collect::<String>(), line.confidence)
}

pub fn cleaned(CleanLine { image, original, score, action, caption, .. }: &CleanLine) -> String {
    let (action, replacement) = match action {
        Action::Keep => ("keep", None),
        Action::Replace => ("replace", caption.as_deref()),
        Action::Drop => ("drop", None),
    };
    let score = score.map_or("unreadable".into(), |score| format!("{score:+.1}"));
    let columns: Vec<String> = [image, action, &score, original].into_iter().chain(replacement).map(one_line).collect();
    columns.join("\t")
}

pub fn record(record: &Record) -> String {
    let texts = record.texts.iter().map(|text| {
        let answer = text.answer.as_ref().map(|answer| format!(" -> {answer}")).unwrap_or_default();
        format!("  {}: {}{answer}", text.style, text.text)
    });
    let lines: Vec<String> =
        record.images().map(|image| image.name.clone()).chain(texts).map(|line| one_line(&line)).collect();
    lines.join("\n")
}

pub fn check(CheckReport { images, texts, rejected }: &CheckReport) -> String {
    let reasons: String =
        rejected.iter().map(|rejection| format!("rejected {}\n", one_line(&rejection.to_string()))).collect();
    format!("{reasons}{images} images, {texts} texts, {} rejected", rejected.len())
}

pub fn demo_sample(DemoSample { image, truth, caption, dense, question }: &DemoSample) -> String {
    let name = image.file_name().unwrap_or_default().display();
    format!("{name} shows: {truth}\n  caption   {caption}\n  dense     {dense}\n  question  {question}")
}
