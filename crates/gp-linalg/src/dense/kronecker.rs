use faer::{Mat, MatRef, unzip, zip};

use super::{Cholesky, symmetric_eigen};
use crate::error::{check_size, check_vectors};
use crate::rows::stacked;
use crate::{LinalgError, Threads, gaussian, inner};

/// A factorisation of K = B ⊗ C + D ⊗ I, where B is p × p, C is n × n and D is diagonal: the covariance of p
/// outputs at the same n inputs. Vectors hold one output after another.
///
/// With PᵀD P = I and PᵀB P = Λ, mixing the outputs by P makes them independent, with the covariances λⱼ C + I
/// (Rakitsch et al., 2013). So it takes O(p n³) time, and not O(p³n³).
///
/// ```
/// use gp_linalg::{dense::Kronecker, faer::mat};
///
/// let between = mat![[2.0, 1.0], [1.0, 2.0]];
/// let factors = Kronecker::new(between.as_ref(), mat![[1.0]].as_ref(), &[1.0, 1.0])?;
/// assert!((factors.solve(mat![[4.0], [4.0]].as_ref())?[(0, 0)] - 1.0).abs() < 1e-14);
/// # Ok::<(), gp_linalg::LinalgError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Kronecker {
    /// P
    mixing: Mat<f64>,
    eigenvalues: Vec<f64>,
    factors: Vec<Cholesky>,
    log_determinant: f64,
}

impl Kronecker {
    /// From B, the whole of C, and the diagonal of D, which must be positive.
    pub fn new(
        between: MatRef<'_, f64>,
        within: MatRef<'_, f64>,
        noise: &[f64],
    ) -> Result<Self, LinalgError> {
        let p = noise.len();
        check_size("outputs", p.max(1), between.ncols())?;
        check_vectors("the covariance between outputs", p, between)?;
        if let Some(row) = noise.iter().position(|noise| !noise.is_normal() || *noise < 0.0) {
            return Err(LinalgError::Pivot { row });
        }
        let stds: Vec<f64> = noise.iter().map(|noise| noise.sqrt()).collect();
        let whitened = Mat::from_fn(p, p, |i, j| between[(i, j)] / stds[i] / stds[j]);
        let (eigenvalues, vectors) = symmetric_eigen(whitened.as_ref())?;
        let factor = |eigenvalue: &f64| {
            let mut matrix = eigenvalue.max(0.0) * within;
            matrix.diagonal_mut().column_vector_mut().iter_mut().for_each(|entry| *entry += 1.0);
            Cholesky::new(matrix)
        };
        let factors = eigenvalues.iter().map(factor).collect::<Result<Vec<_>, _>>()?;
        let of_noise = within.nrows() as f64 * noise.iter().map(|noise| noise.ln()).sum::<f64>();
        Ok(Self {
            mixing: Mat::from_fn(p, p, |i, j| vectors[(i, j)] / stds[i]),
            eigenvalues,
            log_determinant: of_noise + factors.iter().map(Cholesky::log_determinant).sum::<f64>(),
            factors,
        })
    }

    fn inputs(&self) -> usize {
        self.factors[0].size()
    }

    /// The sums of the outputs' parts of `v`, with each column of `weights` in turn.
    fn mix(&self, v: MatRef<'_, f64>, weights: MatRef<'_, f64>) -> Result<Mat<f64>, LinalgError> {
        let n = self.inputs();
        let p = self.factors.len();
        check_vectors("the vectors", n * p, v)?;
        let mut mixed = v.to_owned();
        for column in 0..v.ncols() {
            let table = MatRef::from_column_major_slice(mixed.col_as_slice(column), n, p);
            let table = Threads::ONE.product(table, weights);
            for (j, part) in mixed.col_as_slice_mut(column).chunks_mut(n).enumerate() {
                part.copy_from_slice(table.col_as_slice(j));
            }
        }
        Ok(mixed)
    }

