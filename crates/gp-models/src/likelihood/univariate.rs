use gp_kernels::params::Entry;
use gp_kernels::{Param, Parameters};

use super::quadrature::{HERMITE, Normal};
use super::{AtSize, Latent, LatentSlopes, Likelihood, NO_SIZES};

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
/// gp_models::likelihood::check_gradient(&Exponential {}, &[0.5, 2.0, 7.0])?;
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
    /// Whether it expects outliers, which are then left out of the starting values.
    const HEAVY_TAILED: bool = false;
    /// 2, if the targets are the classes 0 and 1.
    const CLASSES: Option<usize> = None;

    /// ln p(y | f)
    fn log_density(&self, y: f64, f: f64) -> f64;

    /// Returns its derivative by `f`, and writes those by its own parameters, if it has any.
    fn slope(&self, y: f64, f: f64, by_parameters: &mut [f64]) -> f64;

    /// Both of those for one target, as a function of `f`. Quadrature calls it at many values, so override this
    /// where costly terms depend on `y` alone.
    fn given(&self, y: f64) -> impl Fn(f64, &mut [f64]) -> (f64, f64) {
        move |f, by_parameters| (self.log_density(y, f), self.slope(y, f, by_parameters))
    }

    /// `Ok` if `y` is a possible target, and otherwise what a target must be.
    fn check(&self, _y: f64) -> Result<(), &'static str> {
        Ok(())
    }

    /// As [`Likelihood::has_sizes`].
    fn has_sizes(&self) -> bool {
        false
    }

    /// As [`Likelihood::at_size`].
    fn at_size(&self, _size: f64) -> AtSize<'_> {
        Err(NO_SIZES)
    }

    /// Gives automatic parameters their start. By default a positive one starts as near to 1 as lets a
    /// constant function explain the targets about as well as it can, which finds a scale's units.
    fn start(&mut self, y: &[f64]) {
        let automatic = |(name, entry): (String, Entry<'_>)| match entry {
            Entry::Param(param) if param.is_automatic() && param.value() > 0.0 => {
                Some((name, param.clone()))
            }
            _ => None,
        };
        let open: Vec<(String, Param)> =
            self.parameters().into_iter().filter_map(automatic).collect();
        let y: Vec<f64> = y.iter().copied().step_by(1 + y.len() / 500).collect();
        for (name, param) in open {
            let level = Univariate::guess(self, &y).iter().sum::<f64>() / y.len() as f64;
            let mut fit = |half_decades: i32| {
                let mut param = param.clone();
                param.suggest(10f64.powf(0.5 * f64::from(half_decades)), 0.0, f64::INFINITY);
                self.set_parameter(&name, param).expect("the name was just listed");
                y.iter().map(|&y| self.log_density(y, level)).sum::<f64>() / y.len() as f64
            };
            let fits: Vec<(i32, f64)> = (-30..=30).map(|at| (at, fit(at))).collect();
            let best = fits.iter().fold(f64::MIN, |best, (_, fit)| best.max(*fit));
            let good = fits.iter().filter(|(_, fit)| *fit > best - 0.5).map(|(at, _)| *at);
            fit(good.min_by_key(|at| at.abs()).unwrap_or(0));
        }
    }

    /// As [`Likelihood::expect_outliers`].
    fn expect_outliers(&mut self, _share: f64) {}

    /// About the latent value that best explains `y`. By default it is searched for.
    fn link(&self, y: f64) -> f64 {
        let mut unused = vec![0.0; self.parameter_count()];
        let mut slope = |f: f64| self.slope(y, f, &mut unused);
        let uphill = slope(0.0).signum();
        let past_the_peak =
            (0..25).map(|k| uphill * 16f64.powi(k)).find(|&f| uphill * slope(f) < 0.0);
        // A target such as a count of zero has no peak, and a weak prior keeps its answer finite.
        let (reach, prior) = past_the_peak.map_or((30.0, 0.1), |f| (f.abs(), 0.0));
        (1..60).fold(0.0, |f, halvings| {
            f + reach * 0.5f64.powi(halvings) * (slope(f) - prior * f).signum()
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
        let given = self.given(y);
        let count = self.parameter_count();
        let log_density = |f| given(f, &mut vec![0.0; count]).0;
        let slope = |f| given(f, &mut vec![0.0; count]).1;
        Normal { mean, std: variance.sqrt() }.log_expectation(log_density, slope, self.link(y))
    }

    /// The mean and the variance of y for a normal f, likewise.
    fn marginal_moments(&self, mean: f64, variance: f64) -> Option<(f64, f64)> {
        let given =
            |(f, log_weight): (f64, f64)| Some((log_weight.exp(), self.conditional_moments(f)?));
        let nodes: Vec<(f64, (f64, f64))> =
            Normal { mean, std: variance.sqrt() }.fine_nodes().map(given).collect::<Option<_>>()?;
        let mean: f64 = nodes.iter().map(|(weight, (mean, _))| weight * mean).sum();
        let spreads = nodes
            .iter()
            .map(|(weight, (given, variance))| weight * (variance + (given - mean).powi(2)));
        Some((mean, spreads.sum()))
    }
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

    fn is_heavy_tailed(&self) -> bool {
        U::HEAVY_TAILED
    }

    fn has_sizes(&self) -> bool {
        Univariate::has_sizes(self)
    }

    fn at_size(&self, size: f64) -> AtSize<'_> {
        Univariate::at_size(self, size)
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

    fn expect_outliers(&mut self, share: f64) {
        Univariate::expect_outliers(self, share);
    }

    fn guess(&self, y: &[f64], _: usize) -> Vec<f64> {
        Univariate::guess(self, y)
    }

    fn expected_log_density(&self, y: f64, f: Latent<'_>, slopes: LatentSlopes<'_>) -> f64 {
        let std = f.variance[0].sqrt();
        let mut by_parameters = vec![0.0; slopes.parameters.len()];
        let given = self.given(y);
        let mut value = 0.0;
        let mut by_mean = 0.0;
        let mut by_std = 0.0;
        for &(node, weight) in &*HERMITE {
            let (own, slope) = given(f.mean[0] + std * node, &mut by_parameters);
            value += weight * own;
            by_mean += weight * slope;
            by_std += weight * slope * node;
            slopes
                .parameters
                .iter_mut()
                .zip(&by_parameters)
                .for_each(|(sum, slope)| *sum += weight * slope);
        }
        slopes.mean[0] = by_mean;
        slopes.variance[0] = 0.5 * by_std / std;
        value
    }

    fn log_predictive(&self, y: f64, f: Latent<'_>) -> f64 {
        self.log_marginal(y, f.mean[0], f.variance[0])
    }

    fn moments(&self, f: Latent<'_>) -> Option<(f64, f64)> {
        self.marginal_moments(f.mean[0], f.variance[0])
    }

    fn predictive_cdf(&self, y: f64, f: Latent<'_>) -> Option<f64> {
        let normal = Normal { mean: f.mean[0], std: f.variance[0].sqrt() };
        normal
            .nodes(|f| self.log_density(y, f), self.link(y))
            .map(|(f, log_weight)| Some(log_weight.exp() * self.cdf(y, f)?))
            .sum()
    }

    fn response(&self, f: f64) -> Option<f64> {
        self.conditional_moments(f).map(|(mean, _)| mean)
    }
}
