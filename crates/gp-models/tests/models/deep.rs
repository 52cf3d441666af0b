//! Deep kernels under the default training.

use std::ops::ControlFlow;

use gp_models::Checkpoint;
use gp_models::likelihood::AnyLikelihood;
use gp_models::optim::Stop;
use gp_models::prelude::*;

use crate::snapshots::{describe, stable};
use crate::{assert_close, normal, regression, rng};

fn short(steps: usize) -> Training<'static> {
    let settings = NetworkTraining {
        steps: Some(steps),
        networks: Some(3),
        ..NetworkTraining::for_table(100, 3)
    };
    Training::default().with_network(settings)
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

fn step() -> (Vec<f64>, Vec<f64>) {
    let x: Vec<f64> = (0..300).map(|i| f64::from(i) / 300.0).collect();
    let y = x.iter().map(|x| f64::from(*x > 0.5) + 0.01 * (1e4 * x * x).sin()).collect();
    (x, y)
}

#[test]
fn a_step_is_sharp_and_its_place_is_left_in_doubt() {
    let (x, y) = step();
    let fit = DeepRecipe::default().fit(&x, &y).unwrap();
    let at_rows = fit.predict(&x).unwrap();
    let worst =
        (0..300).map(|i| (y[i] - at_rows.mean[i]).abs() / at_rows.std()[i]).fold(0.0, f64::max);
    assert!(worst < 4.0 && at_rows.nlpd(&y).unwrap() < -3.0, "{worst}");
    // The jump lies somewhere between two rows, and the function is flat a little way off.
    let std = fit.predict([0.5 + 0.5 / 300.0, 0.4, 0.6]).unwrap().std();
    assert!(std[0] > 0.1 && std[1] < 0.02 && std[2] < 0.02, "{std:?}");
}

#[test]
fn an_average_of_networks_and_the_plain_model_does_all_that_a_posterior_does() {
    let (x, y) = cliff(150, 0);
    let mut fit = DeepRecipe::default().fit_with(&x, &y, short(200)).unwrap();
    assert!(fit.to_string().contains("over 3 network(s)"), "{fit}");
    let queries = normal(4, 3, 1);
    let prediction = fit.predict(&queries).unwrap();
    let terms = fit.predict_terms(&queries).unwrap();
    let level = fit.model().parameter("mean.level").unwrap().value();
    let sums: Vec<f64> = (0..4).map(|i| level + terms[0].mean[i] + terms[1].mean[i]).collect();
    assert_close(&sums, &prediction.mean, 1e-9);
    let covariance = fit.covariance(&queries).unwrap();
    assert_close(&[covariance[(2, 2)]], &prediction.latent_variance[2..3], 1e-6);
    assert_eq!(fit.sample_functions(20, &mut rng(0)).unwrap().len(), 20);
    let loaded: Posterior<AnyKernel> =
        serde_json::from_str(&serde_json::to_string(&fit).unwrap()).unwrap();
    assert_eq!(loaded.predict(&queries).unwrap(), prediction);
    assert!(fit.refit(&x, &y).is_err());
    fit.append(&queries, &prediction.mean).unwrap();
    let after = fit.predict(&queries).unwrap().latent_variance;
    assert!(after.iter().zip(&prediction.latent_variance).all(|(after, before)| after < before));
}

#[test]
fn pure_noise_gets_the_plain_model() {
    let x = normal(100, 3, 0);
    let y = normal(100, 1, 1);
    let fit = DeepRecipe::default().fit_with(&x, &y, short(200)).unwrap();
    assert_eq!(fit.predict(&x), Gp::default().fit(&x, &y).unwrap().predict(&x));
}

