use gp_kernels::parameters;
use serde::{Deserialize, Serialize};

use super::{AtSize, Latent, LatentSlopes, Likelihood};

/// A likelihood whose mean is eᶠ, for rows that each cover their own *exposure* E, such as a length of time, an
/// area or a population. A row's mean is then E eᶠ, so that eᶠ is a rate. The exposures are a second column of `y`.
///
/// It suits [`NegativeBinomial`](super::NegativeBinomial), [`Poisson`](super::Poisson) and [`Gamma`](super::Gamma).
///
/// ```
/// use gp_models::prelude::*;
///
/// // Each row has its cases, and then its population.
/// let age = [20.0, 30.0, 40.0, 50.0, 60.0];
/// let y = [[10.0, 1e4], [200.0, 1e5], [20.0, 5e3], [400.0, 5e4], [32.0, 2e3]];
/// let fit = Gp::default().with_likelihood(Exposed::new(Poisson)).fit(age, y)?;
/// let in_a_town = fit.predict([50.0])?.with_sizes(&[1000.0])?;
/// assert!((in_a_town.mean[0] - 8.0).abs() < 0.5);
/// # Ok::<(), GpError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exposed<L> {
    /// The likelihood of a row with an exposure of 1.
    pub likelihood: L,
    /// ln E, in the likelihood of one row.
    #[serde(skip)]
    offset: f64,
}
parameters!([L: Likelihood] Exposed<L> { ..likelihood });

impl<L> Exposed<L> {
    /// Gives `likelihood` an exposure for each row.
    pub fn new(likelihood: L) -> Self {
        Self { likelihood, offset: 0.0 }
    }

    fn shifted<T>(&self, f: Latent<'_>, job: impl FnOnce(Latent<'_>) -> T) -> T {
        let mean: Vec<f64> = f.mean.iter().map(|mean| mean + self.offset).collect();
        job(Latent { mean: &mean, ..f })
    }
}

impl<L: Likelihood + Clone> Likelihood for Exposed<L> {
    fn name(&self) -> &str {
        self.likelihood.name()
    }

    fn latents(&self) -> usize {
        self.likelihood.latents()
    }

    fn is_discrete(&self) -> bool {
        self.likelihood.is_discrete()
    }

    fn has_sizes(&self) -> bool {
        true
    }

    fn at_size(&self, size: f64) -> AtSize<'_> {
        let is_log_linear = self.likelihood.response(1.0) == Some(1f64.exp());
        if !is_log_linear {
            return Err("left out, since only a likelihood with the mean eᶠ takes an exposure");
        }
        if !(1e-100..=1e100).contains(&size) {
            return Err("a positive exposure; leave out rows with none");
        }
        Ok(Box::new(Self { likelihood: self.likelihood.clone(), offset: size.ln() }))
    }

    fn classes(&self) -> Option<usize> {
        None
    }

    fn check(&self, y: f64) -> Result<(), &'static str> {
        self.likelihood.check(y)
    }

    fn start(&mut self, y: &[f64]) {
        self.likelihood.start(y);
    }

    fn guess(&self, y: &[f64], latent: usize) -> Vec<f64> {
        self.likelihood.guess(y, latent).into_iter().map(|guess| guess - self.offset).collect()
    }

    fn expected_log_density(&self, y: f64, f: Latent<'_>, slopes: LatentSlopes<'_>) -> f64 {
        self.shifted(f, |f| self.likelihood.expected_log_density(y, f, slopes))
    }

    fn log_predictive(&self, y: f64, f: Latent<'_>) -> f64 {
        self.shifted(f, |f| self.likelihood.log_predictive(y, f))
    }

    fn moments(&self, f: Latent<'_>) -> Option<(f64, f64)> {
        self.shifted(f, |f| self.likelihood.moments(f))
    }

    fn predictive_cdf(&self, y: f64, f: Latent<'_>) -> Option<f64> {
        self.shifted(f, |f| self.likelihood.predictive_cdf(y, f))
    }

    fn response(&self, f: f64) -> Option<f64> {
        self.likelihood.response(f + self.offset)
    }
}
