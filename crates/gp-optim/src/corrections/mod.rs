//! Minimising a costly objective through a cheap one that resembles it.

mod secants;

use argmin_math::{ArgminScaledAdd, ArgminSub};
use secants::Secants;

use crate::minimiser::all_finite;
use crate::{Report, Stop};

/// A step may move a coordinate this far, or so many times as far as the step before it did.
const REACH: f64 = 1.0;
const GROWTH: f64 = 3.0;

/// After a step that fails or loses, the next may be this share of its length.
const SHRINKAGE: f64 = 0.25;

/// A step has overshot if it ends on an upward slope of this share of the slope that it began on.
const OVERSHOOT: f64 = 0.5;

/// A value has risen if it is higher by a nat and this many standard errors.
const SIGNIFICANT: f64 = 6.0;

/// A surrogate that needs more rounds than this, or leads uphill, is a poor one.
const TRUSTED_ROUNDS: usize = 4;

/// Turns the surrogate's value and gradient at a point into those of the function to minimise.
pub type Tilt<'a> = dyn FnMut(&[f64], f64, &mut [f64]) -> f64 + 'a;

/// A costly and perhaps noisy objective, with a cheap and smooth one of about the same curvature.
pub trait Surrogate {
    /// Why an evaluation failed.
    type Error;

