//! A model that has seen its data.

mod append;
mod joint;
mod predict;
mod prediction;
mod report;
mod state;
mod summary;

use faer::MatRef;
use gp_kernels::Kernel;
pub use predict::InputGradients;
pub use prediction::{Prediction, VariationalPrediction};
pub use report::Report;
pub(crate) use state::{Solved, State};

use crate::model::{GaussianNoise, Gp, Observed};

/// A model conditioned on data. Its parameters cannot change, so its cached solves always hold.
///
/// Every solver and likelihood gives this one type. Under a likelihood, "the function" in its
/// methods is the latent one. Printing it gives a summary, and serde saves it.
#[derive(Clone, Debug)]
pub struct Posterior<K, L = GaussianNoise> {
    pub(crate) model: Gp<K, L>,
    pub(crate) state: State,
}

/// A [`Posterior`] under a likelihood.
pub type VariationalPosterior<K, L> = Posterior<K, L>;

impl<K: Kernel, L: Observed> Posterior<K, L> {
    /// The model, with its fitted parameters.
    pub fn model(&self) -> &Gp<K, L> {
        &self.model
    }

    /// The inputs and the targets that it is conditioned on. After training on batches it holds none.
    pub fn data(&self) -> (MatRef<'_, f64>, MatRef<'_, f64>) {
        (self.state.data.x.as_ref(), self.state.data.y.as_ref())
    }

    /// How fitting and conditioning went.
    pub fn report(&self) -> &Report {
        &self.state.report
    }
}
