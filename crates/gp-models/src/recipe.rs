use gp_kernels::{Kernel, Matern52, Parameters, Sum, mean_and_spread};
use gp_nn::{Activation, Init, Mlp};

use crate::any::AnyKernel;
use crate::data::{AsMatrix, Data, random_stream};
use crate::deep::{Deep, check_weights};
use crate::error::{GpError, require};
use crate::fit::{Training, fit_distinct_rows};
use crate::model::{GaussianNoise, Gp, Spec};
use crate::posterior::{Posterior, Report};

/// Under a tighter spectral bound, a network could not bend even noisy data enough.
const TIGHTEST_BOUND: f64 = 3.0;

/// A deep kernel in one line, with defaults that suit a table of any size.
///
/// It trains a network on batches and stops it on held-out rows. It then adds a plain kernel on the
/// raw inputs, which knows when a point is far from the data, and lets the held-out rows set the
/// balance of the two and the noise. Last, it conditions on all the rows. If the network does not
/// clearly help on the held-out rows, the result is the plain model.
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
pub struct DeepRecipe {
    /// The plain model. Its kernel goes on the raw inputs, and its mean, noise, solver and seed
    /// serve the whole. Default: Matérn-5/2 with a lengthscale for each column.
    pub plain: Gp<AnyKernel>,
    /// The columns that the network sees. Default: all.
    pub columns: Option<Vec<usize>>,
    /// The hidden layers' widths. By default 64 and 64 up to 2,000 rows, and 256, 256 and 64 past
    /// that.
    pub hidden: Option<Vec<usize>>,
    /// How many features the network gives. Default: 4.
    pub features: usize,
    /// Default: GELU.
    pub activation: Activation,
    /// Whether hidden layers of equal width are residual. Default: true.
    pub residual: bool,
    /// The most that a layer may stretch any direction; infinity for no bound. By default it is the
    /// target's standard deviation over the held-out error, and at least 3: noisy data gets smooth
    /// features, and precise data may have sharp ones.
    pub spectral_bound: Option<f64>,
    /// The kernel on the features. Default: Matérn-5/2 with a lengthscale for each.
    pub base: AnyKernel,
    /// Whether the plain kernel is added to the deep one. Default: true.
    pub adds_plain: bool,
    /// Whether the plain model is returned where the network does not help. Default: true.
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
    /// Trains, and conditions on the data.
    pub fn fit(&self, x: impl AsMatrix, y: impl AsMatrix) -> Result<Posterior<AnyKernel>, GpError> {
        self.fit_with(x, y, Training::default())
    }

    /// [`Self::fit`], with a progress callback, a checkpoint or other settings for the network's
    /// training.
    pub fn fit_with(
        &self,
        x: impl AsMatrix,
        y: impl AsMatrix,
        training: Training<'_>,
    ) -> Result<Posterior<AnyKernel>, GpError> {
        let requirement =
            "the recipe has its own optimiser; set it up with `Training::with_network`";
        require(training.minimiser.is_none(), requirement)?;
        let (plain, data) = self.plain.0.observe(x.as_matrix(), y.as_matrix())?;
        plain.erased().profile(&data)?;
        fit_distinct_rows(&plain, data, training, |rows, training| self.train(rows, training))
    }

    /// The untrained network for data of this size.
    pub fn network(&self, rows: usize, columns: usize) -> Result<Mlp, GpError> {
        let hidden = self.hidden.clone().unwrap_or(if rows <= 2000 {
            vec![64, 64]
        } else {
            vec![256, 256, 64]
        });
        let widths = [&[columns], &hidden[..], &[self.features]].concat();
        let weights =
            widths.array_windows().map(|&[inputs, outputs]| inputs as f64 * outputs as f64);
        check_weights(&self.plain.0, weights.sum())?;
        let mut network = Mlp::with_init(
            &widths,
            self.activation,
            Init::He,
            &mut random_stream(self.plain.0.seed, 0),
        )?;
        network.bound_spectral_norms(self.spectral_bound.unwrap_or(TIGHTEST_BOUND));
        Ok(if self.residual { network.with_residuals() } else { network })
    }

    fn train(
        &self,
        data: &Data,
        training: &mut Training<'_>,
    ) -> Result<(Spec<(AnyKernel, GaussianNoise)>, Report), GpError> {
        require(
            self.spectral_bound.is_none_or(|bound| bound > 0.0),
            "the spectral bound must be positive",
        )?;
        let settings = training.network.unwrap_or_default();
        let run = &mut training.run;
        let mut scratch =
            self.network(data.rows(), self.columns.as_ref().map_or(data.x.ncols(), Vec::len))?;
        let mut deep = self.plain.0.clone();
        deep.components.0 = Deep::new(scratch.clone(), self.base.clone()).into();
        if let Some(columns) = &self.columns {
            deep.components.0 = deep.components.0.on(columns.clone()).into();
        }
        let mut deep = deep.started(data, 0)?;
        let Some(rows) = settings.hold_out(&deep, data)? else {
            return run.search(&self.plain.0, data);
        };
        let (_, std) = mean_and_spread(data.y.col(0));
        // The network's weights lead the free vector.
        let mut bound_weights = |free: &mut [f64], error: Option<f64>| {
            let automatic = error.map_or(0.0, |error| std / error).max(TIGHTEST_BOUND);
            let weights = &mut free[..scratch.parameters().len()];
            scratch.parameters_mut().copy_from_slice(weights);
            scratch.bound_spectral_norms(self.spectral_bound.unwrap_or(automatic));
            weights.copy_from_slice(scratch.parameters());
        };
        let report = settings.train(
            &mut deep,
            &rows,
            training.checkpoint.take(),
            &mut bound_weights,
            run,
        )?;
        if run.interrupted || !(self.adds_plain || self.may_fall_back) {
            return settings.calibrate(&mut deep, &rows, run).map(|()| (deep, report));
        }

        let (mut plain, plain_report) = run.search_without_corrections(&self.plain.0, data)?;
        if self.adds_plain && !run.interrupted {
            deep.components.0 = Sum(vec![deep.components.0, plain.components.0.clone()]).into();
        }
        settings.calibrate(&mut deep, &rows, run)?;
        // The held-out rows chose the state and the balance, so they flatter the deep kernel by
        // about half a nat a parameter. Beyond that, it must win by about a standard error.
        let margin = 0.5 * (plain.parameter_count() + self.features) as f64
            + 0.5 * (rows.count() as f64).sqrt();
        if self.may_fall_back
            && !run.interrupted
            && rows.loss(&deep)? + margin > rows.loss(&plain)?
        {
            return run.finish_search(&mut plain, data, plain_report).map(|report| (plain, report));
        }
        Ok((deep, report))
    }
}
