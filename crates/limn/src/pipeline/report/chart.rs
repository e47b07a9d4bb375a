//! Small SVG charts that take the page's colours.

use maud::{Markup, html};

const SIZE: [f64; 2] = [420.0, 240.0];
/// Left, right, top and bottom.
const MARGINS: [f64; 4] = [44.0, 14.0, 10.0, 40.0];
const COLOURS: usize = 8;

/// A range of round numbers that covers some values.
struct Axis {
    ticks: Vec<f64>,
    decimals: usize,
    pixels: [f64; 2],
}

impl Axis {
    fn new(values: impl Iterator<Item = f64>, smallest_step: f64, pixels: [f64; 2]) -> Self {
        let (low, high) = values.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
        let (low, high) = if low <= high { (low, high) } else { (0.0, 1.0) };
        let rough = ((high - low) / 5.0).max(smallest_step);
        let power = 10f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0]
            .into_iter()
            .map(|factor| factor * power)
            .find(|&step| step >= rough)
            .unwrap_or(10.0 * power);
        let first = (low / step).floor() as i64;
        let ticks = (first..=((high / step).ceil() as i64).max(first + 1)).map(|tick| tick as f64 * step).collect();
        Self { ticks, decimals: (-step.log10()).ceil().max(0.0) as usize, pixels }
    }

    fn place(&self, value: f64) -> f64 {
        let ([start, end], low, high) = (self.pixels, self.ticks[0], self.ticks[self.ticks.len() - 1]);
        (10.0 * (start + (end - start) * (value - low) / (high - low))).round() / 10.0
    }
}

fn frame(
    points: &[(f64, f64)],
    smallest_steps: [f64; 2],
    across: &str,
    marks: impl FnOnce(&Axis, &Axis) -> Markup,
) -> Markup {
    let ([width, height], [left, right, top, bottom]) = (SIZE, MARGINS);
    let x = Axis::new(points.iter().map(|point| point.0), smallest_steps[0], [left, width - right]);
    let y = Axis::new(points.iter().map(|point| point.1), smallest_steps[1], [height - bottom, top]);
    html! {
        svg.chart viewBox=(format!("0 0 {width} {height}")) role="img" {
            @for &tick in &y.ticks {
                line.rule x1=(left) x2=(width - right) y1=(y.place(tick)) y2=(y.place(tick)) {}
                text x=(left - 6.0) y=(y.place(tick) + 4.0) text-anchor="end" { (format!("{tick:.0$}", y.decimals)) }
            }
            @for &tick in &x.ticks {
                text x=(x.place(tick)) y=(height - bottom + 16.0) text-anchor="middle" { (format!("{tick:.0$}", x.decimals)) }
            }
            text x=((left + width - right) / 2.0) y=(height - 4.0) text-anchor="middle" { (across) }
            (marks(&x, &y))
        }
    }
}

/// A line for each name, over the percentage of its steps. A name keeps its place in the list, and so its colour, with no points.
pub fn lines(title: &str, series: &[(&str, Vec<(f64, f64)>)]) -> Markup {
    let shown = || series.iter().enumerate().filter(|(_, (_, points))| !points.is_empty());
    let colour = |index: usize| format!("color: var(--series-{})", index % COLOURS);
    let all: Vec<_> = series.iter().flat_map(|(_, points)| points.iter().copied()).collect();
    let marks = |x: &Axis, y: &Axis| {
        html! { @for (index, (name, points)) in shown() {
            g.series style=(colour(index)) {
                polyline points=(points.iter().map(|point| format!("{},{} ", x.place(point.0), y.place(point.1))).collect::<String>()) {}
                @for &(done, value) in points {
                    circle cx=(x.place(done)) cy=(y.place(value)) r="2.5" { title { (format!("{name}: {value:.3}")) } }
                }
            }
        } }
    };
    html! { figure {
        h3 { (title) }
        (frame(&all, [1.0, 0.001], "percentage of the stage's steps", marks))
        figcaption.legend { @for (index, (name, _)) in shown() { span { i style=(colour(index)) {} (name) } " " } }
    } }
}

/// Scores in bins that meet at zero, in one colour on each side of it.
pub fn histogram(sorted: &[f64], across: &str) -> Markup {
    const BINS: f64 = 40.0;
    // The far tails go into the end bins.
    let (low, high) = (sorted[sorted.len() / 200].min(0.0), sorted[sorted.len() - 1 - sorted.len() / 200].max(0.0));
    let width = ((high - low) / BINS).max(0.01);
    let bin = |score: f64| (score.clamp(low, high) / width).floor();
    let bins = sorted.chunk_by(|&a, &b| bin(a) == bin(b)).map(|scores| (bin(scores[0]) * width, scores.len() as f64));
    let bins: Vec<(f64, f64)> = bins.collect();
    let corners: Vec<_> = bins.iter().flat_map(|&(start, count)| [(start, 0.0), (start + width, count)]).collect();
    frame(&corners, [0.01, 1.0], across, |x, y| {
        html! { @for &(start, count) in &bins {
            rect.good[start >= 0.0].bad[start < 0.0] x=(x.place(start)) y=(y.place(count))
                width=(format!("{:.1}", 0.9 * (x.place(start + width) - x.place(start)))) height=(format!("{:.1}", y.place(0.0) - y.place(count))) {}
        } }
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(128))]

        #[test]
        fn an_axis_holds_its_values_between_a_few_ticks(values in prop::collection::vec(-1.0..1.0f64, 0..5), power in -4..7i32) {
            let values = Vec::from_iter(values.iter().map(|value| value * 10f64.powi(power)));
            let axis = Axis::new(values.iter().copied(), 0.001, [0.0, 100.0]);
            prop_assert!((2..=8).contains(&axis.ticks.len()));
            prop_assert!(values.iter().all(|&value| (0.0..=100.0).contains(&axis.place(value))));
        }
    }
}
