use faer::{Mat, MatRef};
use gp_kernels::params::{EntryMut, Walk};
use gp_kernels::{Kernel, KernelError, Param, Parameters, mean_and_spread};
use gp_linalg::{Cholesky, Threads};
use serde::{Deserialize, Serialize};

use super::belief::Belief;
use super::bound::{Bound, Parts};
use super::outliers::without_outliers;
use crate::data::Data;
use crate::error::require;
use crate::likelihood::{Gaussian, Likelihood};
use crate::model::Model;
use crate::sparse::{Collapsed, Projector};
use crate::{AsMatrix, Evidence, Gp, GpError, Noise, Solver, Sparse};

/// The most rows that starting values are taken from.
const START_ROWS: usize = 20_000;

/// A Gaussian-process prior with any [`Likelihood`], trained on batches through inducing points.
/// Made by [`Gp::with_likelihood`].
///
/// ```
/// use gp_models::prelude::*;
///
/// let x: Vec<f64> = (0..80).map(f64::from).collect();
/// let y: Vec<f64> = x.iter().map(|x| f64::from((x / 8.0).sin() > 0.0)).collect();
/// let fit = Gp::default().with_likelihood(Bernoulli).fit(&x, &y)?;
/// assert_eq!(fit.predict([12.0, 38.0])?.classes()?, [1, 0]);
/// # Ok::<(), GpError>(())
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VariationalGp<K, L> {
    pub(super) prior: Gp<K>,
    pub(super) likelihood: L,
    pub(super) training: BatchTraining,
    pub(super) belief: Option<Belief>,
}

/// How a [`VariationalGp`] is trained: natural-gradient steps for the variational distribution,
/// and Adam for everything else.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BatchTraining {
    /// Default: 1,024.
    pub batch_size: usize,
    /// By default, enough for 30 passes, from 400 to 4,000, and at least one pass.
    pub steps: Option<usize>,
    /// Adam's peak rate. A network's weights and the inducing points get a twentieth of it.
    /// Default: 0.06.
    pub rate: f64,
}

impl Default for BatchTraining {
    fn default() -> Self {
        Self { batch_size: 1024, steps: None, rate: 0.06 }
    }
}

impl<K: Kernel> Gp<K> {
    /// The same kernel, mean and seed under another likelihood, which takes the place of the noise.
    /// It has up to 256 inducing points, unless the solver is [`Solver::Sparse`].
    pub fn with_likelihood<L: Likelihood>(self, likelihood: L) -> VariationalGp<K, L> {
        VariationalGp { prior: self, likelihood, training: BatchTraining::default(), belief: None }
    }

    /// [`Self::with_likelihood`] for this model's own Gaussian noise, to train it on batches.
    pub fn on_batches(self) -> VariationalGp<K, Gaussian> {
        let std = self.noise.std.clone();
        self.with_likelihood(Gaussian { std })
    }
}

impl<K: Kernel, L: Likelihood> Parameters for VariationalGp<K, L> {
    fn walk<'a>(&'a self, walk: &mut Walk<'a, '_>) {
        self.prior.kernel.walk(walk);
        walk.scope("inducing", |walk| self.prior.inducing.walk(walk));
        walk.scope("mean", |walk| self.prior.mean.walk(walk));
        self.likelihood.walk(walk);
    }

    fn walk_mut<'a>(&'a mut self, visit: &mut dyn FnMut(EntryMut<'a>)) {
        self.prior.kernel.walk_mut(visit);
        self.prior.inducing.walk_mut(visit);
        self.prior.mean.walk_mut(visit);
        self.likelihood.walk_mut(visit);
    }
}

impl<K: Kernel, L: Likelihood> VariationalGp<K, L> {
    /// Sets the batch size, the steps and the rate.
    #[must_use]
    pub fn with_training(self, training: BatchTraining) -> Self {
        Self { training, ..self }
    }

    /// Sets the distribution of the whitened inducing values L⁻¹u: a column of means and a
    /// covariance for each latent function. By default it starts from the data.
    pub fn with_distribution(
        self,
        means: impl AsMatrix,
        covariances: &[Mat<f64>],
    ) -> Result<Self, GpError> {
        let precisions = covariances
            .iter()
            .map(|covariance| Ok(Cholesky::new(covariance.clone())?.inverse()))
            .collect::<Result<_, GpError>>()?;
        Ok(Self { belief: Some(Belief::new(means.as_matrix().to_owned(), precisions)?), ..self })
    }

    /// The kernel, the mean and the inducing points.
    pub fn prior(&self) -> &Gp<K> {
        &self.prior
    }

    /// The likelihood.
    pub fn likelihood(&self) -> &L {
        &self.likelihood
    }

    pub(super) fn parts(&self) -> Result<Parts<'_>, GpError> {
        let belief = self
            .belief
            .as_ref()
            .ok_or(GpError::Setting("the model has no variational distribution"))?;
        KernelError::check_size(
            "latent functions",
            self.likelihood.latents(),
            belief.means.ncols(),
        )?;
        Ok(Parts { prior: &self.prior, likelihood: &self.likelihood, belief })
    }

    pub(super) fn sparse(&self) -> Sparse {
        if let Solver::Sparse(settings) = self.prior.solver {
            settings
        } else {
            Sparse { inducing: 256, ..Sparse::default() }
        }
    }
}

