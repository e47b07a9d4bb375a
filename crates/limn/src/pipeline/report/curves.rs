//! The validation score and each loss, as training went.

use maud::{Markup, html};

use super::chart;
use crate::error::Result;
use crate::pipeline::photos::merge;
use crate::pipeline::run::{Metrics, Run};

pub fn section(run: &Run) -> Result<Markup> {
    let logged = run.metrics()?;
    let stages = merge(logged.iter().map(|line| vec![line]), |lines| &lines[0].stage, Vec::extend);
    let chart = |title: &str, value: &dyn Fn(&Metrics) -> Option<f64>| {
        let points = |lines: &[&Metrics]| {
            lines
                .iter()
                .filter_map(|line| Some((100.0 * line.step as f64 / lines[lines.len() - 1].step as f64, value(line)?)))
                .collect()
        };
        chart::lines(title, &Vec::from_iter(stages.iter().map(|lines| (&*lines[0].stage, points(lines)))))
    };
    let loss = |name: &str| chart(&format!("Training: {name}"), &|line| line.losses.get(name).map(|&loss| loss.into()));
    let mut names = merge(logged.iter().flat_map(|line| line.losses.keys()), |&name| name, |_, _| {});
    names.sort_by_key(|name| ["words", "answer", "reward"].iter().position(|main| main == name).unwrap_or(usize::MAX));
    Ok(html! { @if let Some((main, others)) = names.split_first() {
        section #curves {
            h2 { "How training went" }
            div.grid.wide {
                (chart(&format!("Validation {}", logged[0].score.name()), &|line| Some(line.score.value())))
                (loss(main))
            }
            @if !others.is_empty() {
                details { summary { "The other losses" } div.grid { @for name in others { (loss(name)) } } }
            }
        }
    } })
}
