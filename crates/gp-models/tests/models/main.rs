//! gp-models against GPJax's numbers, finite differences, closed forms and snapshots.

mod automatic;
mod averaging;
mod bad_input;
mod conformance;
mod copies;
mod deep;
mod files;
mod format_1;
mod functions;
mod generator;
mod gpjax;
mod gradients;
mod hostile;
mod iterative;
mod labels;
mod layers;
mod likelihoods;
mod neighbours;
mod noise;
mod outputs;
mod posterior;
mod quadrature;
mod raw_data;
mod saving;
mod sawtooth;
mod search;
mod series;
mod settings;
mod sites;
mod snapshots;
mod sparse;
mod text;
mod transforms;
mod valid_inputs;
mod validation;
mod variational;

use gp_models::linalg::Probes;
use gp_models::prelude::*;

fn rng(seed: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(seed)
}

fn normal(rows: usize, columns: usize, seed: u64) -> Mat<f64> {
    Probes::Normal.draw(rows, columns, &mut rng(seed))
}

/// A smooth function of the first and last columns, with noise of standard deviation 0.1.
fn regression(rows: usize, columns: usize, seed: u64) -> (Mat<f64>, Vec<f64>) {
    let x = normal(rows, columns, seed);
    let noise = normal(rows, 1, seed + 1000);
    let y = (0..rows)
        .map(|i| (2.0 * x[(i, 0)]).sin() + 0.5 * x[(i, columns - 1)] + 0.1 * noise[(i, 0)])
        .collect();
    (x, y)
}

/// Checks each entry to within `tolerance` of its own size. An entry that is small by cancellation
/// is held to the size of the largest instead, or to 1 if that is less.
#[track_caller]
fn assert_close(ours: &[f64], truth: &[f64], tolerance: f64) {
    assert_eq!(ours.len(), truth.len());
    let floor = truth.iter().map(|truth| truth.abs()).fold(0.0, f64::max).min(1.0);
    for (index, (ours, truth)) in ours.iter().zip(truth).enumerate() {
        assert!(
            (ours - truth).abs() <= tolerance * truth.abs().max(floor),
            "entry {index}: {ours} against {truth}"
        );
    }
}
