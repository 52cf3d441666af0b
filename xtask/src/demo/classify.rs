//! Two classes on interlocking spirals, with a Bernoulli likelihood.
//!
//! A class has no Gaussian noise, so the posterior has no closed form. `with_likelihood` swaps the
//! noise for a probit, and `fit` then finds the best Gaussian approximation of it.

use anyhow::Result;
use gp_models::prelude::*;
use rand_distr::StandardNormal;
use serde_json::json;

use super::Outcome;
use crate::plot::{BLUE, Chart, ORANGE, grid};
use crate::progress;

pub fn run(seed: u64) -> Result<Outcome> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut spirals = |rows: usize| -> (Vec<[f64; 2]>, Vec<f64>) {
        let point = |row: usize| {
            let class = (row % 2) as f64;
            let turn = rng.random_range(0.5..7.0f64);
            let (sin, cos) = (turn + std::f64::consts::PI * class).sin_cos();
            (
                [cos, sin].map(|along| turn * along + 0.8 * rng.sample::<f64, _>(StandardNormal)),
                class,
            )
        };
        (0..rows).map(point).unzip()
    };
    let (x, y) = spirals(400);
    let (x_test, y_test) = spirals(1000);

    let model = Gp::default().with_seed(seed).with_likelihood(Bernoulli);
    let fit = model.fit_with(&x, &y, progress::shown("classify", Training::default()))?;
    let held_out = fit.predict(&x_test)?;
    let accuracy = held_out.accuracy(&y_test)?;
    let nlpd = held_out.nlpd(&y_test)?;

    // For two classes, the mean of a new target is the probability of class 1.
    let ticks = grid(-10.0, 10.0, 81);
    let cells: Vec<[f64; 2]> =
        ticks.iter().flat_map(|&north| ticks.iter().map(move |&east| [east, north])).collect();
    let mut chart = Chart::new("The probability of each class; white is even odds", "x₁", "x₂")
        .surface(&ticks, &fit.predict(&cells)?.mean()?);
    for (class, colour) in [BLUE, ORANGE].into_iter().enumerate() {
        let (east, north): (Vec<f64>, Vec<f64>) =
            x.iter().skip(class).step_by(2).map(|&[east, north]| (east, north)).unzip();
        chart = chart.points(&format!("class {class}"), &east, &north, colour);
    }

    Ok(Outcome {
        text: format!(
            "{fit}\n\nOn 1,000 new points: {:.1}% correct, and NLPD {nlpd:.3}.",
            100.0 * accuracy
        ),
        figures: json!({ "accuracy": accuracy, "nlpd": nlpd }),
        charts: vec![("classify.png", chart)],
    })
}
