//! A model that has seen its data.

mod append;
mod dispersion;
mod finding;
mod function;
mod gradients;
mod intervals;
mod joint;
mod mixture;
mod noise;
mod outputs;
mod part;
mod predict;
mod prediction;
mod report;
mod rowless;
mod scores;
mod state;
mod summary;
mod tails;
mod trend;
mod uncertain;

use faer::MatRef;
pub use finding::Finding;
pub use function::Function;
use gp_kernels::{Kernel, Parameters};
pub use gradients::InputGradients;
pub(crate) use mixture::{Interval, Member, central_interval};
pub(crate) use part::Part;
pub use prediction::{Prediction, VariationalPrediction};
pub use report::Report;
pub use scores::Scores;
pub(crate) use state::{Solved, State};
pub(crate) use trend::Trend;

use crate::copies::{Copies, Digests};
use crate::error::GpError;
use crate::model::{GaussianNoise, Gp, Observed};

/// A model conditioned on data. Its parameters cannot change, so its cached solves always hold.
///
/// After a default fit to few rows, it is an average over draws of the parameters, and every method
/// answers for that average.
///
/// Every solver and likelihood gives this one type. Under a likelihood, "the function" in its
/// methods is the latent one. Printing it gives a summary, and [`Self::save`] or serde saves it.
#[derive(Clone, Debug)]
pub struct Posterior<K, L = GaussianNoise> {
    pub(crate) model: Gp<K, L>,
    pub(crate) state: State,
    /// The models that it averages over. With none, `model` and `state` answer alone.
    pub(crate) members: Vec<Member<K, L>>,
    /// The whole table, if the states leave some copied rows out.
    pub(crate) copies: Option<Copies>,
    /// Of the rows, once some have been appended.
    pub(crate) digests: Option<Digests>,
    /// For each of the model's slots, or for none.
    pub(crate) intervals: Vec<Option<Interval>>,
    pub(crate) findings: Vec<Finding>,
}

/// A [`Posterior`] under a likelihood.
pub type VariationalPosterior<K, L> = Posterior<K, L>;

impl<K: Kernel, L: Observed> Posterior<K, L> {
    pub(crate) fn new(model: Gp<K, L>, state: State) -> Self {
        Self {
            model,
            state,
            members: Vec::new(),
            copies: None,
            digests: None,
            intervals: Vec::new(),
            findings: Vec::new(),
        }
    }

    /// The model, with its fitted parameters. Where the posterior averages over several values of
    /// them, these are the most probable.
    pub fn model(&self) -> &Gp<K, L> {
        &self.model
    }

    /// The 95% interval of the parameter with this name, as of the fit.
    ///
    /// There is none for a parameter that is fixed or at a bound, nor after conditioning alone,
    /// maximum likelihood or an optimiser of your own. Beside a network, only the mean has them.
    pub fn parameter_interval(&self, name: &str) -> Result<Option<(f64, f64)>, GpError> {
        let param = self.model.parameter(name)?;
        let slot = self.model.0.slots().iter().position(|slot| std::ptr::eq(slot.param, param));
        Ok(slot.and_then(|slot| *self.intervals.get(slot)?).map(|[low, high]| (low, high)))
    }

    /// The inputs and the targets that it was given, copies included, less any [outliers](Finding::Outliers). After training on batches, or
    /// [without its rows](Self::without_rows), it holds none. Correlated outputs have a row for each value
    /// that is present, whose last input is the output's number.
    pub fn data(&self) -> (MatRef<'_, f64>, MatRef<'_, f64>) {
        let data = self.copies.as_ref().map_or(&self.state.data, |copies| &copies.all);
        (data.x.as_ref(), data.y.as_ref())
    }

    /// What an [automatic](Gp::automatic) fit found in the data. Other fits have no findings.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// How fitting and conditioning went.
    pub fn report(&self) -> &Report {
        &self.state.report
    }
}
