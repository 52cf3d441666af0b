use std::f64::consts::PI;

use serde::{Deserialize, Serialize};

use crate::error::require;

/// A learning rate for each step, counted from zero. A plain `f64` is a constant one.
///
/// ```
/// use gp_optim::Schedule;
///
/// let schedule = Schedule::WarmupCosine { peak: 0.01, warmup: 75, steps: 700 };
/// assert_eq!([0, 75, 700].map(|step| schedule.rate(step)), [0.0, 0.01, 0.0]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "each variant's text documents its fields")]
#[non_exhaustive]
pub enum Schedule {
    /// The same rate throughout.
    Constant(f64),
    /// A straight line from `start` to `end` at step `steps`, and `end` after it.
    Linear { start: f64, end: f64, steps: usize },
    /// `start` · `factor`^(step / `steps`).
    Exponential { start: f64, factor: f64, steps: usize },
    /// Half a cosine from `start` to zero at step `steps`, and zero after it.
    Cosine { start: f64, steps: usize },
    /// A straight line from zero to `peak` at step `warmup`, then half a cosine to zero at step
    /// `steps`, which counts the warm-up too.
    WarmupCosine { peak: f64, warmup: usize, steps: usize },
}

impl Schedule {
    /// The rate at a step.
    pub fn rate(self, step: usize) -> f64 {
        let share = |steps: usize| if step >= steps { 1.0 } else { step as f64 / steps as f64 };
        match self {
            Self::Constant(rate) => rate,
            Self::Linear { start, end, steps } => start + (end - start) * share(steps),
            Self::Exponential { start, factor, steps } => {
                start * factor.powf(step as f64 / steps as f64)
            }
            Self::Cosine { start, steps } => 0.5 * start * (1.0 + (PI * share(steps)).cos()),
            Self::WarmupCosine { peak, warmup, .. } if step < warmup => peak * share(warmup),
            Self::WarmupCosine { peak, warmup, steps } => {
                Self::Cosine { start: peak, steps: steps.saturating_sub(warmup) }
                    .rate(step - warmup)
            }
        }
    }

    pub(crate) fn check(self) -> Result<(), &'static str> {
        let (rates, fits) = match self {
            Self::Constant(start) | Self::Cosine { start, .. } => ([start, 0.0], true),
            Self::Linear { start, end, .. } => ([start, end], true),
            Self::Exponential { start, factor, steps } => ([start, factor], steps > 0),
            Self::WarmupCosine { peak, warmup, steps } => ([peak, 0.0], warmup <= steps),
        };
        require(
            rates.iter().all(|rate| (0.0..f64::INFINITY).contains(rate)),
            "a rate must be finite and not negative",
        )?;
        require(fits, "a schedule's `steps` must be positive, and include its warm-up")
    }
}

impl From<f64> for Schedule {
    fn from(rate: f64) -> Self {
        Self::Constant(rate)
    }
}
