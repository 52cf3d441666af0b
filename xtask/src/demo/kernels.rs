//! What each kernel believes before it sees any data: three functions drawn from its prior.

use anyhow::Result;
use gp_models::prelude::*;
use serde_json::json;

use super::Outcome;
use crate::plot::{Chart, PALETTE, grid};

/// Each kernel, with the values that it is drawn at.
const GALLERY: [(&str, &str); 16] = [
    ("rbf", "rbf(lengthscale=1)"),
    ("matern52", "matern52(lengthscale=1)"),
    ("matern32", "matern32(lengthscale=1)"),
    ("matern12", "matern12(lengthscale=1)"),
    ("rational_quadratic", "rational_quadratic(lengthscale=0.7, alpha=0.2)"),
    ("powered_exponential", "powered_exponential(lengthscale=1, power=1.5)"),
    ("periodic", "periodic(period=2.5, lengthscale=0.4)"),
    ("periodic * rbf", "periodic(period=1.5) * rbf(lengthscale=3)"),
    ("oscillator", "oscillator(period=1.5, quality=5)"),
    ("oscillator(quality=1)", "oscillator(period=1.5, quality=1)"),
    ("random_walk", "random_walk(origin=-5)"),
    ("integrated_random_walk", "integrated_random_walk(origin=-5)"),
    ("linear", "linear"),
    ("polynomial(degree=3)", "polynomial(degree=3)"),
    ("linear + matern32", "linear + matern32(lengthscale=0.5, variance=0.05)"),
    ("constant + white", "constant(variance=1) + white(variance=0.01)"),
];

pub fn run(seed: u64) -> Result<Outcome> {
    let x = grid(-5.0, 5.0, 300);
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut panels = Vec::new();
    for (title, text) in GALLERY {
        let draws = Gp::new(text.parse::<AnyKernel>()?).sample(&x, 3, &mut rng)?;
        panels.push((0..3).fold(Chart::new(title, "", ""), |chart, k| {
            chart.line("", &x, draws.col_as_slice(k), PALETTE[k])
        }));
    }
    let texts = GALLERY.map(|(_, text)| text);
    Ok(Outcome {
        text: texts.join("\n"),
        figures: json!({ "kernels": texts }),
        charts: vec![("kernels.png", Chart::grid(panels, 4))],
    })
}
