//! The order of a model's parameters, which is known here alone.

use gp_kernels::Parameters;
use gp_kernels::params::{EntryMut, Walk};

use super::{Components, Model, Spec};

/// A likelihood takes the place of the noise and the scales.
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
            None => walk.scope("scale", |walk| self.observation.scales.walk(walk)),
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
            None => self.observation.scales.walk_mut(visit),
        }
    }
}

/// A vector with an entry for each parameter, cut into its parts. Those that a model lacks are empty.
pub(crate) struct Layout<'a> {
    pub kernel: &'a mut [f64],
    pub noise: &'a mut [f64],
    pub inducing: &'a mut [f64],
    pub mean: &'a mut [f64],
    pub scales: &'a mut [f64],
    pub likelihood: &'a mut [f64],
}

impl Model<'_> {
    pub fn layout<'a>(&self, mut vector: &'a mut [f64]) -> Layout<'a> {
        let has_noise = usize::from(self.likelihood().is_none());
        let mut take =
            |len: usize| vector.split_off_mut(..len).expect("the vector has every parameter");
        Layout {
            kernel: take(self.kernel().parameter_count()),
            noise: take(has_noise),
            inducing: take(self.inducing.parameter_count()),
            mean: take(self.observation.mean.parameter_count()),
            scales: take(has_noise * self.observation.scales.len()),
            likelihood: vector,
        }
    }
}
