use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use crate::minimiser::all_finite;
use crate::{Minimiser, OptimError, Progress, Report, Stop, Update, ValueAndGradient};

/// A fixed number of steps of an [`Update`] rule. Made by [`Update::steps`].
///
/// The objective may be noisy. After an interruption, the next call goes on from the same step,
/// with the rule's state intact; after a finished run, it starts afresh.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Descent<U> {
    rule: U,
    steps: usize,
    taken: usize,
}

impl<U> Descent<U> {
    pub(crate) fn new(rule: U, steps: usize) -> Self {
        Self { rule, steps, taken: 0 }
    }
}

impl<U: Update> Minimiser for Descent<U> {
    fn minimise_with<E>(
        &mut self,
        x: &mut [f64],
        objective: &mut ValueAndGradient<'_, E>,
        progress: &mut dyn FnMut(Progress<'_>) -> ControlFlow<()>,
    ) -> Result<Report, OptimError<E>> {
        self.rule.check(x.len()).map_err(OptimError::Setting)?;
        let mut direction = vec![0.0; x.len()];
        let mut history = Vec::new();
        let mut stop = Stop::StepLimit;
        for step in std::mem::take(&mut self.taken)..self.steps {
            let value = objective(x, &mut direction)
                .map_err(|source| OptimError::Objective { step, source })?;
            // Checked before the rule as well, since clipping would hide an infinity.
            let sound = value.is_finite() && all_finite(&direction);
            self.rule.update(step, x, &mut direction);
            direction.iter_mut().zip(&*x).for_each(|(moved, x)| *moved = x - *moved);
            if !(sound && all_finite(&direction)) {
                return Err(OptimError::NotFinite { step });
            }
            x.copy_from_slice(&direction);
            history.push(value);
            if progress(Progress { step: step + 1, most_steps: self.steps, value, x }).is_break() {
                self.taken = step + 1;
                stop = Stop::Interrupted;
                break;
            }
        }
        Ok(Report { evaluations: history.len(), history, stop })
    }

    fn backs_off(&self) -> bool {
        false
    }
}
