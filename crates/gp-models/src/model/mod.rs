//! What a model is before it meets data.

mod automatic;
mod builder;
mod layout;
mod observed;
mod prepare;
mod priors;

pub use builder::{BatchTraining, Objective};
use gp_kernels::{Kernel, parameters};
pub(crate) use layout::{Layout, Slot};
pub(crate) use observed::{AsLikelihood, Components};
pub use observed::{GaussianNoise, Observed};
pub(crate) use priors::Priors;

use crate::inference::Solver;
use crate::inference::sparse::{Distribution, InducingPoints};
use crate::likelihood::Likelihood;
use crate::memory::Budget;
use crate::observation::Observation;

/// A Gaussian-process model: a latent function m(x) + f(x), with f ~ GP(0, k), and a way in which
/// the targets depend on it. That is Gaussian noise, or the [`Likelihood`] `L` that
/// [`Self::with_likelihood`] puts in its place.
///
/// Whatever is left unset starts from the data, and whatever is set is in the data's own units.
/// [`Self::fit`] trains it, and [`Self::condition`] takes it as it is; both give a
/// [`Posterior`](crate::Posterior).
///
/// With Gaussian noise there may be several target columns, which share the kernel, the noise and
/// one factorisation. Each has its own mean, and each after the first has a `scale` s for its
/// units: yⱼ = mⱼ(x) + sⱼ (fⱼ(x) + εⱼ).
#[derive(Clone, Debug, PartialEq)]
pub struct Gp<K, L = GaussianNoise>(pub(crate) Spec<(K, L)>);
parameters!([K: Kernel, L: Observed] Gp<K, L> { ..0 });

/// A [`Gp`] with a likelihood.
pub type VariationalGp<K, L> = Gp<K, L>;

/// The inside of a [`Gp`].
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Spec<C: ?Sized> {
    pub observation: Observation,
    pub inducing: Option<InducingPoints>,
    pub jitter: f64,
    pub solver: Solver,
    /// Whether [`Solver::Auto`] took neighbours, which depends on the parameters and the data.
    pub takes_neighbours: bool,
    pub budget: Budget,
    pub objective: Objective,
    pub seed: u64,
    /// If the user asked for training on batches.
    pub batches: Option<BatchTraining>,
    /// If the user gave one.
    pub distribution: Option<Distribution>,
    /// Whether the mean's learned coefficients are taken as uncertain, as they are after a default fit.
    pub integrates_mean: bool,
    /// While the default search runs, and at no other time.
    pub priors: Option<Priors>,
    pub components: C,
}

/// A model of any kernel and likelihood. The numerical code takes this, so that it is compiled once.
pub(crate) type Model<'a> = Spec<dyn Components + 'a>;

impl<C: Components + ?Sized> Spec<C> {
    pub fn kernel(&self) -> &dyn Kernel {
        self.components.kernel()
    }

    pub fn likelihood(&self) -> Option<&dyn Likelihood> {
        self.components.likelihood()
    }
}

impl<C> Spec<C> {
    /// The same model, with another kernel or likelihood.
    pub fn map_components<D>(self, map: impl FnOnce(C) -> D) -> Spec<D> {
        Spec {
            observation: self.observation,
            inducing: self.inducing,
            jitter: self.jitter,
            solver: self.solver,
            takes_neighbours: self.takes_neighbours,
            budget: self.budget,
            objective: self.objective,
            seed: self.seed,
            batches: self.batches,
            distribution: self.distribution,
            integrates_mean: self.integrates_mean,
            priors: self.priors,
            components: map(self.components),
        }
    }
}

impl<C: Components> Spec<C> {
    pub fn erased(&self) -> &Model<'_> {
        self
    }
}
