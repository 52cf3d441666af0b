use std::fmt::Debug;
use std::sync::atomic::{AtomicUsize, Ordering};

use gp_models::kernels::{Custom, Pairwise, Product, Slopes, Sum, parameters};
use gp_models::linalg::Estimate;
use gp_models::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{assert_close, normal, regression, rng};

#[allow(dead_code, reason = "its `main` is not run here")]
#[path = "../../../gp-kernels/examples/own_kernel.rs"]
pub mod own_kernel;

/// A model with every built-in kernel in it.
fn everything() -> Posterior<AnyKernel> {
    let text = "rbf * periodic[0] + matern12(isotropic) + matern32 * constant + rational_quadratic + powered_exponential \
                + linear + polynomial(degree=3) + white + spectral_mixture(components=2)";
    let deep = Deep::new(
        Mlp::new(&[2, 3, 2], Activation::Gelu, &mut rng(0)).unwrap(),
        AnyKernel::from(Matern52::ard()),
    );
    let kernel = gp_models::kernels::Sum(vec![text.parse::<AnyKernel>().unwrap(), deep.into()]);
    let model = Gp::new(AnyKernel::from(kernel))
        .with_mean(Mean::linear())
        .with_noise(Noise::per_row([0.1; 12]));
    model.fit_with(normal(12, 2, 0), normal(12, 2, 1), Adam::new(0.05).steps(5)).unwrap()
}

#[test]
fn a_reloaded_model_predicts_the_same_bits() {
    let fit = everything();
    let queries = normal(5, 2, 2);
    let reloaded: Posterior<AnyKernel> =
        serde_json::from_str(&serde_json::to_string(&fit).unwrap()).unwrap();
    assert_eq!(reloaded.predict(&queries), fit.predict(&queries));
    assert_eq!((reloaded.model(), reloaded.report()), (fit.model(), fit.report()));
}

#[test]
fn a_kernel_of_ones_own_fits_saves_and_loads() {
    let (x, y) = regression(50, 2, 0);
    let fit =
        Gp::new(gp_models::kernels::Custom(own_kernel::Cauchy::default())).fit(&x, &y).unwrap();
    assert!(fit.model().noise().std() < 0.3);
    let mut both = vec![serde_json::from_str(&serde_json::to_string(&fit).unwrap()).unwrap()];
    both.push(fit);
    assert_eq!(both[0].predict([[0.1, 0.2]]), both[1].predict([[0.1, 0.2]]));
}

/// The file is never rewritten: every later release has to open it.
#[test]
fn a_model_saved_in_format_1_still_opens() {
    let posterior: Posterior<AnyKernel> =
        serde_json::from_str(include_str!("data/format-1.json")).unwrap();
    let prediction = posterior.predict([[0.3, -0.4]]).unwrap();
    let [mean, variance]: [Vec<f64>; 2] =
        serde_json::from_str(include_str!("data/format-1-prediction.json")).unwrap();
    assert_close(&prediction.mean, &mean, 1e-9);
    assert_close(&prediction.variance, &variance, 1e-9);
}

#[test]
fn a_variational_model_saved_in_format_1_still_opens() {
    let (posterior, [mean, std]): (
        gp_models::VariationalPosterior<AnyKernel, StudentT>,
        [Vec<f64>; 2],
    ) = serde_json::from_str(include_str!("data/format-1-variational.json")).unwrap();
    let prediction = posterior.predict([[0.3, -0.4]]).unwrap();
    assert_close(&prediction.mean().unwrap(), &mean, 1e-9);
    assert_close(&prediction.std().unwrap(), &std, 1e-9);
}

#[test]
fn damaged_inconsistent_and_newer_files_get_clear_errors() {
    let text = serde_json::to_string(
        &Gp::new(AnyKernel::from(Matern52::ard()))
            .condition(normal(6, 2, 0), normal(6, 1, 1))
            .unwrap(),
    )
    .unwrap();
    let error =
        |text: &str| serde_json::from_str::<Posterior<AnyKernel>>(text).unwrap_err().to_string();
    let edited = |pointer: &str, value: Value| {
        let mut saved: Value = serde_json::from_str(&text).unwrap();
        *saved.pointer_mut(pointer).unwrap() = value;
        error(&saved.to_string())
    };
    assert!(error(&text[..text.len() / 2]).contains("EOF"));
    assert!(error(&text.replace("matern52", "matern32")).contains("no longer computes"));
    assert!(edited("/format_version", json!(99)).contains("newer release"));
    assert!(edited("/y/4/0", json!(0.5)).contains("checksum"));
    assert!(edited("/x/2", json!([1.0])).contains("values in a row: expected 2, found 1"));
    assert!(edited("/y", json!([[1.0]])).contains("rows of y"));
    assert!(edited("/model/noise/std/value", json!(-1.0)).contains("noise.std"));
    assert!(edited("/model/mean/centre", json!([0.0])).contains("columns of the mean"));
}

/// From a text format and from a binary one.
fn reloaded<T: Serialize + DeserializeOwned>(value: &T) -> [T; 2] {
    [
        serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap(),
        postcard::from_bytes(&postcard::to_vec(value).unwrap()).unwrap(),
    ]
}

fn assert_reloads<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: T) {
    reloaded(&value).iter().for_each(|loaded| assert_eq!(*loaded, value));
}

fn nested(depth: usize) -> AnyKernel {
    let wrap = |inner: AnyKernel, level: usize| match level % 3 {
        0 => Sum(vec![Rbf::ard().with_lengthscale(level as f64).into(), inner]).into(),
        1 => Product(vec![inner, Constant::new().with_variance(0.9).into()]).into(),
        _ => inner.on([0]).into(),
    };
    (1..depth).fold(Matern32::ard().into(), wrap)
}

