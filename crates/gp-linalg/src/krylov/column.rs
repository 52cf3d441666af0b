//! What conjugate gradients know about one right-hand side.

use super::tridiagonal::Spectrum;
use crate::LinalgError;
use crate::error::finite;
use crate::vector::{add_terms, dot};

/// Rough products begin when the drift that they are expected to cause is this many times below the goals.
const DRIFT_MARGIN: f64 = 3.0;

/// After rough products, the true residual may be this many times as long as its goals allow.
const DRIFT_SLACK: f64 = 2.0;

/// One right-hand side b. It is iterated at unit length, so that nothing overflows.
#[derive(Default)]
pub(crate) struct Column {
    /// |b|
    pub scale: f64,
    /// The column is not done until its [`Self::energy`] is this small.
    pub energy_goal: f64,
    /// Nor until the recurrence's residual is this small. Unlike the tolerance, it may lie below
    /// what rounding lets the true residual reach.
    pub residual_goal: f64,
    pub residual: f64,
    /// The true residual when it was last measured.
    pub(super) verified: f64,
    pub(super) quadratic: f64,
    /// rᵀP⁻¹r, now and at the start.
    pub(super) current: f64,
    pub(super) initial: f64,
    /// The energy of a rough product's error, as a share of the residual's.
    pub(super) rough_error: f64,
    /// The true energy that rough products left, before any restart.
    drift: f64,
    /// The Lanczos matrix of P⁻¹A from b. It stops growing if the column restarts.
    diagonal: Vec<f64>,
    coupling: Vec<f64>,
    carry: f64,
    pub(super) restarted: bool,
}

impl Column {
    /// For a right-hand side of this length, with no goals yet.
    pub(super) fn new(scale: f64) -> Self {
        let residual = f64::from(scale > 0.0);
        Self {
            scale,
            energy_goal: f64::INFINITY,
            residual_goal: f64::INFINITY,
            residual,
            verified: residual,
            rough_error: f64::INFINITY,
            ..Self::default()
        }
    }

    /// rᵀP⁻¹r
    pub fn energy(&self) -> f64 {
        self.current * self.scale * self.scale
    }

    /// About the error left in bᵀA⁻¹b and in the quadrature.
    pub fn error(&self) -> f64 {
        self.energy().max(self.drift)
    }

    /// bᵀP⁻¹b
    pub fn initial_energy(&self) -> f64 {
        self.initial * self.scale * self.scale
    }

    /// The decomposition of the Lanczos matrix, with `rows` entries of each eigenvector.
    pub fn spectrum(&self, rows: usize) -> Result<Spectrum, LinalgError> {
        let mut spectrum = Spectrum::default();
        spectrum.compute(
            &self.diagonal,
            &self.coupling[..self.coupling.len().saturating_sub(1)],
            rows,
        )?;
        Ok(spectrum)
    }

    /// Moves `x` along the direction, given its product with A, and returns the step α.
    pub(super) fn advance(
        &mut self,
        x: &mut [f64],
        residual: &mut [f64],
        direction: &[f64],
        product: &[f64],
    ) -> Result<f64, LinalgError> {
        let curvature = finite("the operator's product", dot(direction, product))?;
        if curvature <= 0.0 {
            let at_most = curvature / dot(direction, direction).max(f64::MIN_POSITIVE);
            return Err(LinalgError::NotPositiveDefinite { at_most });
        }
        let alpha = self.current / curvature;
        add_terms(x, [(alpha, direction)]);
        add_terms(residual, [(-alpha, product)]);
        self.residual = dot(residual, residual).sqrt();
        Ok(alpha)
    }

    /// Makes the next direction from the residual and z = P⁻¹r, and returns the old one's share β.
    pub(super) fn turn(
        &mut self,
        direction: &mut [f64],
        residual: &[f64],
        z: &[f64],
    ) -> Result<f64, LinalgError> {
        let current = finite("the preconditioner's product", dot(residual, z))?;
        if current < 0.0 {
            let at_most = current / dot(residual, residual);
            return Err(LinalgError::NotPositiveDefinite { at_most });
        }
        let beta = current / std::mem::replace(&mut self.current, current);
        direction.iter_mut().zip(z).for_each(|(p, z)| *p = z + beta * *p);
        Ok(beta)
    }

    /// Adds a step's coefficients to the Lanczos matrix.
    pub(super) fn record(&mut self, alpha: f64, beta: f64) {
        if !self.restarted {
            self.diagonal.push(1.0 / alpha + std::mem::replace(&mut self.carry, beta / alpha));
            self.coupling.push(-beta.sqrt() / alpha);
        }
    }

    /// Whether rough products can finish the column. Their errors scale with the residual, so they do
    /// less harm the later they come (Simoncini and Szyld, 2003).
    pub(super) fn tolerates_rough_products(&self, tolerance: f64) -> bool {
        let by_residual = (self.residual_goal.min(tolerance) / self.residual).powi(2);
        DRIFT_MARGIN * self.rough_error <= by_residual.min(self.energy_goal / self.energy())
    }

    /// Whether the true residual, which has this rᵀP⁻¹r, bears out the rough products. It takes no more of them.
    pub(super) fn confirms(&mut self, energy: f64) -> bool {
        self.rough_error = f64::INFINITY;
        self.drift = energy * self.scale * self.scale;
        self.drift <= DRIFT_SLACK.powi(2) * self.energy_goal.max(self.energy())
            && self.residual <= DRIFT_SLACK * self.residual_goal
    }
}
