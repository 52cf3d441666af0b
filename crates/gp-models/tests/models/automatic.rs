//! The automatic model, on generated data whose structure is known.

use std::f64::consts::TAU;
use std::ops::ControlFlow;
use std::time::Duration;

use gp_models::prelude::*;
use gp_models::{AsMatrix, Finding};

use crate::{assert_close, normal, regression};

fn times(count: usize) -> Vec<f64> {
    (0..count).map(|i| i as f64).collect()
}

fn noisy(x: &[f64], std: f64, truth: impl Fn(f64) -> f64) -> Vec<f64> {
    x.iter()
        .zip(normal(x.len(), 1, 0).col(0).iter())
        .map(|(&x, noise)| truth(x) + std * noise)
        .collect()
}

/// Each season's period and amplitude, the shortest first.
fn seasons<L: gp_models::Observed>(fit: &Posterior<AnyKernel, L>) -> Vec<[f64; 2]> {
    let season = |finding: &Finding| match *finding {
        Finding::Season { period, amplitude, .. } => Some([period, amplitude]),
        _ => None,
    };
    let mut seasons: Vec<_> = fit.findings().iter().filter_map(season).collect();
    seasons.sort_by(|a, b| a[0].total_cmp(&b[0]));
    seasons
}

fn outliers(fit: &Posterior<AnyKernel>) -> Vec<usize> {
    let rows = |finding: &Finding| {
        if let Finding::Outliers { rows } = finding { rows.clone() } else { Vec::new() }
    };
    fit.findings().iter().flat_map(rows).collect()
}

#[test]
fn a_trend_and_two_seasons_are_found_and_forecast() {
    let truth = |t: f64| 0.02 * t + 3.0 * (TAU * t / 7.0).sin() + 2.0 * (TAU * t / 61.3).cos();
    let x = times(600);
    let y = noisy(&x, 0.5, truth);
    let fit = Gp::automatic().fit(&x[..500], &y[..500]).unwrap();
    let found = seasons(&fit);
    assert_close(&found.iter().map(|season| season[0]).collect::<Vec<_>>(), &[7.0, 61.3], 0.005);
    assert_close(&found.iter().map(|season| season[1]).collect::<Vec<_>>(), &[3.0, 2.0], 0.1);
    assert!(matches!(fit.findings()[0], Finding::Trend { slope } if (slope - 0.02).abs() < 0.002));
    let scores = fit.predict(&x[500..]).unwrap().scores(&y[500..]).unwrap();
    assert!(scores.rmse < Some(0.7) && scores.coverage95 > Some(0.88), "{scores:?}");

    let loaded: Posterior<AnyKernel> =
        postcard::from_bytes(&postcard::to_vec(&fit).unwrap()).unwrap();
    assert_eq!(loaded.to_string(), fit.to_string());
    assert_eq!(loaded.predict([550.0]).unwrap().mean, fit.predict([550.0]).unwrap().mean);
    let pasted: AnyKernel = fit.model().kernel().to_string().parse().unwrap();
    let again = Gp::new(pasted).fit(&x[..500], &y[..500]).unwrap();
    assert!(again.predict(&x[500..]).unwrap().rmse(&y[500..]).unwrap() < 1.0);
}

#[test]
fn noise_and_a_random_walk_have_no_season() {
    for seed in 0..4 {
        let steps = normal(120, 1, seed);
        let walk: Vec<f64> = (0..120).map(|i| steps.subrows(0, i + 1).sum()).collect();
        for y in [steps.col_as_slice(0), &walk] {
            let fit = Gp::automatic().fit(times(120), y).unwrap();
            assert!(seasons(&fit).is_empty() && outliers(&fit).is_empty(), "{fit}");
        }
    }
}

