//! Whole models' gradients against finite differences, and the solvers against each other.

use gp_models::AsMatrix;
use gp_models::kernels::Weights;
use gp_models::linalg::Steps;
use gp_models::prelude::*;

use crate::{assert_close, normal, regression, rng};

#[track_caller]
pub fn assert_gradient<K: Kernel + Clone>(model: &Gp<K>, x: impl AsMatrix, y: impl AsMatrix) {
    let mut loss = model.loss(x, y).unwrap();
    // Away from the start, where a mean fitted by least squares would hide its own gradient.
    let mut free = loss.model().free_values();
    let mut nudges = rng(3);
    free.iter_mut().for_each(|value| *value += nudges.random_range(-0.1..0.1));
    let mut gradient = free.clone();
    let mut unused = free.clone();
    loss.evaluate(&free, &mut gradient).unwrap();
    let numeric = |index: usize| {
        let [above, below] = [1e-5, -1e-5].map(|h| {
            let mut moved = free.clone();
            moved[index] += h;
            loss.evaluate(&moved, &mut unused).unwrap()
        });
        (above - below) / 2e-5
    };
    assert_close(&gradient, &(0..free.len()).map(numeric).collect::<Vec<_>>(), 1e-5);
}

fn deep(columns: usize, activation: Activation) -> Deep<Mlp, Matern32> {
    Deep::new(Mlp::new(&[columns, 5, 4, 2], activation, &mut rng(0)).unwrap(), Matern32::ard())
}

#[test]
fn both_solvers_have_the_gradient_of_their_value() {
    for solver in [Solver::Cholesky, Solver::Lanczos { probes: 3, steps: Steps::Fixed(5) }] {
        for (rows, columns) in [(2, 1), (13, 3), (65, 2), (131, 5)] {
            let (x, y) = regression(rows, columns, 0);
            assert_gradient(&Gp::default().with_solver(solver), &x, &y);
            assert_gradient(&Gp::new(deep(columns, Activation::Gelu)).with_solver(solver), &x, &y);
            assert_gradient(
                &Gp::new(Rbf::isotropic()).with_mean(Mean::linear()).with_solver(solver),
                &x,
                normal(rows, 3, 1),
            );
        }
    }
}

#[test]
fn the_deep_kernel_pulls_back_to_raw_inputs() {
    let (x, y) = regression(70, 3, 0);
    let x = 50.0 * x;
    let posterior = Gp::new(deep(2, Activation::Tanh).on([2, 0])).condition(&x, &y).unwrap();
    let kernel = posterior.model().kernel();
    let v = normal(70, 1, 1);
    let direction = normal(70, 3, 2);
    let by_inputs =
        kernel.pullback(x.as_ref(), Weights::LowRank(v.as_ref(), v.as_ref())).unwrap().inputs;
    let at = |h: f64| {
        (v.transpose() * kernel.gram_product((&x + h * &direction).as_ref(), v.as_ref()).unwrap())
            [(0, 0)]
    };
    assert_close(
        &[(by_inputs.transpose() * &direction).diagonal().column_vector().sum()],
        &[(at(1e-4) - at(-1e-4)) / 2e-4],
        1e-7,
    );
}

#[test]
fn the_matrix_free_solver_fits_and_predicts_as_cholesky_does() {
    let (x, y) = regression(150, 2, 0);
    let queries = normal(10, 2, 9);
    let [dense, free] = [Solver::Cholesky, Solver::lanczos()].map(|solver| {
        Gp::default()
            .with_solver(solver)
            .fit_with(&x, &y, Training::default().with_maximum_likelihood())
            .unwrap()
    });
    let exact = dense.report();
    let estimate = free.report();
    assert!(
        (exact.log_marginal_likelihood - estimate.log_marginal_likelihood).abs()
            < 3.0 * estimate.standard_error
    );
    assert_close(
        &free.predict(&queries).unwrap().mean,
        &dense.predict(&queries).unwrap().mean,
        0.02,
    );

    let [dense, free] = [Solver::Cholesky, Solver::lanczos()].map(|solver| {
        dense
            .model()
            .clone()
            .with_solver(solver)
            .condition(&x, &y)
            .unwrap()
            .predict(&queries)
            .unwrap()
    });
    assert_close(&free.mean, &dense.mean, 1e-5);
    assert!(
        free.variance
            .iter()
            .zip(dense.variance)
            .all(|(bound, exact)| (exact..1.02 * exact).contains(bound))
    );
}

