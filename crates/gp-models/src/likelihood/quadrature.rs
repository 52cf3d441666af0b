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

/// Nodes and log-weights for a function with a feature of this `width` at `near`. It may be far
/// narrower than the normal, as a precise observation's density is; Gauss–Hermite would step over it.
///
/// It is the trapezoidal rule after f = near + s · sinh t, whose spacing grows with distance.
pub(super) fn around(
    (near, width): (f64, f64),
    mean: f64,
    variance: f64,
) -> impl Iterator<Item = (f64, f64)> {
    let std = variance.sqrt();
    // The ends cover both the normal and the feature. If those are far apart, what matters is between.
    let (low, high) = ((mean - 9.0 * std).min(near - std), (mean + 9.0 * std).max(near + std));
    let apart = (near - mean).abs() / std;
    let (centre, finest) = if apart < 12.0 { (near, width) } else { (mean, std) };
    let [first, last] = [low, high].map(|end| ((end - centre) / finest).asinh());
    // Across the bulk of the normal, nodes stay within two thirds of a deviation of each other.
    let spacing = if apart < 12.0 { 0.66 / (5.0 + apart) } else { 0.01 };
    let nodes = ((last - first) / spacing).clamp(1.0, 400.0).ceil();
    let step = (last - first) / nodes;
    (0..=nodes as usize).map(move |k| {
        let growth = (first + step * k as f64).exp();
        let [sinh, cosh] = [-1.0, 1.0].map(|sign| 0.5 * (growth + sign / growth));
        let f = centre + finest * sinh;
        (f, normal::log_pdf((f - mean) / std) + (step * finest * cosh / std).ln())
    })
}

/// A distance from `near`, from `most` down to about 1e-4 of it, within which a log-density changes little.
pub(super) fn feature_width(log_density: impl Fn(f64) -> f64, near: f64, most: f64) -> f64 {
    let peak = log_density(near);
    let is_level = |width: &f64| {
        [-width, *width].iter().all(|shift| (log_density(near + shift) - peak).abs() < 0.5)
    };
    (0..8).map(|k| most / 3f64.powi(k)).find(is_level).unwrap_or(1e-4 * most)
}

/// ln Σ exp, without overflow.
pub(super) fn log_sum_exp(terms: &[f64]) -> f64 {
    let largest = terms.iter().copied().fold(f64::MIN, f64::max);
    largest
        + terms.iter().map(|term| (term - largest).exp()).sum::<f64>().max(f64::MIN_POSITIVE).ln()
}
