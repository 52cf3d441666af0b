//! A few inducing points stand in for 2,000 rows.
//!
//! With too few, the fit misses detail and its intervals swell. With enough, it is close to the exact GP, and so is
//! its bound on ln p(y).

use anyhow::{Context, Result};
use gp_models::prelude::*;
use rand_distr::StandardNormal;
use serde_json::json;

use super::Outcome;
use crate::plot::{BLUE, Chart, GREY, ORANGE, grid};

const ROWS: usize = 2000;
const COUNTS: [usize; 2] = [5, 32];

pub fn run(seed: u64) -> Result<Outcome> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let x = grid(0.0, 10.0, ROWS);
    let noisy =
        |x: &f64| x.sin() + 0.4 * (3.0 * x).cos() + 0.2 * rng.sample::<f64, _>(StandardNormal);
    let y: Vec<f64> = x.iter().map(noisy).collect();

    let exact = Gp::default().with_seed(seed).fit(&x, &y)?.report().log_marginal_likelihood;
    let mut text = format!("The exact ln p(y) is {exact:.1}.");
    let mut bounds = Vec::new();
    let mut panels = Vec::new();
    for inducing in COUNTS {
        let solver = Solver::Sparse(Sparse { inducing, learn: true });
        let fit = Gp::default().with_seed(seed).with_solver(solver).fit(&x, &y)?;
        let bound = fit.report().log_marginal_likelihood;
        text += &format!("\nWith {inducing} inducing points, its bound is {bound:.1}.");
        bounds.push(bound);

        let places = fit.model().inducing_points().context("the solver is sparse")?;
        let places = places.col_as_slice(0);
        let prediction = fit.predict(&x)?;
        let chart = Chart::new(&format!("{inducing} inducing points"), "", "")
            .band(&x, &prediction.mean, &prediction.std(), BLUE)
            .points("data", &x, &y, GREY)
            .line("mean", &x, &prediction.mean, BLUE)
            .points("inducing inputs", places, &vec![-2.2; places.len()], ORANGE);
        panels.push(chart);
    }
    Ok(Outcome {
        text,
        figures: json!({ "exact": exact, "bounds": bounds }),
        charts: vec![("inducing.png", Chart::grid(panels, 2))],
    })
}
