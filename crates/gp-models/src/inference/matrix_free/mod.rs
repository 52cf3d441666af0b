//! What the solvers that never store the covariance have in common.

mod covariance;
mod posterior;

pub(super) use covariance::{Covariance, Gram, infallibly};
use gp_kernels::Points;
use gp_linalg::{LogDensity, rounding_level};
pub(super) use posterior::MatrixFree;

use super::{Estimate, Problem};

/// What the noise lacks to keep the covariance positive definite, as it is computed. An iteration
/// cannot find that out by failing early, as a factorisation does.
pub(super) fn rounding_jitter(points: &Points, problem: Problem<'_>) -> f64 {
    (rounding_level(&points.diagonal()) - (least(problem.noise) + problem.jitter.given)).max(0.0)
}

fn least(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::INFINITY, f64::min)
}

pub(super) fn estimate(density: &LogDensity, jitter: f64) -> Estimate {
    let &LogDensity { value, standard_error, iterations, residual, .. } = density;
    Estimate { value, standard_error, iterations, residual, jitter, ..Estimate::default() }
}
