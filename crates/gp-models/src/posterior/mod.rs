//! A model that has seen its data.

mod append;
mod joint;
mod local;
mod predict;
mod prediction;
mod report;
mod saved;
mod seal;
mod slopes;
mod state;
mod summary;

use faer::MatRef;
use gp_kernels::Kernel;
pub(crate) use predict::in_batches;
pub use prediction::Prediction;
pub use report::Report;
pub(crate) use seal::{Seal, from_rows, to_rows};
pub use slopes::InputGradients;
use state::{Backend, State};
pub(crate) use summary::write_parameters;

use crate::data::Data;
use crate::model::Model;
use crate::solver::{Method, Watcher, unwatched};
use crate::{Gp, GpError};

/// A model conditioned on data. Its parameters cannot change, so its cached solves always hold.
///
/// Printing it gives a summary, and serde saves it.
#[derive(Clone, Debug)]
pub struct Posterior<K> {
    model: Gp<K>,
    state: State,
}

impl<K: Kernel> Posterior<K> {
    pub(crate) fn new(
        model: Gp<K>,
        data: Data,
        report: Report,
        watcher: &mut Watcher<'_>,
    ) -> Result<Self, GpError> {
        let method = model.erased().method(data.rows())?;
        Ok(Self { state: State::new(&model, data, method, report, watcher)?, model })
    }

    /// The model, with its fitted parameters.
    pub fn model(&self) -> &Gp<K> {
        &self.model
    }

    /// The inputs and the targets that it is conditioned on.
    pub fn data(&self) -> (MatRef<'_, f64>, MatRef<'_, f64>) {
        (self.state.data.x.as_ref(), self.state.data.y.as_ref())
    }

    /// How fitting and conditioning went.
    pub fn report(&self) -> &Report {
        &self.state.report
    }
}

fn state(model: &Model<'_>, data: &Data, method: Method) -> Result<State, GpError> {
    State::new(model, data.clone(), method, Report::default(), &mut unwatched)
}

/// The value alone, which costs a third of what it does with a gradient.
pub(crate) fn log_marginal_likelihood(model: &Model<'_>, data: &Data) -> Result<f64, GpError> {
    Ok(state(model, data, Method::Cholesky)?.report.log_marginal_likelihood)
}

pub(crate) fn predict_once(
    model: &Model<'_>,
    data: &Data,
    method: Method,
    x: MatRef<'_, f64>,
) -> Result<Prediction, GpError> {
    state(model, data, method)?.predict(model, x)
}
