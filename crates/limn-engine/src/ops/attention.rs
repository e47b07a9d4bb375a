//! Multi-head attention over packed rows of any lengths.

use std::ops::Range;

use fearless_simd::Level;
use rayon::prelude::*;

use crate::buffer::Buffer;
use crate::device::Device;
use crate::lanes::{LANES, dot, softmax};
use crate::noise::Mask;
use crate::product::View;
use crate::product::small::{Out, multiply, scratch_len};
use crate::tape::Tape;
use crate::tensor::Tensor;

/// A run of query rows and the run of key rows that they read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub queries: Range<usize>,
    pub keys: Range<usize>,
}

/// Which keys each query sees.
#[derive(Clone, Debug, Default)]
pub struct Visibility {
    /// Their queries cover all rows, in order. In training their keys are also in order, and do not overlap.
    pub spans: Vec<Span>,
    /// The queries are the last positions of the keys' sequence, and see no later position.
    pub causal: bool,
}

impl Visibility {
    /// Consecutive sequences that each attend to themselves.
    pub fn within(lengths: impl IntoIterator<Item = usize>, causal: bool) -> Self {
        Self { causal, ..Self::between(lengths.into_iter().map(|length| (length, length))) }
    }

    /// Consecutive runs of queries, each reading the next run of keys, given as their two lengths.
    pub fn between(lengths: impl IntoIterator<Item = (usize, usize)>) -> Self {
        let mut last = Span { queries: 0..0, keys: 0..0 };
        let spans = lengths.into_iter().map(|(queries, keys)| {
            last = Span {
                queries: last.queries.end..last.queries.end + queries,
                keys: last.keys.end..last.keys.end + keys,
            };
            last.clone()
        });
        Self { spans: spans.collect(), causal: false }
    }
}

impl Tape<'_> {
    /// Takes queries of `[rows, width]`, and keys beside their values as `[key rows, 2 x width]`.
    /// `dropout` applies to the attention probabilities.
    pub fn attention(
        &self,
        queries: &Tensor,
        keys_values: &Tensor,
        heads: usize,
        visibility: &Visibility,
        dropout: f32,
    ) -> Tensor {
        let (device, width) = (self.device, queries.cols());
        assert!(keys_values.cols() == 2 * width && width.is_multiple_of(heads), "attention widths");
        let covered =
            visibility.spans.iter().try_fold(0, |end, span| (span.queries.start == end).then_some(span.queries.end));
        assert_eq!(covered, Some(queries.rows()), "spans must cover the queries in order");
        let attention = Attention {
            queries: queries.clone(),
            keys_values: keys_values.clone(),
            heads,
            spans: visibility.spans.iter().filter(|span| !span.queries.is_empty()).cloned().collect(),
            causal: visibility.causal,
            mask: self.draw_mask(dropout),
        };
        let saved_ranges = attention.saved_ranges(self.is_training());
        let mut saved = device.buffer(saved_ranges.last().map_or(0, |range| range.end));
        let mut out = device.buffer(queries.values().len());
        let outs = split(&mut out, attention.spans.iter().map(|span| scaled(&span.queries, width)));
        (&attention.spans, outs, split(&mut saved, saved_ranges.iter().cloned()), &saved_ranges)
            .into_par_iter()
            .for_each_init(
                || attention.scratch(device),
                |scratch, (span, out, saved, range)| {
                    attention.forward(device.level, span, out, saved, range.start, scratch)
                },
            );

        self.record(out, width, move |gradient, gradients| {
            let mut for_queries = device.buffer(gradient.len());
            let key_rows: usize = attention.spans.iter().map(|span| span.keys.len()).sum();
            let len = attention.keys_values.values().len();
            let mut for_keys = if key_rows * 2 * width == len { device.buffer(len) } else { device.zeros(len) };
            let query_parts = split(&mut for_queries, attention.spans.iter().map(|span| scaled(&span.queries, width)));
            let key_parts = split(&mut for_keys, attention.spans.iter().map(|span| scaled(&span.keys, 2 * width)));
            (&attention.spans, query_parts, key_parts, &saved_ranges).into_par_iter().for_each_init(
                || attention.scratch(device),
                |scratch, (span, queries, keys_values, range)| {
                    let incoming = View::new(&gradient[scaled(&span.queries, width)], width);
                    let parts = SpanGradients { incoming, queries, keys_values };
                    attention.backward(device.level, span, parts, &saved[range.clone()], range.start, scratch);
                },
            );
            gradients.add(attention.queries.slot, for_queries);
            gradients.add(attention.keys_values.slot, for_keys);
        })
    }
}

struct Attention {
    queries: Tensor,
    keys_values: Tensor,
    heads: usize,
    spans: Vec<Span>,
    causal: bool,
    mask: Option<Mask>,
}

struct SpanGradients<'a> {
    incoming: View<'a>,
    queries: &'a mut [f32],
    keys_values: &'a mut [f32],
}

impl Span {
    /// Rows of scores are padded to whole vectors.
    fn score_stride(&self) -> usize {
        self.keys.len().next_multiple_of(LANES)
    }

    fn score_len(&self) -> usize {
        self.queries.len() * self.score_stride()
    }
}

impl Attention {
    fn head_width(&self) -> usize {
        self.queries.cols() / self.heads
    }

    fn scale(&self) -> f32 {
        1.0 / (self.head_width() as f32).sqrt()
    }

