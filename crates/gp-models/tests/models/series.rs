//! The state-space solver against Cholesky, on every kind of kernel and on awkward times.

use gp_models::SolverKind;
use gp_models::prelude::*;
use rand::seq::SliceRandom;

use crate::{assert_close, normal, rng};

const TOLERANCE: f64 = 1e-8;

/// Column 0 is time, and column 1 a covariate.
const KERNELS: [&str; 17] = [
    "matern12(lengthscale=2, variance=0.9)[0]",
    "matern32(lengthscale=2, variance=0.9)[0]",
    "matern52(lengthscale=2, variance=0.9)[0]",
    "oscillator(period=3, quality=6, variance=0.8)[0]",
    "oscillator(period=3, quality=0.5, variance=0.8)[0]",
    "oscillator(period=3, quality=0.1, variance=0.8)[0]",
    "matern32(lengthscale=1.5, variance=0.6)[0] + matern12(lengthscale=9, variance=0.3)[0] + constant(variance=2)",
    "matern52(lengthscale=2, variance=0.9)[0] + linear(variance=0.3)[1] + white(variance=0.05)",
    "(matern32(lengthscale=3, variance=0.7) * matern52(lengthscale=4, variance=1.2))[0]",
    "(oscillator(period=2, quality=3, variance=1) * matern32(lengthscale=9, variance=0.5))[0]",
    "matern32(lengthscale=3, variance=0.7)[0] * (constant(variance=1) + linear(variance=0.3)[1] + white(variance=0.1))",
    "periodic(period=2.3, lengthscale=0.8, variance=0.5)[1] + matern12(lengthscale=3, variance=1)[0]",
    "(periodic(period=4.1, lengthscale=0.6, variance=0.8) * matern32(lengthscale=20, variance=1) + matern52(lengthscale=1, variance=0.2))[0]",
    // The rest remember any gap, or grow with it, so Cholesky loses its digits where one is vast.
    "periodic(period=4.1, lengthscale=0.4, variance=0.8)[0] + linear(variance=[0.01, 0.3])",
    "random_walk(variance=0.3)[0] + random_walk(variance=0.2, origin=7)[0] * linear(variance=1)[1]",
    "integrated_random_walk(variance=0.01)[0] + matern12(lengthscale=1, variance=0.2)[0]",
    "integrated_random_walk(variance=0.02, origin=12)[0] * periodic(period=5, lengthscale=2, variance=1)[0]",
];
const FORGETFUL_KERNELS: usize = 13;

/// Unsorted and uneven times from 0 to 30, of which some repeat and some are 10⁻⁹ apart.
fn inputs(rows: usize, seed: u64) -> Mat<f64> {
    let mut rng = rng(seed);
    let mut times: Vec<f64> = (0..rows).map(|_| rng.random_range(0.0..30.0)).collect();
    for i in (3..rows).step_by(7) {
        times[i] = times[i - 3];
        times[i - 1] = times[i - 2] + 1e-9;
    }
    times.shuffle(&mut rng);
    let covariate = normal(rows, 1, seed);
    Mat::from_fn(rows, 2, |i, k| if k == 0 { times[i] } else { covariate[(i, 0)] })
}

/// Two targets.
fn targets(x: &Mat<f64>) -> Mat<f64> {
    let noise = normal(x.nrows(), 2, 77);
    Mat::from_fn(x.nrows(), 2, |i, j| {
        (x[(i, 0)] + j as f64).sin() + 0.5 * x[(i, 1)] + 0.2 * noise[(i, j)]
    })
}

/// Some lie before all the rows, and some after.
fn queries() -> Mat<f64> {
    let mut x = inputs(25, 5);
    x.col_mut(0).iter_mut().for_each(|time| *time = 1.4 * *time - 6.0);
    x
}

fn entries(matrix: &Mat<f64>) -> Vec<f64> {
    matrix.col_iter().flat_map(|column| column.iter().copied()).collect()
}

fn both(model: Gp<AnyKernel>) -> [Gp<AnyKernel>; 2] {
    [Solver::StateSpace, Solver::Cholesky].map(|solver| model.clone().with_solver(solver))
}

fn model(kernel: &str) -> Gp<AnyKernel> {
    println!("{kernel}");
    Gp::new(kernel.parse().unwrap()).with_noise(0.3)
}

#[track_caller]
fn agree([ours, truth]: [Vec<f64>; 2]) {
    assert_close(&ours, &truth, TOLERANCE);
}

