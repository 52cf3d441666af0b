use gp_models::prelude::*;

use crate::{assert_close, regression, rng};

#[test]
fn unusable_data_gets_an_error_that_names_it() {
    let message = |result: Result<Posterior<Matern52>, GpError>| result.unwrap_err().to_string();
    let model = Gp::default();
    assert_eq!(
        message(model.fit([0.0, 1.0], [1.0, f64::NAN])),
        "y has NaN at row 1, column 0; every value must be finite"
    );
    assert_eq!(
        message(model.fit([[0.0, f64::INFINITY]], [1.0])),
        "x has inf at row 0, column 1; every value must be finite"
    );
    assert_eq!(
        message(model.fit(Mat::zeros(0, 2), Mat::zeros(0, 1))),
        "x is empty: it has 0 rows and 2 columns"
    );
    assert_eq!(message(model.fit([0.0, 1.0], [1.0])), "rows of y, to match x: expected 2, found 1");
    assert_eq!(
        message(model.clone().with_noise(-1.0).fit([0.0], [1.0])),
        "parameter `noise.std` = -1 must be positive"
    );

    let fit = model.fit([0.0, 1.0], [1.0, 2.0]).unwrap();
    assert_eq!(
        fit.predict([[0.0, 1.0]]).unwrap_err().to_string(),
        "columns of x, to match the training data: expected 1, found 2"
    );
    let mut queries = vec![0.0; 1000];
    queries[700] = f64::NAN;
    assert!(fit.predict(queries).unwrap_err().to_string().contains("row 700"));
    assert!(fit.predict(Mat::zeros(0, 1)).unwrap().mean.is_empty());
}

#[test]
fn a_dead_relu_layer_has_finite_values_and_gradients() {
    let (x, y) = regression(40, 2, 0);
    let mut network = Mlp::new(&[2, 4, 2], Activation::Relu, &mut rng(0)).unwrap();
    network.parameters_mut()[8..12].fill(-100.0);
    fn check(kernel: impl Kernel + Clone, x: &Mat<f64>, y: &[f64]) {
        let evidence = Gp::new(kernel).log_marginal_likelihood(x, y).unwrap();
        assert!(evidence.value.is_finite());
        assert_close(&evidence.gradient[..20], &[0.0; 20], 1e-12);
    }
    check(Deep::new(network.clone(), Matern12::ard().with_lengthscale(1.0)), &x, &y);
    check(Deep::new(network.clone(), Matern32::ard()), &x, &y);
    check(Deep::new(network, Matern52::ard()), &x, &y);
}

#[test]
fn a_fitted_model_can_be_shared_between_threads() {
    fn shareable(_: &(impl Send + Sync)) {}
    let fit = Gp::default().fit([0.0, 1.0, 2.0], [1.0, 2.0, 2.5]).unwrap();
    shareable(&fit);
    assert_eq!(
        std::thread::scope(|scope| scope.spawn(|| fit.predict([0.5])).join().unwrap()),
        fit.predict([0.5])
    );
}

#[test]
fn sizes_past_the_limits_are_refused_before_any_work() {
    let x = [0.0, 1.0, 2.0];
    let y = [0.0, 1.0, 0.0];
    let wide = DeepRecipe { hidden: Some(vec![16_000, 16_000]), ..DeepRecipe::default() };
    let network = Mlp::new(&[1, 100, 2], Activation::Relu, &mut crate::rng(0)).unwrap();
    let refusals = [
        (wide.fit(x, y).unwrap_err(), "would need 32.78 GB"),
        (
            Gp::new(Deep::new(network, Rbf::ard()))
                .with_memory_budget(10_000)
                .fit(x, y)
                .unwrap_err(),
            "the network",
        ),
        (Gp::new(SpectralMixture::new(usize::MAX)).fit(x, y).unwrap_err(), "from 1 to 1,024"),
        (Gp::default().with_likelihood(Softmax::new(257)).fit(x, y).unwrap_err(), "at most 256"),
        (
            Gp::default()
                .with_solver(Solver::Cholesky)
                .with_memory_budget(100)
                .fit(x, y)
                .unwrap_err(),
            "0.14 kB",
        ),
    ];
    for (error, expected) in refusals {
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn an_unlimited_budget_does_not_reach_the_allocator() {
    let fit = Gp::default().with_memory_budget(u64::MAX).condition([0.0, 1.0], [0.0, 1.0]).unwrap();
    let error = fit.sample([0.5], usize::MAX, &mut crate::rng(0)).unwrap_err();
    assert!(matches!(error, GpError::OutOfMemory { .. }), "{error}");
}