    /// Writes the true gradient at `x`, and returns the true value with its standard error.
    fn measure(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<(f64, f64), Self::Error>;

    /// Minimises the cheap objective, with every evaluation passed through `tilt`. The first
    /// evaluation must be at `x`.
    fn minimise(&mut self, x: &mut [f64], tilt: &mut Tilt<'_>) -> Result<(), Self::Error>;

    /// Whether the run should end. An error that this explains is not reported.
    fn is_interrupted(&self) -> bool {
        false
    }
}

/// Each round takes one true gradient, tilts the [`Surrogate`] to have it, and minimises that.
///
/// The surrogate supplies the curvature, so a few rounds do the work of a hundred steps, and a fixed
/// point is a true optimum. Where that curvature is wrong, the true gradients correct it, as they
/// correct the initial Hessian in L-BFGS. No line search ever sees the noise. The method suits a
/// value in nats, and coordinates in which a step of 1 is long.
#[derive(Clone, Copy, Debug)]
pub struct Corrections {
    most_rounds: usize,
    negligible: f64,
}

/// A point, with the true value and gradient there.
struct Measured {
    x: Vec<f64>,
    value: f64,
    standard_error: f64,
    gradient: Vec<f64>,
}

impl Corrections {
    /// It takes at most this many true gradients, and ends when a round promises a `negligible` gain. A
    /// surrogate that has proved poor must promise that twice in a row.
    pub fn new(most_rounds: usize, negligible: f64) -> Self {
        Self { most_rounds: most_rounds.max(1), negligible }
    }

    /// Moves `x` toward the true minimum.
    pub fn minimise<S: Surrogate>(
        &self,
        x: &mut [f64],
        problem: &mut S,
    ) -> Result<Report, S::Error> {
        let mut report = Report { history: Vec::new(), evaluations: 0, stop: Stop::StepLimit };
        let mut last: Option<Measured> = None;
        let mut secants = Secants::default();
        let mut is_trusted = true;
        let mut was_negligible = false;
        while !problem.is_interrupted() {
            let measured = Measured::at(x, problem);
            report.evaluations += 1;
            report.history.extend(measured.as_ref().map(|here| here.value));
            if problem.is_interrupted() {
                break;
            }
            let is_first = last.is_none();
            let (here, reach) = match last.take() {
                None => (measured?, REACH),
                Some(last) => {
                    let end = measured.ok().filter(Measured::is_finite);
                    is_trusted &= end.as_ref().is_some_and(|end| !end.is_above(&last));
                    last.advance(x, end, &mut secants)
                }
            };
            is_trusted &= report.evaluations <= TRUSTED_ROUNDS;
            let here = last.insert(here);
            if report.evaluations == self.most_rounds {
                break;
            }
            let step = match secants.step(&here.gradient, |to| tilted_step(problem, here, to)) {
                _ if problem.is_interrupted() => break,
                Ok(step) => step,
                Err(error) if is_first => return Err(error),
                Err(_) => {
                    report.stop = Stop::Stalled;
                    break;
                }
            };
            // The fall of a parabola whose minimum is at the end of the step.
            let promised = -0.5 * dot(&here.gradient, &step);
            let share = reach / longest(&step).max(reach);
            let is_held_back = reach < REACH && share < 1.0;
            if promised < 0.0 || is_held_back && share * promised < self.negligible {
                report.stop = Stop::Stalled;
                break;
            }
            x.copy_from_slice(&here.x.scaled_add(&share, &step));
            let is_negligible = promised < self.negligible;
            if is_negligible && (is_trusted || was_negligible) {
                return Ok(Report { stop: Stop::Converged, ..report });
            }
            was_negligible = is_negligible;
        }
        // Only a negligible step is taken without being measured.
        last.iter().for_each(|last| x.copy_from_slice(&last.x));
        if problem.is_interrupted() {
            report.stop = Stop::Interrupted;
        }
        Ok(report)
    }
}

impl Measured {
    fn at<S: Surrogate>(x: &[f64], problem: &mut S) -> Result<Self, S::Error> {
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

    /// Judges the step from here to `x`, where the objective gave `end` or failed. Returns the point to go on
    /// from, and how far the next step may reach.
    fn advance(self, x: &[f64], end: Option<Self>, secants: &mut Secants) -> (Self, f64) {
        let step = x.to_vec().sub(&self.x);
        let length = longest(&step);
        let Some(end) = end else { return (self, SHRINKAGE * length) };
        let change = end.gradient.sub(&self.gradient);
        secants.remember(step.clone(), change.clone());
        let before = dot(&self.gradient, &step);
        let after = dot(&end.gradient, &step);
        if before < 0.0 && after > -OVERSHOOT * before {
            // The minimum along the step is interpolated, which saves measuring it.
            let share = before / (before - after);
            let minimum = Self {
                x: self.x.scaled_add(&share, &step),
                gradient: self.gradient.scaled_add(&share, &change),
                value: self.value.min(end.value),
                ..end
            };
            (minimum, REACH.max(GROWTH * share * length))
        } else if end.is_above(&self) {
            (self, SHRINKAGE * length)
        } else {
            (end, REACH.max(GROWTH * length))
        }
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn longest(step: &[f64]) -> f64 {
    step.iter().fold(0.0, |longest, entry| entry.abs().max(longest))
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

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use super::*;
    use crate::{Lbfgs, Minimiser};

    /// Σ cₖ (xₖ − 1)² / 2 for the true curvatures, with the surrogate Σ cₖ xₖ² / 2 for its own.
    struct Parabolas {
        truth: Vec<f64>,
        surrogate: Vec<f64>,
        /// The objective fails where a coordinate is above this.
        edge: f64,
    }

    fn parabola(curvatures: &[f64], centre: f64, x: &[f64], gradient: &mut [f64]) -> f64 {
        (0..x.len()).for_each(|k| gradient[k] = curvatures[k] * (x[k] - centre));
        (0..x.len()).map(|k| 0.5 * gradient[k] * (x[k] - centre)).sum()
    }

    impl Surrogate for Parabolas {
        type Error = &'static str;

        fn measure(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<(f64, f64), Self::Error> {
            let value = parabola(&self.truth, 1.0, x, gradient);
            if x.iter().any(|x| *x > self.edge) { Err("past the edge") } else { Ok((value, 0.0)) }
        }

        fn minimise(&mut self, x: &mut [f64], tilt: &mut Tilt<'_>) -> Result<(), Self::Error> {
            let cheap = |x: &[f64], gradient: &mut [f64]| {
                let value = parabola(&self.surrogate, 0.0, x, gradient);
                Ok::<_, Infallible>(tilt(x, value, gradient))
            };
            Lbfgs::default().minimise(x, cheap).unwrap();
            Ok(())
        }
    }

    fn run(truth: &[f64], surrogate: &[f64], edge: f64) -> (Vec<f64>, Report) {
        let mut x = vec![0.0; truth.len()];
        let mut problem = Parabolas { truth: truth.to_vec(), surrogate: surrogate.to_vec(), edge };
        let report = Corrections::new(20, 1e-6).minimise(&mut x, &mut problem).unwrap();
        (x, report)
    }

    #[test]
    fn a_few_rounds_reach_the_true_minimum() {
        let (x, report) = run(&[100.0], &[80.0], f64::INFINITY);
        assert_eq!(report.stop, Stop::Converged);
        assert!((x[0] - 1.0).abs() < 1e-4 && report.evaluations <= 4, "{x:?} {report:?}");
    }

    #[test]
    fn a_surrogate_that_is_far_too_stiff_or_too_soft_is_corrected() {
        let (x, report) = run(&[10.0, 100.0, 1000.0], &[500.0, 100.0, 50.0], f64::INFINITY);
        assert_eq!(report.stop, Stop::Converged);
        assert!(x.iter().all(|x| (x - 1.0).abs() < 1e-3), "{x:?} {report:?}");
    }

    #[test]
    fn steps_that_fail_are_shortened() {
        let (x, report) = run(&[100.0], &[80.0], 0.3);
        assert_ne!(report.stop, Stop::Converged);
        assert!((0.25..=0.3).contains(&x[0]), "{x:?} {report:?}");
    }
}
