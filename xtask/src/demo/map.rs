//! A rough field that is stretched along a slanted direction, seen at scattered points around two gaps.
//!
//! The kernel learns the direction, and the automatic solver takes nearest neighbours, whose cost is linear
//! in the number of points.

use std::time::Instant;

use anyhow::Result;
use gp_models::prelude::*;
use rand_distr::StandardNormal;
use serde_json::json;

use super::Outcome;
use crate::plot::{Cells, Chart};
use crate::progress;

const ROWS: usize = 20_000;
const SIDE: f64 = 100.0;
const ANGLE: f64 = 35.0;
const NOISE: f64 = 0.1;

/// The centre and the radius of each gap.
const GAPS: [([f64; 2], f64); 2] = [([30.0, 65.0], 14.0), ([72.0, 28.0], 9.0)];

pub fn run(seed: u64) -> Result<Outcome> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let is_seen = |[east, north]: &[f64; 2]| {
        GAPS.iter().all(|([x, y], radius)| (east - x).hypot(north - y) > *radius)
    };
    let places = std::iter::repeat_with(|| [0, 1].map(|_| rng.random_range(0.0..SIDE)));
    let x: Vec<[f64; 2]> = places.filter(is_seen).take(ROWS).collect();
    let cells = Cells { ranges: [[0.0, SIDE]; 2] };
    let centres = cells.centres();

    // The field is one joint draw from a known kernel, given only that it is zero at a corner.
    let known = Rotated::new(Matern32::ard().with_lengthscales([12.0, 3.0]).with_variance(1.0));
    let known =
        Gp::new(known.with_angle(ANGLE)).with_solver(Solver::neighbours()).with_noise(NOISE);
    let field =
        known.condition([[0.0, 0.0]], [0.0])?.sample([&x[..], &centres].concat(), 1, &mut rng)?;
    let (at_points, truth) = field.col_as_slice(0).split_at(ROWS);
    let mut observe = |values: &[f64]| -> Vec<f64> {
        values.iter().map(|value| value + NOISE * rng.sample::<f64, _>(StandardNormal)).collect()
    };
    let y = observe(at_points);

    let started = Instant::now();
    let model = Gp::new(Rotated::new(Matern32::ard())).with_seed(seed);
    let fit = model.fit_with(&x, &y, progress::shown("map", Training::default()))?;
    let prediction = fit.predict(&centres)?;
    let seconds = started.elapsed().as_secs_f64();
    let scores = prediction.scores(observe(truth))?;
    let [rmse, coverage] = [scores.rmse, scores.coverage95].map(Option::unwrap_or_default);
    let draw = fit.sample(&centres, 1, &mut rng)?;

    let panel =
        |title: &str, values: &[f64]| Chart::new(title, "east", "north").map(&cells, values);
    let panels = vec![
        panel("The true field", truth),
        panel("The mean", &prediction.mean),
        panel("One draw from the posterior", draw.col_as_slice(0)),
        panel("The standard deviation", &prediction.std()),
    ];
    Ok(Outcome {
        text: format!(
            "{fit}\n\nThe true angle is {ANGLE}°. Fitting and mapping took {seconds:.1} s. \
             Over the whole map: RMSE {rmse:.3}, and {:.1}% inside the 95% intervals.",
            100.0 * coverage
        ),
        figures: json!({ "rmse": rmse, "coverage95": coverage, "seconds": seconds, "solver": fit.report().solver }),
        charts: vec![("map.png", Chart::grid(panels, 2))],
    })
}
