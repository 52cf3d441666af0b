//! L-BFGS: argmin's two-loop recursion, under our own line search and stopping rule.

mod line_search;
mod problem;

use std::cell::RefCell;
use std::ops::ControlFlow;

use argmin::core::{IterState, Problem, Solver, State};
use argmin::solver::quasinewton::LBFGS;
use line_search::BackingOff;
use problem::{Cached, Shared};
use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::{Minimiser, OptimError, Progress, Report, Stop, ValueAndGradient};

type Point = Vec<f64>;
type Iterate = IterState<Point, Point, (), (), (), f64>;

/// Limited-memory BFGS, for an objective that is smooth and has little or no noise.
///
/// Where the objective fails or is not finite, the line search backs off; only a failure at the
/// start is an error. Every step goes downhill, so the last point is the best.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lbfgs {
    /// The most steps to take. Default: 500.
    pub max_steps: usize,
    /// How many steps it remembers. Default: 30.
    pub memory: usize,
    /// It has converged when no entry of the gradient exceeds this. Default: 1e-6.
    #[serde(deserialize_with = "crate::number_or_infinity")]
    pub gradient_tolerance: f64,
    /// It has converged when the last five steps together gained less than this. Default: 1e-9.
    #[serde(deserialize_with = "crate::number_or_infinity")]
    pub value_tolerance: f64,
    /// The most that any coordinate may move in one step. Default: no limit.
    #[serde(deserialize_with = "crate::number_or_infinity")]
    pub longest_step: f64,
    /// How far a value may be off, as when an inner iteration stops early. A line search gives up once its next trial
    /// could gain no more than this. If it is positive, a search that finds nothing lower among finite values counts
    /// as convergence, and not as a stall. Default: 0.
    #[serde(default, deserialize_with = "crate::number_or_infinity")]
    pub value_error: f64,
    #[doc(hidden)]
    #[serde(skip)]
    pub non_exhaustive: (),
}

impl Default for Lbfgs {
    fn default() -> Self {
        Self {
            max_steps: 500,
            memory: 30,
            gradient_tolerance: 1e-6,
            value_tolerance: 1e-9,
            longest_step: f64::MAX,
            value_error: 0.0,
            non_exhaustive: (),
        }
    }
}

impl Lbfgs {
    fn check(&self) -> Result<(), &'static str> {
        require(
            (1..=10_000).contains(&self.memory),
            "the memory of L-BFGS must be from 1 to 10,000",
        )?;
        require(
            [self.gradient_tolerance, self.value_tolerance, self.value_error]
                .iter()
                .all(|own| *own >= 0.0),
            "a tolerance must not be negative",
        )?;
        require(self.longest_step > 0.0, "the longest step must be positive")
    }

    fn converged(&self, history: &[f64], value: f64, gradient: &[f64]) -> bool {
        gradient.iter().all(|g| g.abs() <= self.gradient_tolerance)
            || history
                .iter()
                .rev()
                .nth(4)
                .is_some_and(|earlier| earlier - value < self.value_tolerance)
    }
}

impl Minimiser for Lbfgs {
    fn minimise_with<E>(
        &mut self,
        x: &mut [f64],
        objective: &mut ValueAndGradient<'_, E>,
        progress: &mut dyn FnMut(Progress<'_>) -> ControlFlow<()>,
    ) -> Result<Report, OptimError<E>> {
        self.check().map_err(OptimError::Setting)?;
        let mut gradient = vec![0.0; x.len()];
        let mut value = objective(x, &mut gradient)
            .map_err(|source| OptimError::Objective { step: 0, source })?;
        if !(value.is_finite() && crate::minimiser::all_finite(&gradient)) {
            return Err(OptimError::NotFinite { step: 0 });
        }
        let mut tolerant = |x: &[f64], gradient: &mut [f64]| objective(x, gradient).ok();
        let cached = RefCell::new(Cached::new(&mut tolerant));
        let search = BackingOff::new(self.longest_step, self.value_error);
        let fresh = || (LBFGS::new(search.clone(), self.memory), 0);
        let (mut solver, mut remembered) = fresh();

        let mut history = Vec::new();
        let stop = loop {
            if self.converged(&history, value, &gradient) {
                break Stop::Converged;
            } else if history.len() == self.max_steps {
                break Stop::StepLimit;
            }
            let mut state = Iterate::new().param(x.to_vec()).cost(value).gradient(gradient.clone());
            state.iter = remembered;
            let next = solver.next_iter(&mut Problem::new(Shared(&cached)), state);
            let Some(Iterate { param: Some(to), grad: Some(slope), cost, .. }) =
                next.ok().map(|(state, _)| state)
            else {
                if remembered == 0 {
                    let is_within_error = self.value_error > 0.0 && !cached.borrow().has_failed;
                    break if is_within_error { Stop::Converged } else { Stop::Stalled };
                }
                (solver, remembered) = fresh();
                continue;
            };
            // argmin keeps every pair, and one without positive curvature would point uphill.
            let curvature: f64 =
                (0..x.len()).map(|i| (to[i] - x[i]) * (slope[i] - gradient[i])).sum();
            remembered += 1;
            if curvature <= 0.0 {
                (solver, remembered) = fresh();
            }
            cached.borrow_mut().has_failed = false;
            history.push(value);
            x.copy_from_slice(&to);
            value = cost;
            gradient = slope;
            if progress(Progress { step: history.len(), most_steps: self.max_steps, value, x })
                .is_break()
            {
                break Stop::Interrupted;
            }
        };
        Ok(Report { history, evaluations: 1 + cached.borrow().evaluations, stop })
    }

    fn backs_off(&self) -> bool {
        true
    }
}
