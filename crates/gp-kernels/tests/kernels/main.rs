//! gp-kernels against closed forms, dense arithmetic and finite differences.

mod formulas;
mod maps;
mod operations;
#[allow(dead_code, reason = "its `main` is not run here")]
#[path = "../../examples/own_kernel.rs"]
mod own_kernel;
mod parameters;
mod series;

use gp_kernels::faer::Mat;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

fn uniform(rows: usize, columns: usize, seed: u64) -> Mat<f64> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    Mat::from_fn(rows, columns, |_, _| rng.random_range(-1.0..1.0))
}

#[track_caller]
fn assert_same(ours: &Mat<f64>, truth: &Mat<f64>, tolerance: f64) {
    let error = (ours - truth).norm_max();
    assert!(
        ours.is_all_finite() && error <= tolerance * truth.norm_max().max(1.0),
        "off by {error:e}"
    );
}
