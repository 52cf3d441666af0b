//! The iterative solver against Cholesky.

use std::ops::ControlFlow;

use gp_models::SolverKind;
use gp_models::prelude::*;

use crate::posterior::assert_moments;
use crate::snapshots::{describe, stable};
use crate::{assert_close, normal, regression, rng};

/// Checks that means agree to a fraction of the noise, and that variances err a little, upward.
#[track_caller]
fn assert_predicts_as_cholesky<K: Kernel + Clone>(
    model: &Gp<K>,
    x: &Mat<f64>,
    y: &[f64],
    queries: &Mat<f64>,
) {
    let [dense, free] = [Solver::Cholesky, Solver::iterative()].map(|solver| {
        model.clone().with_solver(solver).condition(x, y).unwrap().predict(queries).unwrap()
    });
    for i in 0..queries.nrows() {
        assert!(
            (free.mean[i] - dense.mean[i]).abs() < 0.1 * dense.variance[i].sqrt(),
            "{} against {}",
            free.mean[i],
            dense.mean[i]
        );
        let excess = (free.latent_variance[i] - dense.latent_variance[i]) / dense.variance[i];
        assert!((-1e-9..0.05).contains(&excess), "variance {i} is off by {excess}");
    }
}

#[test]
fn every_kind_of_kernel_has_its_value_and_gradient_within_the_error_bars() {
    let (x, y) = regression(700, 3, 0);
    let own = gp_models::kernels::Custom(crate::saving::own_kernel::Cauchy::default());
    let deep =
        Deep::new(Mlp::new(&[3, 4, 2], Activation::Tanh, &mut rng(0)).unwrap(), Matern12::ard());
    let model = Gp::new(own * Periodic::new().on([0]) + deep + Linear::ard() + White::new())
        .with_mean(Mean::linear())
        .with_noise(0.05);
    let [dense, free] = [Solver::Cholesky, Solver::iterative()]
        .map(|solver| model.clone().with_solver(solver).log_marginal_likelihood(&x, &y).unwrap());
    assert!(
        (free.value - dense.value).abs() < 4.0 * free.standard_error
            && free.iterations > 0
            && free.residual < 0.03
    );
    for ((ours, truth), error) in
        free.gradient.iter().zip(&dense.gradient).zip(free.gradient_standard_error.unwrap())
    {
        assert!(
            (ours - truth).abs() < 5.0 * error + 0.02 * truth.abs() + 1e-9,
            "{ours} ± {error} against {truth}"
        );
    }
    assert_predicts_as_cholesky(&model, &x, &y, &normal(20, 3, 1));
}

#[test]
fn variances_agree_with_noise_known_by_row_and_at_any_lengthscale() {
    let (x, y) = regression(1500, 2, 0);
    let stds: Vec<f64> = (0..1500).map(|i| 0.004 * 125f64.powf(f64::from(i % 50) / 49.0)).collect();
    for lengthscale in [0.05, 0.5, 20.0] {
        let model = Gp::new(Matern52::ard().with_lengthscale(lengthscale));
        assert_predicts_as_cholesky(
            &model.clone().with_noise(0.3),
            &x,
            &y,
            &(1.5 * normal(30, 2, 1)),
        );
        assert_predicts_as_cholesky(
            &model.with_noise(Noise::per_row(stds.clone())),
            &x,
            &y,
            &(1.5 * normal(30, 2, 1)),
        );
    }
}

#[test]
fn a_noiseless_chirp_predicts_as_cholesky_does() {
    let x: Vec<f64> = (0..200).map(|i| f64::from(i) / 200.0).collect();
    let y: Vec<f64> = x.iter().map(|x| (40.0 * x * x).sin()).collect();
    let queries: Vec<f64> = (0..30).map(|i| 0.011 + f64::from(i) / 31.0).collect();
    for noise in [Noise::learned(), Noise::fixed(0.0)] {
        let fit = |solver| {
            Gp::default()
                .with_noise(noise.clone())
                .with_solver(solver)
                .fit(&x, &y)
                .unwrap()
                .predict(&queries)
                .unwrap()
        };
        let dense = fit(Solver::Cholesky);
        let free = fit(Solver::iterative());
        assert_close(&free.mean, &dense.mean, 1e-3);
        // Matrix-free variances are bounds, which add a floor at the level of rounding.
        for (free, dense) in free.std().iter().zip(dense.std()) {
            assert!((free - dense).abs() <= 1e-4 + 0.02 * dense, "{free} against {dense}");
        }
    }
}

#[test]
fn quality_does_not_jump_where_the_solver_changes() {
    let x = normal(1801, 3, 0);
    let noise = normal(2301, 1, 1);
    let queries = normal(500, 3, 2);
    let target = |x: &Mat<f64>, offset: usize| {
        (0..x.nrows())
            .map(|i| (x[(i, 0)] * x[(i, 1)]).sin() + x[(i, 2)] + 0.003 * noise[(offset + i, 0)])
            .collect::<Vec<_>>()
    };
    let model = Gp::default().with_memory_budget(16 * 1800 * 1800);
    let [below, above] = [1800, 1801].map(|n| {
        model
            .fit_with(x.subrows(0, n), &target(&x, 0)[..n], Training::default().with_starts(1))
            .unwrap()
    });
    assert_eq!(
        [below.report().solver, above.report().solver],
        [SolverKind::Cholesky, SolverKind::Iterative]
    );
    let [below, above] = [below, above].map(|fit| fit.predict(&queries).unwrap());
    let truth = target(&queries, 1801);
    assert!((above.rmse(&truth).unwrap() / below.rmse(&truth).unwrap() - 1.0).abs() < 0.02);
    assert!((above.nlpd(&truth).unwrap() - below.nlpd(&truth).unwrap()).abs() < 0.02);
}

