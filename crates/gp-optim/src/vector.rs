//! Measures of steps and gradients.

pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The most that a step moves any coordinate.
pub(crate) fn longest(step: &[f64]) -> f64 {
    step.iter().fold(0.0, |longest, entry| entry.abs().max(longest))
}
