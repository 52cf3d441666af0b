//! The Gaussian log-density without a factorisation.

mod iterative;
mod lanczos;
mod weights;

use faer::Mat;
pub use iterative::Iterative;
pub use lanczos::LanczosDensity;
pub use weights::WeightsEstimate;

use crate::LinalgError;

/// An estimate of Σ ln N(yₖ; 0, A) over the columns of y.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LogDensity {
    /// The estimate.
    pub value: f64,
    /// Its standard error, from the scatter of the probes.
    pub standard_error: f64,
    /// α = A⁻¹y, which is minus the derivative by y.
    pub solution: Mat<f64>,
    /// The iterations of conjugate gradients.
    pub iterations: usize,
    /// The largest true relative residual of any solve.
    pub residual: f64,
    /// The steps of the log-determinant's quadrature.
    pub steps: usize,
}

/// The log-density of t columns of length n, from Σ yᵀK⁻¹y and ln det K.
#[doc(hidden)]
pub fn gaussian(
    (n, t): (usize, usize),
    quadratic: f64,
    log_determinant: f64,
) -> Result<f64, LinalgError> {
    let per_column = log_determinant + n as f64 * std::f64::consts::TAU.ln();
    crate::error::finite("the log-density", -0.5 * (quadratic + t as f64 * per_column))
}
