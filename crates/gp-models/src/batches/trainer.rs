use gp_kernels::Kernel;

use super::steps::Steps;
use crate::data::{AsMatrix, check_columns};
use crate::error::{GpError, require};
use crate::likelihood::Likelihood;
use crate::model::{Gp, Model};
use crate::posterior::{Posterior, Report};

/// A model in training, a batch at a time, for data that arrives in pieces or a loop of your own.
/// Made by [`Gp::trainer`].
///
/// ```
/// use gp_models::prelude::*;
///
/// let batch = |step: u32| -> (Vec<f64>, Vec<f64>) {
///     (0..50).map(|i| f64::from((37 * i + step) % 100) / 10.0).map(|x| (x, f64::from(x > 5.0))).unzip()
/// };
/// let (x, y) = batch(0);
/// let mut trainer = Gp::default().with_likelihood(Bernoulli).trainer(x, y, 100, 60)?;
/// for step in 0..60 {
///     let (x, y) = batch(step);
///     trainer.step(x, y)?;
/// }
/// assert_eq!(trainer.posterior()?.predict([2.0, 8.0])?.classes()?, [0, 1]);
/// # Ok::<(), GpError>(())
/// ```
pub struct Trainer<K, L> {
    model: Gp<K, L>,
    steps: Steps,
    columns: usize,
}

impl<K: Kernel + Clone, L: Likelihood + Clone> Trainer<K, L> {
    /// Takes one step on a random batch of the rows, and returns its estimate of the negative bound.
    pub fn step(&mut self, x: impl AsMatrix, y: impl AsMatrix) -> Result<f64, GpError> {
        check_columns(self.columns, x.as_matrix())?;
        let batch = self.model.0.erased().data(x.as_matrix(), y.as_matrix())?;
        self.steps.advance(&mut self.model.0, &batch)
    }

    /// The model as it now is. Its report has no bound, since that would take a pass over the rows.
    pub fn posterior(&self) -> Result<Posterior<K, L>, GpError> {
        let report = Report { evaluations: self.steps.taken, ..Report::default() };
        Ok(Posterior::new(self.model.clone(), self.steps.state(&self.model.0, report)?))
    }
}

impl<K: Kernel + Clone, L: Likelihood + Clone> Gp<K, L> {
    /// Prepares for `steps` steps over `rows` rows in all. `x` and `y` are a sample of those, which
    /// the parameters and the inducing points start from.
    pub fn trainer(
        &self,
        x: impl AsMatrix,
        y: impl AsMatrix,
        rows: usize,
        steps: usize,
    ) -> Result<Trainer<K, L>, GpError> {
        require(rows > 0 && steps > 0, "there must be some rows and some steps")?;
        let (mut model, data) = self.0.observe(x.as_matrix(), y.as_matrix())?;
        model.batches.get_or_insert_default();
        Model::start(&mut model, &data, 0)?;
        let steps = Steps::new(&mut model, &data, rows, steps)?;
        Ok(Trainer { model: Gp(model), steps, columns: data.x.ncols() })
    }
}
