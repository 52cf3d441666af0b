use faer::ColRef;
use gp_kernels::{Param, Parameters, mean_and_spread, parameters};
use serde::{Deserialize, Serialize};
use statrs::function::beta::checked_beta_reg;
use statrs::function::gamma::{checked_gamma_ur, digamma};

use super::quadrature::{HERMITE, around, log_sum_exp};
use super::{Latent, LatentSlopes, Likelihood};
use crate::normal;

/// A likelihood with one latent function. It needs only its log-density and the derivative; the
/// expectations come from 20-point Gauss–Hermite quadrature.
///
/// ```
/// use gp_models::kernels::parameters;
/// use gp_models::likelihood::Univariate;
/// use gp_models::prelude::*;
///
/// /// Waiting times, with a mean of eᶠ.
/// #[derive(Clone)]
/// struct Exponential {}
/// parameters!(Exponential {});
///
/// impl Univariate for Exponential {
///     fn log_density(&self, y: f64, f: f64) -> f64 { -f - y * (-f).exp() }
///     fn slope(&self, y: f64, f: f64, _: &mut [f64]) -> f64 { y * (-f).exp() - 1.0 }
/// }
///
/// let x: Vec<f64> = (0..100).map(f64::from).collect();
/// let y: Vec<f64> = x.iter().map(|x| (x / 50.0).exp() * (1.0 + 0.9 * (x * x).sin())).collect();
/// let fit = Gp::default().with_likelihood(Exponential {}).fit(&x, &y)?;
/// assert!((fit.predict([50.0])?.latent_mean[0] - 1.0).abs() < 0.3);
/// # Ok::<(), GpError>(())
/// ```
pub trait Univariate: Parameters + Send + Sync {
    /// Its name in a summary.
    const NAME: &'static str = "custom";
    /// Whether the targets are whole numbers.
    const DISCRETE: bool = false;
    /// 2, if the targets are the classes 0 and 1.
    const CLASSES: Option<usize> = None;

    /// ln p(y | f)
    fn log_density(&self, y: f64, f: f64) -> f64;

    /// Returns its derivative by `f`, and writes those by its own parameters, if it has any.
    fn slope(&self, y: f64, f: f64, by_parameters: &mut [f64]) -> f64;

    /// `Ok` if `y` is a possible target, and otherwise what a target must be.
    fn check(&self, _y: f64) -> Result<(), &'static str> {
        Ok(())
    }

    /// Gives automatic parameters their start. By default they start at 1.
    fn start(&mut self, _y: &[f64]) {}

    /// About the latent value that best explains `y`. By default it is searched for between ±30,
    /// which suits a logarithmic or a logistic link.
    fn link(&self, y: f64) -> f64 {
        let mut unused = vec![0.0; self.parameter_count()];
        // The weak prior keeps the answer finite for a target such as a count of zero.
        (0..30).fold(0.0, |f, halvings| {
            f + 15.0 * 0.5f64.powi(halvings) * (self.slope(y, f, &mut unused) - 0.1 * f).signum()
        })
    }

    /// Rough latent values from the targets alone, which the kernel and the mean start from.
    fn guess(&self, y: &[f64]) -> Vec<f64> {
        y.iter().map(|&y| self.link(y)).collect()
    }

    /// The mean and the variance of y given f. Predictions need it to give a `mean`.
    fn conditional_moments(&self, _f: f64) -> Option<(f64, f64)> {
        None
    }

    /// P(Y ≤ y | f). Predictions need it to give intervals.
    fn cdf(&self, _y: f64, _f: f64) -> Option<f64> {
        None
    }
}

impl<U: Univariate> Likelihood for U {
    fn name(&self) -> &str {
        U::NAME
    }

    fn latents(&self) -> usize {
        1
    }

    fn classes(&self) -> Option<usize> {
        U::CLASSES
    }

