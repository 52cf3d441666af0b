use gp_kernels::{Matern52, Parameters, Sum, mean_and_spread};
use gp_nn::{Activation, Init, Mlp};

use super::Deep;
use crate::data::Data;
use crate::error::require;
use crate::training::{Depth, Stages, check_weights};
use crate::{AnyKernel, AsMatrix, Gp, GpError, Posterior, Report, Training};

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
}

impl Default for DeepRecipe {
    fn default() -> Self {
        let matern = || AnyKernel::from(Matern52::ard());
        Self {
            plain: Gp::new(matern()),
            hidden: None,
            features: 4,
            activation: Activation::Gelu,
            residual: true,
            spectral_bound: None,
            base: matern(),
            adds_plain: true,
            may_fall_back: true,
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
        let data = Data::new(x.as_matrix(), y.as_matrix(), self.plain.noise.known())?;
        self.plain.erased().method(data.rows())?;
        let mut stages = Stages::new(training);
        let distinct = self.plain.erased().distinct_rows(&data);
        let rows = distinct.as_ref().unwrap_or(&data);
        let (model, report) = self.train(rows, &mut stages)?;
        let copies = data.rows() - rows.rows();
        stages.condition(model, data, Report { copies, ..report })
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
        check_weights(&self.plain, weights.sum())?;
        let mut network =
            Mlp::with_init(&widths, self.activation, Init::He, &mut self.plain.erased().rng(0))?;
        network.bound_spectral_norms(self.spectral_bound.unwrap_or(TIGHTEST_BOUND));
        Ok(if self.residual { network.with_residuals() } else { network })
    }

    fn train(
        &self,
        data: &Data,
        stages: &mut Stages<'_>,
    ) -> Result<(Gp<AnyKernel>, Report), GpError> {
        require(
            self.spectral_bound.is_none_or(|bound| bound > 0.0),
            "the spectral bound must be positive",
        )?;
        let mut scratch = self.network(data.rows(), data.x.ncols())?;
        let kernel = AnyKernel::from(Deep::new(scratch.clone(), self.base.clone()));
        let mut deep = Gp { kernel, ..self.plain.clone() }.started(data, 0)?;
        let Some(rows) = stages.network.hold_out(&deep, data)? else {
            return stages.search(&self.plain, data, Depth::Full);
        };
        let (_, spread) = mean_and_spread(data.y.col(0));
        // The network's weights lead the free vector.
        let report = stages.train_network(&mut deep, &rows, &mut |free, error| {
            let automatic = error.map_or(0.0, |error| spread / error).max(TIGHTEST_BOUND);
            let weights = &mut free[..scratch.parameters().len()];
            scratch.parameters_mut().copy_from_slice(weights);
            scratch.bound_spectral_norms(self.spectral_bound.unwrap_or(automatic));
            weights.copy_from_slice(scratch.parameters());
        })?;
        if stages.is_interrupted() || !(self.adds_plain || self.may_fall_back) {
            return stages.calibrate(&mut deep, &rows).map(|()| (deep, report));
        }

        let (mut plain, plain_report) = stages.search(&self.plain, data, Depth::Blocks)?;
        if stages.is_interrupted() {
            return Ok((deep, report));
        }
        if self.adds_plain {
            deep.kernel = Sum(vec![deep.kernel, plain.kernel.clone()]).into();
        }
        stages.calibrate(&mut deep, &rows)?;
        // The held-out rows chose the state and the balance, so they flatter the deep kernel by
        // about half a nat a parameter. Beyond that, it must win by about a standard error.
        let margin = 0.5 * (plain.parameter_count() + self.features) as f64
            + 0.5 * (rows.count() as f64).sqrt();
        if self.may_fall_back
            && !stages.is_interrupted()
            && rows.loss(&deep)? + margin > rows.loss(&plain)?
        {
            return stages
                .finish_search(&mut plain, data, plain_report)
                .map(|report| (plain, report));
        }
        Ok((deep, report))
    }
}
