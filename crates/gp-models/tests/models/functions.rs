//! Draws of whole functions, against the posterior's own moments and finite differences.

use gp_models::prelude::*;

use crate::{assert_close, normal, regression, rng};

const KERNELS: [&str; 7] = [
    "rbf",
    "matern12",
    "matern32 + white",
    "rational_quadratic[0] * periodic[1] + constant",
    "powered_exponential + linear",
    "polynomial(degree=3) + spectral_mixture(components=1)",
    "linear",
];

#[test]
fn draws_have_the_mean_and_the_covariance_of_the_posterior() {
    const DRAWS: usize = 1000;
    let (x, y) = regression(16, 2, 0);
    let queries = 1.5 * normal(3, 2, 1);
    for text in KERNELS {
        let model = Gp::new(text.parse::<AnyKernel>().unwrap()).with_mean(Mean::linear());
        let fitted = model.fit_with(&x, &y, Training::default().with_starts(1)).unwrap();
        let fit = fitted.model().condition(&x, &y).unwrap();
        let functions = fit.sample_functions(DRAWS, &mut rng(0)).unwrap();
        let values: Vec<Vec<f64>> = functions.iter().map(|f| f.values(&queries).unwrap()).collect();
        let means = fit.predict_mean(&queries).unwrap();
        let covariance = fit.covariance(&queries).unwrap();
        let white = fit.model().parameter("white.variance").map_or(0.0, Param::value);
        for (i, j) in [(0, 0), (1, 1), (2, 2), (0, 1), (1, 2)] {
            let size = (covariance[(i, i)] * covariance[(j, j)]).sqrt();
            let average = |term: &dyn Fn(&[f64]) -> f64| {
                values.iter().map(|f| term(f)).sum::<f64>() / DRAWS as f64
            };
            let expected = covariance[(i, j)] - white * f64::from(i == j);
            assert!(
                (average(&|f| f[i]) - means[i]).abs() < 0.13 * covariance[(i, i)].sqrt(),
                "{text}"
            );
            assert!(
                (average(&|f| (f[i] - means[i]) * (f[j] - means[j])) - expected).abs()
                    < 0.18 * size,
                "{text}"
            );
        }
    }
}

#[test]
fn draws_from_an_average_fall_in_its_intervals() {
    let (x, y) = regression(8, 1, 0);
    let fit = Gp::default().fit(&x, &y).unwrap();
    let (low, high) = fit.predict([2.5]).unwrap().latent_interval(0.8).unwrap()[0];
    let functions = fit.sample_functions(1000, &mut rng(0)).unwrap();
    let inside = functions.iter().filter(|f| (low..high).contains(&f.values([2.5]).unwrap()[0]));
    assert!((750..850).contains(&inside.count()));
}

#[test]
fn a_draw_outlives_its_posterior_and_has_its_gradients() {
    let (x, y) = regression(30, 2, 0);
    let y = Mat::from_fn(30, 2, |i, j| y[i] * (1 + 9 * j) as f64 + x[(i, j)]);
    let queries = normal(70, 2, 1);
    let smooth = ["rbf", "rbf[0] * periodic[1] + polynomial(degree=3)", "linear + constant"];
    for (text, solver) in
        smooth.into_iter().zip([Solver::sparse(), Solver::iterative(), Solver::Auto])
    {
        let model = Gp::new(text.parse::<AnyKernel>().unwrap())
            .with_mean(Mean::linear())
            .with_solver(solver);
        let brief = Training::default().with_starts(1).with_max_steps(3);
        let function = model
            .fit_with(&x, &y, brief)
            .unwrap()
            .sample_functions(1, &mut rng(0))
            .unwrap()
            .remove(0);
        let values = function.values(&queries).unwrap();
        assert_close(
            &function.values(queries.subrows(66, 1)).unwrap(),
            &[values[66], values[136]],
            1e-9,
        );
        let gradients = function.gradients(&queries).unwrap();
        for k in 0..2 {
            let moved =
                |step: f64| Mat::from_fn(70, 2, |i, j| queries[(i, j)] + step * f64::from(j == k));
            let [up, down] = [1e-5, -1e-5].map(|step| function.values(moved(step)).unwrap());
            let slopes: Vec<f64> =
                up.iter().zip(down).map(|(up, down)| (up - down) / 2e-5).collect();
            assert_close(gradients.col_as_slice(k), &slopes, 1e-4);
        }
        assert!(function.values([[1.0; 3]]).is_err());
    }
}
