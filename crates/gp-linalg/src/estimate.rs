use serde::{Deserialize, Deserializer, Serialize};

/// A Monte Carlo estimate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// The mean of the samples.
    pub value: f64,
    /// The standard deviation of that mean, from the samples' scatter.
    #[serde(deserialize_with = "number_or_infinity")]
    pub standard_error: f64,
}

impl Estimate {
    /// [`Self::from_samples`], unless they have overflowed.
    pub(crate) fn checked(samples: &[f64]) -> Result<Self, crate::LinalgError> {
        let estimate = Self::from_samples(samples);
        crate::error::finite("the estimate", estimate.value).map(|_| estimate)
    }

    /// The estimate from independent samples. Fewer than two have an infinite standard error.
    pub(crate) fn from_samples(samples: &[f64]) -> Self {
        let n = samples.len() as f64;
        let value = samples.iter().map(|sample| sample / n).sum::<f64>();
        let scatter = samples.iter().map(|sample| (sample - value).powi(2)).sum::<f64>();
        Self {
            value,
            standard_error: if n > 1.0 {
                (scatter / (n * (n - 1.0))).sqrt()
            } else {
                f64::INFINITY
            },
        }
    }
}

/// Reads a number that may be infinite, which JSON writes as `null`.
fn number_or_infinity<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a number")]
    enum Written {
        Number(f64),
        Null,
    }
    if !deserializer.is_human_readable() {
        return f64::deserialize(deserializer);
    }
    Ok(match Written::deserialize(deserializer)? {
        Written::Number(number) => number,
        Written::Null => f64::INFINITY,
    })
}