#[test]
fn composite_and_custom_kernels_have_their_gradient_under_every_objective() {
    let x = normal(67, 2, 0);
    let y = normal(67, 2, 1);
    let own = gp_models::kernels::Custom(crate::saving::own_kernel::Cauchy::default());
    let kernel = own * Periodic::new().on([0])
        + deep(2, Activation::Tanh) * Linear::ard()
        + SpectralMixture::new(2)
        + White::new();
    let model = Gp::new(kernel)
        .with_mean(Mean::linear())
        .with_noise(Param::automatic().with_prior(Prior::Gamma { shape: 2.0, rate: 1.0 }));
    assert_gradient(&model, &x, &y);
    assert_gradient(&model.clone().with_objective(Objective::LeaveOneOut), &x, &y);
    assert_gradient(
        &model.with_solver(Solver::Lanczos { probes: 2, steps: Steps::Fixed(4) }),
        &x,
        &y,
    );
}

#[test]
fn each_objective_is_best_on_its_own_measure() {
    let (x, y) = regression(60, 2, 0);
    let [likelihood, held_out] =
        [Objective::MarginalLikelihood, Objective::LeaveOneOut].map(|objective| {
            let fit = Gp::default().with_objective(objective).fit(&x, &y).unwrap();
            (fit.report().log_marginal_likelihood, fit.leave_one_out().unwrap().nlpd(&y).unwrap())
        });
    assert!(likelihood.0 > held_out.0 && held_out.1 < likelihood.1);
}

#[test]
fn kernels_of_finite_rank_agree_with_their_dense_form() {
    let x = normal(150, 3, 0);
    let y = normal(150, 2, 1);
    let network = Mlp::new(&[3, 5, 2], Activation::Tanh, &mut rng(0)).unwrap();
    let kernel = Linear::ard().on([0, 2])
        + Polynomial::new(1)
        + Constant::new().with_variance(Param::fixed(0.0))
        + Deep::new(network, Linear::isotropic());
    let kernel = Gp::new(kernel).condition(&x, &y).unwrap().model().kernel().clone();
    let stds: Vec<f64> = (0..150).map(|i| 0.1 + 0.01 * f64::from(i)).collect();
    for noise in [Noise::learned(), Noise::per_row(stds)] {
        let quick = Gp::new(kernel.clone()).with_noise(noise.clone());
        // A product is never taken to be of finite rank.
        let dense = Gp::new(Constant::new().with_variance(1.0) * kernel.clone()).with_noise(noise);
        let ours = quick.log_marginal_likelihood(&x, &y).unwrap();
        let truth = dense.log_marginal_likelihood(&x, &y).unwrap();
        assert_close(&[ours.value], &[truth.value], 1e-11);
        assert_close(&ours.gradient, &truth.gradient[1..], 1e-8);
        assert_gradient(&quick, &x, &y);
    }
}

#[test]
fn a_finite_rank_gradient_keeps_its_digits_with_almost_no_noise() {
    // With y = x and no noise, ln p = −(1/v + ln v)/2 + constant, whose slope at v = 3 is −1/9.
    let x = normal(150, 1, 0);
    let model = Gp::new(Linear::ard().with_variance(3.0)).with_mean(Mean::zero()).with_noise(1e-6);
    assert_close(
        &model.log_marginal_likelihood(&x, &x).unwrap().gradient[..1],
        &[-1.0 / 9.0],
        1e-7,
    );
}
