use std::ops::ControlFlow;

use crate::error::require;
use crate::{Lbfgs, Minimiser, OptimError, Progress, Report, ValueAndGradient};

/// The map is level at a bound, so a start there moves this far inside, in radians.
const INSIDE: f64 = 0.03;

/// A step of more than about a radian could pass a bound and come back from it.
const LONGEST_STEP: f64 = 1.0;

/// L-BFGS inside a box. Made by [`Lbfgs::within`].
///
/// Each coordinate is x = lower + (upper − lower)(1 + sin u) / 2 for a free u, as in MINUIT. A bound is
/// reached at a finite u, so a minimum on one is found as precisely as any other. The gradient's
/// tolerance applies to u, and so does not depend on the units of x.
///
/// ```
/// use std::convert::Infallible;
/// use gp_optim::{Lbfgs, Minimiser};
///
/// let bowl = |x: &[f64], gradient: &mut [f64]| {
///     gradient.copy_from_slice(&[2.0 * (x[0] - 3.0), 2.0 * (x[1] - 0.5)]);
///     Ok::<_, Infallible>((x[0] - 3.0).powi(2) + (x[1] - 0.5).powi(2))
/// };
/// let mut x = [0.2, 0.2];
/// Lbfgs::default().within([(0.0, 1.0); 2]).minimise(&mut x, bowl)?;
/// assert!((x[0] - 1.0).abs() < 1e-9 && (x[1] - 0.5).abs() < 1e-5);
/// # Ok::<(), gp_optim::OptimError<Infallible>>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Bounded {
    lbfgs: Lbfgs,
    bounds: Vec<(f64, f64)>,
}

impl Lbfgs {
    /// Keeps each coordinate between its finite lower and upper bound. The objective is never
    /// evaluated outside them, and a start outside is moved in.
    pub fn within(self, bounds: impl Into<Vec<(f64, f64)>>) -> Bounded {
        let longest_step = self.longest_step.min(LONGEST_STEP);
        Bounded { lbfgs: Self { longest_step, ..self }, bounds: bounds.into() }
    }
}

fn point(bounds: &[(f64, f64)], angles: &[f64]) -> Vec<f64> {
    let coordinate = |(&(lower, upper), angle): (&(f64, f64), &f64)| {
        (lower + 0.5 * (upper - lower) * (1.0 + angle.sin())).clamp(lower, upper)
    };
    bounds.iter().zip(angles).map(coordinate).collect()
}

impl Minimiser for Bounded {
    fn minimise_with<E>(
        &mut self,
        x: &mut [f64],
        objective: &mut ValueAndGradient<'_, E>,
        progress: &mut dyn FnMut(Progress<'_>) -> ControlFlow<()>,
    ) -> Result<Report, OptimError<E>> {
        let bounds = &self.bounds;
        let is_sound =
            |(lower, upper): &(f64, f64)| (0.0..f64::INFINITY).contains(&(upper - lower));
        require(bounds.len() == x.len(), "there must be a pair of bounds for each coordinate")
            .and(require(
                bounds.iter().all(is_sound),
                "bounds must be finite, and the lower one first",
            ))
            .map_err(OptimError::Setting)?;
        let angle = |(&(lower, upper), x): (&(f64, f64), &f64)| {
            let share = (x - lower) / (upper - lower).max(f64::MIN_POSITIVE);
            (2.0 * share - 1.0).clamp(-INSIDE.cos(), INSIDE.cos()).asin()
        };
        let mut angles: Vec<f64> = bounds.iter().zip(&*x).map(angle).collect();
        let mut by_angles = |angles: &[f64], gradient: &mut [f64]| {
            let value = objective(&point(bounds, angles), gradient)?;
            for ((slope, angle), (lower, upper)) in gradient.iter_mut().zip(angles).zip(bounds) {
                *slope *= 0.5 * (upper - lower) * angle.cos();
            }
            Ok(value)
        };
        let mut report = |at: Progress<'_>| progress(Progress { x: &point(bounds, at.x), ..at });
        let outcome = self.lbfgs.minimise_with(&mut angles, &mut by_angles, &mut report);
        x.copy_from_slice(&point(bounds, &angles));
        outcome
    }

    fn backs_off(&self) -> bool {
        true
    }
}
