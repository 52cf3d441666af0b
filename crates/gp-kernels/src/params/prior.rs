use std::fmt;

use serde::{Deserialize, Serialize};

/// A prior density on a parameter's value, in the user's units. Fitting then finds the mode of
/// the posterior. Constants that do not depend on the value are left out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the formulas document the fields")]
#[non_exhaustive]
pub enum Prior {
    /// p(v) ∝ exp(−(v − mean)² / 2 std²)
    Normal { mean: f64, std: f64 },
    /// p(v) ∝ exp(−ln²(v / median) / 2 sigma²) / v
    LogNormal { median: f64, sigma: f64 },
    /// p(v) ∝ v^(shape − 1) exp(−rate · v)
    Gamma { shape: f64, rate: f64 },
}

impl fmt::Display for Prior {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Normal { mean, std } => write!(f, "normal, mean {mean}, std {std}"),
            Self::LogNormal { median, sigma } => {
                write!(f, "log-normal, median {median}, sigma {sigma}")
            }
            Self::Gamma { shape, rate } => write!(f, "Gamma, shape {shape}, rate {rate}"),
        }
    }
}

impl Prior {
    /// The log-density at `value`, and its derivative.
    pub(super) fn log_density(self, value: f64) -> (f64, f64) {
        match self {
            Self::Normal { mean, std } => {
                let z = (value - mean) / std;
                (-0.5 * z * z, -z / std)
            }
            Self::LogNormal { median, sigma } => {
                let z = (value / median).ln() / sigma;
                (-0.5 * z * z - value.ln(), -(z / sigma + 1.0) / value)
            }
            Self::Gamma { shape, rate } => {
                ((shape - 1.0) * value.ln() - rate * value, (shape - 1.0) / value - rate)
            }
        }
    }

    /// Whether the prior is a distribution, and has `value` in its support.
    pub(super) fn admits(self, value: f64) -> bool {
        let positive = |numbers: &[f64]| numbers.iter().all(|v| v.is_finite() && *v > 0.0);
        match self {
            Self::Normal { mean, std } => mean.is_finite() && positive(&[std]),
            Self::LogNormal { median, sigma } => positive(&[median, sigma, value]),
            Self::Gamma { shape, rate } => positive(&[shape, rate, value]),
        }
    }
}
