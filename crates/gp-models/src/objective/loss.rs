use gp_kernels::{Kernel, KernelError, Parameters};

use super::Evaluator;
use crate::data::{AsMatrix, Data};
use crate::error::{GpError, require};
use crate::model::{GaussianNoise, Gp, Observed};
use crate::watch::{UNWATCHED, in_pool};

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
pub struct Loss<K, L = GaussianNoise> {
    model: Gp<K, L>,
    data: Data,
    evaluator: Evaluator,
    free_len: usize,
}

impl<K: Kernel, L: Observed> Loss<K, L> {
    /// The negative objective at `free`, summed over the rows and with any priors. Its gradient
    /// is written to `gradient`.
    pub fn evaluate(&mut self, free: &[f64], gradient: &mut [f64]) -> Result<f64, GpError> {
        KernelError::check_size("free parameters", self.free_len, free.len())?;
        KernelError::check_size("gradient entries", self.free_len, gradient.len())?;
        let loss =
            self.evaluator.loss(&mut self.model.0, &self.data, free, gradient, &UNWATCHED)?;
        self.evaluator.may_add_jitter = false;
        Ok(loss)
    }

    /// The same without its gradient, which is quicker.
    pub fn value(&mut self, free: &[f64]) -> Result<f64, GpError> {
        KernelError::check_size("free parameters", self.free_len, free.len())?;
        let model = &mut self.model.0;
        model.set_free_values(free);
        let work = self.evaluator.profile.work;
        in_pool(work, || self.evaluator.value(model, &self.data, &UNWATCHED))?;
        self.evaluator.may_add_jitter = false;
        Ok(self.evaluator.evidence.loss_alone(model))
    }

    /// The jitter that the first evaluation needed. Later ones use the same, so that the loss is
    /// one smooth function, and fail where that is not enough.
    pub fn jitter(&self) -> f64 {
        self.evaluator.evidence.jitter
    }

    /// The model, at the point that was evaluated last.
    pub fn model(&self) -> &Gp<K, L> {
        &self.model
    }
}

impl<K: Kernel + Clone, L: Observed + Clone> Gp<K, L> {
    /// The training objective on this data.
    pub fn loss(&self, x: impl AsMatrix, y: impl AsMatrix) -> Result<Loss<K, L>, GpError> {
        require(
            self.0.distribution.is_none(),
            "a given distribution is trained on batches; use `trainer`",
        )?;
        let (model, data) = self.0.prepare(x.as_matrix(), y.as_matrix())?;
        let evaluator = Evaluator::own(&model, &data)?;
        Ok(Loss { free_len: model.free_values().len(), model: Gp(model), data, evaluator })
    }
}