#[test]
fn sentinels_and_spikes_are_set_aside_and_nothing_else_is() {
    let x = times(200);
    let clean = noisy(&x, 0.1, |t| (t / 15.0).sin());
    let mut y = clean.clone();
    (50..60).for_each(|row| y[row] = -99.99);
    y[130] = 40.0;
    let fit = Gp::automatic().fit(&x, &y).unwrap();
    assert_eq!(outliers(&fit), (50..60).chain([130]).collect::<Vec<_>>());
    assert!(fit.predict(&x).unwrap().rmse(&clean).unwrap() < 0.12);
    assert!(matches!(fit.refit(&x, &y), Err(GpError::Setting(_))));
    assert!(outliers(&Gp::automatic().with_every_row().fit(&x, &y).unwrap()).is_empty());

    let peak = noisy(&x, 0.01, |t| (-(t - 90.0).powi(2) / 4.0).exp());
    let plateau = noisy(&x, 0.1, |t| if (80.0..95.0).contains(&t) { 50.0 } else { 0.0 });
    let decembers = noisy(&x, 0.1, |t| if t % 12.0 == 11.0 { 30.0 } else { 5.0 });
    let skewed: Vec<f64> = noisy(&x, 2.0, |_| 0.0).into_iter().map(f64::exp).collect();
    let rounded_step = noisy(&x, 2.0, |t| if t < 185.0 { 20.0 } else { 200.0 })
        .into_iter()
        .map(f64::round)
        .collect();
    let yearly = noisy(&x, 0.1, |t| if t % 52.0 == 30.0 { 30.0 } else { 5.0 });
    let hasty = Gp::automatic().with_time_budget(Duration::ZERO);
    for mut y in
        [decembers.clone(), x.iter().map(|t| f64::from(t % 9.0 == 0.0) * t.sqrt()).collect()]
    {
        y[100] = -9999.0;
        assert_eq!(outliers(&hasty.fit(&x, &y).unwrap()), [100]);
    }
    let with_offers =
        Mat::from_fn(200, 2, |i, k| if k == 0 { x[i] } else { f64::from(i % 90 == 45) });
    let sales = noisy(&x, 2.0, |t| 50.0 + 60.0 * f64::from(t % 90.0 == 45.0));
    assert_eq!(outliers(&hasty.fit(&with_offers, &sales).unwrap()), [0; 0]);
    for y in [peak, plateau, decembers, skewed, rounded_step, yearly] {
        assert_eq!(outliers(&hasty.fit(&x, &y).unwrap()), [0; 0]);
    }
}

#[test]
fn each_code_is_judged_alone_and_spikes_with_a_cause_stay() {
    let x = times(200);
    let hasty = Gp::automatic().with_time_budget(Duration::ZERO);
    let clean = noisy(&x, 0.1, |t| (t / 15.0).sin());
    for (run, code, other) in [(10, -99.99, -99.0), (25, -9999.0, -888.0)] {
        let mut y = clean.clone();
        y[50..50 + run].fill(code);
        y[5] = other;
        y[150] = other;
        let expected: Vec<usize> = [5].into_iter().chain(50..50 + run).chain([150]).collect();
        assert_eq!(outliers(&hasty.fit(&x, &y).unwrap()), expected);
    }

    let holidays =
        |days: [f64; 2]| noisy(&x, 0.1, |t| if days.contains(&(t % 52.0)) { 30.0 } else { 5.0 });
    let last_jump = noisy(&x, 0.1, |t| if t < 198.0 { 20.0 } else { 70.0 });
    for y in [holidays([30.0, 31.0]), holidays([12.0, 30.0]), last_jump] {
        assert_eq!(outliers(&hasty.fit(&x, &y).unwrap()), [0; 0]);
    }
    let beside = |other: &dyn Fn(usize) -> f64| {
        Mat::from_fn(200, 2, |i, k| if k == 0 { x[i] } else { other(i) })
    };
    let offers = beside(&|i| f64::from(i % 90 == 45));
    let sales = noisy(&x, 0.1, |t| 50.0 + 60.0 * f64::from(t % 90.0 == 45.0));
    assert_eq!(outliers(&hasty.fit(&offers, &sales).unwrap()), [0; 0]);
    let weather = beside(&|i| (i as f64).powi(2).sin());
    assert_eq!(outliers(&hasty.fit(&weather, holidays([30.0, 30.0])).unwrap()), [0; 0]);
}

#[test]
fn of_several_targets_only_the_outlying_value_is_set_aside() {
    let x = times(80);
    let clean = noisy(&x, 0.05, |t| (t / 8.0).sin());
    let mut y = Mat::from_fn(80, 2, |i, j| {
        if j == 0 { clean[i] } else { (x[i] / 8.0).cos() + 0.05 * (x[i] * x[i]).sin() }
    });
    y[(20, 0)] = -99.99;
    y[(30, 1)] = f64::NAN;
    let fit = Gp::automatic().fit(&x, &y).unwrap();
    assert_eq!(outliers(&fit), [20]);
    assert_eq!(fit.data().1.nrows(), 158);
    assert!((fit.predict([20.0]).unwrap().mean[0] - 2.5f64.sin()).abs() < 0.1);
}

#[test]
fn a_year_of_weeks_is_not_rounded_to_whole_weeks() {
    let x = times(1300);
    let y = noisy(&x, 0.3, |t| (8.0 * ((TAU * t / 52.18).cos() - 1.0)).exp() * 5.0);
    let cycle =
        gp_models::kernels::Cycle::find(x.as_matrix().col(0), y.as_matrix().col(0), Some(1.0), 1)
            [0];
    assert!(!cycle.is_whole && (cycle.period - 52.18).abs() < 0.05, "{cycle:?}");
}

