use faer::mat::AsMatMut;
use faer::{Accum, Mat, MatMut, MatRef};

use super::factor::{factor_in_place, invert, invert_factor, is_sound, squared_lengths};
use super::objective::whiten_and_score;
use super::solve::{PANEL, Panels};
use crate::error::check_vectors;
use crate::threads::work;
use crate::{LinalgError, Threads};

/// The factorisation K = L Lᵀ of a positive definite matrix. It holds about n²/2 numbers, and the
/// default is that of a matrix with no rows.
///
/// ```
/// use gp_linalg::{Cholesky, faer::mat};
///
/// let cholesky = Cholesky::new(mat![[4.0, 2.0], [2.0, 2.0]])?;
/// assert!((cholesky.log_determinant() - 4f64.ln()).abs() < 1e-15);
/// # Ok::<(), gp_linalg::LinalgError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Cholesky {
    /// Each in storage of its own. A solve then streams through memory twice as fast as it does
    /// through half a square, and new rows move no old ones.
    panels: Vec<Mat<f64>>,
}

impl Cholesky {
    /// Factorises `matrix`, owned or borrowed, whose lower triangle is read and then overwritten.
    pub fn new(
        mut matrix: impl AsMatMut<T = f64, Rows = usize, Cols = usize>,
    ) -> Result<Self, LinalgError> {
        let mut matrix = matrix.as_mat_mut();
        let n = matrix.nrows();
        Threads::all().enter(work([n; 3]) / 6.0, || {
            factor_in_place(matrix.as_mut())?;
            Ok(Self::copy_of(matrix.as_ref()))
        })
    }

    /// The factorisation that has this [factor](Self::factor), whose upper triangle must be finite and
    /// is otherwise ignored.
    pub fn from_factor(factor: MatRef<'_, f64>) -> Result<Self, LinalgError> {
        check_vectors("the factor", factor.ncols(), factor)?;
        let bad_pivot = (0..factor.nrows()).find(|&row| factor[(row, row)] <= 0.0);
        bad_pivot.map_or_else(|| Ok(Self::copy_of(factor)), |row| Err(LinalgError::Pivot { row }))
    }

    /// Copies the lower triangle of a factor.
    fn copy_of(factor: MatRef<'_, f64>) -> Self {
        let sources = Panels::of(factor).0;
        let mut panels = vec![Mat::new(); sources.len()];
        let copies = panels.iter_mut().zip(sources);
        Threads::all().for_each(work([factor.nrows(); 2]), copies, |(panel, source)| {
            *panel = source.to_owned();
            let first = panel.ncols() - panel.nrows();
            (1..panel.nrows()).for_each(|j| panel.col_as_slice_mut(first + j)[..j].fill(0.0));
        });
        Self { panels }
    }

    fn panels(&self) -> Panels<'_> {
        Panels(self.panels.iter().map(Mat::as_ref).collect())
    }

    /// The number of rows of K.
    pub fn size(&self) -> usize {
        self.panels.last().map_or(0, Mat::ncols)
    }

    /// A copy of the lower-triangular factor L.
    pub fn factor(&self) -> Mat<f64> {
        let mut square = Mat::zeros(self.size(), self.size());
        for (panel, first) in self.panels.iter().zip((0..).step_by(PANEL)) {
            square.submatrix_mut(first, 0, panel.nrows(), panel.ncols()).copy_from(panel);
        }
        square
    }

    /// K⁻¹
    pub fn inverse(&self) -> Mat<f64> {
        let mut lower = self.factor();
        invert(lower.as_mut(), 1.0, None);
        Mat::from_fn(self.size(), self.size(), |i, j| lower[(i.max(j), i.min(j))])
    }

    /// Grows K by some rows and columns, in O(n²) for each. `columns` holds the new columns in
    /// full, their diagonal block last. After an error, the factor is as it was.
    pub fn extend(&mut self, columns: MatRef<'_, f64>) -> Result<(), LinalgError> {
        let n = self.size();
        let added = columns.ncols();
        check_vectors("the new columns", n + added, columns)?;
        let mut side = columns.subrows(0, n).to_owned();
        let mut corner = columns.subrows(n, added).to_owned();
        self.whiten(side.as_mut(), Threads::all());
        Threads::all().multiply(corner.as_mut(), Accum::Add, side.transpose(), side.as_ref(), -1.0);
        let corner =
            Self::new(corner).map(|corner| corner.factor()).map_err(|error| match error {
                LinalgError::Pivot { row } => LinalgError::Pivot { row: n + row },
                other => other,
            })?;
        if let Some(i) =
            (0..added).find(|&i| !is_sound(corner[(i, i)], columns[(n + i, i)], n + added))
        {
            return Err(LinalgError::Pivot { row: n + i });
        }
        self.resize(n + added);
        for (panel, first) in self.panels.iter_mut().zip((0..).step_by(PANEL)).skip(n / PANEL) {
            let old = n.saturating_sub(first);
            let end = panel.ncols() - n;
            let (mut left, mut right) = panel.as_mut().split_at_row_mut(old).1.split_at_col_mut(n);
            let rows = end - left.nrows()..end;
            left.copy_from(side.transpose().get(rows.clone(), ..));
            right.copy_from(corner.get(rows, ..end));
        }
        Ok(())
    }

    /// Keeps only the leading `size` rows and columns of K.
    pub fn truncate(&mut self, size: usize) {
        self.resize(size.min(self.size()));
    }

    /// New entries are zero.
    fn resize(&mut self, size: usize) {
        self.panels.resize_with(size.div_ceil(PANEL), Mat::new);
        for (panel, first) in self.panels.iter_mut().zip((0..).step_by(PANEL)) {
            // A whole panel's room, so that rows added one at a time do not copy it each time.
            panel.reserve(PANEL, first + PANEL);
            panel.resize_with(PANEL.min(size - first), size.min(first + PANEL), |_, _| 0.0);
        }
    }

    /// The diagonal of K⁻¹.
    pub fn inverse_diagonal(&self) -> Vec<f64> {
        let mut inverse = self.factor();
        invert_factor(inverse.as_mut());
        squared_lengths(inverse.as_ref())
    }

    /// ln det K
    pub fn log_determinant(&self) -> f64 {
        self.panels().log_determinant()
    }

    /// Σ ln N(yₖ; 0, K) over the columns of `y`.
    pub fn log_density(&self, y: MatRef<'_, f64>) -> Result<f64, LinalgError> {
        check_vectors("y", self.size(), y)?;
        whiten_and_score(&self.panels(), y.to_owned().as_mut())
    }

    /// K⁻¹ v
    pub fn solve(&self, v: MatRef<'_, f64>) -> Result<Mat<f64>, LinalgError> {
        check_vectors("the right-hand side", self.size(), v)?;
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
        self.panels().solve(v, threads);
    }

    /// v ← L⁻ᵀ v
    ///
    /// # Panics
    /// If `v` has another number of rows.
    pub fn whiten_transposed(&self, v: MatMut<'_, f64>, threads: Threads) {
        self.panels().solve_transposed(v, threads);
    }

    /// L⁻ᵀ M L⁻¹, which takes a derivative by L⁻¹K L⁻ᵀ to one by K.
    ///
    /// # Panics
    /// If `matrix` has another size.
    pub fn sandwich(&self, mut matrix: Mat<f64>) -> Mat<f64> {
        self.whiten_transposed(matrix.as_mut(), Threads::all());
        self.whiten_transposed(matrix.as_mut().transpose_mut(), Threads::all());
        matrix
    }
}
