//! The neighbours solver where it is an approximation. `conformance` has it where it is exact.

use gp_models::linalg::Neighbours;
use gp_models::prelude::*;
use gp_models::{SolverKind, rayon};

use crate::{assert_close, normal, rng};

const ROUGH: &str = "matern12(lengthscale=[0.3, 0.15], variance=1)";

/// Places on the unit square, around a gap at its centre.
fn places(rows: usize, seed: u64) -> Vec<[f64; 2]> {
    let mut rng = rng(seed);
    let all = std::iter::repeat_with(|| [rng.random::<f64>(), rng.random()]);
    all.filter(|[east, north]| (east - 0.5).hypot(north - 0.5) > 0.2).take(rows).collect()
}

/// Evenly spread over that square, gap included.
fn grid(side: usize) -> Vec<[f64; 2]> {
    (0..side * side).map(|k| [k % side, k / side].map(|i| (i as f64 + 0.5) / side as f64)).collect()
}

/// A draw from the kernel's prior, with noise. One far row leaves the prior as it is.
fn field(kernel: &str, x: &[[f64; 2]], noise: f64) -> Vec<f64> {
    let prior = model(kernel, Solver::neighbours()).with_noise(1.0).condition([[1e3, 1e3]], [0.0]);
    let values = prior.unwrap().sample(x, 1, &mut rng(7)).unwrap();
    let errors = normal(x.len(), 1, 8);
    values
        .col(0)
        .iter()
        .zip(errors.col(0).iter())
        .map(|(value, error)| value + noise * error)
        .collect()
}

fn model(kernel: &str, solver: Solver) -> Gp<AnyKernel> {
    Gp::new(kernel.parse().unwrap()).with_mean(Mean::zero()).with_solver(solver)
}

fn sized(rank: usize, neighbours: usize) -> Solver {
    Solver::Neighbours(Neighbours {
        rank: Some(rank),
        neighbours: Some(neighbours),
        ..Neighbours::default()
    })
}

/// The means within 0.1 standard deviations, and every variance within 10%.
#[track_caller]
fn assert_near(ours: &Prediction, truth: &Prediction) {
    let rows = 0..truth.mean.len();
    let errors = rows.clone().map(|i| (ours.mean[i] - truth.mean[i]).powi(2) / truth.variance[i]);
    let error = (errors.sum::<f64>() / rows.len() as f64).sqrt();
    let worst =
        rows.map(|i| (ours.variance[i] / truth.variance[i] - 1.0).abs()).fold(0.0, f64::max);
    assert!(error < 0.1 && worst < 0.1, "{error} and {worst}");
}

#[test]
fn the_default_tolerance_holds_even_in_a_gap() {
    let x = places(2500, 0);
    let two_scales = "rbf(lengthscale=0.5, variance=4) + matern32(lengthscale=0.03, variance=0.2)";
    for (kernel, noise) in
        [(ROUGH, 0.05), (two_scales, 0.1), ("matern52(lengthscale=0.4, variance=1)", 1.0)]
    {
        let y = field(kernel, &x, noise);
        let [ours, truth] = [Solver::neighbours(), Solver::Cholesky]
            .map(|solver| model(kernel, solver).with_noise(noise).condition(&x, &y).unwrap());
        let lost = truth.report().log_marginal_likelihood - ours.report().log_marginal_likelihood;
        assert!(
            lost.abs() < 2e-3 * 2500.0 && ours.report().approximation.unwrap().error < 2e-3,
            "{lost}"
        );
        assert_near(&ours.predict(grid(15)).unwrap(), &truth.predict(grid(15)).unwrap());
        assert_near(&ours.leave_one_out().unwrap(), &truth.leave_one_out().unwrap());
    }
}

#[test]
fn the_gradient_is_that_of_its_own_value() {
    let x = places(300, 1);
    let y = field(ROUGH, &x, 0.2);
    let kernel = "rotated(matern(lengthscale=[0.3, 0.1], smoothness=0.9, variance=1), angle=25) \
                  + linear(variance=[0.5, 0.3]) * rbf(isotropic, lengthscale=2, variance=0.7) + white(variance=0.01)";
    for rank in [0, 10] {
        let mut model = model(kernel, sized(rank, 3)).with_noise(0.2);
        let free = model.free_values();
        let mut gradient = free.clone();
        model.free_gradient(
            &free,
            &model.log_marginal_likelihood(&x, &y).unwrap().gradient,
            &mut gradient,
        );
        let slope = |k: usize| {
            let [above, below] = [1e-6, -1e-6].map(|step| {
                let mut moved = free.clone();
                moved[k] += step;
                model.set_free_values(&moved);
                model.log_marginal_likelihood(&x, &y).unwrap().value
            });
            (above - below) / 2e-6
        };
        assert_close(&gradient, &(0..free.len()).map(slope).collect::<Vec<_>>(), 1e-5);
    }
}

