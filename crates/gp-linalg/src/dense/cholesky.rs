use dyn_stack::{MemBuffer, MemStack};
use faer::{Mat, MatMut, MatRef, Par};

use super::factor::{
    factor, factor_scratch, log_determinant, solve_lower, solve_parallelism, solve_upper,
};
use super::objective::whiten_and_score;
use crate::LinalgError;
use crate::error::check_vectors;

/// The factorisation K = L Lᵀ of a positive definite matrix.
///
/// ```
/// use gp_linalg::{Cholesky, faer::mat};
///
/// let cholesky = Cholesky::new(mat![[4.0, 2.0], [2.0, 2.0]])?;
/// assert!((cholesky.log_determinant() - 4f64.ln()).abs() < 1e-15);
/// # Ok::<(), gp_linalg::LinalgError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Cholesky {
    factor: Mat<f64>,
}

impl Cholesky {
    /// Factorises `matrix` in its own storage, reading only the lower triangle.
    pub fn new(mut matrix: Mat<f64>) -> Result<Self, LinalgError> {
        let mut buffer = MemBuffer::new(factor_scratch(matrix.nrows()));
        factor(matrix.as_mut(), MemStack::new(&mut buffer))?;
        for column in 1..matrix.ncols() {
            matrix.col_as_slice_mut(column)[..column].fill(0.0);
        }
        Ok(Self { factor: matrix })
    }

    /// The lower-triangular factor L.
    pub fn factor(&self) -> MatRef<'_, f64> {
        self.factor.as_ref()
    }

    /// ln det K
    pub fn log_determinant(&self) -> f64 {
        log_determinant(self.factor())
    }

    /// Σ ln N(yₖ; 0, K) over the columns of `y`.
    pub fn log_density(&self, y: MatRef<'_, f64>) -> Result<f64, LinalgError> {
        check_vectors("y", self.factor.nrows(), y)?;
        whiten_and_score(self.factor(), y.to_owned().as_mut())
    }

    /// K⁻¹ v
    pub fn solve(&self, v: MatRef<'_, f64>) -> Result<Mat<f64>, LinalgError> {
        check_vectors("the right-hand side", self.factor.nrows(), v)?;
        let mut solution = v.to_owned();
        self.whiten(solution.as_mut(), solve_parallelism(v.shape()));
        self.whiten_transposed(solution.as_mut(), solve_parallelism(v.shape()));
        Ok(solution)
    }

    /// v ← L⁻¹ v
    ///
    /// # Panics
    /// If `v` has another number of rows.
    pub fn whiten(&self, v: MatMut<'_, f64>, par: Par) {
        solve_lower(self.factor(), v, par);
    }

    /// v ← L⁻ᵀ v
    ///
    /// # Panics
    /// If `v` has another number of rows.
    pub fn whiten_transposed(&self, v: MatMut<'_, f64>, par: Par) {
        solve_upper(self.factor(), v, par);
    }
}
