use std::fmt;
use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use crate::OptimError;

/// A function to minimise: it takes a point, writes the gradient there and returns the value.
pub type ValueAndGradient<'a, E> = dyn FnMut(&[f64], &mut [f64]) -> Result<f64, E> + 'a;

/// A method that lowers an objective from a starting point.
pub trait Minimiser {
    /// Moves `x` toward a minimum, calling `progress` after each step. If that breaks, the run
    /// ends with [`Stop::Interrupted`]. After an error, `x` is finite if it started so.
    fn minimise_with<E>(
        &mut self,
        x: &mut [f64],
        objective: &mut ValueAndGradient<'_, E>,
        progress: &mut dyn FnMut(Progress<'_>) -> ControlFlow<()>,
    ) -> Result<Report, OptimError<E>>;

    /// Moves `x` toward a minimum.
    fn minimise<E>(
        &mut self,
        x: &mut [f64],
        mut objective: impl FnMut(&[f64], &mut [f64]) -> Result<f64, E>,
    ) -> Result<Report, OptimError<E>> {
        self.minimise_with(x, &mut objective, &mut |_| ControlFlow::Continue(()))
    }

    /// Whether it recovers from a failed evaluation by trying a shorter step.
    fn backs_off(&self) -> bool;
}

impl<M: Minimiser> Minimiser for &mut M {
    fn minimise_with<E>(
        &mut self,
        x: &mut [f64],
        objective: &mut ValueAndGradient<'_, E>,
        progress: &mut dyn FnMut(Progress<'_>) -> ControlFlow<()>,
    ) -> Result<Report, OptimError<E>> {
        M::minimise_with(self, x, objective, progress)
    }

    fn backs_off(&self) -> bool {
        M::backs_off(self)
    }
}

/// The state of a run after a step.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The steps taken so far.
    pub step: usize,
    /// The most that will be taken.
    pub most_steps: usize,
    /// The latest value of the objective.
    pub value: f64,
    /// The current point.
    pub x: &'a [f64],
}

/// What a run did.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// The objective before each step.
    pub history: Vec<f64>,
    /// How often the objective was evaluated.
    pub evaluations: usize,
    /// Why the run ended.
    pub stop: Stop,
}

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stop {
    /// The gradient, or the gain over the last steps, fell below its tolerance.
    Converged,
    /// All the steps were taken.
    StepLimit,
    /// No step downhill could be found: the objective is at its rounding error, or fails nearby.
    Stalled,
    /// The progress callback asked to stop.
    Interrupted,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Converged => "converged",
            Self::StepLimit => "reached the step limit",
            Self::Stalled => "could not be improved further",
            Self::Interrupted => "was interrupted",
        })
    }
}

pub(crate) fn all_finite(values: &[f64]) -> bool {
    // Without an early exit, the loop is vectorised.
    values.iter().fold(true, |all, value| all & value.is_finite())
}
