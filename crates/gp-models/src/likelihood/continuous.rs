//! Targets that are the latent function plus noise.

use faer::ColRef;
use gp_kernels::{Param, mean_and_spread, parameters};
use serde::{Deserialize, Serialize};
use statrs::function::beta::checked_beta_reg;
use statrs::function::gamma::digamma;

use super::{STARTING_NOISE, Univariate};
use crate::normal;

/// y = f + noise, with a standard deviation `std`. For a [`Gp`](crate::Gp) this is built in; here
/// it serves training on batches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gaussian {
    /// Automatic by default.
    pub std: Param,
}
parameters!(Gaussian as "noise" { std: Noise });

impl Univariate for Gaussian {
    const NAME: &'static str = "gaussian";

    fn log_density(&self, y: f64, f: f64) -> f64 {
        normal::log_pdf((y - f) / self.std.value()) - self.std.value().ln()
    }

    fn slope(&self, y: f64, f: f64, by_parameters: &mut [f64]) -> f64 {
        let std = self.std.value();
        let z = (y - f) / self.std.value();
        by_parameters[0] = (z * z - 1.0) / std;
        z / std
    }

    fn start(&mut self, y: &[f64]) {
        suggest_noise(&mut self.std, y);
    }

    fn link(&self, y: f64) -> f64 {
        y
    }

    fn conditional_moments(&self, f: f64) -> Option<(f64, f64)> {
        Some((f, self.std.value().powi(2)))
    }

    fn cdf(&self, y: f64, f: f64) -> Option<f64> {
        Some(normal::cdf((y - f) / self.std.value()))
    }

    fn log_marginal(&self, y: f64, mean: f64, variance: f64) -> f64 {
        let std = variance.sqrt().hypot(self.std.value());
        normal::log_pdf((y - mean) / std) - std.ln()
    }

    fn marginal_moments(&self, mean: f64, variance: f64) -> Option<(f64, f64)> {
        Some((mean, variance + self.std.value().powi(2)))
    }
}

fn suggest_noise(param: &mut Param, y: &[f64]) {
    let (level, std) = mean_and_spread(ColRef::from_slice(y));
    let size = [std, level.abs()].into_iter().find(|size| *size > 0.0).unwrap_or(1.0);
    param.suggest(STARTING_NOISE * size, 1e-4 * size, 10.0 * size);
}

/// Training keeps the degrees of freedom where the variance is finite, and the tails are not yet normal.
const FREEDOMS: [f64; 2] = [2.1, 100.0];

/// y = f + scale · t, where t has Student's distribution. Its heavy tails let a fit ignore outliers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StudentT {
    /// Automatic by default.
    pub scale: Param,
    /// Automatic by default: it starts at 4, and stays above 2, where the variance is finite, unless
    /// over a sixth of the targets are outliers. At 2 or below, a prediction has an infinite variance, and its mean is the centre of its distribution.
    pub degrees_of_freedom: Param,
}
parameters!(StudentT as "student_t" { scale: Noise, degrees_of_freedom });

impl Univariate for StudentT {
    const NAME: &'static str = "student-t";
    const HEAVY_TAILED: bool = true;

    fn log_density(&self, y: f64, f: f64) -> f64 {
        self.given(y)(f, &mut [0.0; 2]).0
    }

    fn slope(&self, y: f64, f: f64, by_parameters: &mut [f64]) -> f64 {
        self.given(y)(f, by_parameters).1
    }

    fn given(&self, y: f64) -> impl Fn(f64, &mut [f64]) -> (f64, f64) {
        let scale = self.scale.value();
        let nu = self.degrees_of_freedom.value();
        let constant = libm::lgamma(0.5 * (nu + 1.0))
            - libm::lgamma(0.5 * nu)
            - 0.5 * (nu * std::f64::consts::PI).ln()
            - scale.ln();
        let by_nu = digamma(0.5 * (nu + 1.0)) - digamma(0.5 * nu);
        let width = scale * nu.sqrt();
        move |f, by_parameters| {
            let u = (y - f) / width;
            let length = u.hypot(1.0);
            let by_log_scale = (nu + 1.0) * (u / length).powi(2) - 1.0;
            by_parameters[0] = by_log_scale / scale;
            by_parameters[1] = 0.5 * (by_nu + by_log_scale / nu) - length.ln();
            (constant - (nu + 1.0) * length.ln(), (nu + 1.0) * u / length / length / width)
        }
    }

    fn start(&mut self, y: &[f64]) {
        suggest_noise(&mut self.scale, y);
        self.degrees_of_freedom.suggest(4.0, FREEDOMS[0], FREEDOMS[1]);
    }

    /// The scale breaks down where the share of outliers reaches 1 / (ν + 1), so ν may fall well short of that.
    fn expect_outliers(&mut self, share: f64) {
        let least = (0.5 / share - 1.0).clamp(0.5, FREEDOMS[0]);
        self.degrees_of_freedom.suggest(4.0, least, FREEDOMS[1]);
    }

    fn link(&self, y: f64) -> f64 {
        y
    }

    fn conditional_moments(&self, f: f64) -> Option<(f64, f64)> {
        let nu = self.degrees_of_freedom.value();
        Some((f, self.scale.value().powi(2) * (nu / (nu - 2.0).max(0.0))))
    }

    fn marginal_moments(&self, mean: f64, variance: f64) -> Option<(f64, f64)> {
        self.conditional_moments(mean).map(|(mean, noise)| (mean, noise + variance))
    }

    fn cdf(&self, y: f64, f: f64) -> Option<f64> {
        let nu = self.degrees_of_freedom.value();
        let t = (y - f) / self.scale.value();
        let tail = 0.5 * checked_beta_reg(0.5 * nu, 0.5, nu / (nu + t * t)).ok()?;
        Some(if t > 0.0 { 1.0 - tail } else { tail })
    }
}
