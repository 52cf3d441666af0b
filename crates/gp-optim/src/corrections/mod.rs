//! Minimising a costly objective through a cheap one that resembles it.

mod search;
mod secants;

use search::{Measured, Search};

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
/// point is a true optimum. Where that curvature is wrong, the true gradients correct it, as they
/// correct the initial Hessian in L-BFGS. No line search ever sees the noise. The method suits a
/// value in nats, and coordinates in which a step of 1 is long.
#[derive(Clone, Copy, Debug)]
pub struct Corrections {
    most_rounds: usize,
    negligible: f64,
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
        let mut report = Report { history: Vec::new(), evaluations: 0, stop: Stop::Interrupted };
        let Some(first) = measure(x, problem, &mut report) else { return Ok(report) };
        let mut search = Search::new(first?, self.negligible);
        report.stop = loop {
            let step = match search.step(problem) {
                _ if problem.is_interrupted() => break Stop::Interrupted,
                Ok(Some(step)) => step,
                Err(error) if report.evaluations == 1 => return Err(error),
                Ok(None) | Err(_) => break Stop::Stalled,
            };
            if search.ends_with(&step, report.evaluations) {
                // Only a negligible step may go beyond the points that were measured.
                x.copy_from_slice(&step.end);
                return Ok(Report { stop: Stop::Converged, ..report });
            }
            if report.evaluations == self.most_rounds {
                break Stop::StepLimit;
            }
            match measure(&step.end, problem, &mut report) {
                Some(outcome) => search.advance(&step, outcome.ok()),
                None => break Stop::Interrupted,
            }
        };
        x.copy_from_slice(search.point());
        Ok(report)
    }
}

/// Takes a true gradient and records it. There is none if the run is interrupted.
fn measure<S: Surrogate>(
    x: &[f64],
    problem: &mut S,
    report: &mut Report,
) -> Option<Result<Measured, S::Error>> {
    if problem.is_interrupted() {
        return None;
    }
    let measured = Measured::at(x, problem);
    report.evaluations += 1;
    report.history.extend(measured.as_ref().map(|here| here.value));
    (!problem.is_interrupted()).then_some(measured)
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
