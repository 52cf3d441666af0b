//! The collapsed bound, against GPJax and against the exact GP.

use std::sync::LazyLock;

use gp_models::kernels::mean_and_spread;
use gp_models::prelude::*;
use serde_json::Value;

use crate::gradients::assert_gradient;
use crate::sawtooth::numbers;
use crate::snapshots::{describe, stable};
use crate::{assert_close, normal, regression, rng};

pub static REFERENCE: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("data/sparse.json")).unwrap());

pub fn matrix(name: &str) -> Mat<f64> {
    let values = numbers(&REFERENCE[name]);
    let rows = REFERENCE[name].as_array().unwrap().len();
    MatRef::from_row_major_slice(&values, rows, values.len() / rows).to_owned()
}

pub fn reference_prior() -> Gp<Matern52> {
    let kernel = Matern52::ard().with_lengthscales([0.8, 1.7]).with_variance(1.3);
    Gp::new(kernel)
        .with_mean(Mean::constant_at(0.2))
        .with_noise(0.4)
        .with_jitter(1e-6)
        .with_inducing_points(matrix("z"))
}

/// GPJax's gradient by the inducing points, in units of each column's spread as ours is.
pub fn by_inducing(case: &str) -> Vec<f64> {
    let z = matrix("z");
    numbers(&REFERENCE[case]["by_inducing"])
        .iter()
        .enumerate()
        .map(|(k, slope)| slope * mean_and_spread(z.col(k % 2)).1)
        .collect()
}

#[test]
fn the_bound_its_gradient_and_the_predictions_match_gpjax() {
    let truth = |name: &str| numbers(&REFERENCE["collapsed"][name]);
    let evidence = reference_prior().log_marginal_likelihood(matrix("x"), truth("y")).unwrap();
    let slopes = truth("by_parameters");
    assert_close(&[evidence.value], &truth("bound"), 1e-8);
    assert_close(
        &evidence.gradient,
        &[&slopes[..3], &slopes[4..], &by_inducing("collapsed"), &slopes[3..4]].concat(),
        1e-8,
    );

    let posterior = reference_prior().condition(matrix("x"), truth("y")).unwrap();
    let prediction = posterior.predict(matrix("x_test")).unwrap();
    let covariance = posterior.covariance(matrix("x_test")).unwrap();
    assert_close(&prediction.mean, &truth("latent_mean"), 1e-8);
    assert_close(
        &prediction.latent_variance,
        &truth("latent_covariance").into_iter().step_by(5).collect::<Vec<_>>(),
        1e-8,
    );
    assert_close(
        &(0..16).map(|k| covariance[(k / 4, k % 4)]).collect::<Vec<_>>(),
        &truth("latent_covariance"),
        1e-8,
    );
}

#[test]
fn with_inducing_points_at_the_data_it_is_the_exact_gp() {
    let x = normal(60, 3, 0);
    let y = normal(60, 2, 1);
    let queries = normal(7, 3, 2);
    let exact = Gp::new(Matern32::ard() + Linear::ard())
        .with_noise(Noise::per_row((1..=60).map(|i| f64::from(i) / 100.0).collect::<Vec<_>>()));
    let [exact, sparse] = [exact.clone(), exact.with_inducing_points(&x)]
        .map(|model| model.condition(&x, &y).unwrap());
    assert_close(
        &[sparse.report().log_marginal_likelihood],
        &[exact.report().log_marginal_likelihood],
        1e-9,
    );
    let [ours, truth] = [&sparse, &exact].map(|posterior| {
        let whole = posterior.predict(&queries).unwrap();
        let term = posterior.predict_terms(&queries).unwrap().remove(1);
        [
            whole.mean,
            whole.variance,
            term.mean,
            posterior.input_gradients(&queries).unwrap().variance.col_as_slice(0).to_vec(),
        ]
        .concat()
    });
    assert_close(&ours, &truth, 1e-8);
}

