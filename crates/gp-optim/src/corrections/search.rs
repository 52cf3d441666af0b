//! Where the rounds have got to: how each step is proposed, and how it is judged.

use argmin_math::{ArgminScaledAdd, ArgminSub};

use super::Surrogate;
use super::secants::Secants;
use crate::minimiser::all_finite;
use crate::vector::{dot, longest};

/// A step may move a coordinate this far, or so many times as far as the step before it did.
const REACH: f64 = 1.0;
const GROWTH: f64 = 3.0;

/// After a step that fails, or loses without overshooting, the next may be this share of its length.
const SHRINKAGE: f64 = 0.25;

/// A step has overshot if it ends on an upward slope of this share of the slope that it began on.
const OVERSHOOT: f64 = 0.5;

/// A value has risen if it is higher by a nat and this many standard errors.
const SIGNIFICANT: f64 = 6.0;

/// A surrogate that needs more rounds than this, or leads uphill, is a poor one.
const TRUSTED_ROUNDS: usize = 4;

/// A point, with the true value and gradient there.
pub(super) struct Measured {
    x: Vec<f64>,
    pub value: f64,
    standard_error: f64,
    gradient: Vec<f64>,
}

impl Measured {
    pub fn at<S: Surrogate>(x: &[f64], problem: &mut S) -> Result<Self, S::Error> {
        let mut gradient = vec![0.0; x.len()];
        let (value, standard_error) = problem.measure(x, &mut gradient)?;
        Ok(Self { x: x.to_vec(), value, standard_error, gradient })
    }

    fn is_finite(&self) -> bool {
        self.value.is_finite() && all_finite(&self.gradient)
    }

    fn is_above(&self, other: &Self) -> bool {
        self.value > other.value + 1.0 + SIGNIFICANT * self.standard_error
    }
}

pub(super) struct Step {
    pub end: Vec<f64>,
    /// Whether it promised a negligible gain, even before it was cut to the search's reach.
    is_negligible: bool,
}

pub(super) struct Search {
    here: Measured,
    /// How far the next step may move a coordinate.
    reach: f64,
    secants: Secants,
    negligible: f64,
    has_lost: bool,
    was_negligible: bool,
}

impl Search {
    pub fn new(here: Measured, negligible: f64) -> Self {
        Self {
            here,
            reach: REACH,
            secants: Secants::default(),
            negligible,
            has_lost: false,
            was_negligible: false,
        }
    }

    pub fn point(&self) -> &[f64] {
        &self.here.x
    }

    /// The next step. There is none if it leads uphill, or if failures have cut it to nothing.
    pub fn step<S: Surrogate>(&self, problem: &mut S) -> Result<Option<Step>, S::Error> {
        let Self { here, reach, .. } = self;
        let step =
            self.secants.step(&here.gradient, |slopes| tilted_step(problem, here, slopes))?;
        // The fall of a parabola whose minimum is at the end of the step.
        let promised = -0.5 * dot(&here.gradient, &step);
        let share = reach / longest(&step).max(*reach);
        let is_held_back = *reach < REACH && share < 1.0;
        if promised < 0.0 || is_held_back && share * promised < self.negligible {
            return Ok(None);
        }
        let end = here.x.scaled_add(&share, &step);
        Ok(Some(Step { end, is_negligible: promised < self.negligible }))
    }

    pub fn ends_with(&self, step: &Step, rounds: usize) -> bool {
        let is_trusted = !self.has_lost && rounds <= TRUSTED_ROUNDS;
        step.is_negligible && (is_trusted || self.was_negligible)
    }

    /// Judges a step at whose end the objective gave `end`, or failed.
    pub fn advance(&mut self, step: &Step, end: Option<Measured>) {
        self.was_negligible = step.is_negligible;
        let moved = step.end.sub(&self.here.x);
        let length = longest(&moved);
        let end = end.filter(Measured::is_finite);
        let has_lost = end.as_ref().is_none_or(|end| end.is_above(&self.here));
        self.has_lost |= has_lost;
        self.reach = SHRINKAGE * length;
        let Some(end) = end else { return };

        let change = end.gradient.sub(&self.here.gradient);
        let before = dot(&self.here.gradient, &moved);
        let after = dot(&end.gradient, &moved);
        if before < 0.0 && after > -OVERSHOOT * before {
            // The minimum along the step is interpolated, which saves measuring it.
            let share = before / (before - after);
            self.here = Measured {
                x: self.here.x.scaled_add(&share, &moved),
                gradient: self.here.gradient.scaled_add(&share, &change),
                value: self.here.value.min(end.value),
                ..end
            };
            self.reach = REACH.max(GROWTH * share * length);
        } else if !has_lost {
            self.here = end;
            self.reach = REACH.max(GROWTH * length);
        }
        self.secants.remember(moved, change);
    }
}

/// The step from `start` to the minimum of the surrogate, once that is tilted to have these `slopes` there.
///
/// Where the surrogate is flat, or soon becomes so, a penalty holds each coordinate within about 1. Its quadratic
/// part weakens with the slopes, so that it does not slow the last steps along a ridge.
fn tilted_step<S: Surrogate>(
    problem: &mut S,
    start: &Measured,
    slopes: &[f64],
) -> Result<Vec<f64>, S::Error> {
    let mut x = start.x.clone();
    // The first evaluation is at `start`, and shows what to add to the value and the gradient.
    let mut additions: Option<(f64, Vec<f64>)> = None;
    problem.minimise(&mut x, &mut |x, mut value, gradient| {
        let (offset, tilts) = additions
            .get_or_insert_with(|| (start.value - value, slopes.to_vec().sub(&gradient.to_vec())));
        value += *offset;
        for (k, tilt) in tilts.iter().enumerate() {
            let moved = x[k] - start.x[k];
            let spring = (1.0 + slopes[k].abs()) * moved;
            let wall = tilt.abs() * moved.powi(3);
            value += (tilt + spring / 2.0 + wall / 4.0) * moved;
            gradient[k] += tilt + spring + wall;
        }
        value
    })?;
    Ok(x.sub(&start.x))
}
