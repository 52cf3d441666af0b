//! Any likelihood on any solver.
//!
//! The best Gaussian approximation q of the posterior is the prior times a Gaussian *site* for each
//! row and latent function (Opper and Archambeau, 2009). A site is a pseudo-target ỹ with a
//! precision λ, so q is the posterior of a Gaussian regression, which any solver can do. With Z
//! the marginal likelihood of that regression, the evidence lower bound is
//!
//!   ln Z + Σ E_q[ln p(y | f)] − Σ E_q[ln N(ỹ; f, 1/λ)].
//!
//! A natural-gradient step (Khan and Lin, 2017) gives each site the slope g and the curvature of
//! E_q[ln p(y | f)] at its row's marginal N(μ, v): λ = −2 ∂/∂v and ỹ = μ + g/λ. At the fixed point,
//! the bound's gradient by the kernel and the mean is that of ln Z (Adam et al., 2021).

mod converge;
mod means;

pub(crate) use converge::Approximation;
use faer::{Mat, MatRef, unzip, zip};
use gp_kernels::mean_and_spread;

use crate::data::Data;
use crate::inference::Regression;
use crate::likelihood::{Expectations, Likelihood};

/// About how many regressions one value of the bound takes, during training.
pub(crate) const TYPICAL_ITERATIONS: usize = 4;

/// A solver needs finite, positive noise, but a row can be uninformative, and an outlier's curvature
/// is negative. Such a site gets this share of the precision of its marginal, which is so little
/// that thousands together change nothing.
const LEAST_SHARE: f64 = 1e-7;

/// Guesses are taken to be good to this share of their standard deviation.
const GUESS_ERROR: f64 = 0.1;

/// Each matrix has a row for each row, and a column for each latent function.
#[derive(Clone, Debug)]
pub(crate) struct Sites {
    pub targets: Mat<f64>,
    pub precisions: Mat<f64>,
}

impl Sites {
    /// The first step from the guesses, as iteratively reweighted least squares starts. From the
    /// prior, a step toward a large count would overshoot wildly.
    pub fn guessed(likelihood: &dyn Likelihood, data: &Data) -> Self {
        let means = data.guesses.as_ref();
        let std = means.col_iter().map(|column| mean_and_spread(column).1).fold(0.0, f64::max);
        let std = [std, means.norm_max(), 1.0].into_iter().find(|size| *size > 0.0).unwrap_or(1.0);
        let variances = Mat::full(means.nrows(), means.ncols(), (GUESS_ERROR * std).powi(2));
        let expectations =
            Expectations::new(likelihood, data.y.as_ref(), means, variances.as_ref(), 1.0);
        Self {
            targets: means.to_owned(),
            precisions: precisions(&expectations, variances.as_ref()),
        }
    }

    /// These sites for the first rows, and those of `all` for the rest.
    pub fn extended(&self, mut all: Self) -> Self {
        let rows = self.targets.nrows();
        all.targets.subrows_mut(0, rows).copy_from(&self.targets);
        all.precisions.subrows_mut(0, rows).copy_from(&self.precisions);
        all
    }

    /// The Gaussian regression that they stand for, under these prior means.
    pub fn regression(&self, prior_means: MatRef<'_, f64>) -> Regression {
        Regression {
            residuals: &self.targets - prior_means,
            noise: self.precisions.map(|precision| precision.recip()),
        }
    }
}

/// The precisions that have the curvature of `expectations`, which were taken at these variances.
fn precisions(expectations: &Expectations, variances: MatRef<'_, f64>) -> Mat<f64> {
    zip!(&expectations.by_variances, variances)
        .map(|unzip!(slope, variance)| f64::max(-2.0 * slope, LEAST_SHARE / variance))
}