#[test]
fn a_whole_map_has_the_exact_joint_posterior() {
    let x = places(2000, 2);
    let y = field(ROUGH, &x, 0.2);
    let cells = grid(40);
    let truth = model(ROUGH, Solver::Cholesky).with_noise(0.2).condition(&x, &y).unwrap();
    let truth = truth.covariance(&cells).unwrap();
    let scaled = |matrix: &Mat<f64>, i: usize, j: usize| {
        matrix[(i, j)] / (truth[(i, i)] * truth[(j, j)]).sqrt()
    };
    for rank in [0, 32] {
        let ours = model(ROUGH, sized(rank, 20)).with_noise(0.2).condition(&x, &y).unwrap();
        let error = ours.covariance(&cells).unwrap() - &truth;
        let worst = Mat::from_fn(1600, 1600, |i, j| scaled(&error, i, j)).norm_max();
        assert!(worst < 0.08, "{worst}");

        // The average over the gap's middle is uncertain only if its cells move together.
        let middle: Vec<usize> = (15..25).flat_map(|row| 40 * row + 15..40 * row + 25).collect();
        let variance: f64 = middle
            .iter()
            .flat_map(|&i| middle.iter().map(move |&j| (i, j)))
            .map(|at| truth[at])
            .sum();
        let mean = ours.predict_mean(&cells).unwrap();
        let draws = ours.sample(&cells, 1000, &mut rng(0)).unwrap();
        let squares = draws
            .col_iter()
            .map(|draw| middle.iter().map(|&i| draw[i] - mean[i]).sum::<f64>().powi(2));
        assert_close(&[squares.sum::<f64>() / 1000.0 / variance], &[1.0], 0.15);
    }
}

#[test]
fn results_depend_on_neither_threads_nor_the_other_queries() {
    let x = places(3000, 3);
    let y = field(ROUGH, &x, 0.2);
    let model = model(ROUGH, Solver::neighbours()).with_noise(0.2);
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| model.log_marginal_likelihood(&x, &y).unwrap().gradient)
    });
    assert_close(&one, &three, 1e-10);
    let fit = model.condition(&x, &y).unwrap();
    let all = fit.predict(grid(20)).unwrap();
    assert_close(&fit.predict([grid(20)[210]]).unwrap().mean, &[all.mean[210]], 1e-12);
}

#[test]
fn the_automatic_choice_takes_neighbours_only_where_they_are_good() {
    let x = places(6000, 4);
    let y = field("rotated(matern32(lengthscale=[0.2, 0.05], variance=1), angle=135)", &x, 0.1);
    let mut fit = Gp::new(Rotated::new(Matern32::ard())).fit(&x, &y).unwrap();
    assert_eq!(fit.report().solver, SolverKind::Neighbours);
    let [angle, along, across] = [0, 1, 2].map(|k| fit.model().values()[k]);
    let angle = (angle + if along > across { 0.0 } else { 90.0 }).rem_euclid(180.0);
    assert!(
        (angle - 135.0).abs() < 3.0 && (fit.model().noise().std() - 0.1).abs() < 0.005,
        "{fit}"
    );

    fit.append([[0.5, 0.5]], [9.0]).unwrap();
    assert!(fit.predict_mean([[0.5, 0.5]]).unwrap()[0] > 8.0);
    let loaded: Posterior<Rotated<Matern32>> =
        serde_json::from_str(&serde_json::to_string(&fit).unwrap()).unwrap();
    assert_eq!(loaded.report(), fit.report());
    assert_close(
        &loaded.predict(grid(5)).unwrap().mean,
        &fit.predict(grid(5)).unwrap().mean,
        1e-12,
    );

    let x = normal(5200, 10, 0);
    let wide = model("rbf(isotropic, lengthscale=2, variance=1)", Solver::Auto).with_noise(0.1);
    assert_eq!(
        wide.condition(&x, x.col_as_slice(0)).unwrap().report().solver,
        SolverKind::Cholesky
    );
}

#[test]
fn classes_on_a_map_get_the_exact_solver_s_probabilities() {
    let x = places(1200, 5);
    let y: Vec<f64> = field(ROUGH, &x, 0.3).iter().map(|value| f64::from(*value > 0.0)).collect();
    let [ours, truth] = [Solver::neighbours(), Solver::Cholesky].map(|solver| {
        let model = model("matern12(lengthscale=[0.3, 0.15], variance=9)", solver);
        model
            .with_likelihood(Bernoulli)
            .condition(&x, &y)
            .unwrap()
            .predict(grid(15))
            .unwrap()
            .mean()
            .unwrap()
    });
    let worst =
        ours.iter().zip(&truth).map(|(ours, truth)| (ours - truth).abs()).fold(0.0, f64::max);
    assert!(worst < 0.03, "{worst}");
}

