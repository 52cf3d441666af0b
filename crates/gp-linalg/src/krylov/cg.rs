use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::Batch;
use crate::{LinalgError, Operator};

/// Conjugate gradients for a positive definite operator, on many right-hand sides at once.
///
/// The columns share each product and nothing else: each has its own step sizes, leaves the batch
/// when it is done, and is accepted only on its true residual.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cg {
    /// The relative residual |b − A x| / |b| that every column must reach. Default: 1e-8.
    pub tolerance: f64,
    /// Running past this is an error. Default: 10,000.
    pub max_iterations: usize,
}

impl Default for Cg {
    fn default() -> Self {
        Self { tolerance: 1e-8, max_iterations: 10_000 }
    }
}

/// The result of [`Cg::solve`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Solution {
    /// A⁻¹ b, a column for each right-hand side.
    pub x: Mat<f64>,
    /// The iterations that the slowest column took.
    pub iterations: usize,
    /// The largest true relative residual among the columns.
    pub residual: f64,
    /// bᵀA⁻¹b for each column, as bᵀx + xᵀ(b − A x). Its error is the square of the solution's.
    pub quadratic: Vec<f64>,
}

impl Cg {
    /// Solves A x = b.
    pub fn solve(
        &self,
        operator: &dyn Operator,
        b: MatRef<'_, f64>,
    ) -> Result<Solution, LinalgError> {
        Batch::new(*self, operator, None, b)?.run(&mut |_| Ok(()))
    }

    /// Solves A x = b, given an operator that applies an approximate inverse of A, such as a
    /// [`Preconditioner`](crate::Preconditioner).
    pub fn solve_preconditioned(
        &self,
        operator: &dyn Operator,
        inverse: &dyn Operator,
        b: MatRef<'_, f64>,
    ) -> Result<Solution, LinalgError> {
        Batch::new(*self, operator, Some(inverse), b)?.run(&mut |_| Ok(()))
    }
}
