//! gp-linalg against reference values, dense solves and matrices with chosen spectra.

mod cg;
mod dense;
mod iterative;
mod lanczos;
mod low_rank;
mod matfree;
mod neighbours;
mod state_space;
mod toolbox;

use gp_linalg::Probes;
use gp_linalg::faer::Mat;
use rand::{SeedableRng, rngs::Xoshiro256PlusPlus};

fn rng(seed: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(seed)
}

fn draw(probes: Probes, rows: usize, columns: usize, seed: u64) -> Mat<f64> {
    probes.draw(rows, columns, &mut rng(seed))
}

fn normal(rows: usize, columns: usize, seed: u64) -> Mat<f64> {
    draw(Probes::Normal, rows, columns, seed)
}

/// A symmetric matrix with these eigenvalues. Its eigenvectors depend only on its size.
fn with_spectrum(eigenvalues: impl IntoIterator<Item = f64>) -> Mat<f64> {
    let eigenvalues: Vec<f64> = eigenvalues.into_iter().collect();
    let n = eigenvalues.len();
    let q = normal(n, n, 99).qr().compute_Q();
    Mat::from_fn(n, n, |i, j| q[(i, j)] * eigenvalues[j]) * q.transpose()
}

/// `n` eigenvalues from 1 to `condition`, evenly spaced in the logarithm.
fn geometric(n: usize, condition: f64) -> impl Iterator<Item = f64> {
    (0..n).map(move |i| condition.powf(i as f64 / (n - 1).max(1) as f64))
}

/// Matérn-5/2 on `n` points of [0, 1], plus noise.
fn matern(n: usize, lengthscale: f64, noise: f64) -> Mat<f64> {
    Mat::from_fn(n, n, |i, j| {
        let r = 5f64.sqrt() * i.abs_diff(j) as f64 / (n - 1) as f64 / lengthscale;
        (1.0 + r + r * r / 3.0) * (-r).exp() + if i == j { noise } else { 0.0 }
    })
}

/// Σᵢⱼ aᵢⱼ bᵢⱼ
fn inner(a: &Mat<f64>, b: &Mat<f64>) -> f64 {
    a.col_iter().zip(b.col_iter()).map(|(a, b)| a.transpose() * b).sum()
}

#[track_caller]
fn assert_close(ours: f64, truth: f64, tolerance: f64) {
    assert!(
        (ours - truth).abs() <= tolerance * truth.abs(),
        "{ours} is not within {tolerance:e} of {truth}"
    );
}
