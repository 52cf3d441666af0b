//! The variational GP, against GPJax, closed forms and known functions.

use gp_models::likelihood::{AnyLikelihood, Gaussian, Likelihood};
use gp_models::prelude::*;
use rand_distr::Distribution;

use crate::sawtooth::numbers;
use crate::snapshots::{describe_parameters, stable};
use crate::sparse::{REFERENCE, by_inducing, matrix, reference_prior};
use crate::{assert_close, normal, regression, rng};

fn at_reference<L: Likelihood + Clone>(likelihood: L) -> gp_models::VariationalGp<Matern52, L> {
    reference_prior()
        .with_likelihood(likelihood)
        .with_distribution(matrix("whitened_mean"), &[matrix("whitened_covariance")])
        .unwrap()
}

#[test]
fn bounds_gradients_and_predictions_match_gpjax() {
    let cases = [
        ("gaussian", AnyLikelihood::Gaussian(Gaussian { std: 0.4.into() })),
        ("bernoulli", AnyLikelihood::Bernoulli(Bernoulli)),
        ("poisson", AnyLikelihood::Poisson(Poisson)),
        (
            "student_t",
            AnyLikelihood::StudentT(StudentT { scale: 0.5.into(), degrees_of_freedom: 3.5.into() }),
        ),
    ];
    for (case, likelihood) in cases {
        let truth = |name: &str| numbers(&REFERENCE[case][name]);
        let model = at_reference(likelihood);
        let evidence = model.elbo(matrix("x"), truth("y")).unwrap();
        let slopes = truth("by_parameters");
        assert_close(&[evidence.value], &truth("bound"), 1e-8);
        assert_close(
            &evidence.gradient,
            &[&slopes[..3], &by_inducing(case), &slopes[3..]].concat(),
            1e-8,
        );

        let posterior = model.condition(matrix("x"), truth("y")).unwrap();
        let prediction = posterior.predict(matrix("x_test")).unwrap();
        let variances = truth("latent_covariance").into_iter().step_by(5);
        assert_close(&prediction.latent_mean, &truth("latent_mean"), 1e-8);
        assert_close(&prediction.latent_variance, &variances.clone().collect::<Vec<_>>(), 1e-8);
        // GPJax gives the rate at the latent mean. The mean rate is larger, by a log-normal's factor.
        let means = truth("target_mean")
            .into_iter()
            .zip(variances)
            .map(|(mean, v)| if case == "poisson" { mean * (0.5 * v).exp() } else { mean });
        assert_close(&prediction.mean().unwrap(), &means.collect::<Vec<_>>(), 1e-8);
    }
}

#[test]
fn gaussian_predictions_match_their_closed_forms_however_sharp_the_noise() {
    for std in [1e-4, 0.4, 30.0] {
        let posterior =
            at_reference(Gaussian { std: std.into() }).condition(matrix("x"), [0.0; 20]).unwrap();
        let prediction = posterior.predict([[0.3, -0.2]]).unwrap();
        let mean = prediction.latent_mean[0];
        let spread = (prediction.latent_variance[0] + std * std).sqrt();
        let y = [mean + 2.5 * spread];
        let (low, high) = prediction.interval(0.95).unwrap()[0];
        assert_close(
            &[prediction.nlpd(y).unwrap()],
            &[3.125 + (spread * std::f64::consts::TAU.sqrt()).ln()],
            1e-6,
        );
        assert_close(
            &[(mean - low) / spread, (high - mean) / spread, prediction.std().unwrap()[0] / spread],
            &[1.959_964, 1.959_964, 1.0],
            1e-5,
        );
        let (widest, _) = prediction.interval(1.0 - 1e-11).unwrap()[0];
        assert_close(&[(mean - widest) / spread], &[6.8065], 1e-3);
        assert_eq!([0.95, 0.99].map(|level| prediction.coverage(y, level).unwrap()), [0.0, 1.0]);
    }
}