    /// Columns whose inner products are those of `v` under K⁻¹.
    pub fn whitened(&self, v: MatRef<'_, f64>, threads: Threads) -> Result<Mat<f64>, LinalgError> {
        let mut mixed = self.mix(v, self.mixing.as_ref())?;
        for (j, factor) in self.factors.iter().enumerate() {
            factor.whiten(mixed.subrows_mut(j * self.inputs(), self.inputs()), threads);
        }
        Ok(mixed)
    }

    /// The solution for each independent mixture of the outputs.
    fn solve_mixed(&self, v: MatRef<'_, f64>) -> Result<Vec<Mat<f64>>, LinalgError> {
        let mixed = self.mix(v, self.mixing.as_ref())?;
        let part = |j: usize| mixed.subrows(j * self.inputs(), self.inputs());
        self.factors.iter().enumerate().map(|(j, factor)| factor.solve(part(j))).collect()
    }

    /// K⁻¹v
    pub fn solve(&self, v: MatRef<'_, f64>) -> Result<Mat<f64>, LinalgError> {
        let solved = stacked(self.solve_mixed(v)?.iter(), v.ncols());
        self.mix(solved.as_ref(), self.mixing.transpose())
    }

    /// Σ ln N(yₖ; 0, K), over the columns of `y`.
    pub fn log_density(&self, y: MatRef<'_, f64>) -> Result<f64, LinalgError> {
        gaussian(y.shape(), self.whitened(y, Threads::ONE)?.squared_norm_l2(), self.log_determinant)
    }

    /// The diagonal of K⁻¹.
    pub fn inverse_diagonal(&self) -> Vec<f64> {
        self.unmix_diagonals(
            &self.factors.iter().map(Cholesky::inverse_diagonal).collect::<Vec<_>>(),
        )
    }

    fn unmix_diagonals(&self, mixed: &[Vec<f64>]) -> Vec<f64> {
        let entry = |at: usize| {
            let weights = self.mixing.row(at / self.inputs()).iter();
            weights.zip(mixed).map(|(weight, own)| weight * weight * own[at % self.inputs()]).sum()
        };
        (0..mixed.len() * self.inputs()).map(entry).collect()
    }

    /// The derivatives of [`Self::log_density`] by B and by C, and then the diagonal of K⁻¹. `within` is C again.
    pub fn derivatives(
        &self,
        within: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
    ) -> Result<([Mat<f64>; 2], Vec<f64>), LinalgError> {
        let n = self.inputs();
        check_size("columns of the covariance between inputs", n, within.ncols())?;
        check_vectors("the covariance between inputs", n, within)?;
        let alphas = self.solve_mixed(y)?;
        let products: Vec<Mat<f64>> =
            alphas.iter().map(|alpha| Threads::ONE.product(within, alpha.as_ref())).collect();
        let p = alphas.len();
        let mut by_mixed =
            Mat::from_fn(p, p, |j, k| 0.5 * inner(alphas[j].as_ref(), products[k].as_ref()));
        let mut by_within = Mat::<f64>::zeros(n, n);
        let mut diagonals = Vec::new();
        let half_count = 0.5 * y.ncols() as f64;
        for (j, (factor, alpha)) in self.factors.iter().zip(&alphas).enumerate() {
            let inverse = factor.inverse();
            let eigenvalue = self.eigenvalues[j].max(0.0);
            by_mixed[(j, j)] -= half_count * inner(inverse.as_ref(), within);
            zip!(&mut by_within, &inverse)
                .for_each(|unzip!(sum, own)| *sum -= half_count * eigenvalue * own);
            Threads::ONE.multiply(
                by_within.as_mut(),
                faer::Accum::Add,
                alpha.as_ref(),
                alpha.transpose(),
                0.5 * eigenvalue,
            );
            diagonals.push(inverse.diagonal().column_vector().iter().copied().collect());
        }
        let half = Threads::ONE.product(self.mixing.as_ref(), by_mixed.as_ref());
        let by_between = Threads::ONE.product(half.as_ref(), self.mixing.transpose());
        Ok(([by_between, by_within], self.unmix_diagonals(&diagonals)))
    }
}
