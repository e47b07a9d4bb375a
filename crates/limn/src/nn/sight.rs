//! What a self-attention reads: the rows of its own pass, or also those of a decoder's earlier steps.

use limn_engine::{Place, Tape, Tensor, Visibility};

pub trait Sight {
    /// What each query gathers from the rows that it sees, given the keys and values of the queries' own rows.
    fn mix(&mut self, tape: &Tape, queries: &Tensor, keys_values: Tensor, heads: usize, dropout: f32) -> Tensor;
}

impl Sight for &Visibility {
    fn mix(&mut self, tape: &Tape, queries: &Tensor, keys_values: Tensor, heads: usize, dropout: f32) -> Tensor {
        tape.attention(queries, &keys_values, heads, self, dropout)
    }
}

/// A key-value cache for sequences that fork and end. Each step's rows stay where they were computed.
#[derive(Clone)]
pub struct History {
    /// For each self-attention, the keys and values of each step.
    kept: Vec<Vec<Tensor>>,
    /// The self-attention that runs next.
    next: usize,
    step: u32,
    /// Each sequence's rows, in order.
    rows: Vec<Vec<Place>>,
}

impl History {
    /// Ready for a first pass over prompts of these lengths.
    pub fn new(lengths: impl IntoIterator<Item = usize>) -> Self {
        let mut places = (0..).map(|row| Place { source: 0, row });
        let rows = lengths.into_iter().map(|length| places.by_ref().take(length).collect()).collect();
        Self { kept: Vec::new(), next: 0, step: 0, rows }
    }

    /// Gets ready for a pass with one row after each of `parents`. Sequences that are nobody's parent are dropped.
    pub fn extend(&mut self, parents: impl Iterator<Item = usize>) {
        (self.next, self.step) = (0, self.step + 1);
        let longer =
            |(parent, row): (usize, u32)| [&self.rows[parent][..], &[Place { source: self.step, row }]].concat();
        self.rows = parents.zip(0..).map(longer).collect();
    }

    /// For each sequence, the step and the row of each of its tokens.
    pub fn rows(&self) -> &[Vec<Place>] {
        &self.rows
    }
}

impl Sight for History {
    fn mix(&mut self, tape: &Tape, queries: &Tensor, keys_values: Tensor, heads: usize, _: f32) -> Tensor {
        if self.step == 0 {
            self.kept.push(vec![keys_values.clone()]);
            let causal = Visibility::within(self.rows.iter().map(Vec::len), true);
            return tape.attention(queries, &keys_values, heads, &causal, 0.0);
        }
        let steps = &mut self.kept[self.next];
        steps.push(keys_values);
        self.next += 1;
        tape.detached_attention_to(queries, steps, heads, &self.rows)
    }
}
