use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Mat, MatMut, MatRef, Par};

use crate::dense::factor_in_place;
use crate::operator::check_interrupted;
use crate::{LinalgError, Noisy, Threads};

/// The shares of each variance that a lenient factorisation adds, one after another.
const EXTRA_NOISE: [f64; 3] = [0.0, 1e-11, 1e-9];

/// R = K − F Fᵀ + D, which is factorised a few rows at a time.
#[derive(Clone, Copy)]
pub(crate) struct Remainder<'a> {
    pub covariance: Noisy<'a>,
    /// Whether a block may take more noise where rounding has outweighed its own. A value that is to be
    /// differentiated cannot allow that.
    pub is_lenient: bool,
}

/// The Cholesky factor L of R among some rows, in its lower triangle.
pub(crate) struct Triangle(pub Mat<f64>);

impl Remainder<'_> {
    /// `factor` holds these rows of F.
    pub fn factorise(
        self,
        rows: &[usize],
        factor: MatRef<'_, f64>,
    ) -> Result<Triangle, LinalgError> {
        let Noisy { matrix, noise } = self.covariance;
        check_interrupted(matrix)?;
        let mut block = Mat::zeros(rows.len(), rows.len());
        let mut outcome = Ok(());
        for extra in &EXTRA_NOISE[..if self.is_lenient { EXTRA_NOISE.len() } else { 1 }] {
            matrix.lower_block(rows, block.as_mut());
            for (k, &row) in rows.iter().enumerate() {
                block[(k, k)] += noise[row] + extra * block[(k, k)];
            }
            if factor.ncols() > 0 {
                Threads::ONE.add_lower(block.as_mut(), factor, factor, -1.0);
            }
            outcome = factor_in_place(block.as_mut());
            if outcome.is_ok() {
                break;
            }
        }
        match outcome {
            Err(LinalgError::Pivot { row }) => Err(LinalgError::Pivot { row: rows[row] }),
            outcome => outcome.map(|()| Triangle(block)),
        }
    }
}

impl Triangle {
    /// U, the last `own` columns of L⁻ᵀ. Each is one row's weights in B.
    pub fn weights(&self, own: usize) -> Mat<f64> {
        let size = self.0.nrows();
        let mut weights = Mat::zeros(size, own);
        (0..own).for_each(|j| weights[(size - own + j, j)] = 1.0);
        self.whiten_transposed(weights.as_mut());
        weights
    }

    /// The sum of the logarithms of the last `own` rows' conditional variances.
    pub fn log_determinant(&self, own: usize) -> f64 {
        let pivots = self.0.diagonal().column_vector().iter().rev().take(own);
        2.0 * pivots.map(|pivot| pivot.ln()).sum::<f64>()
    }

    /// v ← L⁻¹ v
    pub fn whiten(&self, v: MatMut<'_, f64>) {
        solve_lower_triangular_in_place(self.0.as_ref(), v, Par::Seq);
    }

    /// v ← L⁻ᵀ v
    pub fn whiten_transposed(&self, v: MatMut<'_, f64>) {
        solve_upper_triangular_in_place(self.0.transpose(), v, Par::Seq);
    }

    /// v ← R⁻¹ v
    pub fn solve(&self, mut v: MatMut<'_, f64>) {
        self.whiten(v.as_mut());
        self.whiten_transposed(v);
    }
}
