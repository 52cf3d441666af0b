use gp_kernels::parameters;
use serde::{Deserialize, Serialize};

use super::negative_binomial::{beta_cdf, softplus};
use super::{AtSize, NO_SIZES, Univariate};

/// Past this, the log-density's terms cancel to less than a few digits.
const MOST_TRIALS: f64 = 1e12;

/// The number of successes in some trials, each with the probability 1 / (1 + e⁻ᶠ).
///
/// ```
/// use gp_models::prelude::*;
///
/// // Each row has its successes, and then its trials.
/// let dose = [1.0, 2.0, 3.0, 4.0, 5.0];
/// let y = [[1.0, 20.0], [9.0, 50.0], [14.0, 30.0], [31.0, 40.0], [9.0, 10.0]];
/// let fit = Gp::default().with_likelihood(Binomial::default()).fit(dose, y)?;
/// let probability = fit.predict([3.0])?.mean[0];
/// let of_a_hundred = fit.predict([3.0])?.with_sizes(&[100.0])?.mean[0];
/// assert!((probability - 0.47).abs() < 0.05 && (of_a_hundred - 100.0 * probability).abs() < 1e-9);
/// # Ok::<(), GpError>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Binomial {
    /// The number of trials in every row. By default each row has its own, in a second column of `y`.
    pub trials: Option<u64>,
}
parameters!(Binomial {});

impl Binomial {
    fn count(self) -> f64 {
        self.trials.map_or(1.0, |trials| trials as f64)
    }
}

fn probability(f: f64) -> f64 {
    (1.0 + (-f).exp()).recip()
}

impl Univariate for Binomial {
    const NAME: &'static str = "binomial";
    const DISCRETE: bool = true;

    fn log_density(&self, y: f64, f: f64) -> f64 {
        self.given(y)(f, &mut []).0
    }

    fn slope(&self, y: f64, f: f64, _: &mut [f64]) -> f64 {
        y * probability(-f) - (self.count() - y) * probability(f)
    }

    fn given(&self, y: f64) -> impl Fn(f64, &mut [f64]) -> (f64, f64) {
        let failures = self.count() - y;
        let [of_all, of_successes, of_failures] =
            [self.count(), y, failures].map(|count| libm::lgamma(count + 1.0));
        let ways = of_all - of_successes - of_failures;
        move |f, _| (ways - y * softplus(-f) - failures * softplus(f), self.slope(y, f, &mut []))
    }

    fn has_sizes(&self) -> bool {
        self.trials.is_none()
    }

    fn at_size(&self, size: f64) -> AtSize<'_> {
        if self.trials.is_some() {
            return Err(NO_SIZES);
        }
        if !(1.0..=MOST_TRIALS).contains(&size) || size.fract() != 0.0 {
            return Err("a whole number of trials from 1 to 10¹²; leave out rows with none");
        }
        Ok(Box::new(Self { trials: Some(size as u64) }))
    }

    fn check(&self, y: f64) -> Result<(), &'static str> {
        if (0.0..=self.count().min(MOST_TRIALS)).contains(&y) && y.fract() == 0.0 {
            Ok(())
        } else {
            Err("a whole number of successes, from 0 to the number of trials")
        }
    }

    fn link(&self, y: f64) -> f64 {
        let y = y.clamp(0.0, self.count());
        ((y + 0.5) / (self.count() - y + 0.5)).ln()
    }

    fn conditional_moments(&self, f: f64) -> Option<(f64, f64)> {
        let mean = self.count() * probability(f);
        Some((mean, mean * probability(-f)))
    }

    fn cdf(&self, y: f64, f: f64) -> Option<f64> {
        if !(0.0..self.count()).contains(&y) {
            return Some(f64::from(y >= 0.0));
        }
        beta_cdf([self.count() - y, y + 1.0], (-f).exp())
    }
}
