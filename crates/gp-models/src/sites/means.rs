//! The best means at fixed variances, which need no new factorisation.

use std::collections::VecDeque;

use faer::{Mat, unzip, zip};
use gp_linalg::inner;

/// How many earlier steps the search remembers.
const MEMORY: usize = 12;

/// The means μ = m + K α at the rows, or a change in them. Carrying α too avoids any solve with K.
#[derive(Clone)]
pub(super) struct Means {
    /// μ − m
    pub offsets: Mat<f64>,
    pub alpha: Mat<f64>,
}

impl Means {
    /// The posterior mean `offsets` of a regression on sites with these precisions λ and weighted
    /// residuals λ (ỹ − m).
    pub fn new(offsets: Mat<f64>, mut weighted: Mat<f64>, precisions: &Mat<f64>) -> Self {
        zip!(&mut weighted, precisions, &offsets)
            .for_each(|unzip!(alpha, precision, offset)| *alpha -= precision * offset);
        Self { offsets, alpha: weighted }
    }

    /// What they add to KL(q ‖ prior).
    pub fn kl_divergence(&self) -> f64 {
        0.5 * inner(self.alpha.as_ref(), self.offsets.as_ref())
    }

    pub fn add(&mut self, factor: f64, other: &Self) {
        add(&mut self.offsets, factor, &other.offsets);
        add(&mut self.alpha, factor, &other.alpha);
    }
}

fn add(sum: &mut Mat<f64>, factor: f64, term: &Mat<f64>) {
    zip!(sum, term).for_each(|unzip!(sum, term)| *sum += factor * term);
}

/// L-BFGS (Nocedal and Wright, 2006, algorithm 7.4) with the covariance of q as its first inverse
/// Hessian. That alone is Newton's method for one latent function. The memory supplies what couples
/// several, such as that softmax ignores a shift of all its classes.
#[derive(Default)]
pub(super) struct Memory {
    /// Each step, the fall in the gradient over it, and their inner product; the latest first.
    steps: VecDeque<(Means, Mat<f64>, f64)>,
}

impl Memory {
    pub fn remember(&mut self, step: Means, fall: Mat<f64>) {
        let curvature = inner(step.offsets.as_ref(), fall.as_ref());
        if curvature > 0.0 {
            self.steps.truncate(MEMORY - 1);
            self.steps.push_front((step, fall, curvature));
        }
    }

    /// The step up this gradient, where `times_covariance` multiplies by the covariance of q.
    pub fn direction<E>(
        &self,
        mut gradient: Mat<f64>,
        times_covariance: impl FnOnce(Mat<f64>) -> Result<Means, E>,
    ) -> Result<Means, E> {
        let mut shares = Vec::new();
        for (step, fall, curvature) in &self.steps {
            let share = inner(step.offsets.as_ref(), gradient.as_ref()) / curvature;
            add(&mut gradient, -share, fall);
            shares.push(share);
        }
        let mut direction = times_covariance(gradient)?;
        for ((step, fall, curvature), share) in self.steps.iter().zip(shares).rev() {
            direction
                .add(share - inner(fall.as_ref(), direction.offsets.as_ref()) / curvature, step);
        }
        Ok(direction)
    }
}