#[test]
fn softmax_and_a_deep_kernel_have_the_gradient_of_their_bound() {
    let x = normal(1100, 2, 0);
    let y: Vec<f64> = (0..1100).map(|i| f64::from(i % 3)).collect();
    let deep =
        Deep::new(Mlp::new(&[2, 3, 2], Activation::Tanh, &mut rng(0)).unwrap(), Matern52::ard());
    let prior = Gp::new(deep + Linear::ard())
        .with_mean(Mean::linear())
        .with_solver(Solver::Sparse(Sparse { inducing: 4, learn: true }));
    let model =
        prior.with_likelihood(Softmax::default()).condition(&x, &y).unwrap().model().clone();
    let free = model.free_values();
    let full = model.elbo(&x, &y).unwrap().gradient;
    let mut gradient = free.clone();
    model.free_gradient(&free, &full, &mut gradient);
    // Each bound is costly, and a wrong entry shows along any random direction.
    for direction in normal(free.len(), 5, 1).col_iter() {
        let [above, below] = [2e-6, -2e-6].map(|h| {
            let mut moved = model.clone();
            let steps = free.iter().zip(direction.iter());
            moved.set_free_values(&steps.map(|(value, step)| value + h * step).collect::<Vec<_>>());
            moved.elbo(&x, &y).unwrap().value
        });
        let slope = gradient.iter().zip(direction.iter()).map(|(slope, step)| slope * step).sum();
        assert_close(&[slope], &[(above - below) / 4e-6], 1e-5);
    }
}

#[test]
fn natural_gradients_on_batches_reach_the_collapsed_optimum() {
    let (x, y) = regression(3000, 2, 0);
    let prior = Gp::new(
        Matern52::ard().with_lengthscale(Param::fixed(1.5)).with_variance(Param::fixed(1.0)),
    )
    .with_mean(Mean::zero())
    .with_noise(Noise::fixed(0.1))
    .with_inducing_points(normal(30, 2, 1));
    let best = prior.log_marginal_likelihood(&x, &y).unwrap().value;
    let training = BatchTraining { batch_size: 200, steps: Some(300), ..BatchTraining::default() };
    let reached = prior
        .on_batches()
        .with_training(training)
        .fit_with(&x, &y, Training::default().with_starts(1))
        .unwrap()
        .report()
        .log_marginal_likelihood;
    assert!((best - 0.5..=best).contains(&reached), "{reached} against {best}");
}

#[test]
fn student_t_halves_the_error_of_a_gaussian_under_outliers() {
    let (x, mut y) = regression(200, 1, 0);
    (0..10).for_each(|k| y[20 * k] += [6.0, -4.0, 9.0][k % 3]);
    let queries: Vec<f64> = (-15..=15).map(|i| f64::from(i) / 10.0).collect();
    let truth: Vec<f64> = queries.iter().map(|x| (2.0 * x).sin() + 0.5 * x).collect();
    let robust = Gp::default()
        .with_likelihood(StudentT::default())
        .fit(&x, &y)
        .unwrap()
        .predict(&queries)
        .unwrap()
        .rmse(&truth)
        .unwrap();
    let gaussian =
        Gp::default().fit(&x, &y).unwrap().predict(&queries).unwrap().rmse(&truth).unwrap();
    assert!(robust < 0.5 * gaussian && robust < 0.05, "{robust} against {gaussian}");
}

