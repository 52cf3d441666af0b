use argmin::core::{
    ArgminError, CostFunction, Error, Gradient, KV, Problem, Solver, State, TerminationReason,
};
use argmin::solver::linesearch::LineSearch;

use super::{Iterate, Point};
use crate::vector::{dot, longest};

/// A search for the weak Wolfe conditions that reads an infinite value as "too far". argmin's own
/// searches end the run there, or lengthen the step.
#[derive(Clone)]
pub(super) struct BackingOff {
    direction: Point,
    longest_step: f64,
    value_error: f64,
    searches: usize,
}

const SUFFICIENT_DECREASE: f64 = 1e-4;
const CURVATURE: f64 = 0.9;
const MOST_TRIALS: usize = 20;

impl BackingOff {
    pub fn new(longest_step: f64, value_error: f64) -> Self {
        Self { direction: Vec::new(), longest_step, value_error, searches: 0 }
    }

    fn slope(&self, gradient: &[f64]) -> f64 {
        dot(gradient, &self.direction)
    }

    /// The best point found, with its value, if any goes far enough downhill.
    fn search(
        &self,
        start: &[f64],
        value: f64,
        slope: f64,
        mut probe: impl FnMut(&Point) -> (f64, f64),
    ) -> Option<(Point, f64)> {
        let reach = longest(&self.direction);
        let limit = self.longest_step / reach;
        // The first direction is the raw gradient, whose length means nothing.
        let mut step = limit.min(if self.searches == 1 { 1.0 / reach } else { 1.0 });
        let mut low = 0.0;
        let mut low_value = value;
        let mut low_slope = slope;
        let mut high = f64::INFINITY;
        let mut best = None;
        for _ in 0..MOST_TRIALS {
            let point: Point =
                start.iter().zip(&self.direction).map(|(x, d)| x + step * d).collect();
            let (trial, trial_slope) = probe(&point);
            if trial < low_value && trial <= value + SUFFICIENT_DECREASE * step * slope {
                best = Some((point, trial));
                // Against a wall of failures, creeping closer gains next to nothing.
                if trial_slope >= CURVATURE * slope || step >= limit || high - step < 0.3 * step {
                    break;
                }
                low = step;
                low_value = trial;
                low_slope = trial_slope;
                step = if high.is_finite() { 0.5 * (low + high) } else { limit.min(4.0 * step) };
            } else {
                // The minimum of the parabola through both ends, kept clear of each.
                let width = step - low;
                let share = -0.5 * low_slope * width / (trial - low_value - low_slope * width);
                high = step;
                step = low
                    + width
                        * if trial.is_finite() && share.is_finite() {
                            share.clamp(0.1, 0.5)
                        } else {
                            0.25
                        };
                if -slope * (step - low) < self.value_error.max(f64::EPSILON * value.abs()) {
                    break;
                }
            }
        }
        best
    }
}

impl LineSearch<Point, f64> for BackingOff {
    fn search_direction(&mut self, direction: Point) {
        self.direction = direction;
        self.searches += 1;
    }

    fn initial_step_length(&mut self, _: f64) -> Result<(), Error> {
        Err(ArgminError::NotImplemented { text: "this search picks its own first step".into() }
            .into())
    }
}

impl<O> Solver<O, Iterate> for BackingOff
where
    O: CostFunction<Param = Point, Output = f64> + Gradient<Param = Point, Gradient = Point>,
{
    fn name(&self) -> &str {
        "backing-off Wolfe search"
    }

    fn next_iter(
        &mut self,
        problem: &mut Problem<O>,
        state: Iterate,
    ) -> Result<(Iterate, Option<KV>), Error> {
        let probe = |point: &Point| match (problem.cost(point), problem.gradient(point)) {
            (Ok(value), Ok(gradient)) => (value, self.slope(&gradient)),
            _ => (f64::INFINITY, 0.0),
        };
        let slope = state
            .get_gradient()
            .map(|gradient| self.slope(gradient))
            .filter(|slope| *slope < 0.0 && slope.is_finite());
        let found = state
            .get_param()
            .zip(slope)
            .and_then(|(start, slope)| self.search(start, state.cost, slope, probe));
        let (point, value) =
            found.ok_or(ArgminError::ConditionViolated { text: "no step goes downhill".into() })?;
        Ok((
            state.param(point).cost(value).terminate_with(TerminationReason::SolverConverged),
            None,
        ))
    }
}
