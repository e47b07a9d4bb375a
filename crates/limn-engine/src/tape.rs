//! Records ops as they run, and plays them backwards for gradients.

use std::cell::{Cell, RefCell};

use rayon::prelude::*;

use crate::buffer::Buffer;
use crate::device::{Device, TASK_VALUES};
use crate::lanes::accumulate;
use crate::noise::Mask;
use crate::params::{ParamId, Params};
use crate::product::Product;
use crate::tensor::Tensor;
use crate::together::Mean;

/// Takes the gradient of an op's output and adds those of its inputs.
type Backward<'a> = Box<dyn FnOnce(Buffer, &mut Gradients) + 'a>;

/// One forward pass over a model's weights.
///
/// The objective is the sum of every loss op that was called. [`Tape::backward`] gives its gradients.
pub struct Tape<'a> {
    pub(crate) device: &'a Device,
    pub(crate) params: &'a Params,
    /// The dropout seed of a training pass.
    seed: Option<u64>,
    masks_drawn: Cell<u64>,
    steps: RefCell<Vec<Backward<'a>>>,
    pub(crate) gradients: RefCell<Gradients>,
    pub(crate) means: RefCell<Vec<Mean>>,
}

impl<'a> Tape<'a> {
    /// A pass without dropout that records nothing, so each tensor is freed when its last user drops it.
    pub fn inference(device: &'a Device, params: &'a Params) -> Self {
        let gradients = RefCell::new(Gradients { device: device.clone(), slots: Vec::new() });
        Self {
            device,
            params,
            seed: None,
            masks_drawn: Cell::new(0),
            steps: RefCell::default(),
            gradients,
            means: RefCell::default(),
        }
    }

    /// A recorded pass whose dropout masks follow from `seed`.
    pub fn training(device: &'a Device, params: &'a Params, seed: u64) -> Self {
        let tape = Self { seed: Some(seed), ..Self::inference(device, params) };
        tape.gradients.borrow_mut().slots.resize_with(params.entries.len(), || None);
        tape
    }

    /// Has [`Self::backward`] add to the gradients of an earlier pass over the same weights. Call it before any op.
    pub fn add_to(&self, earlier: Gradients) {
        assert_eq!(self.gradients.borrow().slots.len(), earlier.slots.len(), "a pass that has not begun");
        self.gradients.replace(earlier);
    }

    /// A constant holding a copy of `values`.
    pub fn constant(&self, values: &[f32], cols: usize) -> Tensor {
        Tensor::new(self.device, values, cols)
    }

    /// Weights as a tensor whose gradient is theirs.
    pub fn param(&self, id: ParamId) -> Tensor {
        Tensor { slot: self.slot_of(id), ..self.params.get(id).clone() }
    }

    pub(crate) fn slot_of(&self, id: ParamId) -> Option<usize> {
        (self.is_training() && !self.params.is_frozen(id)).then_some(id.0)
    }

    /// The gradients of the sum of all losses.
    pub fn backward(self) -> Gradients {
        assert!(self.is_training(), "an inference pass has no gradients");
        assert!(self.means.borrow().is_empty(), "among ranks, the means are shared first");
        let mut gradients = self.gradients.into_inner();
        for step in self.steps.into_inner().into_iter().rev() {
            // Slots were pushed along with steps, so the last one is this step's output.
            if let Some(gradient) = gradients.slots.pop().flatten() {
                step(gradient, &mut gradients);
            }
        }
        gradients
    }

    pub(crate) fn is_training(&self) -> bool {
        self.seed.is_some()
    }

    pub(crate) fn draw_mask(&self, rate: f32) -> Option<Mask> {
        let seed = self.seed.filter(|_| rate > 0.0)?;
        Some(Mask::new(seed, self.masks_drawn.replace(self.masks_drawn.get() + 1), rate))
    }

    /// Wraps an op's output, and in training keeps its backward step.
    pub(crate) fn record(&self, output: Buffer, cols: usize, step: impl FnOnce(Buffer, &mut Gradients) + 'a) -> Tensor {
        let mut tensor = Tensor::constant(output, cols);
        if self.is_training() {
            let slots = &mut self.gradients.borrow_mut().slots;
            tensor.slot = Some(slots.len());
            slots.push(None);
            self.steps.borrow_mut().push(Box::new(step));
        }
        tensor
    }
}

/// The gradient of each weight that the objective depends on.
pub struct Gradients {
    pub(crate) device: Device,
    /// One for each weight and then, until the backward pass is over, one for each recorded tensor.
    pub(crate) slots: Vec<Option<Buffer>>,
}

impl Gradients {
    pub fn get(&self, id: ParamId) -> Option<&[f32]> {
        self.slots[id.0].as_deref()
    }

    pub(crate) fn add(&mut self, slot: Option<usize>, gradient: Buffer) {
        let level = self.device.level;
        match (slot.map(|slot| &mut self.slots[slot]), &self.device.gpu) {
            (Some(Some(total)), Some(gpu)) => gpu.add_and_scale(total, Some(&gradient), 1.0),
            (Some(Some(total)), None) => {
                let chunks = total.par_chunks_mut(TASK_VALUES).zip(gradient.par_chunks(TASK_VALUES));
                chunks.for_each(|(total, part)| accumulate(level, total, part, 1.0));
            }
            (Some(empty), _) => *empty = Some(gradient),
            (None, _) => {}
        }
    }

    pub(crate) fn add_product(&mut self, slot: usize, product: Product) {
        let (target, started) = self.target(slot, product.len());
        product.compute(target, started);
    }

    /// The slot's buffer, and whether it already holds a gradient to add to.
    pub(crate) fn target(&mut self, slot: usize, len: usize) -> (&mut [f32], bool) {
        let started = self.slots[slot].is_some();
        (self.slots[slot].get_or_insert_with(|| self.device.buffer(len)), started)
    }
}
