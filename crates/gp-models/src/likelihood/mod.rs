//! How targets that are not Gaussian depend on the latent function.

mod any;
mod check;
mod classes;
mod continuous;
mod counts;
mod expectations;
mod gamma;
mod negative_binomial;
mod outliers;
mod quadrature;
mod quantile;
mod univariate;

pub use any::AnyLikelihood;
pub use check::check_gradient;
pub use classes::{Bernoulli, Softmax};
pub use continuous::{Gaussian, StudentT};
pub use counts::Poisson;
pub(crate) use expectations::Expectations;
pub use gamma::Gamma;
use gp_kernels::Parameters;
pub use negative_binomial::NegativeBinomial;
pub(crate) use quadrature::log_sum_exp;
pub(crate) use quantile::quantile;
pub use univariate::Univariate;

use crate::data::Data;
use crate::error::GpError;

/// A likelihood may divide by a latent standard deviation, so none is quite zero.
pub(crate) const LEAST_VARIANCE: f64 = 1e-200;

/// Noise starts as this share of the spread of the latent values that the targets suggest.
const STARTING_NOISE: f64 = 0.3;

/// The posterior of the latent functions at one point, each an independent normal.
#[derive(Clone, Copy, Debug)]
pub struct Latent<'a> {
    /// Each one's mean.
    pub mean: &'a [f64],
    /// Each one's variance, which is positive.
    pub variance: &'a [f64],
}

/// Where [`Likelihood::expected_log_density`] writes its derivatives.
#[derive(Debug)]
#[non_exhaustive]
pub struct LatentSlopes<'a> {
    /// By each latent mean; overwritten.
    pub mean: &'a mut [f64],
    /// By each latent variance; overwritten.
    pub variance: &'a mut [f64],
    /// By each of the likelihood's own parameters; added to.
    pub parameters: &'a mut [f64],
}

/// A distribution p(y | f) of a target, given one or more latent functions.
///
/// For one latent function, implement [`Univariate`], which gives this trait by quadrature.
pub trait Likelihood: Parameters + Send + Sync {
    /// Its name in a summary.
    fn name(&self) -> &str;

    /// How many latent functions it has.
    fn latents(&self) -> usize;

    /// Whether the targets are whole numbers.
    fn is_discrete(&self) -> bool;

    /// Whether it expects outliers, which are then left out of the starting values.
    fn is_heavy_tailed(&self) -> bool {
        false
    }

    /// If the targets are class numbers from 0, how many classes there are.
    fn classes(&self) -> Option<usize>;

    /// `Ok` if `y` is a possible target, and otherwise what a target must be.
    fn check(&self, y: f64) -> Result<(), &'static str>;

    /// Gives automatic parameters their start, from targets that have been checked.
    fn start(&mut self, y: &[f64]);

    /// Rough values of latent function `latent` at some rows, from their targets alone.
    fn guess(&self, y: &[f64], latent: usize) -> Vec<f64>;

    /// E[ln p(y | f)], with its derivatives.
    fn expected_log_density(&self, y: f64, f: Latent<'_>, slopes: LatentSlopes<'_>) -> f64;

    /// ln E[p(y | f)], the log predictive density.
    fn log_predictive(&self, y: f64, f: Latent<'_>) -> f64;

    /// Each class's probability, if there are classes.
    fn probabilities(&self, f: Latent<'_>) -> Option<Vec<f64>> {
        Some((0..self.classes()?).map(|class| self.log_predictive(class as f64, f).exp()).collect())
    }

    /// The mean and the variance of a new target, if they are known.
    fn moments(&self, f: Latent<'_>) -> Option<(f64, f64)>;

    /// The probability that a new target is at most `y`, if it is known.
    fn predictive_cdf(&self, y: f64, f: Latent<'_>) -> Option<f64>;

    /// The mean of a target whose one latent value is `f`: a probability, a rate or a level.
    fn response(&self, f: f64) -> Option<f64>;
}

impl std::fmt::Debug for dyn Likelihood + '_ {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

impl dyn Likelihood + '_ {
    /// Checks that `y` is one column of targets that it can have.
    pub(crate) fn check_targets(&self, y: faer::MatRef<'_, f64>) -> Result<(), GpError> {
        gp_kernels::KernelError::check_size("columns of y", 1, y.ncols())?;
        y.col(0).iter().enumerate().try_for_each(|(row, &value)| {
            self.check(value).map_err(|expected| GpError::InvalidTarget { row, value, expected })
        })
    }

    pub(crate) fn is_of_counts(&self) -> bool {
        self.is_discrete() && self.classes().is_none()
    }

    /// The targets that starting values are taken from.
    pub(crate) fn typical_targets(&self, data: &Data) -> Vec<f64> {
        let y = data.y.col_as_slice(0);
        if self.is_heavy_tailed() { outliers::replaced(data.x.as_ref(), y) } else { y.to_vec() }
    }

    /// Rough values of each latent function, a column for each.
    pub(crate) fn guesses(&self, y: &[f64]) -> faer::Mat<f64> {
        let columns: Vec<Vec<f64>> =
            (0..self.latents()).map(|latent| self.guess(y, latent)).collect();
        faer::Mat::from_fn(y.len(), columns.len(), |i, c| columns[c][i])
    }
}
