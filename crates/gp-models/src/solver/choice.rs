use std::fmt;

use gp_linalg::{Iterative, Steps};
use serde::{Deserialize, Serialize};

use super::LanczosPlan;
use crate::model::Model;
use crate::{GpError, Objective, Sparse};

pub(crate) const DEFAULT_MEMORY: u64 = 8_000_000_000;

/// Around here an iterative step becomes the faster, on most data.
const MOST_DENSE_ROWS: usize = 10_000;

/// How a model solves with its covariance matrix, and takes its log-determinant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Solver {
    /// Cholesky up to 10,000 rows, if it fits the memory budget, and iterative otherwise.
    #[default]
    Auto,
    /// Exactly, in O(n³) time and O(n²) memory.
    Cholesky,
    /// Matrix-free, by preconditioned conjugate gradients, to a stated tolerance. It takes O(n²)
    /// time and O(n) memory.
    Iterative(Iterative),
    /// Matrix-free, by stochastic Lanczos quadrature with no preconditioner, for small or
    /// well-conditioned problems. The probes are drawn once from the model's seed, and the gradient
    /// is the exact derivative of the estimate. A matrix smaller than the Lanczos vectors is
    /// stored, if it takes little of the memory budget.
    Lanczos {
        /// How many sign probes to average over.
        probes: usize,
        /// How many Lanczos steps to take.
        steps: Steps,
    },
    /// An approximation through m inducing points (Titsias, 2009), in O(n m²) time and with working
    /// memory that does not grow with n. Its objective is a lower bound on the marginal likelihood.
    Sparse(Sparse),
}

impl Solver {
    /// [`Solver::Iterative`] with its default tolerance.
    pub fn iterative() -> Self {
        Self::Iterative(Iterative::default())
    }

    /// [`Solver::Sparse`] with 512 inducing points.
    pub fn sparse() -> Self {
        Self::Sparse(Sparse::default())
    }

    /// [`Solver::Lanczos`] with 64 probes, and as many steps as it needs.
    pub fn lanczos() -> Self {
        Self::Lanczos { probes: 64, steps: Steps::default() }
    }
}

/// The solver that was used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SolverKind {
    /// [`Solver::Cholesky`]
    #[default]
    Cholesky,
    /// [`Solver::Iterative`]
    Iterative,
    /// [`Solver::Lanczos`]
    Lanczos,
    /// [`Solver::Sparse`], or a variational model
    Sparse,
}

impl fmt::Display for SolverKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A solver that has been chosen, and fits in memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Method {
    Cholesky,
    Iterative(Iterative),
    Lanczos(LanczosPlan),
    Sparse,
}

impl Method {
    pub fn kind(self) -> SolverKind {
        match self {
            Self::Cholesky => SolverKind::Cholesky,
            Self::Iterative(_) => SolverKind::Iterative,
            Self::Lanczos(_) => SolverKind::Lanczos,
            Self::Sparse => SolverKind::Sparse,
        }
    }
}

impl Model<'_> {
    pub(crate) fn method(&self, rows: usize) -> Result<Method, GpError> {
        let dense = self
            .check_memory("the Cholesky solver", 2.0 * (rows as f64).powi(2))
            .map(|()| Method::Cholesky);
        let leave_one_out = self.objective == Objective::LeaveOneOut;
        match self.solver {
            Solver::Cholesky => dense,
            Solver::Auto if leave_one_out || (rows <= MOST_DENSE_ROWS && dense.is_ok()) => dense,
            _ if leave_one_out => Err(GpError::NeedsCholesky("the leave-one-out objective")),
            Solver::Auto => Ok(Method::Iterative(Iterative::default())),
            Solver::Sparse(_) => Ok(Method::Sparse),
            Solver::Iterative(settings) => Ok(Method::Iterative(settings)),
            Solver::Lanczos { probes, steps } => {
                LanczosPlan::new(self, rows, probes, steps).map(Method::Lanczos)
            }
        }
    }

    /// Refuses work that would hold more numbers than the budget allows, or the system will give.
    pub(crate) fn check_memory(&self, what: &'static str, numbers: f64) -> Result<(), GpError> {
        let needed = (8.0 * numbers) as u64;
        let budget = self.memory;
        // Reserving touches nothing, and is the one way to hear a refusal without aborting.
        let is_granted = || {
            let reserve = |bytes| {
                std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes).is_ok()
            };
            usize::try_from(needed).is_ok_and(reserve)
        };
        if needed > budget {
            Err(GpError::TooLarge { what, needed, budget })
        } else if needed > 100_000_000 && !is_granted() {
            Err(GpError::OutOfMemory { what, needed })
        } else {
            Ok(())
        }
    }
}