#[test]
fn every_likelihood_gains_at_a_jump() {
    let side = |x: &Mat<f64>, i: usize| f64::from(x.row(i).sum() > 0.0);
    let draw = |likelihood: &AnyLikelihood, rows: usize, seed: u64| {
        let x = normal(rows, 3, seed);
        let mut rng = rng(seed + 50);
        let target = |i: usize| match likelihood {
            AnyLikelihood::Poisson(_) => {
                rng.sample(rand_distr::Poisson::new(3.0 + 40.0 * side(&x, i)).unwrap())
            }
            AnyLikelihood::StudentT(_) => {
                side(&x, i) + 0.03 * rng.sample(rand_distr::StudentT::new(2.0).unwrap())
            }
            AnyLikelihood::Softmax(_) => (1.5 * x.row(i).sum()).rem_euclid(6.0).div_euclid(2.0),
            _ => f64::from((2.0 * x.row(i).sum()).sin() > 0.0),
        };
        let y: Vec<f64> = (0..rows).map(target).collect();
        (x, y)
    };
    for likelihood in [
        AnyLikelihood::Bernoulli(Bernoulli),
        AnyLikelihood::Softmax(Softmax::new(3)),
        AnyLikelihood::Poisson(Poisson),
        AnyLikelihood::StudentT(StudentT::default()),
    ] {
        let (x, y) = draw(&likelihood, 200, 0);
        let (x_test, y_test) = draw(&likelihood, 500, 1);
        let recipe = DeepRecipe::default().with_likelihood(likelihood.clone());
        let [deep, plain] = [recipe.fit_with(&x, &y, short(200)), recipe.plain.fit(&x, &y)]
            .map(|fit| fit.unwrap().predict(&x_test).unwrap().nlpd(&y_test).unwrap());
        assert!(deep < plain - 0.05, "{likelihood:?}: {deep} against {plain}");
    }
}

#[test]
fn a_network_of_ones_own_does_not_memorise_noisy_classes() {
    let draw = |rows: usize, seed: u64| {
        let x = normal(rows, 8, seed);
        let noise = normal(rows, 1, seed + 50);
        let y: Vec<f64> = (0..rows).map(|i| f64::from(x[(i, 0)] + noise[(i, 0)] > 0.0)).collect();
        (x, y)
    };
    let (x, y) = draw(300, 0);
    let (x_test, y_test) = draw(1000, 1);
    let network = Mlp::new(&[8, 64, 64, 4], Activation::Gelu, &mut rng(0)).unwrap();
    let model = Gp::new(Deep::new(network, Matern52::ard())).with_likelihood(Bernoulli);
    let nlpd = model.fit(&x, &y).unwrap().predict(&x_test).unwrap().nlpd(&y_test).unwrap();
    // The true probabilities score 0.5, and a coin 0.69.
    assert!(nlpd < 0.58, "{nlpd}");
}

#[test]
fn a_far_input_does_not_flatten_the_others() {
    let (mut x, y) = step();
    x[0] = -1e6;
    let fit = DeepRecipe::default().fit_with(&x, &y, short(300)).unwrap();
    assert!(fit.predict([0.47, 0.53]).unwrap().rmse([0.0, 1.0]).unwrap() < 0.02);
    assert!(fit.model().kernel().deep().is_some());
}

#[test]
fn networks_need_rows_of_their_own() {
    let (x, y) = cliff(50, 0);
    for networks in [0, 6] {
        let settings = NetworkTraining { networks: Some(networks), ..NetworkTraining::default() };
        let error =
            DeepRecipe::default().fit_with(&x, &y, Training::default().with_network(settings));
        assert!(error.unwrap_err().to_string().contains("held-out rows"));
    }
}

#[test]
fn few_counts_with_a_jump_always_fit() {
    for seed in 0..6 {
        let x = normal(60, 1, seed);
        let mut rng = rng(seed);
        let count = |x: &f64| {
            rng.sample(rand_distr::Poisson::new(if *x > 0.0 { 30.0 } else { 2.0 }).unwrap())
        };
        let y: Vec<f64> = x.col(0).iter().map(count).collect();
        let fit =
            DeepRecipe::default().with_likelihood(Poisson).fit_with(&x, &y, short(150)).unwrap();
        let grid: Vec<f64> = (-200..200).map(|i| f64::from(i) / 100.0).collect();
        let rates = fit.predict_mean(&grid).unwrap();
        assert!(rates.iter().all(|rate| *rate < 100.0), "{seed}");
        let [low, high] =
            [&rates[50..150], &rates[250..350]].map(|side| side.iter().sum::<f64>() / 100.0);
        assert!((1.0..3.5).contains(&low) && (25.0..35.0).contains(&high), "{seed}: {low} {high}");
    }
}

#[test]
fn with_no_column_for_a_network_the_model_is_the_plain_one() {
    let (x, y) = cliff(30, 0);
    let fit =
        DeepRecipe { columns: Some(Vec::new()), ..DeepRecipe::default() }.fit(&x, &y).unwrap();
    assert!(fit.model().kernel().deep().is_none());
}
