//! K_uf as an operator, for solves that need only its products.

use faer::{Accum, Mat, MatMut, MatRef};
use gp_kernels::{KernelError, Points};
use gp_linalg::Threads;

use crate::error::GpError;
use crate::inference::Problem;

pub(super) enum Cross {
    Stored(Mat<f64>),
    /// The encoded rows, from which each product evaluates the kernel again.
    Rows(Points),
}

impl Cross {
    /// It is stored if it `may_store`, and if the system has the memory.
    pub fn new(inducing: &Points, problem: Problem<'_>, may_store: bool) -> Result<Self, GpError> {
        let rows = inducing.others(problem.kernel, problem.x)?;
        let stored = may_store.then(|| inducing.covariance_with(&rows).ok()).flatten();
        Ok(stored.map_or(Self::Rows(rows), Self::Stored))
    }

    /// Writes K_uf v to `out`.
    pub fn times(
        &self,
        inducing: &Points,
        v: MatRef<'_, f64>,
        out: MatMut<'_, f64>,
    ) -> Result<(), KernelError> {
        match self {
            Self::Stored(cross) => {
                Threads::all().multiply(out, Accum::Replace, cross.as_ref(), v, 1.0)
            }
            Self::Rows(rows) => rows.cross_product(inducing, v, out)?,
        }
        Ok(())
    }

    /// Writes K_fu v to `out`.
    pub fn transposed_times(
        &self,
        inducing: &Points,
        v: MatRef<'_, f64>,
        out: MatMut<'_, f64>,
    ) -> Result<(), KernelError> {
        match self {
            Self::Stored(cross) => {
                Threads::all().multiply(out, Accum::Replace, cross.transpose(), v, 1.0)
            }
            Self::Rows(rows) => inducing.cross_product(rows, v, out)?,
        }
        Ok(())
    }
}
