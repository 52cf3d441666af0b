//! Likelihoods on the exact solver, against integration by brute force.

use std::f64::consts::TAU;

use gp_models::SolverKind;
use gp_models::optim::Stop;
use gp_models::prelude::*;

use crate::{assert_close, regression};

const X: [f64; 2] = [0.0, 0.8];

fn prior(variance: f64) -> Gp<AnyKernel> {
    let kernel = format!("rbf(lengthscale=1, variance={variance})");
    Gp::new(kernel.parse().unwrap()).with_mean(Mean::zero())
}

/// ∫ g(f) N(f; 0, K) df at the two rows, by the trapezium rule.
fn integral(variance: f64, g: impl Fn([f64; 2]) -> f64) -> f64 {
    let correlation = (-0.5 * X[1] * X[1]).exp();
    let spacing = 0.1;
    let grid = || (-70..=70).map(|i| spacing * f64::from(i));
    let term = |a: f64, b: f64| {
        let second = correlation * a + (1.0 - correlation * correlation).sqrt() * b;
        (-0.5 * (a * a + b * b)).exp() * g([a, second].map(|z| z * variance.sqrt()))
    };
    grid().map(|a| grid().map(|b| term(a, b)).sum::<f64>()).sum::<f64>() * spacing * spacing / TAU
}

/// Φ by Simpson's rule.
fn probit(f: f64) -> f64 {
    let density = |i: i32| (-0.5 * (f * f64::from(i) / 200.0).powi(2)).exp() / TAU.sqrt();
    let panels = (0..100).map(|k| density(2 * k) + 4.0 * density(2 * k + 1) + density(2 * k + 2));
    0.5 + panels.sum::<f64>() * f / 600.0
}

/// A Gaussian cannot match these posteriors exactly, so the bound falls a little short.
#[track_caller]
fn assert_bounds(bound: f64, evidence: f64, gap: f64) {
    assert!((0.0..gap).contains(&(evidence.ln() - bound)), "{bound} against {}", evidence.ln());
}

#[test]
fn bernoulli_agrees_with_integration() {
    let likelihood = |f: [f64; 2]| probit(f[0]) * probit(-f[1]);
    let evidence = integral(1.0, likelihood);
    let probability = integral(1.0, |f| probit(f[0]) * likelihood(f)) / evidence;
    let fit = prior(1.0).with_likelihood(Bernoulli).condition(X, [1.0, 0.0]).unwrap();
    assert_bounds(fit.report().log_marginal_likelihood, evidence, 0.002);
    assert_close(&fit.predict([X[0]]).unwrap().mean().unwrap(), &[probability], 0.002);
}

#[test]
fn poisson_agrees_with_integration() {
    let likelihood =
        |f: [f64; 2]| (3.0 * f[0] - f[0].exp() + 5.0 * f[1] - f[1].exp()).exp() / (6.0 * 120.0);
    let evidence = integral(1.0, likelihood);
    let rate = integral(1.0, |f| f[0].exp() * likelihood(f)) / evidence;
    let fit = prior(1.0).with_likelihood(Poisson).condition(X, [3.0, 5.0]).unwrap();
    assert_bounds(fit.report().log_marginal_likelihood, evidence, 0.03);
    assert_close(&fit.predict([X[0]]).unwrap().mean().unwrap(), &[rate], 0.002);
}

/// Two classes depend only on the difference of their functions, which has twice the variance.
#[test]
fn softmax_agrees_with_integration_of_the_logistic() {
    let logistic = |f: f64| 1.0 / (1.0 + (-f).exp());
    let likelihood = |f: [f64; 2]| logistic(f[0]) * logistic(f[1]);
    let evidence = integral(1.0, likelihood);
    let probability = integral(1.0, |f| logistic(f[0]) * likelihood(f)) / evidence;
    let fit = prior(0.5).with_likelihood(Softmax::new(2)).condition(X, [1.0, 1.0]).unwrap();
    assert_bounds(fit.report().log_marginal_likelihood, evidence, 0.03);
    let probabilities = fit.predict([X[0]]).unwrap().probabilities().unwrap();
    assert_close(&[probabilities[(0, 1)]], &[probability], 0.01);
}

#[test]
fn a_classifier_converges_without_inducing_points() {
    let (x, y) = regression(150, 2, 0);
    let labels: Vec<f64> = y.iter().map(|y| f64::from(*y > 0.0)).collect();
    let fit = Gp::default().with_likelihood(Bernoulli).fit(&x, &labels).unwrap();
    assert_eq!(fit.report().solver, SolverKind::Cholesky);
    assert_eq!(fit.report().stop, Some(Stop::Converged));
    assert!(fit.model().inducing_points().is_none());
}

/// Sites that have not settled give a bound that is far too low, or too high, to compare starts by.
#[test]
fn one_vast_count_gives_sound_rates_or_an_error() {
    let x: Vec<f64> = (0..100).map(|i| 10.0 * (0.618 * f64::from(i)).fract().powi(2)).collect();
    let fit = |count: f64| {
        let y: Vec<f64> = (0..100).map(|i| if i == 7 { count } else { f64::from(i % 3) }).collect();
        let rates = Gp::default().with_likelihood(Poisson).fit(&x, &y)?.predict(&x)?.mean;
        assert_close(&[rates[7]], &[count], 0.01);
        assert!(rates[50] < 100.0, "{}", rates[50]);
        Ok::<_, GpError>(())
    };
    fit(1e10).unwrap();
    assert!(fit(1e15).err().is_none_or(|error| error.to_string().contains("approximation")));
}
