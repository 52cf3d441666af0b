use std::ops::ControlFlow;

use gp_optim::{Minimiser, OptimError, ValueAndGradient};

use super::{Checkpoint, NetworkTraining, Run};
use crate::GpError;
use crate::error::require;

/// Where a fit has got to.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Progress {
    /// What the fit is doing, in a few words.
    pub stage: &'static str,
    /// The steps taken so far in this stage.
    pub step: usize,
    /// The most that will be taken.
    pub most_steps: usize,
    /// The latest loss.
    pub loss: f64,
    /// During an iterative solve, its iteration and its largest relative residual.
    pub solve: Option<(usize, f64)>,
}

pub(super) type Observer<'a> = dyn FnMut(Progress) -> ControlFlow<()> + 'a;

/// How to train, for [`Gp::fit_with`](crate::Gp::fit_with). Any minimiser converts into one,
/// and is then run once, from the first start, on all the rows.
///
/// ```
/// use std::ops::ControlFlow;
/// use gp_models::prelude::*;
///
/// let training = Training::from(Adam::new(0.05).steps(100)).on_progress(|progress| {
///     if progress.step < 10 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
/// });
/// let fit = Gp::default().fit_with([0.0, 1.0, 2.5], [0.3, 0.9, 0.2], training)?;
/// assert_eq!(fit.report().history.len(), 10);
/// # Ok::<(), GpError>(())
/// ```
pub struct Training<'a> {
    pub(super) minimiser: Option<Box<dyn AnyMinimiser + 'a>>,
    pub(super) observer: Box<Observer<'a>>,
    pub(super) starts: usize,
    pub(super) max_steps: usize,
    pub(super) network: NetworkTraining,
    pub(super) checkpoint: Option<&'a mut Checkpoint>,
}

impl Default for Training<'_> {
    fn default() -> Self {
        Self {
            minimiser: None,
            observer: Box::new(|_| ControlFlow::Continue(())),
            starts: 12,
            max_steps: 500,
            network: NetworkTraining::default(),
            checkpoint: None,
        }
    }
}

impl<'a> Training<'a> {
    /// Sets how many starts the default search tries. They differ only in automatic parameters.
    /// Default: 12.
    #[must_use]
    pub fn with_starts(self, starts: usize) -> Self {
        Self { starts, ..self }
    }

    /// Sets the most steps in each stage of the default search. Default: 500.
    #[must_use]
    pub fn with_max_steps(self, max_steps: usize) -> Self {
        Self { max_steps, ..self }
    }

    /// Sets how a deep kernel's network is trained.
    #[must_use]
    pub fn with_network(self, network: NetworkTraining) -> Self {
        Self { network, ..self }
    }

    /// Keeps a network's training in `checkpoint`, and goes on from there if it holds any. With the
    /// same model, data and settings, an interrupted fit then reaches the same result as a whole one.
    #[must_use]
    pub fn with_checkpoint(self, checkpoint: &'a mut Checkpoint) -> Self {
        Self { checkpoint: Some(checkpoint), ..self }
    }

    /// For a model with an optimiser of its own: the observer, and the number of starts.
    pub(crate) fn into_run(self) -> Result<(Run<'a>, usize), GpError> {
        require(
            self.minimiser.is_none() && self.checkpoint.is_none(),
            "a variational model takes no optimiser or checkpoint; see `BatchTraining` and `Trainer`",
        )?;
        Ok((Run::new(self.observer, self.max_steps), self.starts))
    }

    /// Calls `observer` after each step. If it breaks, training ends, and the model is conditioned
    /// at the parameters reached.
    #[must_use]
    pub fn on_progress(self, observer: impl FnMut(Progress) -> ControlFlow<()> + 'a) -> Self {
        Self { observer: Box::new(observer), ..self }
    }
}

impl<'a, M: Minimiser + 'a> From<M> for Training<'a> {
    fn from(minimiser: M) -> Self {
        Self { minimiser: Some(Box::new(minimiser)), ..Self::default() }
    }
}

/// [`Minimiser`] with its error type settled, which lets it be boxed.
pub(super) trait AnyMinimiser {
    fn run(
        &mut self,
        x: &mut [f64],
        objective: &mut ValueAndGradient<'_, GpError>,
        progress: &mut dyn FnMut(gp_optim::Progress<'_>) -> ControlFlow<()>,
    ) -> Result<gp_optim::Report, OptimError<GpError>>;

    fn avoids_failures(&self) -> bool;
}

impl<M: Minimiser> AnyMinimiser for M {
    fn run(
        &mut self,
        x: &mut [f64],
        objective: &mut ValueAndGradient<'_, GpError>,
        progress: &mut dyn FnMut(gp_optim::Progress<'_>) -> ControlFlow<()>,
    ) -> Result<gp_optim::Report, OptimError<GpError>> {
        self.minimise_with(x, objective, progress)
    }

    fn avoids_failures(&self) -> bool {
        self.backs_off()
    }
}