#[track_caller]
fn check_objective(model: Gp<AnyKernel>, x: &Mat<f64>, y: &Mat<f64>) {
    let evidence = both(model).map(|model| model.log_marginal_likelihood(x, y).unwrap());
    agree(evidence.each_ref().map(|own| vec![own.value, own.jitter]));
    agree(evidence.map(|own| own.gradient));
}

#[track_caller]
fn check_predictions(fits: [&Posterior<AnyKernel>; 2], x: &Mat<f64>) {
    let predictions = fits.map(|fit| fit.predict(x).unwrap());
    agree(predictions.clone().map(|own| own.mean));
    agree(predictions.map(|own| own.latent_variance));
    agree(fits.map(|fit| vec![fit.report().log_marginal_likelihood]));
}

#[test]
fn every_method_agrees_for_every_kernel() {
    let x = inputs(130, 0);
    let y = targets(&x);
    let queries = queries();
    for kernel in KERNELS {
        check_objective(model(kernel), &x, &y);
        let fits = both(model(kernel)).map(|model| model.condition(&x, &y).unwrap());
        let fits = fits.each_ref();
        check_predictions(fits, &queries);
        check_predictions(fits, &x);
        agree(fits.map(|fit| fit.predict_mean(&queries).unwrap()));
        agree(fits.map(|fit| entries(&fit.covariance(&queries).unwrap())));
        agree(fits.map(|fit| entries(&fit.input_gradients(&queries).unwrap().mean)));
        agree(fits.map(|fit| entries(&fit.input_gradients(&queries).unwrap().variance)));
        agree(fits.map(|fit| fit.leave_one_out().unwrap().mean));
        agree(fits.map(|fit| fit.leave_one_out().unwrap().variance));
        let terms = fits.map(|fit| fit.predict_terms(&queries).unwrap());
        agree(terms.clone().map(|terms| terms.into_iter().flat_map(|own| own.mean).collect()));
        agree(terms.map(|terms| terms.into_iter().flat_map(|own| own.variance).collect()));
    }
}

#[test]
fn times_may_be_a_billion_lengthscales_apart() {
    let mut x = inputs(60, 1);
    let y = targets(&x);
    let mut queries = queries();
    for (row, time) in [(0, 2e9), (17, -4e9), (31, 7e9)] {
        x[(row, 0)] = time;
        queries[(row / 2, 0)] = 3.0 * time;
    }
    for kernel in &KERNELS[..FORGETFUL_KERNELS] {
        check_objective(model(kernel), &x, &y);
        let fits = both(model(kernel)).map(|model| model.condition(&x, &y).unwrap());
        check_predictions(fits.each_ref(), &queries);
    }
}

/// One dense matrix would round the later rows' scaled times to 10⁻⁷, so each half gets its own.
#[test]
fn two_distant_halves_are_independent_series() {
    let near = inputs(50, 2).map(|value| (value * 1024.0).round() / 1024.0);
    let y = targets(&near);
    let x =
        Mat::from_fn(100, 2, |i, k| near[(i % 50, k)] + if i >= 50 && k == 0 { 2e9 } else { 0.0 });
    let twice = Mat::from_fn(100, 1, |i, _| y[(i % 50, 0)]);
    for kernel in &KERNELS[..6] {
        let [ours, dense] = both(model(kernel).with_mean(Mean::zero()));
        let ours = ours.log_marginal_likelihood(&x, &twice).unwrap();
        let half = dense.log_marginal_likelihood(&near, y.col(0)).unwrap();
        agree([vec![ours.value], vec![2.0 * half.value]]);
        agree([ours.gradient, half.gradient.iter().map(|slope| 2.0 * slope).collect()]);
    }
}