#[test]
fn a_dense_request_that_cannot_fit_is_refused_with_its_size() {
    let refused = Gp::default()
        .with_solver(Solver::Cholesky)
        .fit(normal(100_000, 1, 0), normal(100_000, 1, 1));
    assert!(matches!(refused, Err(GpError::TooLarge { needed: 80_000_000_000.., .. })));
}

#[test]
fn samples_covariances_and_gradients_match_the_dense_posterior() {
    let (x, y) = regression(300, 2, 0);
    let queries = [[0.0, 0.0], [0.0, 0.0], [0.2, 0.1], [1.0, -1.0]];
    let [dense, free] = [Solver::Cholesky, Solver::iterative()]
        .map(|solver| Gp::default().with_noise(0.1).with_solver(solver).condition(&x, &y).unwrap());
    let covariance = dense.covariance(queries).unwrap();
    assert!((free.covariance(queries).unwrap() - &covariance).norm_max() < 1e-8);
    assert!(
        (free.input_gradients(queries).unwrap().variance
            - dense.input_gradients(queries).unwrap().variance)
            .norm_max()
            < 1e-7
    );
    assert_moments(
        free.sample(queries, 3000, &mut rng(0)).unwrap().as_ref(),
        &dense.predict_mean(queries).unwrap(),
        &covariance,
    );
    assert_eq!(free.leave_one_out(), Err(GpError::NeedsCholesky("leave-one-out prediction")));
}

#[test]
fn a_saved_model_loads_without_solving() {
    let (x, y) = regression(400, 3, 0);
    let queries = normal(5, 3, 1);
    let posterior = Gp::default().with_solver(Solver::iterative()).condition(x, y).unwrap();
    // With no iterations allowed, any solve would fail.
    let text = serde_json::to_string(&posterior)
        .unwrap()
        .replace("\"max_iterations\":2000", "\"max_iterations\":0");
    let loaded: Posterior<Matern52> = serde_json::from_str(&text).unwrap();
    assert_eq!(loaded.predict(&queries), posterior.predict(&queries));
    assert!(loaded.covariance(&queries).is_err());
}

#[test]
fn training_can_be_stopped_inside_a_solve() {
    let (x, y) = regression(400, 2, 0);
    let training = Training::default().with_starts(1).on_progress(|progress| {
        progress.solve.map_or(ControlFlow::Continue(()), |_| ControlFlow::Break(()))
    });
    let fit = Gp::default().with_solver(Solver::iterative()).fit_with(&x, &y, training).unwrap();
    assert_eq!(fit.report().stop, Some(gp_models::optim::Stop::Interrupted));
    assert!(fit.predict(&x).unwrap().rmse(&y).unwrap() < 0.11);
}

#[test]
fn an_iterative_fit() {
    let (x, y) = regression(900, 2, 0);
    let fit = || {
        Gp::default()
            .with_solver(Solver::iterative())
            .fit_with(&x, &y, Training::default().with_starts(1))
            .unwrap()
    };
    insta::assert_snapshot!(stable(|| describe(&fit(), normal(6, 2, 1))));
}

/// The noises range from one that float32 tiles serve throughout to one that they cannot serve at all.
#[test]
fn the_error_bar_holds_whichever_precision_the_noise_allows() {
    let (x, y) = regression(1200, 5, 0);
    let weak = gp_models::linalg::Iterative {
        rank: Some(16),
        neighbours: Some(8),
        tolerance: 0.05,
        ..Default::default()
    };
    for noise in [0.3, 1e-2, 1e-3, 1e-4] {
        let model = Gp::new(Matern52::isotropic().with_lengthscale(8.0).with_variance(1.0))
            .with_noise(noise);
        let exact = model.log_marginal_likelihood(&x, &y).unwrap().value;
        let ours =
            model.with_solver(Solver::Iterative(weak)).log_marginal_likelihood(&x, &y).unwrap();
        assert!(
            ours.iterations > 1 && (ours.value - exact).abs() < 4.0 * ours.standard_error,
            "{ours:?}, {exact}"
        );
    }
}

#[test]
fn replicated_inputs_do_not_fill_the_neighbourhood() {
    let sites = regression(12, 1, 0).0;
    let y = regression(1800, 1, 1).1;
    let x = Mat::from_fn(1800, 1, |i, _| sites[(i % 12, 0)]);
    assert_predicts_as_cholesky(&Gp::new(Matern12::ard()), &x, &y, &normal(10, 1, 2));
}

#[test]
fn noiseless_data_can_be_sampled() {
    let x = normal(600, 1, 0);
    let y: Vec<f64> = x.col(0).iter().map(|x| x.sin()).collect();
    let posterior = Gp::new(Rbf::ard())
        .with_noise(Noise::fixed(0.0))
        .with_solver(Solver::iterative())
        .condition(&x, y)
        .unwrap();
    assert!(posterior.report().jitter > 0.0);
    assert_close(
        posterior.sample([0.3, 0.4], 1, &mut rng(0)).unwrap().col_as_slice(0),
        &[0.3f64.sin(), 0.4f64.sin()],
        1e-5,
    );
}
