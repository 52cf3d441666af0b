//! Seven rows cannot tell noise from signal. The default fit averages over the parameters that they allow, where
//! maximum likelihood takes the best-fitting ones as known.

use anyhow::Result;
use gp_models::prelude::*;
use rand_distr::StandardNormal;
use serde_json::{Map, json};

use super::Outcome;
use crate::plot::{BLACK, BLUE, Chart, ORANGE, grid};

const ROWS: usize = 7;

fn signal(x: f64) -> f64 {
    x.sin() + 0.2 * x
}

pub fn run(seed: u64) -> Result<Outcome> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let x: Vec<f64> = (0..ROWS).map(|_| rng.random_range(0.0..8.0)).collect();
    let x_test = grid(0.0, 8.0, 300);
    let mut noisy = |&x: &f64| signal(x) + 0.3 * rng.sample::<f64, _>(StandardNormal);
    let y: Vec<f64> = x.iter().map(&mut noisy).collect();
    let y_test: Vec<f64> = x_test.iter().map(noisy).collect();
    let truth: Vec<f64> = x_test.iter().copied().map(signal).collect();

    let mut figures = Map::new();
    let mut lines = Vec::new();
    let mut panels = Vec::new();
    for (key, title, training) in [
        ("plain_coverage95", "Maximum likelihood", Training::default().with_maximum_likelihood()),
        ("coverage95", "The default fit", Training::default()),
    ] {
        let prediction =
            Gp::default().with_seed(seed).fit_with(&x, &y, training)?.predict(&x_test)?;
        let coverage = prediction.coverage(&y_test, 0.95)?;
        figures.insert(key.to_owned(), json!(coverage));
        lines
            .push(format!("{title}: 95% intervals cover {:.0}% of new targets.", 100.0 * coverage));

        let (low, high): (Vec<f64>, Vec<f64>) = prediction.interval(0.95)?.into_iter().unzip();
        let chart = Chart::new(title, "", "")
            .between("95% interval for a new target", &x_test, &low, &high, BLUE)
            .dashed("truth", &x_test, &truth, BLACK)
            .line("mean", &x_test, &prediction.mean, BLUE)
            .points("data", &x, &y, ORANGE);
        panels.push(chart);
    }
    let charts = vec![("few-rows.png", Chart::grid(panels, 2))];
    Ok(Outcome { text: lines.join("\n"), figures: figures.into(), charts })
}
