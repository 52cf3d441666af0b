use faer::ColRef;
use gp_kernels::{Param, mean_and_spread, parameters};
use serde::{Deserialize, Serialize};
use statrs::function::gamma::{checked_gamma_lr, digamma};

use super::counts::rate;
use super::{STARTING_NOISE, Univariate};

/// Training keeps the shape in this range. At the second, the noise is a thousandth of the mean.
const SHAPES: [f64; 2] = [1e-2, 1e6];

/// Positive targets with the mean μ = eᶠ and the variance μ² / `shape`, such as durations, costs or rainfall.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gamma {
    /// Automatic by default. At 1, the targets are exponential.
    pub shape: Param,
}
parameters!(Gamma as "gamma" { shape });

impl Univariate for Gamma {
    const NAME: &'static str = "gamma";

    fn log_density(&self, y: f64, f: f64) -> f64 {
        self.given(y)(f, &mut [0.0]).0
    }

    fn slope(&self, y: f64, f: f64, by_parameters: &mut [f64]) -> f64 {
        self.given(y)(f, by_parameters).1
    }

    /// With the shape k and u = ln(y/μ), the log-density is k (ln k + u − eᵘ) − ln Γ(k) − ln y.
    fn given(&self, y: f64) -> impl Fn(f64, &mut [f64]) -> (f64, f64) {
        let shape = self.shape.value();
        let log_y = y.ln();
        let constant = shape * shape.ln() - libm::lgamma(shape) - log_y;
        let by_shape = shape.ln() + 1.0 - digamma(shape);
        move |f, by_parameters| {
            let ratio = rate(log_y - f);
            let misfit = log_y - f - ratio;
            by_parameters[0] = by_shape + misfit;
            (constant + shape * misfit, shape * (ratio - 1.0))
        }
    }

    fn check(&self, y: f64) -> Result<(), &'static str> {
        if (1e-100..=1e100).contains(&y) {
            Ok(())
        } else {
            Err("positive, from 10⁻¹⁰⁰ to 10¹⁰⁰")
        }
    }

    /// 1 / √shape is about the noise in the targets' logarithm.
    fn start(&mut self, y: &[f64]) {
        let (_, spread) = mean_and_spread(ColRef::from_slice(&self.guess(y)));
        let [least, most] = SHAPES;
        self.shape.suggest((STARTING_NOISE * spread).powi(-2).clamp(least, most), least, most);
    }

    fn link(&self, y: f64) -> f64 {
        y.max(f64::MIN_POSITIVE).ln()
    }

    fn conditional_moments(&self, f: f64) -> Option<(f64, f64)> {
        self.marginal_moments(f, 0.0)
    }

    fn marginal_moments(&self, mean: f64, variance: f64) -> Option<(f64, f64)> {
        let mean_square = rate(mean + variance).powi(2);
        let share = self.shape.value().recip() - (-variance).exp_m1();
        Some((rate(mean + 0.5 * variance), share * mean_square))
    }

    fn cdf(&self, y: f64, f: f64) -> Option<f64> {
        let shape = self.shape.value();
        // It refuses only an argument that is not positive.
        Some(checked_gamma_lr(shape, shape * y * rate(-f)).unwrap_or(0.0))
    }
}
