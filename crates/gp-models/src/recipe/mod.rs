//! The default deep kernel.

mod start;

use gp_kernels::{Kernel, Matern52, Sum, mean_and_spread};
use gp_nn::{Activation, Mlp};

use crate::any::AnyKernel;
use crate::data::{AsMatrix, Data};
use crate::deep::{NetworkTraining, Networks, as_regression};
use crate::error::{GpError, require};
use crate::fit::{Training, conclude, conclude_ensemble, fit_distinct_rows, search};
use crate::likelihood::Likelihood;
use crate::model::{GaussianNoise, Gp, Observed, Spec};
use crate::posterior::Posterior;
use crate::training::policy;

/// Networks with less weight than this are dropped, and so is a plain model that is costly to keep.
const NEGLIGIBLE_WEIGHT: f64 = 0.05;

/// A deep kernel in one line, with defaults that suit a table of any size and any likelihood.
///
/// It trains up to five networks, each without a fold of the rows, and stops them on those rows. It adds
/// a plain kernel on the raw inputs to each, which knows when a point is far from the data. The result is
/// an average of the networks and the plain model, weighted by how well they predict the held-out rows.
/// If the networks do not help there, it is the plain model alone.
///
/// ```
/// use gp_models::prelude::*;
///
/// let x: Vec<f64> = (0..300).map(|i| f64::from(i) / 300.0).collect();
/// let y: Vec<f64> = x.iter().map(|x| f64::from(*x > 0.5) + 0.01 * (1e4 * x * x).sin()).collect();
/// let fit = DeepRecipe::default().fit(&x, &y)?;
/// assert!((fit.predict([0.52])?.mean[0] - 1.0).abs() < 0.05);
/// # Ok::<(), GpError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct DeepRecipe<L = GaussianNoise> {
    /// The plain model. Its kernel goes on the raw inputs, and its mean, noise or likelihood, solver and seed
    /// serve the whole. Default: Matérn-5/2 with a lengthscale for each column.
    pub plain: Gp<AnyKernel, L>,
    /// The columns that the network sees. Default: all.
    pub columns: Option<Vec<usize>>,
    /// The hidden layers' widths. Up to 2,000 rows the default is 64 and 64, or 128 and 128 for over
    /// 32 columns. Past that it is 256, 256 and 64.
    pub hidden: Option<Vec<usize>>,
    /// How many features a network gives. Default: 4. Softmax adds one for each class after the first.
    pub features: usize,
    /// Default: GELU.
    pub activation: Activation,
    /// Whether hidden layers of equal width are residual. Default: true.
    pub residual: bool,
    /// The most that a layer may stretch any direction; infinity for no bound. By default it is the
    /// target's standard deviation over the held-out error, and at least 3, or more where rows lie
    /// densely: noisy data gets smooth features, and precise data may have sharp ones.
    pub spectral_bound: Option<f64>,
    /// The kernel on the features. Default: Matérn-5/2 with a lengthscale for each.
    pub base: AnyKernel,
    /// Whether the plain kernel is added to the deep one. Default: true.
    pub adds_plain: bool,
    /// Whether the plain model has a share in the average, and all of it where networks do not help.
    /// Default: true.
    pub may_fall_back: bool,
    #[doc(hidden)]
    pub non_exhaustive: (),
}

impl Default for DeepRecipe {
    fn default() -> Self {
        let matern = || AnyKernel::from(Matern52::ard());
        Self {
            plain: Gp::new(matern()),
            columns: None,
            hidden: None,
            features: 4,
            activation: Activation::Gelu,
            residual: true,
            spectral_bound: None,
            base: matern(),
            adds_plain: true,
            may_fall_back: true,
            non_exhaustive: (),
        }
    }
}

impl DeepRecipe {
    /// The same recipe for classes, counts or other targets.
    ///
    /// ```
    /// use gp_models::prelude::*;
    ///
    /// let x: Vec<f64> = (0..60).map(f64::from).collect();
    /// let y: Vec<f64> = x.iter().map(|x| f64::from(*x > 30.0)).collect();
    /// let fit = DeepRecipe::default().with_likelihood(Bernoulli).fit(&x, &y)?;
    /// assert_eq!(fit.predict([10.0, 50.0])?.classes()?, [0, 1]);
    /// # Ok::<(), GpError>(())
    /// ```
    pub fn with_likelihood<L: Likelihood>(self, likelihood: L) -> DeepRecipe<L> {
        DeepRecipe {
            plain: self.plain.with_likelihood(likelihood),
            columns: self.columns,
            hidden: self.hidden,
            features: self.features,
            activation: self.activation,
            residual: self.residual,
            spectral_bound: self.spectral_bound,
            base: self.base,
            adds_plain: self.adds_plain,
            may_fall_back: self.may_fall_back,
            non_exhaustive: (),
        }
    }
}

impl<L: Observed + Clone> DeepRecipe<L> {
    /// Trains, and conditions on the data.
    pub fn fit(
        &self,
        x: impl AsMatrix,
        y: impl AsMatrix,
    ) -> Result<Posterior<AnyKernel, L>, GpError> {
        self.fit_with(x, y, Training::default())
    }

