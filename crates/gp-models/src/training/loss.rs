use gp_kernels::{Kernel, KernelError, Parameters};

use super::evaluator::Evaluator;
use crate::data::Data;
use crate::solver::unwatched;
use crate::{AsMatrix, Gp, GpError, Objective, SolverKind};

/// The log marginal likelihood at one setting of the parameters.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Evidence {
    /// ln p(y | x), in nats; with inducing points, a lower bound on it.
    pub value: f64,
    /// The standard error of `value`; zero by Cholesky.
    pub standard_error: f64,
    /// The gradient by every parameter's value, fixed or not, in the order of
    /// [`Parameters::parameters`]: the kernel, the noise, any inducing points, the mean, the scales.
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
}

impl Evidence {
    /// Adds the value and the gradient of independent data, times `sign`.
    pub(super) fn add(&mut self, sign: f64, other: &Self) {
        self.value += sign * other.value;
        self.gradient.resize(other.gradient.len(), 0.0);
        self.gradient.iter_mut().zip(&other.gradient).for_each(|(sum, slope)| *sum += sign * slope);
    }

    /// Adds the priors, and returns the negated value, with its gradient by `free`.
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

/// A model's training objective as a function of its free vector, for a loop of your own.
/// Buffers are kept from one evaluation to the next.
///
/// ```
/// use gp_models::prelude::*;
///
/// let mut loss = Gp::default().loss([0.0, 1.0, 2.5], [0.3, 0.9, 0.2])?;
/// let mut free = loss.model().free_values();
/// let mut gradient = vec![0.0; free.len()];
/// let before = loss.evaluate(&free, &mut gradient)?;
/// free.iter_mut().zip(&gradient).for_each(|(value, slope)| *value -= 0.01 * slope);
/// assert!(loss.evaluate(&free, &mut gradient)? < before);
/// # Ok::<(), GpError>(())
/// ```
pub struct Loss<K> {
    model: Gp<K>,
    data: Data,
    evaluator: Evaluator,
    free_len: usize,
}

impl<K: Kernel> Loss<K> {
    /// The negative objective at `free`, summed over the rows and with any priors. Its gradient
    /// is written to `gradient`.
    pub fn evaluate(&mut self, free: &[f64], gradient: &mut [f64]) -> Result<f64, GpError> {
        KernelError::check_size("free parameters", self.free_len, free.len())?;
        KernelError::check_size("gradient entries", self.free_len, gradient.len())?;
        let loss = self.evaluator.loss(&mut self.model, &self.data, free, gradient)?;
        self.evaluator.may_add_jitter = false;
        Ok(loss)
    }

    /// The jitter that the first evaluation needed. Later ones use the same, so that the loss is
    /// one smooth function, and fail where that is not enough.
    pub fn jitter(&self) -> f64 {
        self.evaluator.evidence.jitter
    }

    /// The model, at the point that was evaluated last.
    pub fn model(&self) -> &Gp<K> {
        &self.model
    }
}

impl<K: Kernel + Clone> Gp<K> {
    /// The log marginal likelihood and its gradient, at the current parameters.
    pub fn log_marginal_likelihood(
        &self,
        x: impl AsMatrix,
        y: impl AsMatrix,
    ) -> Result<Evidence, GpError> {
        let (model, data) = self.prepare_as_is(x, y)?;
        let model = model.with_objective(Objective::MarginalLikelihood);
        let mut evaluator = Evaluator::new(model.erased().method(data.rows())?);
        evaluator.with_errors = true;
        evaluator.evaluate(&model, &data, &mut unwatched)?;
        Ok(evaluator.evidence)
    }

    /// The training objective on this data.
    pub fn loss(&self, x: impl AsMatrix, y: impl AsMatrix) -> Result<Loss<K>, GpError> {
        let (model, data) = self.prepare_as_is(x, y)?;
        let evaluator = Evaluator::new(model.erased().method(data.rows())?);
        Ok(Loss { free_len: model.free_values().len(), model, data, evaluator })
    }
}
