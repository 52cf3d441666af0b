use faer::{Accum, Mat, MatRef};

use crate::density::gaussian;
use crate::error::{check_positive, check_size, check_vectors};
use crate::{Cholesky, LinalgError, Threads, inner};

/// The Gaussian density of y under K = Φ Φᵀ + D, in O(n r²) for a factor Φ with r columns and a
/// positive diagonal D.
///
/// This is Bayesian linear regression, y = Φ w + noise with w ~ N(0, I) (Rasmussen and Williams,
/// 2006, section 2.1). The weights' posterior has the precision B = I + ΦᵀD⁻¹Φ and the mean
/// w = B⁻¹ΦᵀD⁻¹y. Then α = K⁻¹y = D⁻¹(y − Φ w), and K⁻¹Φ = D⁻¹Φ B⁻¹.
///
/// ```
/// use gp_linalg::{LowRank, faer::mat};
///
/// let fit = LowRank::new(mat![[1.0], [1.0]].as_ref(), &[1.0, 1.0], mat![[1.0], [2.0]].as_ref())?;
/// assert!((fit.weights[(0, 0)] - 1.0).abs() < 1e-15);
/// # Ok::<(), gp_linalg::LinalgError>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LowRank {
    /// Σ ln N(yₖ; 0, K) over the columns of y.
    pub value: f64,
    /// α, which is minus the derivative by y.
    pub solution: Mat<f64>,
    /// w, with a column for each column of y.
    pub weights: Mat<f64>,
    /// B
    pub precision: Cholesky,
}

impl LowRank {
    /// Solves for the columns of `y`. `noise` is the diagonal of D.
    pub fn new(
        factor: MatRef<'_, f64>,
        noise: &[f64],
        y: MatRef<'_, f64>,
    ) -> Result<Self, LinalgError> {
        let (n, rank) = factor.shape();
        check_size("entries of the noise", n, noise.len())?;
        check_vectors("y", n, y)?;
        noise.iter().try_for_each(|&variance| check_positive("noise", variance))?;
        let threads = Threads::all();
        let weighted = over_noise(factor, noise);
        let mut precision = Mat::identity(rank, rank);
        threads.add_lower(precision.as_mut(), weighted.transpose(), factor.transpose(), 1.0);
        let precision = Cholesky::new(precision)?;

        // Little noise magnifies the rounding in y − Φ w. A second pass restores Φᵀα = w.
        let mut weights = Mat::zeros(rank, y.ncols());
        let mut errors = y.to_owned();
        for _ in 0..2 {
            let excess = threads.product(weighted.transpose(), errors.as_ref()) - &weights;
            let correction = precision.solve(excess.as_ref())?;
            threads.multiply(errors.as_mut(), Accum::Add, factor, correction.as_ref(), -1.0);
            weights += correction;
        }
        let solution = over_noise(errors.as_ref(), noise);
        let quadratic = inner(solution.as_ref(), errors.as_ref()) + weights.squared_norm_l2();
        let of_noise: f64 = noise.iter().map(|variance| variance.ln()).sum();
        let value = gaussian(y.shape(), quadratic, precision.log_determinant() + of_noise)?;
        Ok(Self { value, solution, weights, precision })
    }

    /// The derivatives of the value by Φ and by each entry of D, given the same two again.
    pub fn derivatives(
        &self,
        factor: MatRef<'_, f64>,
        noise: &[f64],
    ) -> Result<(Mat<f64>, Vec<f64>), LinalgError> {
        let alpha = self.solution.as_ref();
        check_size("entries of the noise", alpha.nrows(), noise.len())?;
        check_vectors("the factor", alpha.nrows(), factor)?;
        let targets = alpha.ncols() as f64;
        let solved = self.precision.solve(over_noise(factor, noise).transpose())?;
        let by_noise = noise.iter().enumerate().map(|(i, noise)| {
            let leverage: f64 = (0..factor.ncols()).map(|k| factor[(i, k)] * solved[(k, i)]).sum();
            let squared: f64 = alpha.row(i).iter().map(|alpha| alpha * alpha).sum();
            0.5 * (squared - targets * (1.0 - leverage) / noise)
        });
        let mut by_factor = -targets * solved.transpose();
        Threads::all().multiply(
            by_factor.as_mut(),
            Accum::Add,
            alpha,
            self.weights.transpose(),
            1.0,
        );
        Ok((by_factor, by_noise.collect()))
    }
}

/// D⁻¹v
fn over_noise(v: MatRef<'_, f64>, noise: &[f64]) -> Mat<f64> {
    Mat::from_fn(v.nrows(), v.ncols(), |i, j| v[(i, j)] / noise[i])
}
