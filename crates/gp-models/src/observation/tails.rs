//! Predictions with heavier tails than normal ones, as mixtures of normals whose variances differ.

use serde::{Deserialize, Serialize};

use crate::likelihood::log_sum_exp;
use crate::normal;

/// The five-point Gauss–Hermite rule for a standard normal, as nodes and weights.
const RULE: [(f64, f64); 5] = [
    (-2.856_970_013_872_806, 0.011_257_411_327_720_69),
    (-1.355_626_179_974_266, 0.222_075_922_005_612_6),
    (0.0, 8.0 / 15.0),
    (1.355_626_179_974_266, 0.222_075_922_005_612_6),
    (2.856_970_013_872_806, 0.011_257_411_327_720_69),
];

/// The spread is a multiple of this step, up to so many.
const SPREAD_STEP: f64 = 0.1;
const MOST_STEPS: u32 = 20;

/// Tails must gain this many nats in all, and so many a row, to be worth five times the work in each interval.
const LEAST_NATS: f64 = 4.0;
const LEAST_GAIN: f64 = 0.005;

/// The reach is the latent variance that this share of the rows stay within.
const USUAL_SHARE: f64 = 0.9;

/// Part of a new target's variance is multiplied by a log-normal factor with a mean of 1. That part is the noise, and the
/// latent variance up to its `reach`. So a prediction keeps its variance, and far from the data it is normal again.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tails {
    /// The standard deviation of the factor's logarithm.
    pub spread: f64,
    pub reach: f64,
}

impl Tails {
    /// The weight and the factor of each normal in the mixture.
    pub fn factors(self) -> [(f64, f64); 5] {
        let factors = RULE.map(|(node, weight)| (weight, (self.spread * node).exp()));
        let mean: f64 = factors.iter().map(|(weight, factor)| weight * factor).sum();
        factors.map(|(weight, factor)| (weight, factor / mean))
    }

    /// The tails that best suit some standardised errors, made at these latent variances. There are none if normal
    /// ones do about as well.
    pub fn of_errors(errors: &[f64], mut latent_variances: Vec<f64>) -> Option<Self> {
        latent_variances.sort_by(f64::total_cmp);
        let reach =
            *latent_variances.get((USUAL_SHARE * latent_variances.len() as f64) as usize)?;
        let scored = |step: u32| {
            let tails = Self { spread: SPREAD_STEP * f64::from(step), reach };
            let factors = tails.factors();
            let log_density = |error: &f64| {
                log_sum_exp(&factors.map(|(weight, factor)| {
                    normal::log_pdf(error / factor.sqrt()) + (weight / factor.sqrt()).ln()
                }))
            };
            (errors.iter().map(log_density).sum::<f64>(), tails)
        };
        let (best, tails) = (1..=MOST_STEPS).map(scored).max_by(|a, b| a.0.total_cmp(&b.0))?;
        (best - scored(0).0 > LEAST_NATS.max(LEAST_GAIN * errors.len() as f64)).then_some(tails)
    }
}
