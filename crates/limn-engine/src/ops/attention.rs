//! Multi-head attention over packed rows of any lengths.

use std::ops::Range;

use rayon::prelude::*;

use super::heads::Heads;
use super::lookback::look_back;
use super::scores::{drop_out, softmax_rows, softmax_rows_backward};
use super::visibility::{Span, Visibility};
use crate::buffer::Buffer;
use crate::device::Device;
use crate::gpu::ops::attention as on_gpu;
use crate::lanes::LANES;
use crate::noise::Mask;
use crate::product::small::{Staged, scratch_len, staged_len};
use crate::product::{Out, View};
use crate::tape::Tape;
use crate::tensor::Tensor;

/// Fewer queries than this do not repay staging their keys.
const FEWEST_STAGED: usize = 4;
/// Scores that the forward pass holds at once, so that they stay in the L1 cache.
const BLOCK_SCORES: usize = 6144;

impl Tape<'_> {
    /// Takes queries of `[rows, width]`, and keys beside their values as `[key rows, 2 x width]`; or narrower, if
    /// groups of heads share them. `dropout` applies to the attention probabilities.
    pub fn attention(
        &self,
        queries: &Tensor,
        keys_values: &Tensor,
        heads: usize,
        visibility: &Visibility,
        dropout: f32,
    ) -> Tensor {
        let (device, width, heads) = (self.device, queries.cols(), Heads::new(queries, keys_values, heads));
        let covered =
            visibility.spans.iter().try_fold(0, |end, span| (span.queries.start == end).then_some(span.queries.end));
        assert_eq!(covered, Some(queries.rows()), "spans must cover the queries in order");
        let mut visibility = visibility.clone();
        visibility.spans.retain(|span| !span.queries.is_empty());
        let (queries, keys_values, mask) = (queries.clone(), keys_values.clone(), self.draw_mask(dropout));
        if let Some(gpu) = &self.device.gpu {
            return on_gpu::attention(gpu, self, [queries, keys_values], heads, &visibility, mask);
        }
        let attention = Attention { device, queries, keys_values, heads, visibility, mask };
        let (spans, scratch_len) = (&attention.visibility.spans, attention.scratch_len(self.is_training()));
        let scores: usize = spans.iter().map(|span| span.queries.len() * span.keys.len()).sum();
        device.count(device.float_precision(), if self.is_training() { 6 } else { 2 } * scores * width);

        let saved_ranges = attention.saved_ranges(self.is_training());
        let mut saved = device.buffer(saved_ranges.last().map_or(0, |range| range.end));
        let mut out = device.buffer(attention.queries.values().len());
        let outs = split(&mut out, spans.iter().map(|span| scaled(&span.queries, width)));
        (spans, outs, split(&mut saved, saved_ranges.iter().cloned()), &saved_ranges).into_par_iter().for_each_init(
            || Scratch::new(device, scratch_len),
            |scratch, (span, out, saved, range)| attention.forward(span, out, saved, range.start, scratch),
        );

        self.record(out, width, move |gradient, gradients| {
            let (spans, mut for_queries) = (&attention.visibility.spans, device.buffer(gradient.len()));
            let key_rows: usize = spans.iter().map(|span| span.keys.len()).sum();
            let len = attention.keys_values.values().len();
            let mut for_keys = if key_rows * heads.row == len { device.buffer(len) } else { device.zeros(len) };
            let query_parts = split(&mut for_queries, spans.iter().map(|span| scaled(&span.queries, width)));
            let key_parts = split(&mut for_keys, spans.iter().map(|span| scaled(&span.keys, heads.row)));
            (spans, query_parts, key_parts, &saved_ranges).into_par_iter().for_each_init(
                || Scratch::new(device, scratch_len),
                |scratch, (span, queries, keys_values, range)| {
                    let incoming = View::new(&gradient[scaled(&span.queries, width)], width);
                    let parts = SpanGradients { incoming, queries, keys_values };
                    attention.backward(span, parts, &saved[range.clone()], range.start, scratch);
                },
            );
            gradients.add(attention.queries.slot, for_queries);
            gradients.add(attention.keys_values.slot, for_keys);
        })
    }
}

struct Attention<'a> {
    device: &'a Device,
    queries: Tensor,
    keys_values: Tensor,
    heads: Heads,
    visibility: Visibility,
    mask: Option<Mask>,
}

struct SpanGradients<'a> {
    incoming: View<'a>,
    queries: &'a mut [f32],
    keys_values: &'a mut [f32],
}

/// Room for scores, for a product's left operand, and for two staged right ones.
struct Scratch(Buffer, [usize; 3]);

impl Scratch {
    fn new(device: &Device, lens @ [scores, left, staged]: [usize; 3]) -> Self {
        Self(device.buffer(scores + left + 2 * staged), lens)
    }

    fn parts(&mut self) -> [&mut [f32]; 4] {
        let (scores, rest) = self.0.split_at_mut(self.1[0]);
        let (left, staged) = rest.split_at_mut(self.1[1]);
        let (first, second) = staged.split_at_mut(self.1[2]);
        [scores, left, first, second]
    }
}

impl Span {
    /// Rows of scores are padded to whole vectors.
    pub(crate) fn score_stride(&self) -> usize {
        self.keys.len().next_multiple_of(LANES)
    }

    fn score_len(&self) -> usize {
        self.queries.len() * self.score_stride()
    }