#[test]
fn rates_are_recovered_from_small_counts_and_from_large() {
    let x: Vec<f64> = (0..150).map(|i| 1850.0 + f64::from(i)).collect();
    // One fit's errors are correlated along x, so coverage is counted over several.
    let mut held = 0;
    for (seed, level) in (0..).zip([2.0, 2.0, 30.0, 1e3, 1e5, 1e5]) {
        let rate = |x: f64| level * (x / 15.0).sin().exp();
        let mut rng = rng(seed);
        let y: Vec<f64> = x
            .iter()
            .map(|&x| rand_distr::Poisson::new(rate(x)).unwrap().sample(&mut rng))
            .collect();
        let fit = Gp::default().with_likelihood(Poisson).fit(&x, &y).unwrap();
        let prediction = fit.predict(&x).unwrap();
        let holds = prediction
            .latent_interval(0.95)
            .unwrap()
            .into_iter()
            .zip(&x)
            .filter(|((low, high), x)| (*low..*high).contains(&rate(**x)));
        let rates: Vec<f64> = x.iter().map(|&x| rate(x)).collect();
        let counts_error =
            (y.iter().zip(&rates).map(|(y, rate)| (y - rate).powi(2)).sum::<f64>() / 150.0).sqrt();
        assert!(prediction.rmse(&rates).unwrap() < 0.7 * counts_error);
        held += holds.count();
        assert!(prediction.coverage(&y, 0.95).unwrap() > 0.9);
        let (low, high) = fit.predict([1900.0]).unwrap().interval(0.95).unwrap()[0];
        assert!(low.fract() == 0.0 && high.fract() == 0.0 && (low..high).contains(&rate(1900.0)));
    }
    assert!(held >= 810, "{held} of 900");
}

#[test]
fn a_deep_kernel_trains_with_the_distribution() {
    let label = |x: &Mat<f64>| {
        x.row_iter().map(|row| f64::from((2.0 * row.sum()).sin() > 0.0)).collect::<Vec<_>>()
    };
    let x = normal(400, 4, 0);
    let x_test = normal(400, 4, 1);
    let deep =
        Deep::new(Mlp::new(&[4, 16, 3], Activation::Tanh, &mut rng(0)).unwrap(), Matern52::ard());
    let fit = Gp::new(deep)
        .with_solver(Solver::Sparse(Sparse { inducing: 30, learn: true }))
        .with_likelihood(Bernoulli)
        .with_training(BatchTraining::default())
        .fit(&x, label(&x))
        .unwrap();
    assert!(fit.predict(&x_test).unwrap().accuracy(label(&x_test)).unwrap() > 0.9);
}

#[test]
fn invalid_targets_are_named_by_row() {
    let error = |likelihood: AnyLikelihood, y: [f64; 3]| {
        Gp::default().with_likelihood(likelihood).fit([0.0, 1.0, 2.0], y).unwrap_err()
    };
    assert_eq!(
        error(AnyLikelihood::Bernoulli(Bernoulli), [0.0, 1.0, -1.0]).to_string(),
        "y has -1 at row 2, but a target must be the class 0 or 1"
    );
    assert!(matches!(
        error(AnyLikelihood::Poisson(Poisson), [0.0, 1.5, 2.0]),
        GpError::InvalidTarget { row: 1, .. }
    ));
    assert!(matches!(
        error(AnyLikelihood::Softmax(Softmax::new(3)), [3.0, 1.0, 2.0]),
        GpError::InvalidTarget { row: 0, .. }
    ));
}

