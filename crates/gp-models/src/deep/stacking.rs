//! How much weight the networks get beside another model, from both models' densities at held-out rows.
//!
//! It is the posterior mean of the weight w in the mixture w p + (1 − w) q, which is Bayesian stacking
//! (Yao, Vehtari, Simpson and Gelman, 2018).

use super::folds::{Miss, mean_of};
use crate::likelihood::log_sum_exp;

/// The held-out rows also stopped and calibrated the networks, which flatters them. So the prior
/// favours a weight of zero by this many nats, and is otherwise uniform.
const DOUBT: f64 = 3.0;

/// No row counts for more than this, so that a density of zero leaves the sums finite.
const MOST_NATS: f64 = 100.0;

/// The posterior is summed over this many weights.
const GRID: usize = 500;

/// Of Student's t, which scores Gaussian predictions here.
const DEGREES_OF_FREEDOM: f64 = 5.0;

/// The weight of `own`, given both models' log-densities at the same rows.
pub(super) fn weight(own: &[f64], other: &[f64]) -> f64 {
    let ratios: Vec<f64> =
        own.iter().zip(other).map(|(own, other)| own.max(f64::MIN) - other.max(f64::MIN)).collect();
    let ratios = || ratios.iter().map(|ratio| ratio.clamp(-MOST_NATS, MOST_NATS));
    let gain =
        |w: f64| ratios().map(|ratio| log_sum_exp(&[w.ln() + ratio, (1.0 - w).ln()])).sum::<f64>();
    let weights = || (0..GRID).map(|k| (k as f64 + 0.5) / GRID as f64);
    let mut logs: Vec<f64> = weights().map(|w| gain(w) - (GRID as f64).ln()).collect();
    logs.push(DOUBT);
    let total = log_sum_exp(&logs);
    weights().zip(logs).map(|(w, log)| w * (log - total).exp()).sum()
}

/// Log-densities up to a constant, with heavy tails and at the scale that suits these misses best.
/// Under normal densities, a model could win on heavy-tailed data by its narrower noise alone.
pub(super) fn robust_log_densities(misses: &[Miss]) -> Vec<f64> {
    let nu = DEGREES_OF_FREEDOM;
    let variance = |miss: &Miss, scale: f64| scale * miss.variance + f64::MIN_POSITIVE;
    // Expectation–maximisation, which has settled well before its last round.
    let reweigh = |scale: f64, _| {
        scale
            * mean_of(misses, |miss| {
                (nu + 1.0) * miss.squared / (nu * variance(miss, scale) + miss.squared)
            })
    };
    let scale = (0..50).fold(1.0, reweigh);
    let log_density = |miss: &Miss| {
        let variance = variance(miss, scale);
        -0.5 * (variance.ln()
            + (nu + 1.0) * ((nu * variance + miss.squared).ln() - (nu * variance).ln()))
    };
    misses.iter().map(log_density).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// If one model alone explains each row, the weight's posterior is a Beta distribution.
    #[test]
    fn the_weight_is_the_share_of_rows_that_only_its_model_explains() {
        let own: Vec<f64> =
            (0..100).map(|row| if row < 70 { 0.0 } else { f64::NEG_INFINITY }).collect();
        let other: Vec<f64> = (0..100).map(|row| if row < 70 { -50.0 } else { 0.0 }).collect();
        assert!((weight(&own, &other) - 71.0 / 102.0).abs() < 1e-6);
    }

    #[test]
    fn equal_models_leave_the_prior_mean() {
        assert!((weight(&[-1.0; 50], &[-1.0; 50]) - 0.5 / (1.0 + DOUBT.exp())).abs() < 1e-12);
    }

    #[test]
    fn a_narrower_noise_alone_wins_nothing() {
        let densities = [0.1, 10.0].map(|variance| {
            let misses: Vec<Miss> =
                (1..50).map(|k| Miss { squared: f64::from(k).powi(-2), variance }).collect();
            robust_log_densities(&misses)
        });
        assert!(
            densities[0].iter().zip(&densities[1]).all(|(one, other)| (one - other).abs() < 1e-3)
        );
    }
}
