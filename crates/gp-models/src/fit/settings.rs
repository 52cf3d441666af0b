use std::ops::ControlFlow;

use gp_optim::Minimiser;

use crate::deep::{Checkpoint, NetworkTraining};
use crate::error::{GpError, require};
use crate::training::{AnyMinimiser, Progress, Run};

/// How to train, for [`Gp::fit_with`](crate::Gp::fit_with). Any minimiser converts into one,
/// and is then run once, from the first start, on all the rows. A setting that a fit has no use
/// for is refused.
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
#[derive(Default)]
pub struct Training<'a> {
    pub(crate) minimiser: Option<Box<dyn AnyMinimiser + 'a>>,
    pub(crate) network: Option<NetworkTraining>,
    pub(crate) checkpoint: Option<&'a mut Checkpoint>,
    pub(crate) run: Run<'a>,
}

impl<'a> Training<'a> {
    /// Sets how many starts the default search tries. They differ only in automatic parameters.
    /// Default: 10, or 4 with a likelihood. A network has one start.
    #[must_use]
    pub fn with_starts(mut self, starts: usize) -> Self {
        self.run.starts = Some(starts);
        self
    }

    /// Sets the most steps in each stage of the default search, of a network's training and of
    /// training on batches. The search's default is 500.
    #[must_use]
    pub fn with_max_steps(mut self, max_steps: usize) -> Self {
        self.run.max_steps = Some(max_steps);
        self
    }

    /// Asks for plain maximum likelihood: no default priors, no average over the parameters, and a
    /// mean that is taken as known. On few rows its intervals are much too narrow.
    #[must_use]
    pub fn with_maximum_likelihood(mut self) -> Self {
        self.run.is_plain = true;
        self
    }

    /// Sets how a deep kernel's network is trained, in place of [`NetworkTraining::for_table`].
    #[must_use]
    pub fn with_network(self, network: NetworkTraining) -> Self {
        Self { network: Some(network), ..self }
    }

    /// Keeps a network's training in `checkpoint`, and goes on from there if it holds any. With the
    /// same model, data and settings, an interrupted fit then reaches the same result as a whole one.
    #[must_use]
    pub fn with_checkpoint(self, checkpoint: &'a mut Checkpoint) -> Self {
        Self { checkpoint: Some(checkpoint), ..self }
    }

    /// Calls `observer` after each step, and about twice a second during a long one. If it breaks,
    /// training ends, and the model is conditioned at the parameters reached. Where that would take
    /// more than a second or two, it is left to the first prediction.
    #[must_use]
    pub fn on_progress(mut self, observer: impl FnMut(Progress) -> ControlFlow<()> + 'a) -> Self {
        self.run.observer = Some(Box::new(observer));
        self
    }

    /// Refuses several starts, for a fit that has one.
    pub(super) fn refuse_starts(&self) -> Result<(), GpError> {
        let requirement =
            "a network or a given distribution has one start; do without `with_starts`";
        require(self.run.starts.is_none_or(|starts| starts <= 1), requirement)
    }

    /// Refuses the settings that only a network's training reads.
    pub(crate) fn refuse_network(&self) -> Result<(), GpError> {
        let requirement = "`with_network` and `with_checkpoint` serve only the default training of a network, and not training on batches";
        require(self.network.is_none() && self.checkpoint.is_none(), requirement)
    }
}

impl<'a, M: Minimiser + 'a> From<M> for Training<'a> {
    fn from(minimiser: M) -> Self {
        Self { minimiser: Some(Box::new(minimiser)), ..Self::default() }
    }
}
