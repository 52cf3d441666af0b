use gp_kernels::parameters;
use serde::{Deserialize, Serialize};
use statrs::function::gamma::checked_gamma_ur;

use super::Univariate;
use crate::normal;

/// Counts, with the rate eᶠ. Their variance equals their mean, which is too little for most real counts; see
/// [`NegativeBinomial`](super::NegativeBinomial).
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

    fn marginal_moments(&self, mean: f64, variance: f64) -> Option<(f64, f64)> {
        let expected = rate(mean + 0.5 * variance);
        Some((expected, expected - rate(mean + variance).powi(2) * (-variance).exp_m1()))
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
pub(super) fn rate(f: f64) -> f64 {
    f.min(300.0).exp()
}
