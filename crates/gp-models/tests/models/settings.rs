//! What a caller gives is honoured or refused, and never ignored.

use std::ops::ControlFlow;

use gp_models::kernels::Points;
use gp_models::optim::Stop;
use gp_models::prelude::*;
use gp_models::{Checkpoint, SolverKind};

use crate::{assert_close, normal, regression, rng};

fn labelled() -> (Mat<f64>, Vec<f64>) {
    let (x, y) = regression(50, 2, 0);
    (x, y.iter().map(|y| f64::from(*y > 0.0)).collect())
}

#[test]
fn a_fitted_classifier_is_conditioned_on_the_targets_that_it_is_given() {
    let (x, y) = labelled();
    let flipped: Vec<f64> = y.iter().map(|y| 1.0 - y).collect();
    let model = Gp::default().with_likelihood(Bernoulli);
    for model in [model.clone(), model.with_training(BatchTraining::default())] {
        let fit = model.fit(&x, &y).unwrap();
        let again = fit.model().condition(&x, &flipped).unwrap();
        assert!(again.predict(&x).unwrap().accuracy(&flipped).unwrap() > 0.85);
    }
}

#[test]
fn a_likelihood_honours_or_refuses_each_setting() {
    let (x, y) = labelled();
    let model = Gp::default().with_likelihood(Bernoulli);
    let on_batches = model.clone().with_training(BatchTraining::default());
    for model in [&model, &on_batches] {
        let fit = model.fit_with(&x, &y, Training::default().with_max_steps(3)).unwrap();
        assert!(fit.report().history.len() <= 3);
        let network = Training::default().with_network(NetworkTraining::default());
        assert!(model.fit_with(&x, &y, network).is_err());
        assert!(model.clone().with_objective(Objective::LeaveOneOut).fit(&x, &y).is_err());
    }
    let exact = model.with_solver(Solver::Cholesky).fit(&x, &y).unwrap();
    assert_eq!(exact.report().solver, SolverKind::Cholesky);
    assert!(on_batches.with_solver(Solver::Cholesky).fit(&x, &y).is_err());
}

#[test]
fn a_checkpoint_without_a_network_is_refused() {
    let (x, y) = regression(20, 1, 0);
    let mut checkpoint = Checkpoint::default();
    let training = Training::default().with_checkpoint(&mut checkpoint);
    let error = Gp::default().fit_with(&x, &y, training).unwrap_err();
    assert!(error.to_string().contains("with_checkpoint"));
}

#[test]
fn a_new_inducing_count_is_used() {
    let (x, y) = regression(50, 2, 0);
    let sparse = |inducing| Solver::Sparse(Sparse { inducing, learn: false });
    let fit = Gp::default().with_solver(sparse(5)).fit(&x, &y).unwrap();
    let again = fit.model().clone().with_solver(sparse(9)).condition(&x, &y).unwrap();
    assert_eq!(again.model().inducing_points().unwrap().nrows(), 9);
}

#[test]
fn the_default_inducing_count_grows_to_resolve_fine_detail() {
    let x: Vec<f64> = (0..1500).map(f64::from).collect();
    let y: Vec<f64> = x.iter().map(|day| (day * std::f64::consts::TAU / 7.0).sin()).collect();
    let kernel: AnyKernel = "rbf(lengthscale=2.5, variance=1)".parse().unwrap();
    let fit =
        Gp::new(kernel).with_noise(0.1).with_solver(Solver::sparse()).condition(&x, &y).unwrap();
    assert!(fit.model().inducing_points().unwrap().nrows() > 512);
    assert!(fit.predict(&x).unwrap().rmse(&y).unwrap() < 0.03);
}

#[test]
fn points_refuse_another_kind_of_kernel_with_the_same_values() {
    let x = normal(4, 1, 0);
    let [rbf, matern] = ["rbf", "matern12"]
        .map(|name| format!("{name}(lengthscale=1, variance=1)").parse::<AnyKernel>().unwrap());
    let points = Points::new(&rbf, x.as_ref()).unwrap();
    assert!(points.others(&rbf, x.as_ref()).is_ok());
    assert!(points.others(&matern, x.as_ref()).is_err());
}

