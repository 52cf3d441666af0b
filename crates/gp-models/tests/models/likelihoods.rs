//! The likelihoods for counts and for positive numbers, and the gradient checker.

use gp_models::kernels::parameters;
use gp_models::likelihood::{Gaussian, Univariate, check_gradient};
use gp_models::prelude::*;

use crate::{assert_close, rng};

#[test]
fn a_negative_binomial_sums_to_its_moments_and_its_distribution() {
    for (dispersion, mean, tolerance) in
        [(2.0, 3.0, 1e-9), (0.05, 40.0, 1e-9), (1e-4, 3000.0, 1e-5)]
    {
        let likelihood = NegativeBinomial { dispersion: dispersion.into() };
        let f = f64::ln(mean);
        let mut sums = [0.0; 3];
        for y in (0..5000).map(f64::from) {
            let chance = likelihood.log_density(y, f).exp();
            sums = [sums[0] + chance, sums[1] + y * chance, sums[2] + (y - mean).powi(2) * chance];
            assert!(
                (likelihood.cdf(y, f).unwrap() - sums[0]).abs() < tolerance,
                "{dispersion}, {y}"
            );
        }
        let (own_mean, variance) = likelihood.conditional_moments(f).unwrap();
        assert_close(&sums, &[1.0, mean, mean + dispersion * mean * mean], 1e-9);
        assert_close(&[own_mean, variance], &sums[1..], 1e-9);
    }
}

#[test]
fn a_gamma_of_shape_two_has_its_closed_forms() {
    let likelihood = Gamma { shape: 2.0.into() };
    for y in [0.01, 1.0, 9.0] {
        // With a mean of 4, its rate is ½.
        let ours =
            [likelihood.log_density(y, 4f64.ln()).exp(), likelihood.cdf(y, 4f64.ln()).unwrap()];
        let decay = (-0.5 * y).exp();
        assert_close(&ours, &[0.25 * y * decay, 1.0 - (1.0 + 0.5 * y) * decay], 1e-10);
    }
}

#[test]
fn the_checker_passes_every_built_in_likelihood() {
    let counts = [0.0, 3.0, 1.0, 40.0, 40.0];
    let sizes = [2e5, 3e4, 7e5];
    check_gradient(&Poisson, &counts).unwrap();
    check_gradient(&NegativeBinomial::default(), &counts).unwrap();
    check_gradient(&Gamma::default(), &sizes).unwrap();
    check_gradient(&Gaussian::default(), &sizes).unwrap();
    check_gradient(&StudentT::default(), &sizes).unwrap();
    check_gradient(&Bernoulli, &[0.0, 1.0]).unwrap();
    check_gradient(&Softmax::default(), &[0.0, 2.0, 1.0]).unwrap();
}

#[test]
fn the_checker_names_a_wrong_derivative() {
    #[derive(Clone)]
    struct Forgetful {
        weight: Param,
        factor: f64,
    }
    parameters!(Forgetful { weight });
    impl Univariate for Forgetful {
        fn log_density(&self, y: f64, f: f64) -> f64 {
            -self.weight.value() * (y - f).powi(2)
        }

        fn slope(&self, y: f64, f: f64, _: &mut [f64]) -> f64 {
            self.factor * self.weight.value() * (y - f)
        }
    }
    let message = |factor| {
        check_gradient(&Forgetful { weight: 1.0.into(), factor }, &[1.0, 2.0])
            .unwrap_err()
            .to_string()
    };
    assert!(message(1.0).contains("the mean of latent function 0"));
    assert!(message(2.0).contains("weight"));
}

/// A Gamma draw of a whole shape and unit mean.
fn gamma_draw(shape: u32, rng: &mut Xoshiro256PlusPlus) -> f64 {
    -(0..shape).map(|_| rng.random::<f64>().ln()).sum::<f64>() / f64::from(shape)
}

#[test]
fn fits_find_the_noise_that_made_the_targets() {
    let mut rng = rng(0);
    let x: Vec<f64> = (0..1500).map(f64::from).collect();
    let sizes: Vec<f64> =
        x.iter().map(|x| (3.0 + (x / 100.0).sin()).exp() * gamma_draw(4, &mut rng)).collect();
    // A Poisson count whose rate is a Gamma draw is a negative binomial one.
    let arrivals = |&size: &f64| {
        let mut left = size;
        std::iter::from_fn(|| {
            left -= gamma_draw(1, &mut rng);
            (left > 0.0).then_some(1.0)
        })
        .sum::<f64>()
    };
    let counts: Vec<f64> = sizes.iter().map(arrivals).collect();

    let fit = Gp::default().with_likelihood(Gamma::default()).fit(&x, &sizes).unwrap();
    assert_close(&[fit.model().likelihood().shape.value()], &[4.0], 0.12);
    assert_close(&[fit.leave_one_out().unwrap().coverage(&sizes, 0.9).unwrap()], &[0.9], 0.03);
    let fit = Gp::default().with_likelihood(NegativeBinomial::default()).fit(&x, &counts).unwrap();
    assert_close(&[fit.model().likelihood().dispersion.value()], &[0.25], 0.15);
    assert_close(&[fit.leave_one_out().unwrap().coverage(&counts, 0.9).unwrap()], &[0.91], 0.03);
}
