//! The curvature that true gradients have shown, and the step that it gives.

use argmin_math::ArgminScaledAdd;

use crate::vector::dot;

/// Steps that were taken, oldest first.
#[derive(Default)]
pub(super) struct Secants(Vec<Secant>);

struct Secant {
    step: Vec<f64>,
    /// The change in the gradient over the step.
    change: Vec<f64>,
    /// Their inner product.
    curvature: f64,
}

impl Secants {
    /// Ignores a step along which the objective is not convex.
    pub fn remember(&mut self, step: Vec<f64>, change: Vec<f64>) {
        let curvature = dot(&step, &change);
        if curvature > 0.0 {
            self.0.push(Secant { step, change, curvature });
        }
    }

    /// The step of L-BFGS from a point with this gradient (Nocedal and Wright, 2006, algorithm 7.4).
    /// `first_step` stands for the initial inverse Hessian, and takes a gradient to a step down it.
    pub fn step<E>(
        &self,
        gradient: &[f64],
        first_step: impl FnOnce(&[f64]) -> Result<Vec<f64>, E>,
    ) -> Result<Vec<f64>, E> {
        let mut remainder = gradient.to_vec();
        let mut shares = Vec::new();
        for secant in self.0.iter().rev() {
            let share = dot(&secant.step, &remainder) / secant.curvature;
            remainder = remainder.scaled_add(&-share, &secant.change);
            shares.push(share);
        }
        // The book's r is minus this step.
        let mut step = first_step(&remainder)?;
        for (secant, share) in self.0.iter().zip(shares.iter().rev()) {
            let taken = dot(&secant.change, &step) / secant.curvature;
            step = step.scaled_add(&-(share + taken), &secant.step);
        }
        Ok(step)
    }
}
