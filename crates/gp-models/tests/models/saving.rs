use gp_models::prelude::*;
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