    fn block_rows(&self) -> usize {
        (BLOCK_SCORES / self.score_stride().max(1)).max(1).next_multiple_of(12).min(self.queries.len())
    }
}

impl Attention<'_> {
    /// Where each span keeps its heads' probabilities for the backward pass.
    fn saved_ranges(&self, training: bool) -> Vec<Range<usize>> {
        let kept_heads = if training { self.heads.count } else { 0 };
        let mut end = 0;
        let ranges = self.visibility.spans.iter().map(|span| {
            let start = end;
            end += kept_heads * span.score_len();
            start..end
        });
        ranges.collect()
    }

    fn scratch_len(&self, training: bool) -> [usize; 3] {
        self.visibility.spans.iter().fold([0; 3], |[scores, left, staged], span| {
            let (rows, keys) = (if training { span.queries.len() } else { span.block_rows() }, span.keys.len());
            [
                scores.max(rows * span.score_stride()),
                left.max(scratch_len(rows, keys.max(self.heads.size))),
                staged.max(staged_len(keys.max(rows), self.heads.size)),
            ]
        })
    }

    /// One head's queries, keys and values.
    fn head(&self, span: &Span, head: usize) -> [View<'_>; 3] {
        let (width, Heads { size, row, .. }) = (self.queries.cols(), self.heads);
        let queries = View::new(&self.queries.values()[scaled(&span.queries, width)], width);
        let both = View::new(&self.keys_values.values()[scaled(&span.keys, row)], row);
        let [keys, values] = self.heads.columns(head).map(|start| both.cols(start, size));
        [queries.cols(head * size, size), keys, values]
    }

    fn forward(&self, span: &Span, out: &mut [f32], saved: &mut [f32], position: usize, scratch: &mut Scratch) {
        let Self { device, heads, visibility: Visibility { causal, ref gaps, .. }, .. } = *self;
        let (width, stride, count, keys_seen) =
            (self.queries.cols(), span.score_stride(), span.queries.len(), span.keys.len());
        assert!(keys_seen >= if causal { count } else { 1 }, "a query sees no key");
        let [scores, left, first, second] = scratch.parts();
        if count < FEWEST_STAGED && saved.is_empty() && (!causal || count == 1) && gaps.is_empty() {
            let rows: Vec<&[f32]> = span.keys.clone().map(|row| self.keys_values.row(row)).collect();
            for (row, out) in span.queries.clone().zip(out.chunks_mut(width)) {
                look_back(device.level, out, self.queries.row(row), &rows, heads, scores);
            }
            return;
        }
        for first_head in (0..heads.count).step_by(heads.group) {
            let [_, keys, values] = self.head(span, first_head);
            let (keys, values) = (Staged::new(device, keys.transposed(), first), Staged::new(device, values, second));
            for head in first_head..first_head + heads.group {
                let [queries, ..] = self.head(span, head);
                for row in (0..count).step_by(span.block_rows()) {
                    let queries = queries.rows(row, span.block_rows().min(count - row));
                    let (scores, start) = (&mut scores[..queries.rows * stride], (head * count + row) * stride);
                    keys.multiply(Out { scale: heads.scale(), ..Out::padded(scores, stride) }, queries, left);
                    let first_sees = if causal { keys_seen - count + row + 1 } else { keys_seen };
                    let gaps = gaps.get(span.queries.start + row..).unwrap_or_default();
                    softmax_rows(device.level, scores, stride, [first_sees, keys_seen], gaps);
                    if !saved.is_empty() {
                        saved[start..][..scores.len()].copy_from_slice(scores);
                    }
                    drop_out(device.level, scores, self.mask, position + start);
                    let out = Out::new(&mut out[row * width + head * heads.size..], width);
                    values.multiply(out, View::new(scores, stride).cols(0, keys_seen), left);
                }
            }
        }
    }

    fn backward(&self, span: &Span, parts: SpanGradients, saved: &[f32], position: usize, scratch: &mut Scratch) {
        let Self { device, heads, .. } = *self;
        let (level, stride, len, scale) = (device.level, span.score_stride(), span.score_len(), heads.scale());
        let [scores, left, space, _] = scratch.parts();
        let scores = &mut scores[..len];
        let mut multiply = |out: Out, a: View, b: View| Staged::new(device, b, space).multiply(out, a, left);
        for (head, probabilities) in saved.chunks(len).enumerate() {
            let ([queries, keys, values], [key, value]) = (self.head(span, head), heads.columns(head));
            let (position, add) = (position + head * len, head % heads.group > 0);
            let incoming = parts.incoming.cols(head * heads.size, heads.size);

            scores.copy_from_slice(probabilities);
            drop_out(level, scores, self.mask, position);
            let out = Out { add, ..Out::new(&mut parts.keys_values[value..], heads.row) };
            multiply(out, View::new(scores, stride).cols(0, keys.rows).transposed(), incoming);

            multiply(Out::padded(scores, stride), incoming, values.transposed());
            drop_out(level, scores, self.mask, position);
            softmax_rows_backward(level, scores, probabilities, stride);
            let for_scores = View::new(scores, stride).cols(0, keys.rows);
            let out = Out::new(&mut parts.queries[head * heads.size..], self.queries.cols());
            multiply(Out { scale, ..out }, for_scores, keys);
            let out = Out::new(&mut parts.keys_values[key..], heads.row);
            multiply(Out { add, scale, ..out }, for_scores.transposed(), queries);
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
