//! Predictive densities, distributions and quantiles, against a plain sum on a fine grid.

use gp_models::likelihood::{Gaussian, Latent, Likelihood, Univariate};
use gp_models::prelude::*;

use crate::{assert_close, regression, rng};

fn by_grid(function: impl Fn(f64) -> f64, mean: f64, std: f64) -> f64 {
    let term = |k: i32| {
        let z = 5e-4 * f64::from(k);
        (-0.5 * z * z).exp() * function(mean + std * z)
    };
    (-20_000..=20_000).map(term).sum::<f64>() * 5e-4 / std::f64::consts::TAU.sqrt()
}

fn assert_matches_the_grid(likelihood: &impl Univariate, y: f64, mean: f64, std: f64) {
    let f = Latent { mean: &[mean], variance: &[std * std] };
    let density = by_grid(|f| likelihood.log_density(y, f).exp(), mean, std);
    let share = by_grid(|f| likelihood.cdf(y, f).unwrap(), mean, std);
    let expected = by_grid(|f| likelihood.conditional_moments(f).unwrap().0, mean, std);
    let square = |(mean, variance): (f64, f64)| mean * mean + variance;
    let second = by_grid(|f| square(likelihood.conditional_moments(f).unwrap()), mean, std);
    let moments = likelihood.moments(f).unwrap();
    assert_close(
        &[
            likelihood.log_predictive(y, f),
            likelihood.predictive_cdf(y, f).unwrap(),
            moments.0,
            square(moments),
        ],
        &[density.ln(), share, expected, second],
        1e-6,
    );
}

#[test]
fn expectations_hold_for_wide_and_narrow_likelihoods() {
    let mut rng = rng(0);
    for _ in 0..25 {
        let mean = rng.random_range(-2.0..4.0);
        let std = 10f64.powf(rng.random_range(-2.0..0.3));
        let f = mean + std * rng.random_range(-4.0..4.0);
        let scale = std * 10f64.powf(rng.random_range(-2.0..1.5));
        let y = f + scale * rng.random_range(-3.0..3.0);
        assert_matches_the_grid(&Gaussian { std: scale.into() }, y, mean, std);
        assert_matches_the_grid(
            &StudentT { scale: scale.into(), degrees_of_freedom: 2.5.into() },
            y,
            mean,
            std,
        );
        assert_matches_the_grid(&Poisson, f.min(6.0).exp().round(), mean, std);
        let counts = NegativeBinomial { dispersion: (scale * scale).min(3.0).into() };
        assert_matches_the_grid(&counts, f.min(6.0).exp().round(), mean, std);
        assert_matches_the_grid(
            &Gamma { shape: scale.powi(-2).clamp(0.3, 1e5).into() },
            f.exp(),
            mean,
            std,
        );
        assert_matches_the_grid(&Bernoulli, f64::from(f > 0.0), mean, 10.0 * std);
    }
}

#[test]
fn a_surprising_target_has_the_density_that_a_fine_grid_gives() {
    fn check(
        likelihood: &impl Univariate,
        y: f64,
        (mean, variance): (f64, f64),
        (from, to): (f64, f64),
    ) {
        let step = (to - from) / 1e5;
        let joint = |k: i32| {
            let f = from + step * f64::from(k);
            likelihood.log_density(y, f) - 0.5 * (f - mean).powi(2) / variance
        };
        let top = (0..100_000).map(joint).fold(f64::MIN, f64::max);
        let sum: f64 = (0..100_000).map(|k| (joint(k) - top).exp()).sum();
        let truth = top + (sum * step / (std::f64::consts::TAU * variance).sqrt()).ln();
        assert_close(&[likelihood.log_marginal(y, mean, variance)], &[truth], 1e-4);
    }
    for (count, latent) in
        [(1e4f64, (0.0, 0.25)), (1e6, (0.0, 1.0)), (1e9, (0.0, 1.0)), (1e10, (22.0, 4.0))]
    {
        let reach = 20.0 / count.sqrt();
        check(&Poisson, count, latent, (count.ln() - reach, count.ln() + reach));
    }
    check(&Poisson, 0.0, (9.0, 0.01), (0.0, 10.0));
    check(
        &StudentT { scale: 0.01.into(), degrees_of_freedom: 3.0.into() },
        15.0,
        (0.0, 1.0),
        (-10.0, 20.0),
    );
}

#[test]
fn an_interval_ends_where_the_distribution_reaches_its_level() {
    let (x, y) = regression(40, 2, 0);
    let queries = 3.0 * &x;
    let counts: Vec<f64> = y.iter().map(|y| (3.0 * y).exp().round()).collect();
    let heavy = Gp::default().with_likelihood(StudentT::default()).condition(&x, &y).unwrap();
    let counted = Gp::default().with_likelihood(Poisson).condition(&x, &counts).unwrap();
    let cases: [(&dyn Likelihood, _); 2] = [
        (heavy.model().likelihood(), heavy.predict(&queries).unwrap()),
        (&Poisson, counted.predict(&queries).unwrap()),
    ];
    for (likelihood, prediction) in cases {
        for (i, (low, high)) in prediction.interval(0.9).unwrap().into_iter().enumerate() {
            let f = Latent {
                mean: &prediction.latent_mean[i..=i],
                variance: &prediction.latent_variance[i..=i],
            };
            let at_most = |y: f64| likelihood.predictive_cdf(y, f).unwrap();
            let step = if likelihood.is_discrete() { 1.0 } else { 1e-6 };
            for (end, share) in [(low, 0.05), (high, 0.95)] {
                assert!(at_most(end - step) < share && at_most(end) > share - 1e-10);
            }
        }
    }
}
