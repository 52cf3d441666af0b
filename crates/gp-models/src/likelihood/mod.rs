//! How targets that are not Gaussian depend on the latent function.

mod any;
mod binomial;
mod check;
mod classes;
mod continuous;
mod counts;
mod expectations;
mod exposed;
mod gamma;
mod negative_binomial;

mod quadrature;
mod quantile;
mod univariate;

pub use any::AnyLikelihood;
pub use binomial::Binomial;
pub use check::check_gradient;
pub use classes::{Bernoulli, Softmax};
pub use continuous::{Gaussian, StudentT};
pub use counts::Poisson;
pub(crate) use expectations::Expectations;
pub use exposed::Exposed;
use faer::{Mat, MatRef};
pub use gamma::Gamma;
use gp_kernels::{KernelError, Parameters};
pub use negative_binomial::NegativeBinomial;
pub(crate) use quadrature::{HERMITE, log_sum_exp};
pub(crate) use quantile::quantile;
pub use univariate::Univariate;

use crate::data::Data;
use crate::error::{GpError, check_each};
use crate::outliers;

/// A likelihood may divide by a latent standard deviation, so none is quite zero.
pub(crate) const LEAST_VARIANCE: f64 = 1e-200;

/// Noise starts as this share of the spread of the latent values that the targets suggest.
const STARTING_NOISE: f64 = 0.3;

/// The result of [`Likelihood::at_size`].
pub type AtSize<'a> = Result<Box<dyn Likelihood + 'a>, &'static str>;

const NO_SIZES: &str = "left out, since this likelihood takes no size for each row";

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

    /// Whether `y` has a second column with each row's *size*, such as its exposure or its number of trials. The other
    /// methods then describe a row of size 1.
    fn has_sizes(&self) -> bool {
        false
    }

    /// If so, the likelihood of a row of this size, or else what a size must be.
    fn at_size(&self, _size: f64) -> AtSize<'_> {
        Err(NO_SIZES)
    }

    /// If the targets are class numbers from 0, how many classes there are.
    fn classes(&self) -> Option<usize>;

    /// `Ok` if `y` is a possible target, and otherwise what a target must be.
    fn check(&self, y: f64) -> Result<(), &'static str>;

    /// Gives automatic parameters their start, from targets that have been checked.
    fn start(&mut self, y: &[f64]);

    /// After [`Self::start`], tells a heavy-tailed likelihood what share of the targets were taken for outliers.
    fn expect_outliers(&mut self, _share: f64) {}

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
    /// Checks that `y` is one column of targets that it can have, and one of their sizes if it takes any.
    pub(crate) fn check_targets(&self, y: MatRef<'_, f64>) -> Result<(), GpError> {
        if !self.has_sizes() {
            KernelError::check_size("columns of y", 1, y.ncols())?;
            return check_each(y, |value| self.check(value));
        }
        KernelError::check_size("columns of y: the targets, and then their sizes", 2, y.ncols())?;
        self.check_sizes(y.subcols(1, 1))?;
        (0..y.nrows()).try_for_each(|row| {
            let value = y[(row, 0)];
            let outcome = self.for_row(y, row, |own| own.check(value));
            outcome.map_err(|expected| GpError::InvalidTarget { row, value, expected })
        })
    }

    pub(crate) fn check_sizes(&self, sizes: MatRef<'_, f64>) -> Result<(), GpError> {
        sizes.col(0).iter().enumerate().try_for_each(|(row, &value)| {
            self.at_size(value).map(drop).map_err(|expected| GpError::InvalidSize {
                row,
                value,
                expected,
            })
        })
    }

    /// What `job` makes of the likelihood at this size, which has been checked.
    pub(crate) fn for_size<T>(
        &self,
        size: Option<f64>,
        job: impl FnOnce(&dyn Likelihood) -> T,
    ) -> T {
        match size.and_then(|size| self.at_size(size).ok()) {
            Some(sized) => job(&*sized),
            None => job(self),
        }
    }

    /// The same at the size of one row of `y`.
    pub(crate) fn for_row<T>(
        &self,
        y: MatRef<'_, f64>,
        row: usize,
        job: impl FnOnce(&dyn Likelihood) -> T,
    ) -> T {
        self.for_size((y.ncols() > 1).then(|| y[(row, 1)]), job)
    }

    /// Whether the targets are whole numbers with no upper limit.
    pub(crate) fn is_of_counts(&self) -> bool {
        /// More than any number of classes or of trials.
        const VAST: f64 = 1e15;
        self.is_discrete() && self.classes().is_none() && self.check(VAST).is_ok()
    }

    /// The targets that starting values are taken from, with their sizes.
    pub(crate) fn typical_targets(&self, data: &Data) -> Mat<f64> {
        let mut y = data.y.clone();
        if self.is_heavy_tailed()
            && let Ok(replaced) = outliers::replaced(data.x.as_ref(), data.y.col_as_slice(0))
        {
            y.col_as_slice_mut(0).copy_from_slice(&replaced);
        }
        y
    }

    /// Rough values of each latent function, a column for each.
    pub(crate) fn guesses(&self, y: MatRef<'_, f64>) -> Mat<f64> {
        if self.has_sizes() {
            let guess = |i: usize, c| self.for_row(y, i, |own| own.guess(&[y[(i, 0)]], c)[0]);
            return Mat::from_fn(y.nrows(), self.latents(), guess);
        }
        let y: Vec<f64> = y.col(0).iter().copied().collect();
        let columns: Vec<Vec<f64>> =
            (0..self.latents()).map(|latent| self.guess(&y, latent)).collect();
        Mat::from_fn(y.len(), columns.len(), |i, c| columns[c][i])
    }
}
