//! Deep kernels under the default training.

use std::ops::ControlFlow;

use gp_models::Checkpoint;
use gp_models::optim::Stop;
use gp_models::prelude::*;

use crate::snapshots::{describe, stable};
use crate::{normal, regression, rng};

fn short(steps: usize) -> Training<'static> {
    Training::default()
        .with_network(NetworkTraining { steps: Some(steps), ..NetworkTraining::default() })
}

/// A step along a diagonal, which no stationary kernel suits.
fn cliff(rows: usize, seed: u64) -> (Mat<f64>, Vec<f64>) {
    let x = normal(rows, 3, seed);
    let noise = normal(rows, 1, seed + 100);
    let y = (0..rows).map(|i| (8.0 * x.row(i).sum()).tanh() + 0.05 * noise[(i, 0)]).collect();
    (x, y)
}

#[test]
fn a_wide_network_on_few_rows_does_not_collapse_the_noise() {
    let (x, y) = regression(400, 13, 0);
    let (x_test, y_test) = regression(500, 13, 1);
    let plain = Gp::default().fit(&x, &y).unwrap().predict(&x_test).unwrap().nlpd(&y_test).unwrap();
    let recipe = DeepRecipe { hidden: Some(vec![256, 256]), ..DeepRecipe::default() };
    let by_recipe = recipe.fit_with(&x, &y, short(300)).unwrap().predict(&x_test).unwrap();
    assert!(by_recipe.nlpd(&y_test).unwrap() < plain + 0.1);

    // Without a plain kernel to lean on it is less accurate, but it must know that.
    let network = Mlp::new(&[13, 256, 256, 4], Activation::Gelu, &mut rng(0)).unwrap();
    let alone = Gp::new(Deep::new(network, Matern52::ard())).fit_with(&x, &y, short(300)).unwrap();
    assert!(
        alone.model().noise().std() > 0.1
            && alone.predict(&x_test).unwrap().coverage(&y_test, 0.95).unwrap() > 0.9
    );
}

#[test]
fn the_recipe_beats_a_plain_gp_where_a_network_can_help() {
    let (x, y) = cliff(400, 0);
    let (x_test, y_test) = cliff(500, 1);
    let deep = DeepRecipe::default().fit(&x, &y).unwrap();
    let plain = Gp::default().fit(&x, &y).unwrap();
    let prediction = deep.predict(&x_test).unwrap();
    let plain = plain.predict(&x_test).unwrap();
    assert!(prediction.rmse(&y_test).unwrap() < 0.5 * plain.rmse(&y_test).unwrap());
    assert!(prediction.coverage(&y_test, 0.95).unwrap() > 0.9);

    // The trained network can be read, frozen and used again.
    let network = deep.model().kernel().deep().unwrap();
    let refit = Gp::new(network.clone().freeze()).fit(&x_test, &y_test).unwrap();
    assert_eq!(refit.model().kernel().features(&x), network.features(&x));
    assert!(refit.model().noise().std() < 0.08);
}

#[test]
fn there_is_more_variance_between_two_clusters_and_far_outside_than_within() {
    let mut rng = rng(0);
    let x: Vec<f64> = (0..300)
        .map(|i| rng.random_range(2.0..4.0) * if i % 2 == 0 { 1.0 } else { -1.0 })
        .collect();
    let y: Vec<f64> = x.iter().map(|x| (2.0 * x).sin() + rng.random_range(-0.1..0.1)).collect();
    for may_fall_back in [true, false] {
        let fit = DeepRecipe { may_fall_back, ..DeepRecipe::default() }
            .fit_with(&x, &y, short(400))
            .unwrap();
        let [within, without] = [[-3.0, 2.5, 3.5], [0.0, -12.0, 12.0]]
            .map(|queries| fit.predict(queries).unwrap().latent_variance);
        assert!(
            without.iter().all(|without| within.iter().all(|within| *without > 20.0 * within)),
            "{within:?} {without:?}"
        );
    }
}

#[test]
fn training_recovers_from_a_last_layer_a_hundred_times_too_large() {
    let (x, y) = cliff(300, 0);
    let (x_test, y_test) = cliff(300, 1);
    let mut network = Mlp::new(&[3, 32, 2], Activation::Gelu, &mut rng(0)).unwrap();
    network.parameters_mut()[128..].iter_mut().for_each(|weight| *weight *= 100.0);
    let fit = Gp::new(Deep::new(network, Matern52::ard())).fit(&x, &y).unwrap();
    assert!(fit.predict(&x_test).unwrap().rmse(&y_test).unwrap() < 0.15);
}

#[test]
fn a_stopped_and_saved_run_resumes_to_the_same_result() {
    let (x, y) = cliff(700, 0);
    let recipe = DeepRecipe { may_fall_back: false, ..DeepRecipe::default() };
    let whole = recipe.fit_with(&x, &y, short(60)).unwrap();

    let mut checkpoint = Checkpoint::default();
    let stop_at_25 = |progress: gp_models::Progress| {
        if progress.step == 25 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let stopped = recipe
        .fit_with(&x, &y, short(60).with_checkpoint(&mut checkpoint).on_progress(stop_at_25))
        .unwrap();
    assert_eq!(
        (stopped.report().stop, stopped.report().history.len()),
        (Some(Stop::Interrupted), 25)
    );

    let mut checkpoint: Checkpoint =
        serde_json::from_str(&serde_json::to_string(&checkpoint).unwrap()).unwrap();
    assert!(
        recipe.fit_with(&x, normal(700, 1, 5), short(60).with_checkpoint(&mut checkpoint)).is_err()
    );
    let resumed = recipe.fit_with(&x, &y, short(60).with_checkpoint(&mut checkpoint)).unwrap();
    assert_eq!(
        (resumed.model(), &resumed.report().history),
        (whole.model(), &whole.report().history)
    );
}

#[test]
fn a_handful_of_rows_is_enough_for_a_finite_fit() {
    for rows in [1, 2, 5, 9] {
        let (x, y) = regression(rows, 2, 0);
        let prediction = DeepRecipe::default()
            .fit_with(&x, &y, short(20))
            .unwrap()
            .predict([[0.1, 0.2]])
            .unwrap();
        assert!(prediction.mean[0].abs() <= 5.0);
    }
}

#[test]
fn a_short_default_fit() {
    let (x, y) = cliff(200, 0);
    let recipe = DeepRecipe { may_fall_back: false, ..DeepRecipe::default() };
    insta::assert_snapshot!(stable(|| describe(
        &recipe.fit_with(&x, &y, short(60)).unwrap(),
        normal(6, 3, 1)
    )));
}
