//! The ways to do a model's linear algebra.

mod covariance;
mod dense;

pub(crate) use covariance::Covariance;
pub(crate) use dense::{fill_covariance, with_jitter};
use gp_linalg::Steps;
use serde::{Deserialize, Serialize};

/// How a model solves with its covariance matrix, and takes its log-determinant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Solver {
    /// Exactly, in O(n³) time and O(n²) memory.
    #[default]
    Cholesky,
    /// Matrix-free, by conjugate gradients and stochastic Lanczos quadrature. The probes are drawn
    /// once from the model's seed, and the gradient is the exact derivative of the estimate.
    Lanczos {
        /// How many sign probes to average over.
        probes: usize,
        /// How many Lanczos steps to take.
        steps: Steps,
    },
}

impl Solver {
    /// [`Solver::Lanczos`] with 64 probes, and as many steps as it needs.
    pub fn lanczos() -> Self {
        Self::Lanczos { probes: 64, steps: Steps::default() }
    }
}

/// The solver that a posterior was conditioned by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SolverKind {
    /// [`Solver::Cholesky`]
    #[default]
    Cholesky,
    /// [`Solver::Lanczos`]
    Lanczos,
}

impl std::fmt::Display for SolverKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
