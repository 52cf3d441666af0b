//! The log-density under K = Φ Φᵀ + D, in O(n r²) for r columns, by Woodbury's identity.
//!
//! With B = I + ΦᵀD⁻¹Φ and the weights w = B⁻¹ΦᵀD⁻¹y, the solution is α = D⁻¹(y − Φ w), the
//! quadratic term is αᵀD α + |w|², and K⁻¹Φ = D⁻¹Φ B⁻¹.

use std::f64::consts::TAU;

use faer::{Accum, Mat, MatRef};
use gp_linalg::{Cholesky, LinalgError, Threads};

use crate::data::inner;

pub(crate) struct FiniteRank {
    pub value: f64,
    /// K⁻¹y
    pub alpha: Mat<f64>,
    pub by_factor: Mat<f64>,
    /// The derivative by a variance that is added to every row.
    pub by_noise: f64,
}

impl FiniteRank {
    /// Every noise variance must be positive.
    pub fn new(
        factor: MatRef<'_, f64>,
        noise: &[f64],
        y: MatRef<'_, f64>,
    ) -> Result<Self, LinalgError> {
        let (n, rank) = factor.shape();
        let t = y.ncols() as f64;
        let threads = Threads::all();
        let over_noise =
            |v: MatRef<'_, f64>| Mat::from_fn(n, v.ncols(), |i, j| v[(i, j)] / noise[i]);
        let weighted = over_noise(factor);
        let mut core = Mat::identity(rank, rank);
        threads.add_lower(core.as_mut(), weighted.transpose(), factor.transpose(), 1.0);
        let core = Cholesky::new(core)?;
        let solved = core.solve(weighted.transpose())?;

        let mut weights = Mat::zeros(rank, y.ncols());
        let mut errors = y.to_owned();
        threads.multiply(weights.as_mut(), Accum::Replace, solved.as_ref(), y, 1.0);
        threads.multiply(errors.as_mut(), Accum::Add, factor, weights.as_ref(), -1.0);
        // Little noise magnifies the rounding in y − Φ w. One refinement restores Φᵀα = w.
        let mut excess = -&weights;
        threads.multiply(excess.as_mut(), Accum::Add, weighted.transpose(), errors.as_ref(), 1.0);
        let correction = core.solve(excess.as_ref())?;
        threads.multiply(errors.as_mut(), Accum::Add, factor, correction.as_ref(), -1.0);
        weights += correction;
        let alpha = over_noise(errors.as_ref());
        let quadratic = inner(alpha.as_ref(), errors.as_ref()) + weights.squared_norm_l2();
        let log_determinant =
            core.log_determinant() + noise.iter().map(|noise| (TAU * noise).ln()).sum::<f64>();
        let value = -0.5 * (quadratic + t * log_determinant);
        if !value.is_finite() {
            return Err(LinalgError::NotFinite { what: "the log-density" });
        }

        let inverse_trace = noise.iter().map(|noise| noise.recip()).sum::<f64>()
            - inner(weighted.as_ref(), solved.transpose());
        let mut by_factor = -t * solved.transpose();
        threads.multiply(by_factor.as_mut(), Accum::Add, alpha.as_ref(), weights.transpose(), 1.0);
        Ok(Self {
            value,
            by_noise: 0.5 * (alpha.squared_norm_l2() - t * inverse_trace),
            alpha,
            by_factor,
        })
    }
}
