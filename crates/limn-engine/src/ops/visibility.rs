//! Which rows an attention's queries read.

use std::ops::Range;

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
    /// Empty, or for each query a run of its span's keys that it does not see, counted from the span's first.
    pub gaps: Vec<Range<usize>>,
}

impl Visibility {
    /// Every query sees all of its span's keys.
    pub fn of(spans: impl IntoIterator<Item = Span>) -> Self {
        Self { spans: spans.into_iter().collect(), ..Self::default() }
    }

    /// Consecutive sequences that each attend to themselves.
    pub fn within(lengths: impl IntoIterator<Item = usize>, causal: bool) -> Self {
        Self { causal, ..Self::between(lengths.into_iter().map(|length| (length, length))) }
    }

    /// Consecutive runs of queries, each reading the next run of keys, given as their two lengths.
    pub fn between(lengths: impl IntoIterator<Item = (usize, usize)>) -> Self {
        let mut last = Span { queries: 0..0, keys: 0..0 };
        Self::of(lengths.into_iter().map(|(queries, keys)| {
            last = Span {
                queries: last.queries.end..last.queries.end + queries,
                keys: last.keys.end..last.keys.end + keys,
            };
            last.clone()
        }))
    }

    /// Causal sequences that share a prefix. Each group is the prefix's length and then each branch's, whose rows
    /// follow one another.
    pub fn branching(groups: &[(usize, Vec<usize>)]) -> Self {
        let mut gaps = Vec::new();
        let lengths = groups.iter().map(|&(prefix, ref branches)| {
            gaps.extend(std::iter::repeat_n(0..0, prefix));
            branches.iter().fold(prefix, |start, &length| {
                gaps.extend(std::iter::repeat_n(prefix..start, length));
                start + length
            })
        });
        let whole = Self::within(lengths, true);
        Self { gaps, ..whole }
    }
}
