//! How the noisy texts were judged.

use maud::{Markup, html};

use super::{chart, embedded, photo, read_photo};
use crate::context::Context;
use crate::error::Result;
use crate::pipeline::codistill::{Judged, judged};
use crate::pipeline::run::Run;

const EXAMPLES: usize = 4;

pub fn section(context: &Context, run: &Run) -> Result<Markup> {
    let mut lines: Vec<Judged> = judged(run)?;
    if lines.is_empty() {
        return Ok(html! {});
    }
    lines.sort_by(|a, b| a.score.total_cmp(&b.score));
    let (doubted, kept) = lines.split_at(lines.partition_point(|line| line.score < 0.0));
    let examples = |lines: &[Judged], is_kept: bool| {
        let count = EXAMPLES.min(lines.len());
        let spread = (0..count).rev().map(|index| &lines[(2 * index + 1) * lines.len() / (2 * count)]);
        html! { div.grid.narrow { @for line in spread {
            article.card {
                (photo(read_photo(context, &line.image).as_deref().and_then(embedded).as_deref(), &line.image))
                p { span.badge.bad[!is_kept] { (format!("{:+.1}", line.score)) } " " @if is_kept { (line.original) } @else { s { (line.original) } } }
                @if !is_kept { p { (line.compared_with) } }
            }
        } } }
    };
    Ok(html! { section #coherence {
        h2 { "Which noisy texts were believed" }
        div.grid.wide {
            figure { (chart::histogram(&Vec::from_iter(lines.iter().map(|line| line.score)), "coherence: the log-odds that a text fits its image")) }
            div {
                p.answer { b { (kept.len()) } " of " (lines.len()) " texts were kept, and " b { (doubted.len()) } " gave way to the teacher's caption." }
                p.quiet { "Each text counts as far as it is believed. To write the repaired data set, run " code { "limn clean --run" } ". The examples are spread evenly over each side." }
            }
        }
        @if !kept.is_empty() { h3 { "Kept" } (examples(kept, true)) }
        @if !doubted.is_empty() { h3 { "Replaced" } (examples(doubted, false)) }
    } })
}
