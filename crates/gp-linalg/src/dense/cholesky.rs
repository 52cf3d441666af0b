use faer::{Accum, Mat, MatMut, MatRef};

use super::factor::{factor_alone, invert, invert_triangle, is_sound, log_determinant};
use super::objective::whiten_and_score;
use super::solve::{solve_lower, solve_upper};
use crate::error::check_vectors;
use crate::{LinalgError, Threads};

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
        factor_alone(matrix.as_mut())?;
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
        invert(lower.as_mut(), 1.0);
        Mat::from_fn(n, n, |i, j| lower[(i.max(j), i.min(j))])
    }

    /// Grows K by some rows and columns, in O(n²) for each. `columns` holds the new columns in
    /// full, their diagonal block last. After an error, the factor is as it was.
    pub fn extend(&mut self, columns: MatRef<'_, f64>) -> Result<(), LinalgError> {
        let (n, added) = (self.factor.nrows(), columns.ncols());
        check_vectors("the new columns", n + added, columns)?;
        let (mut side, mut corner) =
            (columns.subrows(0, n).to_owned(), columns.subrows(n, added).to_owned());
        self.whiten(side.as_mut(), Threads::all());
        Threads::all().multiply(corner.as_mut(), Accum::Add, side.transpose(), side.as_ref(), -1.0);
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
        // Entry i is the squared length of column i of L⁻¹.
        let (mut inverse, n, threads) = (self.factor.clone(), self.factor.nrows(), Threads::all());
        threads.enter(n * n * n / 6, || invert_triangle(inverse.as_mut(), threads));
        (0..n).map(|i| inverse.col(i).subrows(i, n - i).squared_norm_l2()).collect()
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
        self.whiten(solution.as_mut(), Threads::all());
        self.whiten_transposed(solution.as_mut(), Threads::all());
        check_vectors("the solution", v.nrows(), solution.as_ref()).map(|()| solution)
    }

    /// v ← L⁻¹ v
    ///
    /// # Panics
    /// If `v` has another number of rows.
    pub fn whiten(&self, v: MatMut<'_, f64>, threads: Threads) {
        solve_lower(self.factor(), v, threads);
    }

    /// v ← L⁻ᵀ v
    ///
    /// # Panics
    /// If `v` has another number of rows.
    pub fn whiten_transposed(&self, v: MatMut<'_, f64>, threads: Threads) {
        solve_upper(self.factor(), v, threads);
    }
}