#[test]
fn a_walk_beside_a_covariate_is_forecast_honestly() {
    let covered = |seed: u64| {
        let draws = normal(240, 3, seed);
        let x = Mat::from_fn(240, 2, |i, k| if k == 0 { i as f64 } else { draws[(i, 0)] });
        let walk = |i: usize| draws.col(1).subrows(0, i + 1).sum();
        let y: Vec<f64> = (0..240).map(|i| walk(i) + 6.0 * x[(i, 1)] + draws[(i, 2)]).collect();
        let fit = Gp::automatic().fit(x.subrows(0, 200), &y[..200]).unwrap();
        assert!(seasons(&fit).is_empty(), "{fit}");
        fit.predict(x.subrows(200, 40)).unwrap().coverage(&y[200..], 0.95).unwrap()
    };
    let coverage = (0..4).map(covered).sum::<f64>() / 4.0;
    assert!(coverage > 0.88, "{coverage}");
}

#[test]
fn two_decembers_are_a_season() {
    let x = times(48);
    let y = noisy(&x, 3.0, |t| if t % 12.0 == 11.0 { 300.0 } else { 100.0 });
    let fit = Gp::automatic().fit(&x[..34], &y[..34]).unwrap();
    assert!(outliers(&fit).is_empty(), "{fit}");
    assert!(fit.predict(&x[34..]).unwrap().rmse(&y[34..]).unwrap() < 10.0, "{fit}");
}

#[test]
fn several_targets_keep_their_trends_and_seasons() {
    let x = times(120);
    let first = noisy(&x, 0.5, |t| 0.3 * t + 5.0 * (TAU * t / 12.0).sin());
    let second = |i: usize| 20.0 - 0.1 * x[i] + 0.3 * (x[i] * x[i]).sin();
    let y = Mat::from_fn(120, 2, |i, j| if j == 0 { first[i] } else { second(i) });
    let fit = Gp::automatic().fit(&x[..96], y.subrows(0, 96)).unwrap();
    assert!(fit.predict(&x[96..]).unwrap().rmse(y.subrows(96, 24)).unwrap() < 1.0, "{fit}");
}

#[test]
fn a_table_gets_the_parts_that_made_it() {
    let table = |rows: usize, seed: u64| {
        let x = normal(rows, 5, seed);
        let noise = normal(rows, 1, seed + 1);
        let sum = |i: usize| x.row(i).iter().map(|x| (2.5 * x).sin()).sum::<f64>();
        let y: Vec<f64> = (0..rows).map(|i| (0.4 * (sum(i) + 0.1 * noise[(i, 0)])).exp()).collect();
        (x, y)
    };
    let ((x, y), (new_x, new_y)) = (table(200, 0), table(500, 2));
    let fit = Gp::automatic().fit(&x, &y).unwrap();
    assert!(fit.findings().iter().any(|own| matches!(own, Finding::AdditiveParts { .. })), "{fit}");
    assert!(
        fit.findings().iter().any(|own| matches!(own, Finding::Skew { power } if *power < 0.2)),
        "{fit}"
    );
    let plain = Gp::default().fit(&x, &y).unwrap().predict(&new_x).unwrap().nlpd(&new_y).unwrap();
    assert!(fit.predict(&new_x).unwrap().nlpd(&new_y).unwrap() < plain - 1.0);
}

#[test]
fn plain_data_loses_nothing_to_the_search() {
    for (rows, columns) in [(8, 1), (40, 2), (150, 4)] {
        let loss = |seed: u64| {
            let ((x, y), (new_x, new_y)) =
                (regression(rows, columns, seed), regression(400, columns, seed + 50));
            let automatic =
                Gp::automatic().fit(&x, &y).unwrap().predict(&new_x).unwrap().nlpd(&new_y).unwrap();
            automatic
                - Gp::default().fit(&x, &y).unwrap().predict(&new_x).unwrap().nlpd(&new_y).unwrap()
        };
        let loss = (0..3).map(loss).sum::<f64>() / 3.0;
        assert!(loss < 0.05, "{rows} rows lose {loss}");
    }
}

/// Laplace noise has a log-loss 0.07 below that of a normal distribution with its variance.
#[test]
fn heavy_tails_keep_the_variance_and_gain_density() {
    let sample = |seed: u64| {
        let draws = normal(1500, 5, seed);
        let laplace = |i: usize| draws[(i, 1)] * draws[(i, 2)] + draws[(i, 3)] * draws[(i, 4)];
        (
            draws.col_as_slice(0).to_vec(),
            (0..1500).map(|i| draws[(i, 0)].sin() + 0.1 * laplace(i)).collect::<Vec<_>>(),
        )
    };
    let ((x, y), (new_x, new_y)) = (sample(0), sample(1));
    let fit = Gp::automatic().fit(&x, &y).unwrap();
    assert!(fit.findings().contains(&Finding::HeavyTails), "{fit}");
    let ours = fit.predict(&new_x).unwrap();
    let normal = Gp::default().fit(&x, &y).unwrap().predict(&new_x).unwrap();
    assert_close(&[ours.variance[0] / normal.variance[0]], &[1.0], 0.1);
    assert!(ours.nlpd(&new_y).unwrap() < normal.nlpd(&new_y).unwrap() - 0.04);
    assert_close(&[ours.coverage(&new_y, 0.5).unwrap()], &[0.5], 0.06);
}

