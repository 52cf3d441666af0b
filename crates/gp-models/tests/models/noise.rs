//! Noise that differs from place to place.

use gp_models::prelude::*;

use crate::gradients::assert_gradient;
use crate::{assert_close, normal, regression};

/// The noise grows twentyfold along the second of `columns`, or along the only one.
fn uneven(rows: usize, columns: usize, seed: u64) -> (Mat<f64>, Vec<f64>, Vec<f64>) {
    let x = normal(rows, columns, seed);
    let stds: Vec<f64> =
        (0..rows).map(|i| 0.15 * (1.5 * x[(i, columns.min(2) - 1)].tanh()).exp()).collect();
    let noise = normal(rows, 1, seed + 100);
    let y = (0..rows).map(|i| (2.0 * x[(i, 0)]).sin() + stds[i] * noise[(i, 0)]).collect();
    (x, y, stds)
}

#[test]
fn varying_noise_is_found_by_each_solver() {
    for (solver, columns) in
        [(Solver::Auto, 1), (Solver::Auto, 4), (Solver::sparse(), 2), (Solver::neighbours(), 2)]
    {
        let (x, y, _) = uneven(400, columns, 0);
        let fit =
            Gp::default().with_noise(Noise::varying()).with_solver(solver).fit(&x, &y).unwrap();
        let (x, y, stds) = uneven(1000, columns, 1);
        let nlpd = fit.predict(&x).unwrap().nlpd(&y).unwrap();
        let with_true_noise = fit.predict_with_noise(&x, &stds).unwrap().nlpd(&y).unwrap();
        assert!(nlpd < with_true_noise + 0.06, "{solver:?}: {nlpd} against {with_true_noise}");
    }
}

#[test]
fn a_pattern_is_the_same_as_its_noise_given_by_row() {
    let (x, y, _) = uneven(150, 2, 0);
    let training = Training::default().with_maximum_likelihood();
    let fit = Gp::default().with_noise(Noise::varying()).fit_with(&x, &y, training).unwrap();
    assert!(fit.to_string().contains("varies with the input"));
    let by_row = fit.model().clone().with_noise(Noise::per_row(fit.noise_stds(&x).unwrap()));
    let by_row = by_row.condition(&x, &y).unwrap();
    assert_close(
        &[fit.report().log_marginal_likelihood],
        &[by_row.report().log_marginal_likelihood],
        1e-10,
    );
    let queries = normal(4, 2, 9);
    let truth = by_row.predict_with_noise(&queries, &fit.noise_stds(&queries).unwrap()).unwrap();
    let loaded: Posterior<Matern52> =
        postcard::from_bytes(&postcard::to_vec(&fit).unwrap()).unwrap();
    assert_close(&loaded.predict(&queries).unwrap().variance, &truth.variance, 1e-9);
    assert_gradient(fit.model(), &x, &y);
}

#[test]
fn constant_noise_loses_next_to_nothing() {
    for (rows, columns) in [(30, 1), (100, 3), (300, 2)] {
        let loss = |seed: u64| {
            let (x, y) = regression(rows, columns, seed);
            let (new_x, new_y) = regression(500, columns, seed + 50);
            let nlpd = |noise| {
                let fit = Gp::default().with_noise(noise).fit(&x, &y).unwrap();
                fit.predict(&new_x).unwrap().nlpd(&new_y).unwrap()
            };
            nlpd(Noise::varying()) - nlpd(Noise::learned())
        };
        let loss = (0..4).map(loss).sum::<f64>() / 4.0;
        assert!(loss < 0.03, "{rows} rows lose {loss}");
    }
}

#[test]
fn a_new_point_takes_the_known_noise_of_its_neighbours() {
    let (x, y, stds) = uneven(400, 2, 0);
    let model = Gp::default().with_noise(Noise::per_row(stds));
    let mut fit = model.fit(&x, &y).unwrap();
    let rowless = model.with_solver(Solver::sparse()).fit(&x, &y).unwrap().without_rows().unwrap();
    let queries = [[0.0, -1.5], [0.0, 1.5]];
    for found in [fit.noise_stds(queries).unwrap(), rowless.noise_stds(queries).unwrap()] {
        assert!((0.03..0.06).contains(&found[0]) && (0.4..0.7).contains(&found[1]), "{found:?}");
    }
    let before = fit.noise_stds([[9.0, 9.0]]).unwrap()[0];
    fit.append_with_noise([[9.0, 9.0]], [0.0], &[50.0]).unwrap();
    assert!(fit.noise_stds([[9.0, 9.0]]).unwrap()[0] > 10.0 * before);
    assert!(fit.predict_with_noise(queries, &[0.1]).is_err());
    assert!(fit.predict_with_noise(queries, &[0.1, -1.0]).is_err());
}
