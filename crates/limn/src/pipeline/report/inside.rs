//! The UCM paper's two pictures, of the chosen model: what it writes with regions hidden (figure 6), and its attention
//! to the condition flag (figure 5).

use limn_data::style::DENSE;
use maud::{Markup, html};
use rand::Rng;

use super::photo;
use super::samples::{Sample, write};
use crate::context::Context;
use crate::error::Result;
use crate::model::Model;
use crate::pipeline::run::Run;
use crate::seed;

const MASKED_PHOTOS: usize = 2;
const MASKS: usize = 4;
const MOST_STYLES: usize = 3;
const MOST_TOKENS: usize = 14;

pub fn sections(context: &Context, run: &Run, model: &Model, samples: &[Sample]) -> Result<Markup> {
    let known: Vec<(&Sample, Vec<f32>)> =
        samples.iter().filter_map(|sample| Some((sample, sample.features(model)?))).collect();
    let Some((first, features)) = known.first() else { return Ok(html! {}) };
    let style = if model.vocabulary.flag(DENSE).is_ok() { DENSE } else { run.style() };
    let masked = known.iter().take(MASKED_PHOTOS).flat_map(|(sample, features)| {
        (0..MASKS).map(move |mask| masked(context, run, model, style, (sample, features), mask))
    });
    let styles = model.vocabulary.styles().iter().take(MOST_STYLES);
    let attention = styles.map(|style| attention(context, run, model, style, features));
    Ok(html! {
        section #masks {
            h2 { "What it says when regions are hidden" }
            p.quiet { "Texts in the style " code { (style) } ". The shaded regions, and the whole image's vector where there is one, are hidden from the model." }
            div.grid.narrow { @for card in masked { (card?) } }
        }
        section #attention {
            h2 { "Attention on the condition flag" }
            p.quiet {
                "The percentage of each token's attention that goes to the flag, by layer, as the mean over heads. The texts are the model's own, for "
                (std::path::Path::new(&first.path).file_name().unwrap_or_default().to_string_lossy())
                ". A one-way token sees only those before it, so early ones have few others to attend to."
            }
            @for table in attention { (table?) }
        }
    })
}

fn masked(
    context: &Context,
    run: &Run,
    model: &Model,
    style: &str,
    (sample, features): (&Sample, &[f32]),
    mask: usize,
) -> Result<Markup> {
    let (layout, mut random) =
        (model.extractor.layout, seed::stream(run.recipe.seed, format_args!("report/{}/{mask}", sample.path)));
    let (mut seen, mut shaded) = (features.to_vec(), Vec::new());
    for (row, corners) in seen.chunks_mut(layout.row()).zip(layout.corners(features)) {
        let is_whole = corners == [0.0, 0.0, 1.0, 1.0];
        if is_whole || random.random_bool(0.5) {
            row[..layout.width].fill(0.0);
            shaded.extend((!is_whole).then_some(corners));
        }
    }
    Ok(html! { article.card {
        div.masked {
            (photo(sample.address.as_deref(), &sample.path))
            svg viewBox="0 0 1 1" preserveAspectRatio="none" aria-hidden="true" {
                @for [x1, y1, x2, y2] in shaded { rect x=(x1) y=(y1) width=(x2 - x1) height=(y2 - y1) {} }
            }
        }
        p { (write(context, run, model, style, &seen)?) }
    } })
}

fn attention(context: &Context, run: &Run, model: &Model, style: &str, features: &[f32]) -> Result<Markup> {
    let (vocabulary, text) = (&model.vocabulary, write(context, run, model, style, features)?);
    let tokens = vocabulary.encode(&text, vocabulary.flag(style)?, model.architecture.max_tokens);
    let words = || 2..tokens.len().min(2 + MOST_TOKENS);
    let branches = [("one-way", true), ("two-way", false)]
        .into_iter()
        .filter_map(|(name, one_way)| Some((name, model.flag_attention(&context.device, features, &tokens, one_way)?)));
    Ok(html! {
        h3 { (style) }
        div.scroll { table.heat {
            thead { tr { th {} @for at in words() { th { (vocabulary.tokens()[tokens[at]]) } } } }
            @for (branch, layers) in branches { tbody { @for (index, layer) in layers.iter().enumerate() {
                tr {
                    th { (branch) ", layer " (index + 1) }
                    @for at in words() { td style=(format!("--share: {:.0}%", 70.0 * layer[at].sqrt())) { (format!("{:.0}", 100.0 * layer[at])) } }
                }
            } } }
        } }
    })
}
