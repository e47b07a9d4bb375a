//! Shows the library's events on stderr: a bar with the time left on a terminal, and occasional lines in a log.

use std::io::Write;
use std::sync::Mutex;
use std::time::Duration;

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use limn::Event;

use crate::output::one_line;

const TEMPLATE: &str = "{msg} [{bar:30}] {pos}/{len}, {eta} left";
const COUNT_TEMPLATE: &str = "{msg} {pos}";
const FIRST_LOG_LINE: Duration = Duration::from_secs(5);
const LOG_INTERVAL: Duration = Duration::from_secs(30);

struct Task {
    bar: ProgressBar,
    next_log_line: Duration,
}

#[derive(Default)]
pub struct Progress(Mutex<Option<Task>>);

impl Progress {
    pub fn show(&self, event: Event) {
        let mut current = self.0.lock().expect("showing progress does not panic");
        match (event, current.as_mut()) {
            (Event::Started { task, total }, _) => {
                let template = if total == 0 { COUNT_TEMPLATE } else { TEMPLATE };
                let style = ProgressStyle::with_template(template).expect("a valid template").progress_chars("=> ");
                let bar = ProgressBar::new(total as u64).with_style(style).with_message(one_line(&task));
                *current = Some(Task { bar, next_log_line: FIRST_LOG_LINE });
            }
            (Event::Advanced(units), Some(Task { bar, next_log_line })) => {
                bar.inc(units as u64);
                if bar.is_hidden() && bar.elapsed() >= *next_log_line {
                    *next_log_line = bar.elapsed() + LOG_INTERVAL;
                    let total = bar.length().filter(|&total| total > 0);
                    let rest = total.map(|total| format!("/{total}, {} left", HumanDuration(bar.eta())));
                    say(&format!("{}: {}{}", bar.message(), bar.position(), rest.unwrap_or_default()));
                }
            }
            (Event::Advanced(_), None) => {}
            (Event::Finished, _) => current.take().iter().for_each(|task| task.bar.finish_and_clear()),
            (Event::Rejected(rejection), task) => say_above(task, &format!("skipped {rejection}")),
            (Event::Note(note), task) => say_above(task, &note),
        }
    }
}

fn say_above(task: Option<&mut Task>, line: &str) {
    match task {
        Some(task) => task.bar.suspend(|| say(line)),
        None => say(line),
    }
}

/// A closed stderr is no reason to stop a run.
fn say(line: &str) {
    let _ = writeln!(std::io::stderr(), "{}", one_line(line));
}
