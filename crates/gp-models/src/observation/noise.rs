use gp_kernels::{Param, parameters};
use serde::{Deserialize, Serialize};

/// Independent Gaussian noise on the targets. Every figure is a standard deviation, in the
/// target's units.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Noise {
    pub(crate) std: Param,
    pub(crate) known: Option<Vec<f64>>,
}
parameters!(Noise { std: Noise });

impl Noise {
    /// The same for every row, started from the data and learned. This is the default.
    pub fn learned() -> Self {
        Param::automatic().into()
    }

    /// The same for every row, and not learned. It may be zero.
    pub fn fixed(std: f64) -> Self {
        Param::fixed(std).into()
    }

    /// Known for each training row. A new point is taken to have their median.
    pub fn per_row(stds: impl Into<Vec<f64>>) -> Self {
        Self { known: Some(stds.into()), ..Self::fixed(0.0) }
    }

    /// The standard deviation at a new point.
    pub fn std(&self) -> f64 {
        self.std.value().hypot(self.median_known().unwrap_or(0.0))
    }

    fn median_known(&self) -> Option<f64> {
        let mut known = self.known.clone().filter(|known| !known.is_empty())?;
        let middle = known.len() / 2;
        Some(*known.select_nth_unstable_by(middle, f64::total_cmp).1)
    }

    /// Keeps only what a new point needs of a noise that is known by row.
    pub(crate) fn forget_rows(&mut self) {
        self.known = self.median_known().map(|median| vec![median]);
    }

    /// Whether every row has some.
    pub(crate) fn is_positive(&self) -> bool {
        self.std.value() > 0.0
            || self.known.as_ref().is_some_and(|stds| stds.iter().all(|std| std * std > 0.0))
    }
}

impl From<Param> for Noise {
    fn from(std: Param) -> Self {
        Self { std, known: None }
    }
}

impl From<f64> for Noise {
    /// Learned, from this start.
    fn from(std: f64) -> Self {
        Param::new(std).into()
    }
}