    fn check(&self, y: f64) -> Result<(), &'static str> {
        Univariate::check(self, y)
    }

    fn start(&mut self, y: &[f64]) {
        Univariate::start(self, y);
    }

    fn guess(&self, y: &[f64], _: usize) -> Vec<f64> {
        Univariate::guess(self, y)
    }

    fn expected_log_density(&self, y: f64, f: Latent<'_>, slopes: LatentSlopes<'_>) -> f64 {
        let (std, mut by_parameters) = (f.variance[0].sqrt(), vec![0.0; slopes.parameters.len()]);
        let (mut value, mut by_mean, mut by_std) = (0.0, 0.0, 0.0);
        for &(node, weight) in &*HERMITE {
            let at = f.mean[0] + std * node;
            let slope = weight * self.slope(y, at, &mut by_parameters);
            (value, by_mean, by_std) =
                (value + weight * self.log_density(y, at), by_mean + slope, by_std + slope * node);
            slopes
                .parameters
                .iter_mut()
                .zip(&by_parameters)
                .for_each(|(sum, slope)| *sum += weight * slope);
        }
        (slopes.mean[0], slopes.variance[0]) = (by_mean, 0.5 * by_std / std);
        value
    }

    fn log_predictive(&self, y: f64, f: Latent<'_>) -> f64 {
        let nodes = around(self.link(y), f.mean[0], f.variance[0]);
        log_sum_exp(
            &nodes.map(|(at, log_weight)| log_weight + self.log_density(y, at)).collect::<Vec<_>>(),
        )
    }

    fn moments(&self, f: Latent<'_>) -> Option<(f64, f64)> {
        let given =
            |(at, log_weight): (f64, f64)| Some((log_weight.exp(), self.conditional_moments(at)?));
        let nodes: Vec<(f64, (f64, f64))> =
            around(f.mean[0], f.mean[0], f.variance[0]).map(given).collect::<Option<_>>()?;
        let mean: f64 = nodes.iter().map(|(weight, (mean, _))| weight * mean).sum();
        Some((
            mean,
            nodes
                .iter()
                .map(|(weight, (given, variance))| weight * (variance + (given - mean).powi(2)))
                .sum(),
        ))
    }

    fn predictive_cdf(&self, y: f64, f: Latent<'_>) -> Option<(f64, f64)> {
        let at_most = |y: f64| {
            let nodes = around(self.link(y), f.mean[0], f.variance[0]);
            nodes
                .map(|(at, log_weight)| Some(log_weight.exp() * self.cdf(y, at)?))
                .sum::<Option<f64>>()
        };
        if U::DISCRETE {
            Some((at_most(y.ceil() - 1.0)?, at_most(y.floor())?))
        } else {
            at_most(y).map(|share| (share, share))
        }
    }

    fn response(&self, f: f64) -> Option<f64> {
        self.conditional_moments(f).map(|(mean, _)| mean)
    }
}

/// y = f + noise, with a standard deviation `std`. For a [`Gp`](crate::Gp) this is built in; here
/// it serves training on batches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gaussian {
    /// Automatic by default.
    pub std: Param,
}
parameters!(Gaussian as "noise" { std });

impl Univariate for Gaussian {
    const NAME: &'static str = "gaussian";

    fn log_density(&self, y: f64, f: f64) -> f64 {
        normal::log_pdf((y - f) / self.std.value()) - self.std.value().ln()
    }

    fn slope(&self, y: f64, f: f64, by_parameters: &mut [f64]) -> f64 {
        let (std, z) = (self.std.value(), (y - f) / self.std.value());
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
}

fn suggest_noise(param: &mut Param, y: &[f64]) {
    let (level, spread) = mean_and_spread(ColRef::from_slice(y));
    let size = [spread, level.abs()].into_iter().find(|size| *size > 0.0).unwrap_or(1.0);
    param.suggest(0.3 * size, 1e-4 * size, 10.0 * size);
}

/// Counts, with the rate eᶠ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Poisson;
parameters!(Poisson {});

impl Univariate for Poisson {
    const NAME: &'static str = "poisson";
    const DISCRETE: bool = true;

    fn log_density(&self, y: f64, f: f64) -> f64 {
        y * f - rate(f) - libm::lgamma(y + 1.0)
    }

    fn slope(&self, y: f64, f: f64, _: &mut [f64]) -> f64 {
        y - rate(f)
    }

    fn check(&self, y: f64) -> Result<(), &'static str> {
        if (0.0..=1e15).contains(&y) && y.fract() == 0.0 {
            Ok(())
        } else {
            Err("a count: a whole number from 0 to 10¹⁵")
        }
    }

