use gp_kernels::Parameters;

use crate::inference::SolverKind;

/// The log marginal likelihood at one setting of the parameters.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Evidence {
    /// ln p(y | x), in nats; with inducing points or a likelihood, a lower bound on it.
    pub value: f64,
    /// The standard error of `value`; zero by Cholesky.
    pub standard_error: f64,
    /// The gradient by every parameter's value, fixed or not, in the order of
    /// [`Parameters::parameters`]: the kernel, the noise, any inducing points (in units of their
    /// columns' standard deviations), the mean, and the scales and the transform, or the likelihood.
    pub gradient: Vec<f64>,
    /// From the iterative solver, the standard error that the probes' scatter gives each entry of
    /// `gradient`. The mean's entries use no probe, and get zero.
    pub gradient_standard_error: Option<Vec<f64>>,
    /// The solver that was used.
    pub solver: SolverKind,
    /// The iterations of conjugate gradients; zero by Cholesky.
    pub iterations: usize,
    /// The largest true relative residual of those solves.
    pub residual: f64,
    /// The variance that had to be added to the diagonal.
    pub jitter: f64,
    /// The sizes that the neighbours solver took, and its measured error.
    pub approximation: Option<gp_linalg::Approximation>,
}

impl Evidence {
    /// Adds the value and the gradient of independent data, times `sign`.
    pub(crate) fn add(&mut self, sign: f64, other: &Self) {
        self.value += sign * other.value;
        self.gradient.resize(other.gradient.len(), 0.0);
        self.gradient.iter_mut().zip(&other.gradient).for_each(|(sum, slope)| *sum += sign * slope);
    }

    /// The negated value, with the priors.
    pub(crate) fn loss_alone(&self, model: &(impl Parameters + ?Sized)) -> f64 {
        -self.value - model.log_prior(&mut |_, _| {})
    }

    /// The same, with its gradient by `free`.
    pub(crate) fn as_loss(
        &mut self,
        model: &(impl Parameters + ?Sized),
        free: &[f64],
        gradient: &mut [f64],
    ) -> f64 {
        let prior = model.log_prior(&mut |at, slope| self.gradient[at] += slope);
        model.free_gradient(free, &self.gradient, gradient);
        gradient.iter_mut().for_each(|slope| *slope = -*slope);
        -self.value - prior
    }
}
