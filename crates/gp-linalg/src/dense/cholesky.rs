use dyn_stack::{MemBuffer, MemStack};
use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par};

use super::factor::{
    factor, factor_scratch, invert, invert_scratch, is_sound, log_determinant, solve_lower,
    solve_parallelism, solve_upper,
};
use super::objective::whiten_and_score;
use crate::error::check_vectors;
use crate::{LinalgError, parallelism};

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

impl Default for Cholesky {
    /// Of a matrix with no rows.
    fn default() -> Self {
        Self { factor: Mat::new() }
    }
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

    /// L itself, whose storage can then be used again.
    pub fn into_factor(self) -> Mat<f64> {
        self.factor
    }

    /// K⁻¹
    pub fn inverse(&self) -> Mat<f64> {
        let (mut lower, n) = (self.factor.clone(), self.factor.nrows());
        invert(lower.as_mut(), 1.0, MemStack::new(&mut MemBuffer::new(invert_scratch(n))));
        Mat::from_fn(n, n, |i, j| lower[(i.max(j), i.min(j))])
    }

    /// Grows K by some rows and columns, in O(n²) for each. `columns` holds the new columns in
    /// full, their diagonal block last. After an error, the factor is as it was.
    pub fn extend(&mut self, columns: MatRef<'_, f64>) -> Result<(), LinalgError> {
        let (n, added) = (self.factor.nrows(), columns.ncols());
        check_vectors("the new columns", n + added, columns)?;
        let (mut side, mut corner) =
            (columns.subrows(0, n).to_owned(), columns.subrows(n, added).to_owned());
        self.whiten(side.as_mut(), solve_parallelism((n, added)));
        matmul(
            corner.as_mut(),
            Accum::Add,
            side.transpose(),
            &side,
            -1.0,
            parallelism(n * added * added),
        );
        let corner = Self::new(corner).map_err(|error| match error {
            LinalgError::Pivot { row } => LinalgError::Pivot { row: n + row },
            other => other,
        })?;
        if let Some(i) =
            (0..added).find(|&i| !is_sound(corner.factor[(i, i)], columns[(n + i, i)], n + added))
        {
            return Err(LinalgError::Pivot { row: n + i });
        }
        // Room to spare, so that adding rows one at a time does not copy the factor each time.
        let room = (n + added).next_multiple_of(64) + 8;
        self.factor.reserve(room, room);
        self.factor.resize_with(n + added, n + added, |_, _| 0.0);
        self.factor.submatrix_mut(n, 0, added, n).copy_from(side.transpose());
        self.factor.submatrix_mut(n, n, added, added).copy_from(corner.factor);
        Ok(())
    }

    /// Keeps only the leading `size` rows and columns of K.
    pub fn truncate(&mut self, size: usize) {
        self.factor.truncate(size.min(self.factor.nrows()), size.min(self.factor.nrows()));
    }

    /// The diagonal of K⁻¹.
    pub fn inverse_diagonal(&self) -> Vec<f64> {
        // Entry i is the squared length of column i of L⁻¹, which is zero above row i.
        let n = self.factor.nrows();
        let panel = |first: usize| {
            let mut columns = Mat::identity(n - first, 256.min(n - first));
            let par = solve_parallelism(columns.shape());
            solve_lower(
                self.factor.submatrix(first, first, n - first, n - first),
                columns.as_mut(),
                par,
            );
            columns.col_iter().map(|column| column.squared_norm_l2()).collect::<Vec<_>>()
        };
        (0..n).step_by(256).flat_map(panel).collect()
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