/// Across the gap the walk gains 10²⁰ times the noise's variance, so the later half starts as if from nothing. An
/// origin 3,000 units back all but does that too, and keeps enough digits for Cholesky.
#[test]
fn a_trend_keeps_its_digits_after_a_vast_gap() {
    let near: Vec<f64> = (0..100).map(f64::from).collect();
    let y: Vec<f64> = near.iter().map(|t| (t / 9.0).sin() + 0.1 * (t * t).sin()).collect();
    let x: Vec<f64> =
        [0.0, 3e7].iter().flat_map(|start| near.iter().map(move |t| start + t)).collect();
    let kernel = "integrated_random_walk(variance=1e-4, origin=-3000) + matern12(lengthscale=3, variance=0.01)";
    let [ours, dense] = both(model(kernel).with_noise(0.1).with_mean(Mean::zero()));
    let ours = ours.condition(&x, [&y[..], &y].concat()).unwrap();
    assert_eq!(ours.report().jitter, 0.0);
    let queries = [0.0, 0.5, 1.5, 50.2, 110.0];
    let truth = dense.condition(&near, &y).unwrap();
    let truth = truth.predict(queries).unwrap();
    let later = ours.predict(queries.map(|t| 3e7 + t)).unwrap();
    assert_close(&later.mean, &truth.mean, 2e-3);
    assert_close(&later.variance, &truth.variance, 2e-3);
    assert!((ours.predict_mean([3e7 - 1.0]).unwrap()[0] - later.mean[0]).abs() < 0.2);
}

#[test]
fn a_steep_straight_trend_is_not_taken_for_a_rough_one() {
    let x: Vec<f64> = (0..300).map(f64::from).collect();
    let noise = normal(300, 1, 0);
    let y: Vec<f64> = (0..300).map(|i| 10.0 * x[i] + noise[(i, 0)]).collect();
    let fit = Gp::new(IntegratedRandomWalk::new()).fit(&x, &y).unwrap();
    let forecast = fit.predict([400.0]).unwrap();
    assert!((forecast.mean[0] - 4000.0).abs() < 3.0 && forecast.std()[0] < 4.0, "{forecast:?}");
}

#[test]
fn a_wandering_rate_of_counts_is_followed() {
    let x: Vec<f64> = (0..3000).map(f64::from).collect();
    let log_rates: Vec<f64> = x.iter().map(|t| 3.0 + (t / 30.0).sin()).collect();
    let counts: Vec<f64> = log_rates.iter().map(|own| own.exp().round()).collect();
    let fit =
        Gp::new(IntegratedRandomWalk::new()).with_likelihood(Poisson).fit(&x, &counts).unwrap();
    assert_eq!(fit.report().solver, SolverKind::StateSpace);
    assert_close(&fit.predict(&x[50..2950]).unwrap().latent_mean, &log_rates[50..2950], 0.02);
}

#[test]
fn a_query_that_overflows_is_an_error() {
    let x = inputs(30, 0);
    let model = model("linear(variance=1e30) + matern12[0]").with_noise(1e10);
    let fit = model.with_solver(Solver::StateSpace).condition(&x, targets(&x)).unwrap();
    assert!(
        fit.predict([[1e300, -1e300]]).is_err() && fit.predict_terms([[1e300, -1e300]]).is_err()
    );
}

#[test]
fn noise_may_be_given_by_row_or_be_zero() {
    let x = Mat::from_fn(
        40,
        2,
        |i, k| if k == 0 { (i * 17 % 40) as f64 * 0.8 } else { (i as f64).sin() },
    );
    let y = targets(&x);
    let by_row = Noise::per_row((0..40).map(|i| 0.2 * f64::from(i % 3)).collect::<Vec<_>>());
    for noise in [by_row, Noise::fixed(0.0)] {
        for kernel in &KERNELS[..FORGETFUL_KERNELS] {
            let model = model(kernel).with_noise(noise.clone());
            check_objective(model.clone(), &x, &y);
            let fits = both(model).map(|model| model.condition(&x, &y).unwrap());
            check_predictions(fits.each_ref(), &queries());
        }
    }
}

#[test]
fn a_repeated_time_without_noise_takes_jitter() {
    let x = [0.0, 1.0, 1.0, 2.5, 2.5 + 1e-9];
    let y = x.map(f64::sin);
    let model = Gp::new(Matern52::ard().with_lengthscale(1.0)).with_noise(Noise::fixed(0.0));
    let fit = model.with_solver(Solver::StateSpace).condition(x, y).unwrap();
    assert!(fit.report().jitter > 0.0);
    assert_close(&fit.predict_mean(x).unwrap(), &y, 1e-8);
}

/// The series has several segments, and the queries reach each in another order and number.
#[test]
fn a_long_series_agrees_however_it_is_asked() {
    let x = inputs(3100, 3);
    let y = targets(&x);
    for kernel in [KERNELS[6], KERNELS[12]] {
        let fits = both(model(kernel)).map(|model| model.condition(&x, &y).unwrap());
        for time in [40.0, 29.9, 15.0, 20.0, -1.0, 3.0] {
            check_predictions(fits.each_ref(), &mat![[time, 0.0]]);
        }
        let many = inputs(14_000, 4);
        agree(fits.each_ref().map(|fit| fit.predict_mean(&many).unwrap()));
        let gradient = |threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| fits[0].model().log_marginal_likelihood(&x, &y).unwrap())
        };
        assert_eq!(gradient(1), gradient(4));
    }
    check_objective(model(KERNELS[6]), &x, &y);
}

