//! The order of a model's parameters, which is known here alone.

use gp_kernels::params::{Entry, EntryMut, Walk};
use gp_kernels::{Param, Parameters, Role};

use super::{Components, Model, Spec};
use crate::observation::Gradients;

/// A likelihood takes the place of the noise, the scales and the transform.
impl<C: Components + ?Sized> Parameters for Spec<C> {
    fn walk<'a>(&'a self, walk: &mut Walk<'a, '_>) {
        self.kernel().walk(walk);
        if self.likelihood().is_none() {
            walk.scope("noise", |walk| self.observation.noise.walk(walk));
        }
        walk.scope("inducing", |walk| self.inducing.walk(walk));
        walk.scope("mean", |walk| self.observation.mean.walk(walk));
        match self.likelihood() {
            Some(likelihood) => likelihood.walk(walk),
            None => {
                walk.scope("scale", |walk| self.observation.scales.walk(walk));
                self.observation.transform.walk(walk);
            }
        }
    }

    fn walk_mut<'a>(&'a mut self, visit: &mut dyn FnMut(EntryMut<'a>)) {
        let (kernel, likelihood) = self.components.both_mut();
        kernel.walk_mut(visit);
        if likelihood.is_none() {
            self.observation.noise.walk_mut(visit);
        }
        self.inducing.walk_mut(visit);
        self.observation.mean.walk_mut(visit);
        match likelihood {
            Some(likelihood) => likelihood.walk_mut(visit),
            None => {
                self.observation.scales.walk_mut(visit);
                self.observation.transform.walk_mut(visit);
            }
        }
    }

    /// The user's priors, and the default ones while there are any.
    fn log_prior(&self, slope: &mut dyn FnMut(usize, f64)) -> f64 {
        let slots = self.slots();
        let mut total =
            self.priors.as_ref().map_or(0.0, |priors| priors.log_density(&slots, slope));
        for slot in slots {
            let (value, derivative) = slot.param.log_prior();
            total += value;
            slope(slot.full, derivative);
        }
        total
    }
}

/// One named parameter of a model, with its places in the two layouts.
#[derive(Clone, Copy)]
pub(crate) struct Slot<'a> {
    pub param: &'a Param,
    pub role: Role,
    pub full: usize,
    /// `None` if it is fixed.
    pub free: Option<usize>,
}

impl<C: Components + ?Sized> Spec<C> {
    /// Its named parameters in order, which leaves out weights and inducing points.
    pub fn slots(&self) -> Vec<Slot<'_>> {
        let mut slots = Vec::with_capacity(16);
        let mut full = 0;
        let mut free = 0;
        Walk::roles(self, |role, entry| {
            if let Entry::Param(param) = entry {
                slots.push(Slot { param, role, full, free: (!param.is_fixed()).then_some(free) });
            }
            full += entry.extent().0;
            free += entry.free_len();
        });
        slots
    }
}

/// A vector with an entry for each parameter, cut into its parts. Those that a model lacks are empty.
pub(crate) struct Layout<'a> {
    pub kernel: &'a mut [f64],
    pub inducing: &'a mut [f64],
    pub observation: Gradients<'a>,
    pub likelihood: &'a mut [f64],
}

impl Model<'_> {
    pub fn layout<'a>(&self, mut vector: &'a mut [f64]) -> Layout<'a> {
        let has_noise = usize::from(self.likelihood().is_none());
        let mut take =
            |len: usize| vector.split_off_mut(..len).expect("the vector has every parameter");
        let observation = &self.observation;
        let kernel = take(self.kernel().parameter_count());
        let noise = take(has_noise * observation.noise.parameter_count());
        let inducing = take(self.inducing.parameter_count());
        let mean = take(observation.mean.parameter_count());
        let scales = take(has_noise * observation.scales.len());
        let transform = take(has_noise * observation.transform.parameter_count());
        let observation = Gradients { noise, mean, scales, transform };
        Layout { kernel, inducing, observation, likelihood: vector }
    }
}

impl<C: Components + Clone> Spec<C> {
    /// A copy in which each free parameter has the value that `value` gives for it.
    pub fn moved(&self, value: impl Fn(&Slot<'_>) -> f64) -> Self {
        let mut free = self.free_values();
        for slot in self.slots() {
            slot.free.into_iter().for_each(|at| free[at] = slot.param.free_at(value(&slot)));
        }
        let mut copy = self.clone();
        copy.set_free_values(&free);
        copy
    }
}