    /// [`Self::fit`], with a progress callback, a checkpoint or other settings for the network's
    /// training.
    pub fn fit_with(
        &self,
        x: impl AsMatrix,
        y: impl AsMatrix,
        mut training: Training<'_>,
    ) -> Result<Posterior<AnyKernel, L>, GpError> {
        let requirement =
            "the recipe has its own optimiser; set it up with `Training::with_network`";
        require(training.minimiser.is_none(), requirement)?;
        require(
            self.spectral_bound.is_none_or(|bound| bound > 0.0),
            "the spectral bound must be positive",
        )?;
        let is_read =
            |column: &usize| self.columns.as_ref().is_none_or(|read| read.contains(column));
        require(
            !self.plain.kernel().longitudes().iter().any(is_read),
            "a network cannot read a longitude, since it would tell 180 from −180; use `sphere` without a network",
        )?;
        let (mut plain, data) = self.plain.0.observe(x.as_matrix(), y.as_matrix())?;
        plain.integrates_mean = !training.run.is_plain;
        require(
            !plain.erased().task(&data).on_batches,
            "the recipe does not train on batches of inducing values; do without `with_training`",
        )?;
        plain.erased().profile(&data)?;
        fit_distinct_rows(&plain, data, |rows| self.fit_rows(&plain, rows, &mut training))
    }

    fn fit_rows(
        &self,
        unstarted: &Spec<(AnyKernel, L)>,
        data: Data,
        training: &mut Training<'_>,
    ) -> Result<Posterior<AnyKernel, L>, GpError> {
        let Some(mut networks) = self.train_networks(unstarted, &data, training)? else {
            return search(unstarted, data, &mut training.run);
        };
        let run = &mut training.run;
        if run.interrupted || !(self.adds_plain || self.may_fall_back) {
            let ensemble = networks.calibrate(&unstarted.started(&data, 0)?, &data, run)?;
            return conclude_ensemble(ensemble, &data, run);
        }
        let (mut plain, plain_report) = run.search_without_corrections(unstarted, &data)?;
        let plain_sites = run.sites.take();
        for network in networks.models.iter_mut().filter(|_| self.adds_plain) {
            let terms = vec![network.components.0.clone(), plain.components.0.clone()];
            network.components.0 = Sum(terms).into();
        }
        let ensemble = networks.calibrate(&plain, &data, run)?;
        let weight = if self.may_fall_back { ensemble.weight_beside(&plain, run)? } else { 1.0 };
        let is_cheap = policy::is_direct(&plain, plain.erased().profile(&data)?);
        if weight == 1.0 || 1.0 - weight < NEGLIGIBLE_WEIGHT && !is_cheap {
            return conclude_ensemble(ensemble, &data, run);
        }

        run.sites = plain_sites;
        // The last stage of its search gains little, and is the costliest.
        let report = if weight < 0.5 {
            run.finish_search(&mut plain, &data, plain_report)?
        } else {
            plain_report
        };
        let plain = conclude(plain, data.clone(), report, run)?;
        if weight < NEGLIGIBLE_WEIGHT {
            return Ok(plain);
        }
        let mut fit = conclude_ensemble(ensemble, &data, run)?;
        if run.interrupted {
            return Ok(if weight < 0.5 { plain } else { fit });
        }
        fit.mix_with(plain, weight).map(|()| fit)
    }

    /// `None` if there are too few rows to hold any out, or no columns for a network.
    fn train_networks(
        &self,
        plain: &Spec<(AnyKernel, L)>,
        data: &Data,
        training: &mut Training<'_>,
    ) -> Result<Option<Networks<AnyKernel>>, GpError> {
        let x = self.network_inputs(data)?;
        if x.ncols() == 0 {
            return Ok(None);
        }
        let latents = plain.likelihood().map_or(1, Likelihood::latents);
        let shape = self.untrained(data.rows(), x.ncols(), latents, 0)?;
        let weights = shape.parameters().len();
        let settings =
            training.network.unwrap_or(NetworkTraining::for_table(data.rows(), data.x.ncols()));
        let Some(plan) = settings.plan(plain, weights, data, &training.run)? else {
            return Ok(None);
        };
        let (regression, rows) = as_regression(plain, data);
        let start = |index: usize| {
            let kernel = AnyKernel::from(self.starting_kernel(x.as_ref(), latents, index)?);
            let kernel =
                self.columns.clone().map_or(kernel.clone(), |columns| kernel.on(columns).into());
            regression.clone().map_components(|(_, noise)| (kernel, noise)).started(&rows, 0)
        };
        let models = (0..plan.networks).map(start).collect::<Result<Vec<_>, GpError>>()?;

        let least_bound = start::least_bound(x.nrows(), x.ncols());
        let targets = models[0].observation.transformed(rows.x.as_ref(), rows.y.as_ref());
        let (_, std) = mean_and_spread(targets.col(0));
        // The network's weights lead the free vector.
        let bound_weights = |free: &mut [f64], error: Option<f64>| {
            let automatic = error.map_or(0.0, |error| std / error).max(least_bound);
            let mut network: Mlp = shape.clone();
            network.parameters_mut().copy_from_slice(&free[..weights]);
            network.bound_spectral_norms(self.spectral_bound.unwrap_or(automatic));
            free[..weights].copy_from_slice(network.parameters());
        };
        let checkpoint = training.checkpoint.take();
        Networks::train(models, rows, plan, checkpoint, &bound_weights, &mut training.run).map(Some)
    }
}
