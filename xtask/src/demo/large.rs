//! An exact GP on 50,000 rows, whose covariance matrix alone would take 20 GB.
//!
//! The iterative solver never stores the matrix, and says how sure it is.

use std::time::Instant;

use anyhow::Result;
use gp_models::prelude::*;
use rand_distr::StandardNormal;
use serde_json::json;

use super::Outcome;
use crate::plot::{BLACK, BLUE, Chart, ORANGE, grid};
use crate::progress;

/// Broad hills, with ripples on them.
fn terrain([east, north]: [f64; 2]) -> f64 {
    (0.7 * east).sin() * (0.5 * north).cos() + 0.3 * (4.0 * east + (3.0 * north).sin()).sin()
}

pub fn run(seed: u64) -> Result<Outcome> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut survey = |rows: usize| -> (Vec<[f64; 2]>, Vec<f64>) {
        let measure = |_| {
            let place = [rng.random_range(0.0..20.0), rng.random_range(0.0..20.0)];
            (place, terrain(place) + 0.1 * rng.sample::<f64, _>(StandardNormal))
        };
        (0..rows).map(measure).unzip()
    };
    let (x, y) = survey(50_000);
    let (x_test, y_test) = survey(2000);

    // The callback hears each iteration of each solve. The last solve's are kept for a plot.
    let started = Instant::now();
    let mut residuals = Vec::new();
    let mut bar = progress::bar("large");
    let training = Training::default().on_progress(|progress| {
        if let Some((iteration, residual)) = progress.solve {
            residuals.truncate(iteration);
            residuals.push(residual.log10());
        }
        bar(progress)
    });
    let fit = Gp::default()
        .with_solver(Solver::iterative())
        .with_seed(seed)
        .fit_with(&x, &y, training)?;
    let seconds = started.elapsed().as_secs_f64();

    let held_out = fit.predict(&x_test)?;
    let rmse = held_out.rmse(x_test.iter().map(|&place| terrain(place)).collect::<Vec<_>>())?;
    let coverage = held_out.coverage(&y_test, 0.95)?;

    // A line across the survey, and on past its edge.
    let east = grid(14.0, 22.0, 300);
    let line: Vec<[f64; 2]> = east.iter().map(|&east| [east, 10.0]).collect();
    let along = fit.predict(&line)?;
    let transect = Chart::new("A line that leaves the survey at 20", "east", "height")
        .band(&east, &along.mean, &along.std(), BLUE)
        .dashed(
            "true function",
            &east,
            &line.iter().map(|&place| terrain(place)).collect::<Vec<_>>(),
            BLACK,
        )
        .line("mean", &east, &along.mean, BLUE);
    let iterations: Vec<f64> = (0..residuals.len()).map(|iteration| iteration as f64).collect();
    let solve = Chart::new("The final solve", "iteration", "log₁₀ of the relative residual").line(
        "",
        &iterations,
        &residuals,
        ORANGE,
    );

    let report = fit.report();
    Ok(Outcome {
        text: format!(
            "{fit}\n\nFitted in {seconds:.0} s. RMSE {rmse:.3} against the true function; 95% intervals cover {:.1}%.",
            100.0 * coverage
        ),
        figures: json!({
            "rows": y.len(),
            "solver": report.solver,
            "fit_seconds": seconds,
            "iterations": report.iterations,
            "residual": report.residual,
            "value": report.log_marginal_likelihood,
            "standard_error": report.standard_error,
            "rmse": rmse,
            "coverage95": coverage,
        }),
        charts: vec![("large.png", transect), ("large-solve.png", solve)],
    })
}
