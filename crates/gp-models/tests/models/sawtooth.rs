//! GPJax's deep-kernel example, with the numbers that GPJax computed for it.

use std::sync::LazyLock;

use gp_models::prelude::*;
use serde_json::Value;

pub static REFERENCE: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("data/deep_kernel.json")).unwrap());

/// Every number under a value, in order.
pub fn numbers(value: &Value) -> Vec<f64> {
    value.as_array().map_or_else(
        || vec![value.as_f64().unwrap()],
        |items| items.iter().flat_map(numbers).collect(),
    )
}

pub fn data() -> (Vec<f64>, Vec<f64>) {
    (numbers(&REFERENCE["x"]), numbers(&REFERENCE["y"]))
}

/// The model at its `initial` or its `fitted` parameters.
pub fn model(stage: &str) -> Gp<Deep<Mlp, Matern52>> {
    let read = |name: &str| numbers(&REFERENCE[stage][name]);
    let softplus = |value: f64| Param::new(value).with_transform(Transform::Softplus);
    let network = Mlp::from_parameters(
        &[1, 32, 3],
        Activation::Relu,
        ["w1", "b1", "w2", "b2"].map(read).concat(),
    )
    .unwrap();
    let base = Matern52::ard()
        .with_lengthscales(read("lengthscale").into_iter().map(softplus))
        .with_variance(softplus(read("variance")[0]));
    Gp::new(Deep::new(network, base).on_raw_inputs())
        .with_mean(Mean::zero())
        .with_noise(softplus(read("noise_std")[0]))
        .with_jitter(1e-6)
}

pub fn optimiser() -> impl Update {
    Clip::Entries(1.0).then(
        Adam::new(Schedule::WarmupCosine { peak: 0.01, warmup: 75, steps: 700 })
            .with_weight_decay(1e-4),
    )
}
