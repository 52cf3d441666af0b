//! Expectations under a normal distribution.

use std::sync::LazyLock;

use faer::{Mat, Side};

use crate::normal;

/// The 20-point Gauss–Hermite rule for a standard normal, by Golub and Welsch's method.
pub(super) static HERMITE: LazyLock<Vec<(f64, f64)>> = LazyLock::new(|| {
    let jacobi = Mat::from_fn(20, 20, |i, j| if i == j + 1 { (i as f64).sqrt() } else { 0.0 });
    let eigen =
        jacobi.self_adjoint_eigen(Side::Lower).expect("a small tridiagonal matrix has eigenvalues");
    (0..20).map(|k| (eigen.S()[k], eigen.U()[(0, k)].powi(2))).collect()
});

/// Nodes and log-weights for a function with a feature at `near` that may be far narrower than
/// the normal, as a precise observation's density is. Gauss–Hermite would step over it.
///
/// It is the trapezoidal rule after f = near + s · sinh t, whose spacing grows with distance.
pub(super) fn around(near: f64, mean: f64, variance: f64) -> impl Iterator<Item = (f64, f64)> {
    const NODES: usize = 400;
    let std = variance.sqrt();
    // The ends cover both the normal and the feature. If those are far apart, what matters is between.
    let (low, high) = ((mean - 9.0 * std).min(near - std), (mean + 9.0 * std).max(near + std));
    let (centre, finest) =
        if (near - mean).abs() < 12.0 * std { (near, 1e-4 * std) } else { (mean, std) };
    let [first, last] = [low, high].map(|end| ((end - centre) / finest).asinh());
    let step = (last - first) / NODES as f64;
    (0..=NODES).map(move |k| {
        let t = first + step * k as f64;
        let f = centre + finest * t.sinh();
        (f, normal::log_pdf((f - mean) / std) + (step * finest * t.cosh() / std).ln())
    })
}

/// ln Σ exp, without overflow.
pub(super) fn log_sum_exp(terms: &[f64]) -> f64 {
    let largest = terms.iter().copied().fold(f64::MIN, f64::max);
    largest
        + terms.iter().map(|term| (term - largest).exp()).sum::<f64>().max(f64::MIN_POSITIVE).ln()
}