#[test]
fn a_trainer_learns_and_names_a_wrong_column_count() {
    let (x, y) = regression(200, 2, 0);
    let mut trainer = Gp::default().on_batches().trainer(&x, &y, 200, 150).unwrap();
    let error = trainer.step(normal(200, 3, 0), &y).unwrap_err();
    assert!(error.to_string().contains("column"), "{error}");
    for _ in 0..150 {
        trainer.step(&x, &y).unwrap();
    }
    let (new_x, new_y) = regression(200, 2, 1);
    assert!(trainer.posterior().unwrap().predict(&new_x).unwrap().rmse(&new_y).unwrap() < 0.2);
}

#[test]
fn a_networks_noise_floor_does_not_depend_on_the_transform() {
    let x = normal(60, 1, 0);
    let y: Vec<f64> = x.col(0).iter().map(|x| 100.0 * (x * x).sin()).collect();
    let noises = [Transform::Log, Transform::Softplus].map(|transform| {
        let network = Mlp::new(&[1, 16, 2], Activation::Relu, &mut rng(0)).unwrap();
        let settings = NetworkTraining { steps: Some(50), ..NetworkTraining::default() };
        let training = Training::default().with_network(settings).on_progress(|progress| {
            if progress.step >= 2 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        let model = Gp::new(Deep::new(network, Rbf::isotropic()))
            .with_noise(Param::new(1.0).with_transform(transform));
        model.fit_with(&x, &y, training).unwrap().model().noise().std()
    });
    assert!(noises[0] > 5.0, "{noises:?}");
    assert_close(&noises[1..], &noises[..1], 0.05);
}

/// A Cauchy distribution of scale 1 has its quartiles at ±1.
#[test]
fn student_t_has_intervals_where_it_has_no_variance() {
    let likelihood = StudentT { degrees_of_freedom: 1.0.into(), scale: 1.0.into() };
    let kernel: AnyKernel = "rbf(lengthscale=1, variance=1e-8)".parse().unwrap();
    let model = Gp::new(kernel).with_mean(Mean::zero()).with_likelihood(likelihood);
    let fit = model.condition([0.0, 1.0], [0.3, -0.3]).unwrap();
    let (low, high) = fit.predict([0.5]).unwrap().interval(0.5).unwrap()[0];
    assert_close(&[low, high], &[-1.0, 1.0], 1e-4);
}

#[test]
fn a_stop_leaves_a_long_solve_to_the_first_prediction() {
    let (x, y) = regression(60_000, 2, 0);
    let training = Training::default().on_progress(|_| ControlFlow::Break(()));
    let fit = Gp::default().fit_with(&x, &y, training).unwrap();
    assert_eq!(fit.report().stop, Some(Stop::Interrupted));
    assert_eq!(fit.report().log_marginal_likelihood, 0.0);
    let loaded: Posterior<Matern52> =
        serde_json::from_str(&serde_json::to_string(&fit).unwrap()).unwrap();
    assert_eq!(loaded.data().0.nrows(), 60_000);
}

#[test]
fn a_network_keeps_to_the_most_steps_and_refuses_several_starts() {
    let (x, y) = regression(40, 1, 0);
    let network = Mlp::new(&[1, 16, 2], Activation::Relu, &mut rng(0)).unwrap();
    let model = Gp::new(Deep::new(network, Rbf::isotropic()));
    let fit = model.fit_with(&x, &y, Training::default().with_max_steps(4)).unwrap();
    assert!(fit.report().history.len() <= 4);
    assert!(model.fit_with(&x, &y, Training::default().with_starts(3)).is_err());
}

#[test]
fn given_inducing_points_are_refused_by_another_solver() {
    let (x, y) = regression(20, 1, 0);
    let model = Gp::default().with_inducing_points([0.0, 1.0]).with_solver(Solver::Cholesky);
    assert!(model.fit(&x, &y).unwrap_err().to_string().contains("inducing points"));
}

#[test]
fn a_classifier_does_not_load_as_a_model_of_counts() {
    let (x, y) = labelled();
    let fit = Gp::default().with_likelihood(Bernoulli).condition(&x, &y).unwrap();
    let text = serde_json::to_string(&fit).unwrap();
    let error = serde_json::from_str::<Posterior<Matern52, Poisson>>(&text).unwrap_err();
    assert!(error.to_string().contains("bernoulli"), "{error}");
}