#[test]
fn the_gradient_holds_across_chunks_and_through_a_network() {
    let deep =
        Deep::new(Mlp::new(&[2, 3, 2], Activation::Tanh, &mut rng(0)).unwrap(), Matern52::ard());
    let model = Gp::new(deep + Linear::ard() * Periodic::new().with_period(3.0) + White::new())
        .with_mean(Mean::linear());
    let (x, y) = regression(1100, 2, 0);
    assert_gradient(
        &model.with_solver(Solver::Sparse(Sparse { inducing: 5, learn: true })),
        &x,
        Mat::from_fn(1100, 2, |i, j| y[i] * x[(i, j)]),
    );
}

#[test]
fn a_sparse_fit_nears_the_exact_one_gains_from_learned_points_and_saves() {
    let (x, y) = regression(800, 2, 0);
    let queries = 0.7 * normal(20, 2, 1);
    let fit = |solver| {
        Gp::default()
            .with_solver(solver)
            .fit_with(&x, &y, Training::default().with_starts(1))
            .unwrap()
    };
    let [few, learned, many] = [(10, false), (10, true), (150, false)]
        .map(|(inducing, learn)| fit(Solver::Sparse(Sparse { inducing, learn })));
    assert_eq!(few.model().inducing_points().unwrap().shape(), (10, 2));
    let exact = fit(Solver::Cholesky);
    assert!([&few, &learned, &many].map(|fit| fit.report().log_marginal_likelihood).is_sorted());
    assert_close(
        &[many.report().log_marginal_likelihood],
        &[exact.report().log_marginal_likelihood],
        1e-3,
    );
    assert_close(
        &many.predict(&queries).unwrap().mean,
        &exact.predict(&queries).unwrap().mean,
        5e-3,
    );

    let mut loaded: Posterior<Matern52> =
        serde_json::from_str(&serde_json::to_string(&learned).unwrap()).unwrap();
    assert_eq!(loaded.predict(&queries), learned.predict(&queries));
    loaded.append([[0.0, 0.0]], [0.0]).unwrap();
    assert!(
        loaded.predict([[0.0, 0.0]]).unwrap().variance[0]
            < learned.predict([[0.0, 0.0]]).unwrap().variance[0]
    );
}

#[test]
fn a_sparse_fit() {
    let (x, y) = regression(300, 1, 0);
    let model = Gp::default().with_solver(Solver::Sparse(Sparse { inducing: 20, learn: false }));
    insta::assert_snapshot!(stable(|| describe(
        &model.fit_with(&x, &y, Training::default().with_starts(1)).unwrap(),
        normal(6, 1, 1)
    )));
}

#[test]
fn appended_rows_are_learned_beyond_the_first_inducing_points() {
    let x: Vec<f64> = (0..400).map(|i| f64::from(i) / 18.0).collect();
    let y: Vec<f64> = x.iter().map(|x| x.sin()).collect();
    let model =
        Gp::new(Rbf::ard().with_lengthscale(1.5)).with_noise(0.05).with_solver(Solver::sparse());
    let mut fit = model.condition(&x[..180], &y[..180]).unwrap();
    fit.append(&x[180..], &y[180..]).unwrap();
    assert_close(&fit.predict([20.0]).unwrap().mean, &[20f64.sin()], 0.01);
}

#[test]
fn the_noise_gradient_holds_where_the_inducing_points_are_all_but_singular() {
    let (x, y) = regression(2000, 3, 0);
    let kernel: AnyKernel = "matern52(lengthscale=100, variance=1e7)".parse().unwrap();
    let model = Gp::new(kernel).with_inducing_points(x.subrows(0, 200)).with_jitter(1e-3);
    let bound = |std: f64| model.clone().with_noise(std).log_marginal_likelihood(&x, &y).unwrap();
    let difference = (bound(0.1001).value - bound(0.0999).value) / 2e-4;
    // The noise follows three lengthscales and the variance.
    assert_close(&bound(0.1).gradient[4..5], &[difference], 1e-4);
}