#[test]
fn each_likelihood_fits_and_saves() {
    let (x, y) = regression(60, 1, 0);
    let queries = [-1.0, 0.0, 1.0];
    type Observe = fn(f64) -> f64;
    let cases: [(AnyLikelihood, Observe); 5] = [
        (AnyLikelihood::Gaussian(Gaussian::default()), |y| y),
        (AnyLikelihood::StudentT(StudentT::default()), |y| y),
        (AnyLikelihood::Bernoulli(Bernoulli), |y| f64::from(y > 0.0)),
        (AnyLikelihood::Softmax(Softmax::default()), |y| (y + 1.5).clamp(0.0, 2.0).floor()),
        (AnyLikelihood::Poisson(Poisson), |y| (2.0 * y.exp()).floor()),
    ];
    for (likelihood, observe) in cases {
        let name = likelihood.name().to_owned();
        let y = y.iter().copied().map(observe).collect::<Vec<_>>();
        let model = Gp::default()
            .with_inducing_points((-5..=5).map(|i| f64::from(i) / 2.0).collect::<Vec<_>>())
            .with_likelihood(likelihood);
        let describe = || {
            let fit = model.fit_with(&x, &y, Training::default().with_starts(1)).unwrap();
            let text = serde_json::to_string(&fit).unwrap();
            let loaded: VariationalPosterior<Matern52, AnyLikelihood> =
                serde_json::from_str(&text).unwrap();
            assert!(
                serde_json::from_str::<VariationalPosterior<Matern32, AnyLikelihood>>(&text)
                    .is_err()
            );
            let prediction = loaded.predict(queries).unwrap();
            assert_eq!(prediction.latent_variance, fit.predict(queries).unwrap().latent_variance);
            let shown = prediction
                .mean()
                .unwrap_or_else(|_| prediction.probabilities().unwrap().col_as_slice(0).to_vec());
            format!("{}\n{shown:.2?}", describe_parameters(fit.model(), fit.report()).join("\n"))
        };
        insta::assert_snapshot!(name, stable(describe));
    }
}

#[test]
fn student_t_ignores_outliers_of_any_size_and_keeps_a_true_peak() {
    let x: Vec<f64> = (0..200).map(|i| f64::from(i) / 20.0).collect();
    let noise = normal(200, 1, 0);
    let wave: fn(f64) -> f64 = f64::sin;
    let peak: fn(f64) -> f64 = |x| 10.0 * (-4.0 * (x - 6.0).powi(2)).exp();
    for (truth, every, outlier) in [(wave, 20, 999_999.0), (wave, 9, -9999.0), (peak, 23, 1e4)] {
        let target =
            |i: usize| if i % every == 3 { outlier } else { truth(x[i]) + 0.1 * noise[(i, 0)] };
        let y: Vec<f64> = (0..200).map(target).collect();
        let fit = Gp::default().with_likelihood(StudentT::default()).fit(&x, &y).unwrap();
        let error =
            fit.predict(&x).unwrap().rmse(x.iter().map(|&x| truth(x)).collect::<Vec<_>>()).unwrap();
        assert!(error < 0.07, "{error} with outliers of {outlier}");
    }
}

#[test]
fn a_likelihood_of_your_own_starts_from_raw_targets() {
    #[derive(Clone)]
    struct Logistic {
        scale: Param,
    }
    gp_models::kernels::parameters!(Logistic { scale });
    impl gp_models::likelihood::Univariate for Logistic {
        fn log_density(&self, y: f64, f: f64) -> f64 {
            let z = ((y - f) / self.scale.value()).abs();
            -z - 2.0 * (-z).exp().ln_1p() - self.scale.value().ln()
        }
        fn slope(&self, y: f64, f: f64, by_parameters: &mut [f64]) -> f64 {
            let z = (y - f) / self.scale.value();
            let scale = self.scale.value();
            by_parameters[0] = (z * (0.5 * z).tanh() - 1.0) / scale;
            (0.5 * z).tanh() / scale
        }
    }
    let x: Vec<f64> = (0..100).map(|i| f64::from(i) / 10.0).collect();
    let noise = normal(100, 1, 0);
    for (level, size) in [(350.0, 1.0), (5e4, 1e3)] {
        let y: Vec<f64> =
            (0..100).map(|i| level + size * (x[i].sin() + 0.1 * noise[(i, 0)])).collect();
        let fit = Gp::default()
            .with_likelihood(Logistic { scale: Param::automatic() })
            .fit(&x, &y)
            .unwrap();
        let latent = fit.predict([1.57, 4.71]).unwrap().latent_mean;
        assert_close(&[(latent[0] - level) / size, (latent[1] - level) / size], &[1.0, -1.0], 0.1);
    }
}
