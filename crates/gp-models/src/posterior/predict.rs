//! Each point on its own, a bounded batch of points at a time.

use faer::{Mat, MatMut, MatRef};
use gp_kernels::{Kernel, KernelError, Points};
use gp_linalg::rows::stacked;

use super::{Posterior, Prediction, State};
use crate::data::AsMatrix;
use crate::error::GpError;
use crate::inference::Marginals;
use crate::model::{GaussianNoise, Model, Observed};
use crate::watch::UNWATCHED;

/// How the function's posterior changes with the point at which it is taken.
///
/// Each matrix has a column for each input, and a row for each point. With several targets or
/// latent functions, they follow one another.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct InputGradients {
    /// Of the mean.
    pub mean: Mat<f64>,
    /// Of the variance, with or without Gaussian noise.
    pub variance: Mat<f64>,
}

impl<K: Kernel, L: Observed> Posterior<K, L> {
    /// The predictive distribution at each row of `x`.
    ///
    /// With a matrix-free solver, the variances are upper bounds, usually within a few percent of
    /// the noisy variance. [`Self::covariance`] gives exact ones to check a few against.
    pub fn predict(&self, x: impl AsMatrix) -> Result<Prediction<L::Borrowed<'_>>, GpError> {
        Ok(self
            .state
            .predict(&self.model.0, x.as_matrix())?
            .under(self.model.0.components.1.borrowed()))
    }

    /// The mean of a new target alone, laid out as in a [`Prediction`]. With Gaussian noise it costs
    /// O(n) a point, and not O(n²).
    pub fn predict_mean(&self, x: impl AsMatrix) -> Result<Vec<f64>, GpError> {
        match self.model.0.likelihood() {
            Some(_) => self.predict(x)?.mean(),
            None => self.state.latent_means(&self.model.0, x.as_matrix()),
        }
    }

    /// The posterior of each term of a kernel that is a sum, in order. Their means and the model's
    /// mean function add up to the function's mean. A term has no noise.
    pub fn predict_terms(&self, x: impl AsMatrix) -> Result<Vec<Prediction>, GpError> {
        let model = self.model.0.erased();
        let terms =
            Points::new(model.kernel(), self.state.known_inputs(model, 1)?.as_ref())?.terms();
        let term = |index| {
            assemble(model, &self.state.marginals(model, x.as_matrix(), Some(index))?, |_| 0.0)
        };
        (0..terms.len()).map(term).collect()
    }

    /// The prediction of each training row from all the others, in closed form. Under a likelihood
    /// the other rows keep their sites, so it is approximate (Vehtari et al., 2016).
    pub fn leave_one_out(&self) -> Result<Prediction<L::Borrowed<'_>>, GpError> {
        Ok(self.state.leave_one_out(&self.model.0)?.under(self.model.0.components.1.borrowed()))
    }

    /// The gradients of the function's mean and variance, by the input, at each row of `x`.
    pub fn input_gradients(&self, x: impl AsMatrix) -> Result<InputGradients, GpError> {
        self.state.input_gradients(&self.model.0, x.as_matrix())
    }
}

impl State {
    fn marginals(
        &self,
        model: &Model<'_>,
        x: MatRef<'_, f64>,
        term: Option<usize>,
    ) -> Result<Vec<Marginals>, GpError> {
        let queries = self.queries(model, x)?;
        self.solved(model)?.parts.iter().map(|part| part.marginals(queries, term)).collect()
    }

    /// Of the function, and of the function plus any Gaussian noise.
    pub fn predict(&self, model: &Model<'_>, x: MatRef<'_, f64>) -> Result<Prediction, GpError> {
        let noise = model.observation.noise.std().powi(2);
        assemble(model, &self.marginals(model, x, None)?, |_| noise)?.shifted(model, x)
    }

