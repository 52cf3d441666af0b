use faer::ColRef;
use gp_kernels::{Param, mean_and_spread, parameters};
use serde::{Deserialize, Serialize};
use statrs::function::beta::checked_beta_reg;
use statrs::function::gamma::digamma;

use super::counts::rate;
use super::{Poisson, STARTING_NOISE, Univariate};
use crate::normal;

/// Training keeps the dispersion in this range. At the first, counts below a thousand are Poisson's.
const DISPERSIONS: [f64; 2] = [1e-6, 1e3];

/// It starts from at least this, since its gradient vanishes towards Poisson's.
const LEAST_START: f64 = 0.01;

/// Where both its shapes are past this, the incomplete beta function's continued fraction does not converge,
/// and a normal is within 10⁻⁵ of it.
const LARGE_SHAPE: f64 = 1000.0;

/// Counts with the mean μ = eᶠ and the variance μ + αμ², where α is the `dispersion`.
///
/// Real counts usually vary more than [`Poisson`] allows, which is the limit α = 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NegativeBinomial {
    /// Automatic by default.
    pub dispersion: Param,
}
parameters!(NegativeBinomial as "negative_binomial" { dispersion });

/// ln(1 + eᶻ), without overflow.
pub(super) fn softplus(z: f64) -> f64 {
    z.max(0.0) + (-z.abs()).exp().ln_1p()
}

impl Univariate for NegativeBinomial {
    const NAME: &'static str = "negative-binomial";
    const DISCRETE: bool = true;

    fn log_density(&self, y: f64, f: f64) -> f64 {
        self.given(y)(f, &mut [0.0]).0
    }

    fn slope(&self, y: f64, f: f64, by_parameters: &mut [f64]) -> f64 {
        self.given(y)(f, by_parameters).1
    }

    /// With r = 1/α and the odds eᶻ = αμ, the density is Γ(y + r) / (Γ(r) y!) · eʸᶻ / (1 + eᶻ)ʸ⁺ʳ.
    fn given(&self, y: f64) -> impl Fn(f64, &mut [f64]) -> (f64, f64) {
        let size = self.dispersion.value().recip();
        let constant = libm::lgamma(y + size) - libm::lgamma(size) - libm::lgamma(y + 1.0);
        let by_size = digamma(y + size) - digamma(size);
        let log_size = size.ln();
        move |f, by_parameters| {
            let [up, down] = [f - log_size, log_size - f].map(softplus);
            let slope = y * (-up).exp() - size * (-down).exp();
            by_parameters[0] = size * (slope - size * (by_size - up));
            (constant - size * up - y * down, slope)
        }
    }

    fn check(&self, y: f64) -> Result<(), &'static str> {
        Poisson.check(y)
    }

    /// √α is about the noise in the logarithm of a large count.
    fn start(&mut self, y: &[f64]) {
        let (_, spread) = mean_and_spread(ColRef::from_slice(&self.guess(y)));
        let [least, most] = DISPERSIONS;
        self.dispersion.suggest((STARTING_NOISE * spread).powi(2).max(LEAST_START), least, most);
    }

    fn link(&self, y: f64) -> f64 {
        Poisson.link(y)
    }

    fn conditional_moments(&self, f: f64) -> Option<(f64, f64)> {
        self.marginal_moments(f, 0.0)
    }

    fn marginal_moments(&self, mean: f64, variance: f64) -> Option<(f64, f64)> {
        let (expected, as_poisson) = Poisson.marginal_moments(mean, variance)?;
        Some((expected, as_poisson + self.dispersion.value() * rate(mean + variance).powi(2)))
    }

    fn cdf(&self, y: f64, f: f64) -> Option<f64> {
        if y < 0.0 {
            return Some(0.0);
        }
        let size = self.dispersion.value().recip();
        beta_cdf([size, y + 1.0], size / rate(f))
    }
}

/// The incomplete beta function with these shapes, at the point whose odds are given.
pub(super) fn beta_cdf([a, b]: [f64; 2], odds: f64) -> Option<f64> {
    if a.min(b) < LARGE_SHAPE {
        return checked_beta_reg(a, b, (1.0 + odds.recip()).recip()).ok();
    }
    // Paulson's approximation, by the cube root of an F ratio.
    let root = (odds * b / a).cbrt().min(1e100);
    let [of_a, of_b] = [a, b].map(|shape| (9.0 * shape).recip());
    let excess = root * (1.0 - of_b) - (1.0 - of_a);
    Some(normal::cdf(excess / (of_a + root * root * of_b).sqrt()))
}