#[test]
fn draws_have_the_posterior_s_moments() {
    let x = inputs(40, 0);
    let y = targets(&x);
    let queries = mat![[31.0, 0.5], [-2.0, 1.0], [12.0, 0.0], [-4.0, 0.3], [32.5, -1.0]];
    let count = 1500;
    for index in [2, 3, 10, 14, 15] {
        let [ours, truth] =
            both(model(KERNELS[index])).map(|own| own.condition(&x, y.col(0)).unwrap());
        let mean = truth.predict_mean(&queries).unwrap();
        let covariance = truth.covariance(&queries).unwrap();
        let mut all = vec![ours.sample(&queries, count, &mut rng(1)).unwrap()];
        // A function has no white term.
        if index != 10 {
            let functions = ours.sample_functions(count / 5, &mut rng(2)).unwrap();
            let values: Vec<_> =
                functions.iter().map(|own| own.values(&queries).unwrap()).collect();
            all.push(Mat::from_fn(5, values.len(), |i, s| values[s][i]));
        }
        for draws in all {
            let count = draws.ncols() as f64;
            for (i, j) in (0..5).flat_map(|i| (0..=i).map(move |j| (i, j))) {
                let products = draws.col_iter().map(|own| (own[i] - mean[i]) * (own[j] - mean[j]));
                let error = (2.0 * covariance[(i, i)] * covariance[(j, j)] / count).sqrt();
                assert!((products.sum::<f64>() / count - covariance[(i, j)]).abs() < 4.0 * error);
            }
        }
    }
}

#[test]
fn appended_rows_give_what_solving_afresh_does() {
    let mut x = inputs(2020, 6);
    (990..2020).for_each(|i| x[(i, 0)] = 30.0 + (i / 2) as f64 * 0.01);
    let y = targets(&x);
    let model = Gp::new(KERNELS[1].parse::<AnyKernel>().unwrap()).with_mean(Mean::linear());
    let mut fit = model.fit(x.subrows(0, 990), y.subrows(0, 990)).unwrap();
    assert_eq!(fit.report().solver, SolverKind::StateSpace);
    let singly = (990..1010).map(|first| (first, 1));
    // The last rows are earlier than the others.
    for (first, count) in singly.chain([(1010, 990), (2010, 10), (2000, 10)]) {
        fit.predict(queries()).unwrap();
        fit.append(x.subrows(first, count), y.subrows(first, count)).unwrap();
        if first >= 1009 {
            let loaded = serde_json::from_str(&serde_json::to_string(&fit).unwrap()).unwrap();
            check_predictions([&fit, &loaded], &queries());
        }
    }
    assert!(fit.append([[50.0, 0.0]], [[1e200, 0.0]]).is_err());
    assert_eq!(fit.data().0.nrows(), 2020);
    let loaded = serde_json::from_str(&serde_json::to_string(&fit).unwrap()).unwrap();
    check_predictions([&fit, &loaded], &queries());
}

#[test]
fn the_automatic_choice_takes_it_where_it_applies_and_pays() {
    let chosen = |kernel: &str, rows: usize| {
        let x = inputs(rows, 0);
        model(kernel).condition(&x, targets(&x)).unwrap().report().solver
    };
    assert_eq!(chosen("matern52[0] + linear[1]", 20_000), SolverKind::StateSpace);
    assert_eq!(chosen("matern52[0]", 20), SolverKind::Cholesky);
    let causes = [
        ("matern52", "as in `matern52[0]`"),
        ("rbf[0]", "may hold only"),
        ("matern12[0] + matern12[1]", "same one column"),
        ("(random_walk * matern12)[0]", "may be multiplied only"),
        ("periodic", "over 256"),
    ];
    for (kernel, cause) in causes {
        assert_eq!(chosen(kernel, 300), SolverKind::Cholesky);
        let x = inputs(10, 0);
        let refusal = model(kernel).with_solver(Solver::StateSpace).condition(&x, targets(&x));
        assert!(refusal.unwrap_err().to_string().contains(cause));
    }
}
