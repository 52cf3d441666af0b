use std::time::Duration;

use gp_kernels::{Kernel, Matern52, Param};

use crate::any::AnyKernel;
use crate::data::AsMatrix;
use crate::error::GpError;
use crate::inference::Solver;
use crate::likelihood::Likelihood;
use crate::model::{GaussianNoise, Gp, Observed};
use crate::observation::{Mean, Noise, TargetTransform};
use crate::posterior::Scores;
use crate::validation::Folds;

/// A model whose parts are chosen from the training rows. Made by [`Gp::automatic`].
///
/// It chooses the kernel's smoothness, a second scale, a trend, seasons, additive parts, isotropy, the mean, a transform,
/// noise that varies and heavy tails, and it sets gross outliers aside. Whatever you set is kept.
///
/// ```
/// use gp_models::prelude::*;
///
/// let month: Vec<f64> = (0..96).map(f64::from).collect();
/// let sales = |t: f64| 50.0 + 0.4 * t + 6.0 * (t * std::f64::consts::TAU / 12.0).sin();
/// let y: Vec<f64> = month.iter().map(|&t| sales(t) + (t * t * t).sin()).collect();
///
/// let fit = Gp::automatic().fit(&month, &y)?;
/// fit.findings().iter().for_each(|finding| println!("{finding}"));
/// assert!((fit.predict([111.0])?.mean[0] - sales(111.0)).abs() < 2.0);
/// # Ok::<(), GpError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Automatic<L = GaussianNoise> {
    /// What the search starts from.
    pub(super) model: Gp<AnyKernel, L>,
    pub(super) open: Open,
    pub(super) sets_outliers_aside: bool,
    pub(super) time_budget: Option<Duration>,
}

/// The parts that the search may change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Open {
    pub kernel: bool,
    pub mean: bool,
    pub noise: bool,
    pub transform: bool,
}

impl Gp<AnyKernel> {
    /// A model that is [chosen from the data](Automatic) when it is fitted.
    pub fn automatic() -> Automatic {
        Automatic {
            model: Gp::new(Matern52::ard().into()),
            open: Open { kernel: true, mean: true, noise: true, transform: true },
            sets_outliers_aside: true,
            time_budget: None,
        }
    }
}

impl Automatic {
    /// Keeps this noise, with normal tails. If it has a given value, no rows are set aside, and no transform is chosen,
    /// since that would change its units.
    #[must_use]
    pub fn with_noise(mut self, noise: impl Into<Noise>) -> Self {
        let noise = noise.into();
        self.open.noise = false;
        self.open.transform &= noise.std.is_left_to_data();
        Self { model: self.model.with_noise(noise), ..self }
    }

    /// Keeps this transform of the targets, or none.
    #[must_use]
    pub fn with_transform(mut self, transform: impl Into<Option<TargetTransform>>) -> Self {
        self.open.transform = false;
        self.model.0.observation.transform = transform.into();
        self
    }

    /// Sets no rows aside as outliers.
    #[must_use]
    pub fn with_every_row(self) -> Self {
        Self { sets_outliers_aside: false, ..self }
    }

    /// Puts a likelihood in place of the noise. Only the kernel is then chosen, from rough values of the latent function.
    /// For classes it stays the default one.
    pub fn with_likelihood<L: Likelihood>(self, likelihood: L) -> Automatic<L> {
        Automatic {
            model: self.model.with_likelihood(likelihood),
            open: Open { kernel: self.open.kernel, mean: false, noise: false, transform: false },
            sets_outliers_aside: false,
            time_budget: self.time_budget,
        }
    }
}

impl<L: Observed + Clone> Automatic<L> {
    /// Keeps this kernel, whose parameters are trained as usual.
    #[must_use]
    pub fn with_kernel(mut self, kernel: impl Into<AnyKernel>) -> Self {
        self.open.kernel = false;
        self.model.0.components.0 = kernel.into();
        self.model.0.observation.is_long = self.model.kernel().reads_outputs();
        self
    }

    /// Keeps this mean function. If it is zero or has a given value, no transform is chosen, since that would change
    /// its units.
    #[must_use]
    pub fn with_mean(mut self, mean: Mean) -> Self {
        let has_no_unit = |slope: &Param| slope.is_fixed() && slope.value() == 0.0;
        self.open.mean = false;
        self.open.transform &= mean.level.first().is_some_and(Param::is_left_to_data)
            && mean.slope.iter().all(|slope| slope.is_left_to_data() || has_no_unit(slope));
        Self { model: self.model.with_mean(mean), ..self }
    }

    /// As [`Gp::with_solver`]. Only models that this solver can serve are tried.
    #[must_use]
    pub fn with_solver(self, solver: Solver) -> Self {
        Self { model: self.model.with_solver(solver), ..self }
    }

    /// As [`Gp::with_memory_budget`].
    #[must_use]
    pub fn with_memory_budget(self, bytes: u64) -> Self {
        Self { model: self.model.with_memory_budget(bytes), ..self }
    }

    /// As [`Gp::with_seed`].
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { model: self.model.with_seed(seed), ..self }
    }

    /// Tries no further model once the search has taken this long. The default model is always trained, and so is the
    /// one that is chosen. By default there is no limit, and so the result does not depend on the machine's speed.
    #[must_use]
    pub fn with_time_budget(self, budget: Duration) -> Self {
        Self { time_budget: Some(budget), ..self }
    }

    /// As [`Gp::cross_validate`]. Each fold chooses its own model.
    pub fn cross_validate(
        &self,
        x: impl AsMatrix,
        y: impl AsMatrix,
        folds: Folds,
    ) -> Result<Scores, GpError> {
        let fit = |model, x, y| Self { model, ..self.clone() }.fit(x, y);
        self.for_targets(y.as_matrix().ncols()).validated(x.as_matrix(), y.as_matrix(), folds, fit)
    }
}
