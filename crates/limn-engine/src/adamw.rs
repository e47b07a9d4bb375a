//! AdamW with global gradient clipping, in one pass over the weights.

use fearless_simd::prelude::*;
use rayon::prelude::*;

use crate::buffer::Buffer;
use crate::device::TASK_VALUES;
use crate::gpu::ops::adamw as on_gpu;
use crate::lanes::inner_product;
use crate::params::{Param, Params};
use crate::tape::Gradients;

pub(crate) const BETAS: [f32; 2] = [0.9, 0.999];
pub(crate) const EPSILON: f32 = 1e-8;

/// The settings of one optimiser step.
#[derive(Clone, Copy, Debug)]
pub struct Update {
    pub learning_rate: f32,
    /// Applied to matrices. Single rows (biases and norms) do not decay.
    pub weight_decay: f32,
    /// Gradients are scaled down to this global norm.
    pub clip_norm: f32,
    /// The gradients are the sum of this many passes', whose mean is used.
    pub passes: usize,
}

/// The optimiser's state. The fields are public so that a checkpoint can save and restore them.
pub struct AdamW {
    pub steps: u64,
    /// Running means of the gradients, under the weights' names.
    pub first_moments: Params,
    /// Running means of the squared gradients.
    pub second_moments: Params,
    /// The last step's gradient norm.
    norm: Buffer,
}

impl AdamW {
    pub fn new(params: &Params) -> Self {
        let [first_moments, second_moments] = [(); 2].map(|()| {
            let mut zeros = Params::default();
            for id in params.ids() {
                let rows = if params.is_frozen(id) { 0 } else { params.get(id).rows() };
                zeros.add(params.name(id), rows, params.get(id).cols());
            }
            zeros
        });
        Self { steps: 0, first_moments, second_moments, norm: Buffer::permanent(1) }
    }

    /// Updates each weight that has a gradient, and returns the gradient norm before clipping.
    /// If that is not finite, nothing changes.
    pub fn step(&mut self, params: &mut Params, gradients: &Gradients, update: Update) -> f32 {
        let before = self.steps;
        self.begin_step(params, gradients, update);
        self.steps = before + u64::from(self.norm().is_finite());
        self.norm()
    }

    /// The last step's norm. On a GPU, it waits for that step.
    pub fn norm(&self) -> f32 {
        self.norm[0]
    }

    /// The same, if that needs no wait.
    pub fn known_norm(&self) -> Option<f32> {
        self.norm.is_on_host().then(|| self.norm())
    }

    /// As [`Self::step`]. A GPU goes on with it while the caller prepares the next batch.
    pub fn begin_step(&mut self, params: &mut Params, gradients: &Gradients, update: Update) {
        let (level, passes) = (gradients.device.level, update.passes as f32);
        let correction = BETAS.map(|beta| 1.0 - f64::from(beta).powf(self.steps as f64 + 1.0) as f32);
        let factors = |param: &Param, clipping: f32| Factors {
            gradient: clipping / passes,
            weight: 1.0 - update.learning_rate * if param.tensor.rows() > 1 { update.weight_decay } else { 0.0 },
            first: update.learning_rate / correction[0],
            second: 1.0 / correction[1],
        };
        let moments = (&mut self.first_moments.entries, &mut self.second_moments.entries);
        let all = (&mut params.entries, moments, &gradients.slots).into_par_iter();
        let all = all.filter_map(|(param, (first, second), slot)| Some(([param, first, second], slot.as_ref()?)));
        if let Some(gpu) = &gradients.device.gpu {
            self.norm = on_gpu::norm(gpu, gradients.slots.iter().flatten(), 1.0 / passes);
            for (state, gradient) in all.collect::<Vec<_>>() {
                let factors = factors(state[0], 1.0);
                on_gpu::update(gpu, state.map(Param::buffer_mut), gradient, &self.norm, update.clip_norm, factors);
            }
        } else {
            let chunks = gradients.slots.par_iter().flatten().flat_map(|gradient| gradient.par_chunks(TASK_VALUES));
            let squares: Vec<f32> = chunks.map(|chunk| inner_product(level, chunk, chunk)).collect();
            let norm = squares.into_iter().map(f64::from).sum::<f64>().sqrt() as f32 / passes;
            self.norm[0] = norm;
            if !norm.is_finite() {
                return;
            }
            all.for_each(|(state, gradient)| {
                let factors = factors(state[0], (update.clip_norm / (norm + 1e-6)).min(1.0));
                let [weights, first, second] = state.map(|own| own.values_mut().par_chunks_mut(TASK_VALUES));
                (weights, first, second, gradient.par_chunks(TASK_VALUES)).into_par_iter().for_each(
                    |(weights, first, second, gradient)| update_chunk(level, weights, first, second, gradient, factors),
                );
            });
        }
        self.steps += 1;
    }
}

/// What each quantity is multiplied by in this step.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Factors {
    gradient: f32,
    weight: f32,
    first: f32,
    second: f32,
}

kernel! {
    fn update_chunk(simd, weights: &mut [f32], first: &mut [f32], second: &mut [f32], gradient: &[f32], by: Factors) {
        for_lanes!(simd, weights.len(), |at| {
            let gradient = at.load(gradient) * by.gradient;
            let mean = at.load(first).mul_add(BETAS[0], gradient * (1.0 - BETAS[0]));
            let square = at.load(second).mul_add(BETAS[1], gradient * gradient * (1.0 - BETAS[1]));
            at.store(first, mean);
            at.store(second, square);
            let change = mean * by.first / ((square * by.second).sqrt() + EPSILON);
            at.store(weights, at.load(weights) * by.weight - change);
        });
    }
}
