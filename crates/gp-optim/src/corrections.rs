//! Minimising a costly objective through a cheap one that resembles it.

use crate::{Report, Stop};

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
/// point is a true optimum. No line search ever sees the noise. It is a heuristic, akin to the
/// first-order corrections of surrogate-based optimisation. It suits a value in nats, and
/// coordinates in which a step of 1 is long.
#[derive(Clone, Copy, Debug)]
pub struct Corrections {
    most_rounds: usize,
    negligible: f64,
}

/// A point, with the true value and gradient there.
#[derive(Clone)]
struct Measured {
    x: Vec<f64>,
    value: f64,
    gradient: Vec<f64>,
}

impl Corrections {
    /// It takes at most this many true gradients, and ends when a round promises a `negligible` gain.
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
        let mut damping = 1.0;
        while !problem.is_interrupted() {
            let mut gradient = x.to_vec();
            let outcome = problem.measure(x, &mut gradient);
            report.evaluations += 1;
            let slack = 1.0 + 6.0 * outcome.as_ref().map_or(0.0, |(_, error)| *error);
            let measured = outcome.map(|(value, _)| Measured { x: x.to_vec(), value, gradient });
            report.history.extend(measured.as_ref().map(|here| here.value));
            let retreat = match (&measured, &last) {
                _ if problem.is_interrupted() => break,
                (_, None) => None,
                (Ok(here), Some(last)) => overshoot(last, here, slack),
                (Err(_), Some(last)) => Some(last.clone()),
            };
            damping = if retreat.is_some() { 4.0 * damping } else { f64::max(1.0, 0.5 * damping) };
            let here = retreat.map_or(measured, Ok)?;
            x.copy_from_slice(&here.x);
            if report.evaluations == self.most_rounds {
                break;
            }
            let promised = minimise_tilted(problem, x, &here, damping)?;
            last = Some(here);
            if promised < self.negligible {
                // Damping shrinks what a round can promise by up to its own factor.
                let is_converged = promised * damping < self.negligible;
                report.stop = if is_converged { Stop::Converged } else { Stop::Stalled };
                break;
            }
        }
        if problem.is_interrupted() {
            report.stop = Stop::Interrupted;
        }
        Ok(report)
    }
}

/// Minimises the surrogate from `truth`, tilted to have its gradient, and returns the gain. Where
/// the surrogate is flat, damping holds each coordinate within a step of 1.
fn minimise_tilted<S: Surrogate>(
    problem: &mut S,
    x: &mut [f64],
    truth: &Measured,
    damping: f64,
) -> Result<f64, S::Error> {
    // The first evaluation is at `truth`, and shows what to add to the value and the gradient.
    let mut tilt: Option<(f64, Vec<f64>)> = None;
    let mut reached = truth.value;
    problem.minimise(x, &mut |x, mut value, gradient| {
        let differences =
            || truth.gradient.iter().zip(&*gradient).map(|(truth, own)| truth - own).collect();
        let (offset, slopes) = tilt.get_or_insert_with(|| (truth.value - value, differences()));
        value += *offset;
        for (k, slope) in slopes.iter().enumerate() {
            let moved = x[k] - truth.x[k];
            let stiffness = damping * (1.0 + slope.abs());
            value += (slope + 0.5 * stiffness * moved) * moved;
            gradient[k] += slope + stiffness * moved;
        }
        reached = reached.min(value);
        value
    })?;
    Ok(truth.value - reached)
}

/// If the step from `last` went well past the minimum along it, an estimate of that minimum.
fn overshoot(last: &Measured, here: &Measured, slack: f64) -> Option<Measured> {
    let slope = |gradient: &[f64]| {
        gradient
            .iter()
            .zip(&here.x)
            .zip(&last.x)
            .map(|((g, to), from)| g * (to - from))
            .sum::<f64>()
    };
    let before = slope(&last.gradient);
    let after = slope(&here.gradient);
    if before >= 0.0 || after <= -0.5 * before {
        return (here.value > last.value + slack).then(|| last.clone());
    }
    let share = before / (before - after);
    let between = |from: &[f64], to: &[f64]| {
        from.iter().zip(to).map(|(from, to)| from + share * (to - from)).collect()
    };
    let x = between(&last.x, &here.x);
    let gradient = between(&last.gradient, &here.gradient);
    Some(Measured { x, gradient, value: last.value.min(here.value) })
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use super::*;
    use crate::{Lbfgs, Minimiser};

    /// 50 (x − 1)², with the surrogate 40 x².
    struct Parabolas;

    impl Surrogate for Parabolas {
        type Error = Infallible;

        fn measure(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<(f64, f64), Infallible> {
            gradient[0] = 100.0 * (x[0] - 1.0);
            Ok((50.0 * (x[0] - 1.0).powi(2), 0.0))
        }

        fn minimise(&mut self, x: &mut [f64], tilt: &mut Tilt<'_>) -> Result<(), Infallible> {
            let cheap = |x: &[f64], gradient: &mut [f64]| {
                gradient[0] = 80.0 * x[0];
                Ok::<_, Infallible>(tilt(x, 40.0 * x[0] * x[0], gradient))
            };
            Lbfgs::default().minimise(x, cheap).unwrap();
            Ok(())
        }
    }

    #[test]
    fn a_few_rounds_reach_the_true_minimum() {
        let mut x = [0.0];
        let report = Corrections::new(12, 1e-6).minimise(&mut x, &mut Parabolas).unwrap();
        assert_eq!(report.stop, Stop::Converged);
        assert!((x[0] - 1.0).abs() < 1e-4, "{x:?}");
    }
}
