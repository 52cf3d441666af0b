//! Deep kernel learning on a sawtooth, with the recipe of GPJax's example and with our default one.
//!
//! A stationary kernel has one lengthscale for the gentle ramps and the sudden drops alike. A
//! network in front of it can stretch the inputs apart at each drop.

use anyhow::Result;
use gp_models::prelude::*;
use rand_distr::StandardNormal;
use serde_json::json;

use super::Outcome;
use crate::plot::{BLACK, BLUE, Chart, GREEN, GREY, ORANGE, grid};
use crate::progress;

fn sawtooth(x: f64) -> f64 {
    2.0 * x.rem_euclid(1.0) - 1.0
}

pub fn run(seed: u64, hidden: &[usize]) -> Result<Outcome> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let x: Vec<f64> = (0..500).map(|_| rng.random_range(-2.0..2.0)).collect();
    let y: Vec<f64> =
        x.iter().map(|&x| sawtooth(x) + 0.2 * rng.sample::<f64, _>(StandardNormal)).collect();

    // The model: a ReLU network gives three features, and a Matérn kernel compares them. The
    // recipe starts every positive parameter at 1, and trains it through softplus.
    let one = || Param::new(1.0).with_transform(Transform::Softplus);
    let network = Mlp::new(&[&[1], hidden, &[3]].concat(), Activation::Relu, &mut rng)?;
    let base = Matern52::ard().with_lengthscale(one()).with_variance(one());
    let model = Gp::new(Deep::new(network, base).on_raw_inputs())
        .with_mean(Mean::zero())
        .with_noise(one())
        .with_jitter(1e-6);

    // Weights, kernel and noise are trained together, on the exact marginal likelihood.
    let schedule = Schedule::WarmupCosine { peak: 0.01, warmup: 75, steps: 700 };
    let optimiser = Clip::Entries(1.0).then(Adam::new(schedule).with_weight_decay(1e-4));
    let deep = model.fit_with(&x, &y, progress::shown("deep kernel", optimiser.steps(800)))?;

    // The default recipe needs no settings. It averages five networks and a plain model.
    let recipe = DeepRecipe::default();
    let recipe = DeepRecipe { plain: recipe.plain.with_seed(seed), ..recipe };
    let averaged =
        recipe.fit_with(&x, &y, progress::shown("default recipe", Training::default()))?;

    // For comparison, the best that the same kernel can do without the network.
    let plain = Gp::new(Matern52::ard()).with_mean(Mean::zero()).fit(&x, &y)?;

    let queries = grid(-2.0, 2.0, 500);
    let truth: Vec<f64> = queries.iter().map(|&x| sawtooth(x)).collect();
    let prediction = deep.predict(&queries)?;
    let plain_prediction = plain.predict(&queries)?;
    let recipe_prediction = averaged.predict(&queries)?;
    let recipe_rmse = recipe_prediction.rmse(&truth)?;
    let rmse = prediction.rmse(&truth)?;
    let plain_rmse = plain_prediction.rmse(&truth)?;
    let noise_std = deep.model().noise().std();
    let [loss, plain_loss] =
        [deep.report(), plain.report()].map(|report| -report.log_marginal_likelihood);

    let fit_chart = Chart::new("A deep kernel finds the sawtooth's edges", "x", "y")
        .band(&queries, &recipe_prediction.mean, &recipe_prediction.std(), BLUE)
        .points("observations", &x, &y, GREY)
        .dashed("true function", &queries, &truth, BLACK)
        .line("plain Matérn-5/2", &queries, &plain_prediction.mean, ORANGE)
        .line("one network, as in GPJax", &queries, &prediction.mean, GREEN)
        .line("default deep recipe", &queries, &recipe_prediction.mean, BLUE);
    let loss_chart = Chart::new("Training", "step", "negative log marginal likelihood")
        .dashed("plain Matérn-5/2", &[0.0, 799.0], &[plain_loss; 2], ORANGE)
        .line("deep kernel", &grid(0.0, 799.0, 800), &deep.report().history, BLUE);

    // Divided by their lengthscales, the features are steep where the function jumps.
    let kernel = deep.model().kernel();
    let features = kernel.features(&queries)?;
    let mut feature_chart = Chart::new("Learned features", "x", "feature / lengthscale");
    for (k, colour) in [BLUE, ORANGE, GREEN].into_iter().enumerate() {
        let lengthscale = kernel.base().parameter(&format!("matern52.lengthscale[{k}]"))?.value();
        let scaled: Vec<f64> =
            features.col(k).iter().map(|feature| feature / lengthscale).collect();
        feature_chart =
            feature_chart.line(&format!("feature {}", k + 1), &queries, &scaled, colour);
    }

    Ok(Outcome {
        text: format!(
            "                   RMSE     loss\n\
             default recipe   {recipe_rmse:6.3}\n\
             GPJax's recipe   {rmse:6.3} {loss:8.1}\n\
             plain Matérn-5/2 {plain_rmse:6.3} {plain_loss:8.1}\n\
             Under GPJax's recipe, the noise has a standard deviation of {noise_std:.3}; the true one is 0.2."
        ),
        figures: json!({ "rmse": rmse, "recipe_rmse": recipe_rmse, "plain_rmse": plain_rmse, "noise_std": noise_std, "loss": loss }),
        charts: vec![
            ("deep-kernel.png", fit_chart),
            ("deep-kernel-loss.png", loss_chart),
            ("deep-kernel-features.png", feature_chart),
        ],
    })
}