#[test]
fn a_deeply_nested_kernel_loads_or_is_not_saved() {
    let (x, y) = regression(8, 1, 0);
    for depth in [32, 33, 100, 1000] {
        let fit = Gp::new(nested(depth)).condition(&x, &y).unwrap();
        for loaded in reloaded(&fit) {
            assert!(loaded.model() == fit.model());
            assert_eq!(loaded.predict([0.3]), fit.predict([0.3]));
        }
    }
    assert!(
        serde_json::to_string(&nested(1001)).unwrap_err().to_string().contains("at most 1,000")
    );
    let uneven = json!({ "flat": [{ "sum": [{ "sum": [] }] }] });
    assert!(serde_json::from_value::<AnyKernel>(uneven).is_err());
}

#[test]
fn infinite_settings_and_errors_load() {
    assert_reloads(
        Clip::Norm(f64::INFINITY).then(Clip::Entries(f64::INFINITY)).then(Adam::new(0.1)),
    );
    assert_reloads(Lbfgs { longest_step: f64::INFINITY, ..Lbfgs::default() });
    assert_reloads(Estimate { value: 1.0, standard_error: f64::INFINITY });
}

static PAIRS: AtomicUsize = AtomicUsize::new(0);

/// Counts the pairs that it is asked about.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Counting {
    variance: Param,
}
parameters!(Counting { variance: Variance });

impl Pairwise for Counting {
    const NAME: &'static str = "counting";

    fn covariance(&self, a: &[f64], b: &[f64]) -> f64 {
        PAIRS.fetch_add(1, Ordering::Relaxed);
        self.variance.value() * (-(a[0] - b[0]).abs()).exp()
    }

    fn slopes(&self, _: &[f64], _: &[f64], _: Slopes<'_>) {
        unreachable!("it is never trained")
    }
}

#[test]
fn a_loaded_posterior_compares_no_two_rows_until_a_variance_is_asked_for() {
    const ROWS: usize = 600;
    let (x, y) = regression(ROWS, 2, 0);
    let query = [[0.3, 0.1]];
    let model = Gp::new(Custom(Counting { variance: Param::new(1.0) }));
    for solver in [Solver::iterative(), Solver::Cholesky] {
        let mut fit = model.clone().with_solver(solver).condition(&x, &y).unwrap();
        PAIRS.store(0, Ordering::Relaxed);
        let [loaded, mut appended] = reloaded(&fit);
        assert_eq!(loaded.predict_mean(query), fit.predict_mean(query));
        assert!(PAIRS.load(Ordering::Relaxed) < 10 * ROWS);
        assert_eq!(loaded.predict(query), fit.predict(query));
        appended.append(query, [0.5]).unwrap();
        fit.append(query, [0.5]).unwrap();
        assert_eq!(appended.predict(query), fit.predict(query));
    }
}

#[test]
fn a_packed_matrix_is_checked_too() {
    let (x, y) = regression(600, 2, 0);
    let saved = serde_json::to_value(Gp::default().condition(&x, &y).unwrap()).unwrap();
    let text = saved["x"]["base64"].as_str().unwrap();
    let changes = [
        ("base64", json!(format!("AAAA{}", &text[4..])), "checksum"),
        ("base64", json!(text[4..]), "whole rows"),
        ("columns", json!(0), "whole rows"),
        ("columns", json!(3), "rows of y"),
    ];
    for (field, value, cause) in changes {
        let mut changed = saved.clone();
        changed["x"][field] = value;
        let error = serde_json::from_value::<Posterior<Matern52>>(changed).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_sparse_posterior_predicts_the_same_without_its_rows() {
    let sparse = Solver::Sparse(Sparse { inducing: 12, ..Sparse::default() });
    let model = Gp::default().with_solver(sparse).with_mean(Mean::linear());
    let queries = normal(4, 2, 5);
    let mut sizes = Vec::new();
    for rows in [25, 400, 4000] {
        let (x, y) = regression(rows, 2, 0);
        let both = Mat::from_fn(rows, 2, |i, j| y[i] + j as f64 * x[(i, 1)].cos());
        let fit = model.clone().with_noise(Noise::per_row(vec![0.2; rows])).fit(&x, &both).unwrap();
        let small = fit.without_rows().unwrap();
        sizes.push(postcard::to_vec(&small).unwrap().len());
        for mut loaded in reloaded(&small) {
            assert_eq!(loaded.predict(&queries), fit.predict(&queries));
            assert_eq!(loaded.covariance(&queries), fit.covariance(&queries));
            assert_eq!(
                loaded.sample(&queries, 2, &mut rng(0)),
                fit.sample(&queries, 2, &mut rng(0))
            );
            assert!(loaded.to_string().contains("12 inducing points"));
            assert!(loaded.append_with_noise(&queries, &queries, &[0.1; 4]).is_err());
        }
    }
    assert!(sizes[2] < 2 * sizes[1], "{sizes:?}");

    let (x, y) = regression(90, 2, 0);
    let classes: Vec<f64> = y.iter().map(|y| (y + 1.5).clamp(0.0, 2.0).floor()).collect();
    let model = model.with_likelihood(Softmax::new(3));
    let on_batches = BatchTraining { steps: Some(20), ..BatchTraining::default() };
    for model in [model.clone(), model.with_training(on_batches)] {
        let fit = model.fit(&x, &classes).unwrap();
        for loaded in reloaded(&fit.without_rows().unwrap()) {
            assert_eq!(
                loaded.predict(&queries).unwrap().probabilities(),
                fit.predict(&queries).unwrap().probabilities()
            );
        }
    }
    assert!(Gp::default().condition(&x, &y).unwrap().without_rows().is_err());
}
