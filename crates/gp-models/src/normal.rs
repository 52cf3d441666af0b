//! The standard normal distribution.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

pub(crate) fn cdf(z: f64) -> f64 {
    0.5 * libm::erfc(-z * FRAC_1_SQRT_2)
}

pub(crate) fn log_cdf(z: f64) -> f64 {
    if z > -35.0 {
        return cdf(z).ln();
    }
    // The distribution function is about to underflow, and its asymptotic series is exact enough.
    let s = (z * z).recip();
    log_pdf(z) - (-z).ln() + (-s * (1.0 - 3.0 * s * (1.0 - 5.0 * s))).ln_1p()
}

pub(crate) fn log_pdf(z: f64) -> f64 {
    -0.5 * (z * z + TAU.ln())
}

/// The z for which ±z holds this share of the mass, from 0 to below 1.
pub(crate) fn half_width(level: f64) -> f64 {
    // Newton's method on the logarithm of the tail, which is concave and so cannot oscillate.
    let target = (0.5 * (1.0 - level)).ln();
    (0..12)
        .fold((-2.0 * target).sqrt(), |z, _| {
            z + (cdf(-z).ln() - target) * cdf(-z) / log_pdf(z).exp()
        })
        .max(0.0)
}
