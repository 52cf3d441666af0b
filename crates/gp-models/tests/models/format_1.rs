//! Whatever the first release saved still opens, and predicts what it did then.

use std::path::PathBuf;
use std::sync::LazyLock;

use gp_models::likelihood::AnyLikelihood;
use gp_models::prelude::*;
use gp_models::{Checkpoint, VariationalGp};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::sawtooth::numbers;
use crate::{assert_close, regression, rng};

const QUERIES: [[f64; 2]; 3] = [[0.3, -0.4], [-1.2, 0.8], [4.0, 3.0]];

static EXPECTED: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("data/format-1/expected.json")).unwrap());

fn expected(name: &str, key: &str) -> Vec<f64> {
    numbers(&EXPECTED[name][key])
}

/// The fixture from each format that it was saved in, and after saving it again in both.
fn open<T: Serialize + DeserializeOwned>(name: &str) -> Vec<T> {
    let path =
        PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/models/data/format-1").join(name);
    let json = std::fs::read(path.with_extension("json")).unwrap();
    let first: T = serde_json::from_slice(&json).unwrap_or_else(|error| panic!("{name}: {error}"));
    let mut all = vec![
        serde_json::from_value(serde_json::to_value(&first).unwrap()).unwrap(),
        postcard::from_bytes(&postcard::to_vec(&first).unwrap()).unwrap(),
        first,
    ];
    if let Ok(bytes) = std::fs::read(path.with_extension("postcard")) {
        // What follows a model in the same stream must be left for its own reader.
        let (model, next): (T, u8) = postcard::from_bytes(&[&bytes[..], &[42]].concat()).unwrap();
        assert_eq!(next, 42);
        all.push(model);
    }
    all
}

#[test]
fn every_solver_mean_noise_and_kernel() {
    let names = "cholesky iterative lanczos sparse sparse-learned sparse-given finite-rank \
                 mean-zero mean-linear mean-given mean-given-slopes noise-fixed noise-per-row \
                 noise-prior leave-one-out composite deep jitter \
                 two-targets two-targets-iterative two-targets-sparse";
    for name in names.split(' ') {
        for fit in open::<Posterior<AnyKernel>>(name) {
            let prediction = fit.predict(QUERIES).unwrap();
            assert_close(&prediction.mean, &expected(name, "mean"), 1e-8);
            assert_close(&prediction.variance, &expected(name, "variance"), 1e-8);
            assert_close(&prediction.latent_variance, &expected(name, "latent_variance"), 1e-8);
            let evidence = [fit.report().log_marginal_likelihood];
            assert_close(&evidence, &expected(name, "log_marginal_likelihood"), 1e-6);
        }
    }
}

#[test]
fn every_likelihood() {
    for name in ["gaussian", "student-t", "bernoulli", "softmax", "poisson", "deep-bernoulli"] {
        for fit in open::<VariationalPosterior<AnyKernel, AnyLikelihood>>(name) {
            let prediction = fit.predict(QUERIES).unwrap();
            assert_close(&prediction.latent_mean, &expected(name, "latent_mean"), 1e-8);
            assert_close(&prediction.latent_variance, &expected(name, "latent_variance"), 1e-8);
            if name == "softmax" {
                let probabilities = prediction.probabilities().unwrap();
                assert_close(probabilities.col_as_slice(0), &expected(name, "first_class"), 1e-8);
            } else {
                assert_close(&prediction.mean().unwrap(), &expected(name, "mean"), 1e-8);
                assert_close(&prediction.variance().unwrap(), &expected(name, "variance"), 1e-8);
            }
            let bound = [fit.report().log_marginal_likelihood];
            assert_close(&bound, &expected(name, "log_marginal_likelihood"), 1e-12);
        }
    }
}

#[test]
fn models_without_data() {
    let (x, y) = regression(20, 2, 0);
    for model in open::<Gp<AnyKernel>>("model") {
        let prediction = model.condition(&x, &y).unwrap().predict(QUERIES).unwrap();
        assert_close(&prediction.mean, &expected("model", "mean"), 1e-8);
        assert_close(&prediction.variance, &expected("model", "variance"), 1e-8);
    }
    let counts: Vec<f64> = y.iter().map(|y| (2.0 * y.exp()).floor()).collect();
    for model in open::<VariationalGp<AnyKernel, AnyLikelihood>>("model-poisson") {
        let bound = model.elbo(&x, &counts).unwrap().value;
        assert_close(&[bound], &expected("model-poisson", "elbo"), 1e-8);
    }
}

#[test]
fn a_checkpoint_resumes_to_the_same_result() {
    let (x, y) = regression(60, 2, 0);
    let network = Mlp::new(&[2, 8, 2], Activation::Tanh, &mut rng(0)).unwrap();
    let model = Gp::new(Deep::new(network, Matern52::ard()));
    let settings = NetworkTraining { steps: Some(30), calibrate: false, ..Default::default() };
    for mut checkpoint in open::<Checkpoint>("checkpoint") {
        // Version 1 took the mean as known.
        let training = Training::default().with_maximum_likelihood();
        let training = training.with_network(settings).with_checkpoint(&mut checkpoint);
        let fit = model.fit_with(&x, &y, training).unwrap();
        assert_eq!(fit.report().evaluations + 12, fit.report().history.len());
        assert_close(&fit.report().history, &expected("checkpoint", "history"), 1e-8);
        assert_close(&fit.predict(QUERIES).unwrap().mean, &expected("checkpoint", "mean"), 1e-8);
    }
}