impl<K: Kernel + Clone, L: Likelihood + Clone> VariationalGp<K, L> {
    /// The evidence lower bound on all the rows, and its gradient by every parameter's value: the
    /// kernel, the inducing points (in units of their columns' spreads), the mean, the likelihood.
    pub fn elbo(&self, x: impl AsMatrix, y: impl AsMatrix) -> Result<Evidence, GpError> {
        let data = self.data(x.as_matrix(), y.as_matrix())?;
        Bound::new(0.0).pass(self.ready(&data)?.parts()?, &data, 1.0, true, None)
    }

    pub(super) fn data(&self, x: MatRef<'_, f64>, y: MatRef<'_, f64>) -> Result<Data, GpError> {
        require(
            self.prior.noise.known().is_none(),
            "noise that is known by row needs the Gaussian model, without `with_likelihood`",
        )?;
        let data = Data::new(x, y, None)?;
        KernelError::check_size("columns of y", 1, y.ncols())?;
        check_targets(&self.likelihood, data.y.col_as_slice(0)).map(|()| data)
    }

    /// A copy whose automatic parameters have the values of one restart.
    pub(super) fn started(&self, data: &Data, attempt: usize) -> Result<Self, GpError> {
        let mut likelihood = self.likelihood.clone();
        let sample = start_rows(&likelihood, data, self.prior.seed);
        // Any row may hold a class that the sample lacks.
        likelihood
            .start(if likelihood.is_heavy_tailed() { &sample } else { data }.y.col_as_slice(0));
        let unit_scales = vec![Param::fixed(1.0); likelihood.latents().saturating_sub(1)];
        let prior = Gp { scale: unit_scales, noise: Noise::fixed(0.0), ..self.prior.clone() };
        let prior = prior.started(&guesses(&likelihood, sample), attempt)?;
        Ok(Self { prior, likelihood, training: self.training, belief: self.belief.clone() })
    }

    /// A started copy, with inducing points and a distribution.
    pub(super) fn ready(&self, data: &Data) -> Result<Self, GpError> {
        let mut model = self.started(data, 0)?;
        if model.belief.is_none() || model.prior.inducing.is_none() {
            model.renew(data, model.sparse())?;
        }
        Ok(model)
    }

    /// Places the inducing points, and starts their distribution from a Gaussian fit to the
    /// guesses. From the prior, a natural-gradient step toward a large count would overshoot wildly.
    pub(super) fn renew(&mut self, data: &Data, settings: Sparse) -> Result<(), GpError> {
        let guesses =
            guesses(&self.likelihood, start_rows(&self.likelihood, data, self.prior.seed));
        let prior: &mut Model<'_> = &mut self.prior;
        prior.place_inducing(&guesses, settings)?;
        let m = prior.inducing_matrix()?.nrows();
        let latents = self.likelihood.latents();
        prior.check_memory(
            "the variational distribution",
            5.0 * latents as f64 * (m * (m + 1024)) as f64,
        )?;

        let spread =
            guesses.y.col_iter().map(|column| mean_and_spread(column).1).fold(0.0, f64::max);
        let noise = Noise::fixed(if spread > 0.0 { 0.5 * spread } else { 1.0 });
        let gaussian = Gp { noise, ..self.prior.clone() };
        let mut projector = Projector::new();
        projector.begin(&gaussian, &mut Projector::training_jitter(&gaussian)?)?;
        let fit = Collapsed::new(&gaussian, &guesses, &mut projector)?;
        let root = projector.root.factor();
        let factor = fit.precision.factor();
        let mut precision = Mat::zeros(m, m);
        Threads::all().add_lower(precision.as_mut(), factor.as_ref(), factor.as_ref(), 1.0);
        self.belief = Some(Belief::new(root.transpose() * &fit.weights, vec![precision; latents])?);
        Ok(())
    }
}

/// The rows that starting values are taken from.
fn start_rows(likelihood: &dyn Likelihood, data: &Data, seed: u64) -> Data {
    let sample = data.sample(START_ROWS, seed);
    if likelihood.is_heavy_tailed() { without_outliers(sample) } else { sample }
}

/// The same rows, with rough latent values in place of their targets.
fn guesses(likelihood: &dyn Likelihood, sample: Data) -> Data {
    let columns: Vec<Vec<f64>> = (0..likelihood.latents())
        .map(|latent| likelihood.guess(sample.y.col_as_slice(0), latent))
        .collect();
    Data { y: Mat::from_fn(sample.rows(), columns.len(), |i, c| columns[c][i]), ..sample }
}

pub(super) fn check_targets(likelihood: &dyn Likelihood, y: &[f64]) -> Result<(), GpError> {
    y.iter().enumerate().try_for_each(|(row, &value)| {
        likelihood.check(value).map_err(|expected| GpError::InvalidTarget { row, value, expected })
    })
}
