use gp_kernels::Parameters;

use super::quadrature::{HERMITE, around, feature_width, log_sum_exp};
use super::{Latent, LatentSlopes, Likelihood};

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

    /// ln E[p(y | f)] for a normal f. Override the quadrature where there is a closed form.
    fn log_marginal(&self, y: f64, mean: f64, variance: f64) -> f64 {
        let terms = nodes(self, y, mean, variance)
            .map(|(f, log_weight)| log_weight + self.log_density(y, f));
        log_sum_exp(&terms.collect::<Vec<_>>())
    }

    /// The mean and the variance of y for a normal f, likewise.
    fn marginal_moments(&self, mean: f64, variance: f64) -> Option<(f64, f64)> {
        let given =
            |(f, log_weight): (f64, f64)| Some((log_weight.exp(), self.conditional_moments(f)?));
        let nodes: Vec<(f64, (f64, f64))> = around((mean, 1e-4 * variance.sqrt()), mean, variance)
            .map(given)
            .collect::<Option<_>>()?;
        let mean: f64 = nodes.iter().map(|(weight, (mean, _))| weight * mean).sum();
        let spreads = nodes
            .iter()
            .map(|(weight, (given, variance))| weight * (variance + (given - mean).powi(2)));
        Some((mean, spreads.sum()))
    }
}

/// Quadrature nodes for a normal f, which resolve p(y | f).
fn nodes(
    likelihood: &(impl Univariate + ?Sized),
    y: f64,
    mean: f64,
    variance: f64,
) -> impl Iterator<Item = (f64, f64)> {
    let near = likelihood.link(y);
    around(
        (near, feature_width(|f| likelihood.log_density(y, f), near, variance.sqrt())),
        mean,
        variance,
    )
}

impl<U: Univariate> Likelihood for U {
    fn name(&self) -> &str {
        U::NAME
    }

    fn latents(&self) -> usize {
        1
    }

    fn is_discrete(&self) -> bool {
        U::DISCRETE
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
        self.log_marginal(y, f.mean[0], f.variance[0])
    }

    fn moments(&self, f: Latent<'_>) -> Option<(f64, f64)> {
        self.marginal_moments(f.mean[0], f.variance[0])
    }

    fn predictive_cdf(&self, y: f64, f: Latent<'_>) -> Option<f64> {
        nodes(self, y, f.mean[0], f.variance[0])
            .map(|(f, log_weight)| Some(log_weight.exp() * self.cdf(y, f)?))
            .sum()
    }

    fn response(&self, f: f64) -> Option<f64> {
        self.conditional_moments(f).map(|(mean, _)| mean)
    }
}