    fn link(&self, y: f64) -> f64 {
        (y.max(0.0) + 0.5).ln()
    }

    fn conditional_moments(&self, f: f64) -> Option<(f64, f64)> {
        Some((rate(f), rate(f)))
    }

    fn cdf(&self, y: f64, f: f64) -> Option<f64> {
        // The series grows slow with the count, and by here a normal is as good.
        if y > 1e5 {
            return Some(normal::cdf(2.0 * ((y + 0.75).sqrt() - rate(f).sqrt())));
        }
        Some(if y < 0.0 { 0.0 } else { checked_gamma_ur(y + 1.0, rate(f)).unwrap_or(1.0) })
    }
}

/// Held where its square is still finite.
fn rate(f: f64) -> f64 {
    f.min(300.0).exp()
}

/// y = f + scale · t, where t has Student's distribution. Its heavy tails let a fit ignore outliers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StudentT {
    /// Automatic by default.
    pub scale: Param,
    /// Automatic by default: it starts at 4, and stays above 2, where the variance is finite.
    pub degrees_of_freedom: Param,
}
parameters!(StudentT as "student_t" { scale, degrees_of_freedom });

impl Univariate for StudentT {
    const NAME: &'static str = "student-t";

    fn log_density(&self, y: f64, f: f64) -> f64 {
        let (scale, nu) = (self.scale.value(), self.degrees_of_freedom.value());
        let constant = libm::lgamma(0.5 * (nu + 1.0))
            - libm::lgamma(0.5 * nu)
            - 0.5 * (nu * std::f64::consts::PI).ln()
            - scale.ln();
        constant - (nu + 1.0) * ((y - f) / (scale * nu.sqrt())).hypot(1.0).ln()
    }

    fn slope(&self, y: f64, f: f64, by_parameters: &mut [f64]) -> f64 {
        let (scale, nu) = (self.scale.value(), self.degrees_of_freedom.value());
        let u = (y - f) / (scale * nu.sqrt());
        let (length, share) = (u.hypot(1.0), (u / u.hypot(1.0)).powi(2));
        by_parameters[0] = ((nu + 1.0) * share - 1.0) / scale;
        by_parameters[1] = 0.5
            * (digamma(0.5 * (nu + 1.0)) - digamma(0.5 * nu) + ((nu + 1.0) * share - 1.0) / nu)
            - length.ln();
        (nu + 1.0) * u / length / length / (scale * nu.sqrt())
    }

    fn start(&mut self, y: &[f64]) {
        let tamed = Univariate::guess(self, y);
        suggest_noise(&mut self.scale, &tamed);
        self.degrees_of_freedom.suggest(4.0, 2.1, 100.0);
    }

    fn link(&self, y: f64) -> f64 {
        y
    }

    /// The targets, held within Tukey's fences so that outliers do not set the scale. More than
    /// a few rows beyond a fence are a signal, and move it.
    fn guess(&self, y: &[f64]) -> Vec<f64> {
        let mut sorted = y.to_vec();
        sorted.sort_by(f64::total_cmp);
        let [lowest, low, high, highest] = [4, 25, 75, 96]
            .map(|percent| sorted.get(percent * y.len() / 100).copied().unwrap_or_default());
        let reach = if high > low { 1.5 * (high - low) } else { f64::INFINITY };
        y.iter().map(|y| y.clamp(lowest.min(low - reach), highest.max(high + reach))).collect()
    }

    fn conditional_moments(&self, f: f64) -> Option<(f64, f64)> {
        let nu = self.degrees_of_freedom.value();
        (nu > 2.0).then(|| (f, self.scale.value().powi(2) * nu / (nu - 2.0)))
    }

    fn cdf(&self, y: f64, f: f64) -> Option<f64> {
        let (nu, t) = (self.degrees_of_freedom.value(), (y - f) / self.scale.value());
        let tail = 0.5 * checked_beta_reg(0.5 * nu, 0.5, nu / (nu + t * t)).ok()?;
        Some(if t > 0.0 { 1.0 - tail } else { tail })
    }
}