#[test]
fn what_the_user_gives_is_kept() {
    let x = times(96);
    let y: Vec<f64> =
        noisy(&x, 0.05, |t| t / 40.0 + (TAU * t / 12.0).sin()).into_iter().map(f64::exp).collect();
    let model = Gp::automatic()
        .with_kernel(Matern32::ard())
        .with_mean(Mean::zero())
        .with_noise(Noise::fixed(0.3));
    for model in
        [Gp::automatic().with_mean(Mean::zero()), Gp::automatic().with_noise(Noise::fixed(0.3))]
    {
        assert!(
            model.with_kernel(Matern32::ard()).fit(&x, &y).unwrap().model().transform().is_none()
        );
    }
    let fit = model.fit(&x, &y).unwrap();
    assert!(fit.findings().is_empty() && fit.model().transform().is_none());
    assert_eq!(
        (fit.model().kernel().to_string().as_str(), fit.model().noise().std()),
        ("matern32", 0.3)
    );

    let counts: Vec<f64> = y.iter().map(|y| (20.0 * y).round()).collect();
    let fit = Gp::automatic().with_likelihood(Poisson).fit(&x, &counts).unwrap();
    assert_eq!(seasons(&fit)[0][0], 12.0);
    let both = Mat::from_fn(96, 2, |i, j| if i % 9 == j { f64::NAN } else { [y[i], counts[i]][j] });
    assert_eq!(Gp::automatic().fit(&x, &both).unwrap().predict([5.0]).unwrap().mean.len(), 2);
    assert!(Gp::automatic().fit_with(&x, &y, Adam::new(0.1).steps(3).into()).is_err());
}

#[test]
fn a_budget_or_a_stop_still_leaves_a_model() {
    let x = times(96);
    let y = noisy(&x, 0.1, |t| (TAU * t / 12.0).sin());
    let fit = Gp::automatic().with_time_budget(Duration::ZERO).fit(&x, &y).unwrap();
    assert!(fit.findings().contains(&Finding::OutOfTime) && seasons(&fit).is_empty());
    for calls in [0, 10, 40, 100, 200] {
        let mut left = 0..calls;
        let training = Training::default().on_progress(|_| {
            left.next().map_or(ControlFlow::Break(()), |_| ControlFlow::Continue(()))
        });
        assert!(
            Gp::automatic().fit_with(&x, &y, training).unwrap().predict([3.5]).unwrap().mean[0]
                .is_finite()
        );
    }
}

#[test]
fn a_seasonal_kernel_is_its_formula_on_both_solvers() {
    let kernel = Seasonal::new(3).with_period(5.0).with_decay(1.0).with_variance(2.0);
    let weights = [6.0, 3.0, 2.0].map(|weight| weight / 11.0);
    let truth: f64 = (1..)
        .zip(weights)
        .map(|(k, weight)| 2.0 * weight * (TAU * f64::from(k) * 1.3 / 5.0).cos())
        .sum();
    assert_close(&[kernel.gram(mat![[100.0], [101.3]].as_ref()).unwrap()[(0, 1)]], &[truth], 1e-12);

    let (x, y) = regression(50, 1, 0);
    let models = [Solver::Cholesky, Solver::StateSpace]
        .map(|own| Gp::new(kernel.clone() * Matern12::ard()).with_solver(own));
    models.iter().for_each(|model| crate::gradients::assert_gradient(model, &x, &y));
    let [dense, filtered] = models.map(|model| model.condition(&x, &y).unwrap());
    assert_close(
        &filtered.predict([0.3]).unwrap().variance,
        &dense.predict([0.3]).unwrap().variance,
        1e-9,
    );
    let [dense, filtered] =
        [dense, filtered].map(|fit| fit.input_gradients([0.3]).unwrap().mean[(0, 0)]);
    assert_close(&[filtered], &[dense], 1e-7);
}

#[test]
fn an_amplitude_is_that_of_the_days_and_not_of_the_curve_between_them() {
    let x = times(70);
    let y = noisy(&x, 1.0, |day| 30.0 * f64::from(day % 7.0 > 4.0));
    assert_close(&seasons(&Gp::automatic().fit(&x, &y).unwrap()).concat(), &[7.0, 15.0], 0.06);
}
