//! Against values that GPJax computed, in `data/`.

use gp_models::prelude::*;
use serde_json::Value;

use crate::assert_close;
use crate::sawtooth::{self, REFERENCE, numbers};

#[test]
fn the_deep_kernel_has_the_same_first_loss_and_gradient() {
    let (x, y) = sawtooth::data();
    let mut loss = sawtooth::model("initial").loss(x, y).unwrap();
    let free = loss.model().free_values();
    let mut gradient = vec![0.0; free.len()];
    let value = loss.evaluate(&free, &mut gradient).unwrap();
    assert_close(&[value - REFERENCE["initial_loss"].as_f64().unwrap()], &[0.0], 1e-9);
    let names = ["w1", "b1", "w2", "b2", "lengthscale", "variance", "noise_std"];
    assert_close(
        &gradient,
        &names.map(|name| numbers(&REFERENCE["initial_gradient_unconstrained"][name])).concat(),
        1e-9,
    );
}

#[test]
fn the_deep_kernel_trains_along_the_same_losses() {
    let (x, y) = sawtooth::data();
    let fit = sawtooth::model("initial").fit_with(x, y, sawtooth::optimiser().steps(150)).unwrap();
    let errors: Vec<f64> = fit
        .report()
        .history
        .iter()
        .zip(numbers(&REFERENCE["loss_history"]))
        .map(|(a, b)| a - b)
        .collect();
    assert!(errors.len() == 150 && errors.iter().all(|error| error.abs() <= 1e-4), "{errors:?}");
}

#[test]
fn the_fitted_deep_kernel_predicts_the_same() {
    let (x, y) = sawtooth::data();
    let posterior = sawtooth::model("fitted").condition(x, y).unwrap();
    let prediction = posterior.predict(numbers(&REFERENCE["x_test"])).unwrap();
    assert_close(&prediction.mean, &numbers(&REFERENCE["latent_mean"]), 1e-8);
    assert_close(&prediction.latent_variance, &numbers(&REFERENCE["latent_variance"]), 1e-8);
    assert_close(
        &[-posterior.report().log_marginal_likelihood],
        &numbers(&REFERENCE["fitted_loss"]),
        1e-9,
    );
}

fn assert_kernel_matches(case: &str, kernel: impl Kernel + Clone) {
    let all: Value = serde_json::from_str(include_str!("data/kernels.json")).unwrap();
    let [x, x_test] = ["x", "x_test"].map(|name| {
        let values = numbers(&all[name]);
        MatRef::from_row_major_slice(&values, values.len() / 3, 3).to_owned()
    });
    let y = numbers(&all["y"]);
    let truth = |name: &str| numbers(&all["cases"][case][name]);
    let by_rows = |matrix: Mat<f64>| {
        matrix.row_iter().flat_map(|row| row.iter().copied()).collect::<Vec<_>>()
    };
    assert_close(
        &by_rows(kernel.cross_covariance(x.as_ref(), x_test.as_ref()).unwrap()),
        &truth("cross_covariance"),
        1e-9,
    );

    let model = Gp::new(kernel).with_mean(Mean::zero()).with_noise(0.3);
    assert_close(
        &[model.log_marginal_likelihood(&x, &y).unwrap().value],
        &truth("log_marginal_likelihood"),
        1e-9,
    );
    let posterior = model.condition(&x, &y).unwrap();
    assert_close(
        &by_rows(posterior.covariance(&x_test).unwrap()),
        &truth("latent_covariance"),
        1e-9,
    );
    assert_close(
        &[-12.0 * posterior.leave_one_out().unwrap().nlpd(&y).unwrap()],
        &truth("leave_one_out"),
        1e-9,
    );
    let mut loss = model.with_objective(Objective::LeaveOneOut).loss(&x, &y).unwrap();
    let free = loss.model().free_values();
    assert_close(
        &[-loss.evaluate(&free, &mut free.clone()).unwrap()],
        &truth("leave_one_out"),
        1e-9,
    );
    let prediction = posterior.predict(&x_test).unwrap();
    assert_close(&prediction.mean, &truth("latent_mean"), 1e-9);
    assert_close(
        &prediction.latent_variance,
        &truth("latent_covariance").into_iter().step_by(6).collect::<Vec<_>>(),
        1e-9,
    );
}

macro_rules! ard {
    ($kernel:ident) => {
        gp_models::kernels::$kernel::ard().with_lengthscales([0.7, 1.3, 2.1]).with_variance(1.7)
    };
}

#[test]
fn every_kernel_matches() {
    assert_kernel_matches("rbf", ard!(Rbf));
    assert_kernel_matches("matern12", ard!(Matern12));
    assert_kernel_matches("matern32", ard!(Matern32));
    assert_kernel_matches("matern52", ard!(Matern52));
    assert_kernel_matches("rational_quadratic(alpha 0.8)", ard!(RationalQuadratic).with_alpha(0.8));
    assert_kernel_matches(
        "powered_exponential(power 0.6)",
        ard!(PoweredExponential).with_power(0.6),
    );
    assert_kernel_matches(
        "periodic(period 1.9)",
        Periodic::new().with_period(1.9).with_lengthscales([0.7, 1.3, 2.1]).with_variance(1.7),
    );
    let linear = Linear::isotropic().with_variance(1.7);
    assert_kernel_matches("linear(variance 1.7)", linear.clone());
    assert_kernel_matches(
        "polynomial(degree 3, shift 0.4, variance 1.7)",
        Polynomial::new(3).with_shift(0.4).with_variance(1.7),
    );
    assert_kernel_matches(
        "rbf * matern32 + linear(variance 1.7)",
        ard!(Rbf) * ard!(Matern32) + linear,
    );
}