    /// The function's means, target after target.
    pub(super) fn latent_means(
        &self,
        model: &Model<'_>,
        x: MatRef<'_, f64>,
    ) -> Result<Vec<f64>, GpError> {
        let queries = self.queries(model, x)?;
        let of_part = |part: &dyn crate::inference::Conditioned| {
            Ok(Marginals { means: part.means(queries)?, variances: Vec::new() })
        };
        let parts = self
            .solved(model)?
            .parts
            .iter()
            .map(|part| of_part(&**part))
            .collect::<Result<Vec<_>, GpError>>()?;
        Ok(assemble(model, &parts, |_| 0.0)?.shifted(model, x)?.mean)
    }

    fn leave_one_out(&self, model: &Model<'_>) -> Result<Prediction, GpError> {
        self.require_rows()?;
        let solved = self.solved(model)?;
        let common = model.common(self.data.x.as_ref(), self.report.jitter, &UNWATCHED);
        let parts = solved
            .parts
            .iter()
            .enumerate()
            .map(|(index, part)| part.leave_one_out(solved.regression.problem(common, index)));
        let noise = |row: usize| solved.regression.noise[(row, 0)];
        assemble(model, &parts.collect::<Result<Vec<_>, _>>()?, noise)?.shifted(model, common.x)
    }

    fn input_gradients(
        &self,
        model: &Model<'_>,
        x: MatRef<'_, f64>,
    ) -> Result<InputGradients, GpError> {
        let queries = self.queries(model, x)?;
        let mut means = Vec::new();
        let mut variances = Vec::new();
        for part in &self.solved(model)?.parts {
            let mut slopes = part.slopes(queries)?;
            let of_variance = slopes.pop().expect("the variance's slopes come last");
            for of_mean in slopes {
                let target = means.len();
                let scale = model.observation.scale(target);
                let slope = |i: usize, k: usize| {
                    scale * of_mean[(i, k)] + model.observation.mean.slope(target, k)
                };
                means.push(Mat::from_fn(x.nrows(), x.ncols(), slope));
                variances.push(scale * scale * &of_variance);
            }
        }
        let [mean, variance] = [means, variances].map(|parts| stacked(parts.iter(), x.ncols()));
        KernelError::check_finite("the mean's gradient", mean.as_ref())?;
        KernelError::check_finite("the variance's gradient", variance.as_ref())?;
        Ok(InputGradients { mean, variance })
    }
}

/// Takes the parts' marginals to each target's units, without the mean function.
fn assemble(
    model: &Model<'_>,
    parts: &[Marginals],
    noise: impl Fn(usize) -> f64,
) -> Result<Prediction, GpError> {
    let count = parts.iter().map(|part| part.means.nrows() * part.means.ncols()).sum();
    let [mut mean, mut latent_variance, mut variance] = [(); 3].map(|()| Vec::with_capacity(count));
    let columns =
        parts.iter().flat_map(|part| part.means.col_iter().map(|means| (means, &part.variances)));
    for (target, (means, variances)) in columns.enumerate() {
        let scale = model.observation.scale(target);
        mean.extend(means.iter().map(|mean| scale * mean));
        latent_variance.extend(variances.iter().map(|latent| scale * scale * latent));
        variance.extend(
            variances.iter().enumerate().map(|(i, latent)| scale * scale * (latent + noise(i))),
        );
    }
    KernelError::check_finite("the predicted variance", variance.as_matrix())?;
    let functions = model.observation.targets();
    Ok(Prediction {
        latent_mean: mean.clone(),
        mean,
        latent_variance,
        variance,
        functions,
        observed: GaussianNoise,
    })
}

impl Prediction {
    /// Adds the mean function at `x`.
    pub(super) fn shifted(
        mut self,
        model: &Model<'_>,
        x: MatRef<'_, f64>,
    ) -> Result<Self, GpError> {
        let mut means =
            MatMut::from_column_major_slice_mut(&mut self.mean, x.nrows(), self.functions);
        model.observation.mean.add_to(x, 1.0, means.as_mut());
        KernelError::check_finite("the predicted mean", means.as_ref())?;
        self.latent_mean.copy_from_slice(&self.mean);
        Ok(self)
    }
}