#[test]
fn training_under_a_likelihood_reaches_the_exact_optimum() {
    let x = places(900, 5);
    let y: Vec<f64> =
        field(ROUGH, &x, 0.3).iter().map(|value| (1.0 + value).exp().round()).collect();
    let [ours, truth] = [Solver::neighbours(), Solver::Cholesky].map(|solver| {
        let model = model("matern12(lengthscale=[0.02, 0.5], variance=0.2)", solver)
            .with_likelihood(Poisson);
        let trained = model.fit_with(&x, &y, Lbfgs { max_steps: 20, ..Lbfgs::default() }).unwrap();
        trained.model().clone().with_solver(Solver::Cholesky).elbo(&x, &y).unwrap().value
    });
    assert!(ours > truth - 0.5, "{ours} against {truth}");
}

#[test]
fn the_smoothness_and_a_length_on_the_sphere_are_learned() {
    let x: Vec<[f64; 2]> = places(700, 6)
        .iter()
        .map(|[east, north]| [160.0 + 40.0 * east, 50.0 + 39.0 * north])
        .collect();
    let known: AnyKernel =
        "sphere(matern(lengthscale=600, smoothness=1.2, variance=1))".parse().unwrap();
    let y = Gp::new(known).sample(&x, 1, &mut rng(0)).unwrap();
    let once = Training::default().with_maximum_likelihood().with_starts(1);
    let fit = Gp::new(Sphere::new(Matern::default())).fit_with(&x, &y, once).unwrap();
    let [length, _, smoothness] = fit.model().kernel().values()[..] else { panic!("{fit}") };
    assert!((350.0..1000.0).contains(&length) && (1.0..1.5).contains(&smoothness), "{fit}");
}

#[test]
fn a_place_has_one_prediction_whatever_the_trend() {
    let truth = |[east, north]: [f64; 2]| 0.5 * (east - 180.0) + 0.2 * north + (east / 2.0).sin();
    let place = |&[east, north]: &[f64; 2]| [165.0 + 30.0 * east, 20.0 * north];
    let x: Vec<[f64; 2]> = places(200, 9).iter().map(place).collect();
    let y: Vec<f64> = x.iter().copied().map(truth).collect();
    for (kernel, mean) in [
        ("sphere(matern32)[0, 1] + white", Mean::linear()),
        ("sphere(matern32 + linear)", Mean::constant()),
    ] {
        let fit =
            Gp::new(kernel.parse::<AnyKernel>().unwrap()).with_mean(mean).fit(&x, &y).unwrap();
        let means =
            fit.predict([[190.0, 5.0], [-170.0, 5.0], [0.0, 90.0], [120.0, 90.0]]).unwrap().mean;
        assert!((means[0] - truth([190.0, 5.0])).abs() < 0.1, "{kernel}: {means:?}");
        assert!(
            (means[0] - means[1]).abs() + (means[2] - means[3]).abs() < 1e-6,
            "{kernel}: {means:?}"
        );
    }
}

#[test]
fn repeated_places_and_no_noise_are_no_trouble() {
    let x: Vec<[f64; 2]> = places(20, 7).into_iter().cycle().take(3000).collect();
    let y = field(ROUGH, &x, 0.5);
    let [ours, truth] = [Solver::neighbours(), Solver::Cholesky].map(|solver| {
        model(ROUGH, solver).with_noise(0.5).condition(&x, &y).unwrap().predict(grid(6)).unwrap()
    });
    assert_near(&ours, &truth);

    let x = places(1000, 8);
    let wave = |[east, north]: [f64; 2]| (4.0 * east).sin() * (3.0 * north).cos();
    let y: Vec<f64> = x.iter().copied().map(wave).collect();
    let fit = model("rbf(lengthscale=0.4, variance=1)", Solver::neighbours())
        .with_noise(Noise::fixed(0.0));
    let fit = fit.condition(&x, &y).unwrap();
    let truth: Vec<f64> = grid(45).into_iter().map(wave).collect();
    assert_close(&fit.predict_mean(grid(45)).unwrap(), &truth, 1e-3);
    assert_close(fit.sample(grid(45), 1, &mut rng(0)).unwrap().col_as_slice(0), &truth, 3e-3);
}

#[test]
fn the_reported_error_sees_labels_that_no_neighbour_shares() {
    let places = places(1500, 9);
    let x: Vec<[f64; 3]> =
        (0..1500).map(|i| [places[i][0], places[i][1], (i % 300) as f64]).collect();
    let kernel = "matern12(lengthscale=[0.3, 0.3], variance=1)[0, 1] + categorical(variance=1)[2]";
    let exact = model(kernel, Solver::Cholesky).with_noise(0.3);
    let y = exact.sample(&x, 1, &mut rng(0)).unwrap();
    let [ours, truth] = [sized(0, 10), Solver::Cholesky].map(|solver| {
        exact.clone().with_solver(solver).condition(&x, &y).unwrap().report().clone()
    });
    let lost = (truth.log_marginal_likelihood - ours.log_marginal_likelihood) / 1500.0;
    let reported = ours.approximation.unwrap().error;
    assert!(lost > 0.1 && (0.7..3.0).contains(&(reported / lost)), "{reported} against {lost}");
}
