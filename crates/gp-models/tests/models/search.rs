//! The default search finds the signal, at whatever scale it is.

use std::f64::consts::{PI, TAU};

use gp_models::prelude::*;

use crate::{assert_close, normal, rng};

/// Targets with a noise of 0.1.
fn noisy(x: &Mat<f64>, truth: impl Fn(&[f64]) -> f64) -> Vec<f64> {
    let noise = normal(x.nrows(), 1, 77);
    let rows = x.row_iter().map(|row| truth(&row.iter().copied().collect::<Vec<_>>()));
    rows.zip(noise.col_as_slice(0)).map(|(truth, noise)| truth + 0.1 * noise).collect()
}

#[track_caller]
fn assert_finds_the_noise(kernel: &str, x: &Mat<f64>, y: &[f64]) {
    let fit = Gp::new(kernel.parse::<AnyKernel>().unwrap()).fit(x, y).unwrap();
    assert!(
        fit.model().noise().std() < 0.15 && fit.leave_one_out().unwrap().rmse(y).unwrap() < 0.3,
        "{fit}"
    );
}

fn days_and_covariates(rows: usize) -> Mat<f64> {
    let mut x = normal(rows, 3, 0);
    (0..rows).for_each(|i| x[(i, 1)] = i as f64);
    x
}

#[test]
fn a_weak_cycle_beside_strong_covariates() {
    let x = days_and_covariates(700);
    let y = noisy(&x, |x| 0.6 * (TAU * x[1] / 19.0).sin() + 3.0 * x[0] + x[2] * x[2]);
    assert_finds_the_noise("matern52", &x, &y);
    assert_finds_the_noise("rbf[0, 2] + rbf[1]", &x, &y);
}

#[test]
fn a_cycle_in_counts_beside_covariates() {
    let x = days_and_covariates(400);
    let log_rate = |i: usize| 4.0 + 0.5 * (TAU * x[(i, 1)] / 15.0).sin() + 0.7 * x[(i, 0)];
    let mut rng = rng(0);
    let y: Vec<f64> = (0..400)
        .map(|i| rng.sample(rand_distr::Poisson::new(log_rate(i).exp()).unwrap()))
        .collect();
    let fit = Gp::default().with_likelihood(Poisson).fit(&x, &y).unwrap();
    assert!(fit.leave_one_out().unwrap().nlpd(&y).unwrap() < 3.9, "{fit}");
}

#[test]
fn a_fine_map_beside_idle_columns() {
    let mut rng = rng(0);
    let x = Mat::from_fn(900, 6, |_, _| rng.random::<f64>());
    assert_finds_the_noise(
        "matern52",
        &x,
        &noisy(&x, |x| (25.0 * x[1]).sin() * (25.0 * x[4]).sin()),
    );
}

#[test]
fn detail_within_tight_clusters() {
    let x = normal(300, 2, 0);
    let x = Mat::from_fn(300, 2, |i, k| 1e4 * ((1 + 2 * k) * i % 5) as f64 + 1e-3 * x[(i, k)]);
    assert_finds_the_noise(
        "matern52",
        &x,
        &noisy(&x, |x| (1.5e3 * x[0]).sin() * (1e3 * x[1]).cos()),
    );
}

#[test]
fn a_few_far_inputs() {
    let mut x = normal(200, 2, 0);
    let y = noisy(&x, |x| (2.0 * x[0]).sin() + x[1]);
    x[(3, 0)] = -1e12;
    x[(9, 1)] = 99_999.0;
    let fit = Gp::default().fit(&x, &y).unwrap();
    assert!(fit.model().noise().std() < 0.15, "{fit}");
}

#[test]
fn a_period_shorter_than_the_mean_gap_and_no_alias_of_a_longer_one() {
    let mut rng = rng(0);
    let uneven = Mat::from_fn(120, 1, |_, _| rng.random_range(0.0..600.0));
    let nearly_even =
        Mat::from_fn(120, 1, |i, _| (i - i % 8 / 7) as f64 + rng.random_range(0.0..0.01));
    for (x, period) in [(uneven, 1.3), (nearly_even, 7.3)] {
        let fit =
            Gp::new(Periodic::new()).fit(&x, noisy(&x, |x| (TAU * x[0] / period).sin())).unwrap();
        assert_close(&[fit.model().parameter("periodic.period").unwrap().value()], &[period], 2e-3);
    }
}

#[test]
fn a_refit_is_never_stuck_at_the_old_optimum() {
    let branin = |[a, b]: [f64; 2]| {
        (b - 5.1 * a * a / (4.0 * PI * PI) + 5.0 * a / PI - 6.0).powi(2) + 9.6 * a.cos()
    };
    for seed in 0..4 {
        let mut rng = rng(seed);
        let x: Vec<[f64; 2]> =
            (0..40).map(|_| [rng.random_range(-5.0..10.0), rng.random_range(0.0..15.0)]).collect();
        let y: Vec<f64> = x.iter().copied().map(branin).collect();
        let mut fit = Gp::default().fit(&x[..5], &y[..5]).unwrap();
        for rows in 6..=40 {
            let (x, y) = (&x[..rows], &y[..rows]);
            let again = fit.model().fit(x, y).unwrap();
            fit = fit.refit(x, y).unwrap();
            let fresh = Gp::default().fit(x, y).unwrap().report().log_marginal_likelihood;
            for warm in [&fit, &again] {
                assert!(warm.report().log_marginal_likelihood > fresh - 2.0, "{seed}: {warm}");
            }
        }
    }
}

#[test]
fn blocks_too_small_for_a_smooth_function_do_not_hold_training_back() {
    let mut rng = rng(0);
    let x = Mat::from_fn(1500, 12, |_, _| rng.random::<f64>());
    let noise = normal(1500, 1, 1);
    let wave = |i: usize, k: usize| (4.0 * x[(i, k)] * x[(i, k + 6)]).sin();
    let target = |i: usize| (0..6).map(|k| wave(i, k)).sum::<f64>() + 0.02 * noise[(i, 0)];
    let y: Vec<f64> = (0..1500).map(target).collect();
    // On so few rows Cholesky trains on the objective itself, and the iterative solver on blocks.
    let [direct, corrected] = [Solver::Cholesky, Solver::iterative()].map(|solver| {
        let training = Training::default().with_starts(1);
        let fit = Gp::default().with_solver(solver).fit_with(&x, &y, training).unwrap();
        fit.report().log_marginal_likelihood
    });
    assert!(direct - corrected < 0.01 * 1500.0, "{corrected} against {direct}");
}

#[test]
fn a_pair_that_acts_only_together_among_many_idle_columns() {
    let x = normal(500, 48, 0);
    let y = noisy(&x, |x| 0.5 * (4.0 * x[7]).tanh() * (4.0 * x[40]).tanh() + x[2]);
    let fit = Gp::default().fit_with(&x, &y, Training::default().with_starts(2)).unwrap();
    assert!(fit.leave_one_out().unwrap().rmse(&y).unwrap() < 0.25, "{fit}");
}
