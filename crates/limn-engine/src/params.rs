//! Named f32 master weights.

use std::sync::Arc;

use crate::buffer::Buffer;
use crate::tensor::Tensor;

/// A handle to one matrix of a [`Params`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParamId(pub(crate) usize);

pub(crate) struct Param {
    name: String,
    pub tensor: Tensor,
    is_frozen: bool,
}

impl Param {
    pub fn values_mut(&mut self) -> &mut [f32] {
        self.buffer_mut()
    }

    pub fn buffer_mut(&mut self) -> &mut Buffer {
        self.tensor.packed = Arc::default();
        Arc::get_mut(&mut self.tensor.values).expect("a tensor still refers to these weights")
    }
}

/// All weights of a model, in the order they were added.
#[derive(Default)]
pub struct Params {
    pub(crate) entries: Vec<Param>,
}

impl Params {
    /// Adds a matrix of zeros.
    pub fn add(&mut self, name: &str, rows: usize, cols: usize) -> ParamId {
        assert!(self.entries.iter().all(|entry| entry.name != name), "two weights are named {name}");
        let tensor = Tensor::constant(Buffer::permanent(rows * cols), cols);
        self.entries.push(Param { name: name.to_owned(), tensor, is_frozen: false });
        ParamId(self.entries.len() - 1)
    }

    /// Frozen weights get no gradient, and the optimiser keeps nothing for them.
    pub fn freeze(&mut self, id: ParamId) {
        self.entries[id.0].is_frozen = true;
    }

    pub fn is_frozen(&self, id: ParamId) -> bool {
        self.entries[id.0].is_frozen
    }

    pub fn ids(&self) -> impl Iterator<Item = ParamId> + use<> {
        (0..self.entries.len()).map(ParamId)
    }

    pub fn name(&self, id: ParamId) -> &str {
        &self.entries[id.0].name
    }

    /// The weights as a constant. [`crate::Tape::param`] gives them with a gradient.
    pub fn get(&self, id: ParamId) -> &Tensor {
        &self.entries[id.0].tensor
    }

    pub fn values_mut(&mut self, id: ParamId) -> &mut [f32] {
        self.entries[id.0].values_mut()
    }

    /// Every matrix's values at once, in the order of [`Self::ids`].
    pub fn all_values_mut(&mut self) -> Vec<&mut [f32]> {
        self.entries.iter_mut().map(Param::values_mut).collect()
    }

    /// The number of scalar weights.
    pub fn count(&self) -> usize {
        self.entries.iter().map(|entry| entry.tensor.values.len()).sum()
    }
}

impl Clone for Params {
    fn clone(&self) -> Self {
        let mut copy = Self::default();
        for Param { name, tensor, is_frozen } in &self.entries {
            let id = copy.add(name, tensor.rows(), tensor.cols());
            copy.values_mut(id).copy_from_slice(tensor.values());
            copy.entries[id.0].is_frozen = *is_frozen;
        }
        copy
    }
}