    /// Where each span keeps its heads' probabilities for the backward pass.
    fn saved_ranges(&self, training: bool) -> Vec<Range<usize>> {
        let kept_heads = if training { self.heads } else { 0 };
        let mut end = 0;
        let ranges = self.spans.iter().map(|span| {
            let start = end;
            end += kept_heads * span.score_len();
            start..end
        });
        ranges.collect()
    }

    fn scratch(&self, device: &Device) -> Buffer {
        let needed =
            |span: &Span| span.score_len() + scratch_len(span.keys.len().max(span.queries.len()), self.head_width());
        device.buffer(self.spans.iter().map(needed).max().unwrap_or(0))
    }

    /// One head's queries, keys and values.
    fn head(&self, span: &Span, head: usize) -> [View<'_>; 3] {
        let (width, size) = (self.queries.cols(), self.head_width());
        let queries = View::new(&self.queries.values()[scaled(&span.queries, width)], width);
        let both = View::new(&self.keys_values.values()[scaled(&span.keys, 2 * width)], 2 * width);
        [queries.cols(head * size, size), both.cols(head * size, size), both.cols(width + head * size, size)]
    }

    fn forward(
        &self,
        level: Level,
        span: &Span,
        out: &mut [f32],
        saved: &mut [f32],
        position: usize,
        scratch: &mut [f32],
    ) {
        let (stride, len, keys_seen) = (span.score_stride(), span.score_len(), span.keys.len());
        assert!(keys_seen >= if self.causal { span.queries.len() } else { 1 }, "a query sees no key");
        let first_sees = if self.causal { keys_seen - span.queries.len() + 1 } else { keys_seen };
        let (scores, scratch) = scratch.split_at_mut(len);
        for head in 0..self.heads {
            let [queries, keys, values] = self.head(span, head);
            multiply(level, Out::padded(scores, stride), queries, keys.transposed(), self.scale(), scratch);
            softmax_rows(level, scores, stride, first_sees, keys_seen);
            if !saved.is_empty() {
                saved[head * len..][..len].copy_from_slice(scores);
            }
            drop_out(level, scores, self.mask, position + head * len);
            let out = Out::new(&mut out[head * self.head_width()..], self.queries.cols());
            multiply(level, out, View::new(scores, stride).cols(0, keys_seen), values, 1.0, scratch);
        }
    }

    fn backward(
        &self,
        level: Level,
        span: &Span,
        parts: SpanGradients,
        saved: &[f32],
        position: usize,
        scratch: &mut [f32],
    ) {
        let (width, stride, len) = (self.queries.cols(), span.score_stride(), span.score_len());
        let (scores, scratch) = scratch.split_at_mut(len);
        for (head, probabilities) in saved.chunks(len).enumerate() {
            let [queries, keys, values] = self.head(span, head);
            let (first_col, position) = (head * self.head_width(), position + head * len);
            let incoming = parts.incoming.cols(first_col, self.head_width());

            scores.copy_from_slice(probabilities);
            drop_out(level, scores, self.mask, position);
            let out = Out::new(&mut parts.keys_values[width + first_col..], 2 * width);
            multiply(level, out, View::new(scores, stride).cols(0, keys.rows).transposed(), incoming, 1.0, scratch);

            multiply(level, Out::padded(scores, stride), incoming, values.transposed(), 1.0, scratch);
            drop_out(level, scores, self.mask, position);
            softmax_rows_backward(level, scores, probabilities, stride);
            let for_scores = View::new(scores, stride).cols(0, keys.rows);
            let out = Out::new(&mut parts.queries[first_col..], width);
            multiply(level, out, for_scores, keys, self.scale(), scratch);
            let out = Out::new(&mut parts.keys_values[first_col..], 2 * width);
            multiply(level, out, for_scores.transposed(), queries, self.scale(), scratch);
        }
    }
}

fn scaled(rows: &Range<usize>, width: usize) -> Range<usize> {
    rows.start * width..rows.end * width
}

/// The parts of `values` at `ranges`, which must be in order and not overlap.
fn split(mut values: &mut [f32], ranges: impl Iterator<Item = Range<usize>>) -> Vec<&mut [f32]> {
    let mut passed = 0;
    let parts = ranges.map(|range| {
        let gap = range.start.checked_sub(passed).expect("spans overlap or are out of order");
        passed = range.end;
        let (part, rest) = std::mem::take(&mut values)[gap..].split_at_mut(range.len());
        values = rest;
        part
    });
    parts.collect()
}

kernel! {
    /// The first row sees `first_sees` keys, and each later one a key more, up to `keys`. The rest become zeros.
    fn softmax_rows(simd, scores: &mut [f32], stride: usize, first_sees: usize, keys: usize) {
        for (index, row) in scores.chunks_mut(stride).enumerate() {
            row[(first_sees + index).min(keys)..].fill(f32::NEG_INFINITY);
            softmax(simd, row, 1.0);
        }
    }
}

kernel! {
    fn softmax_rows_backward(simd, gradient: &mut [f32], probabilities: &[f32], stride: usize) {
        for (gradient, probabilities) in gradient.chunks_mut(stride).zip(probabilities.chunks(stride)) {
            let expected = dot(simd, gradient, probabilities);
            for_lanes!(simd, stride, |at| at.store(gradient, (at.load(gradient) - expected) * at.load(probabilities)));
        }
    }
}

kernel! {
    fn drop_out(simd, scores: &mut [f32], mask: Option<Mask>, position: usize) {
        if let Some(mask) = mask {
            mask.apply(simd, scores, position);
        }
    }
}
