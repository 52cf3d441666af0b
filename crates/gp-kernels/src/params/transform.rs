use serde::{Deserialize, Serialize};

/// How a parameter maps to the unconstrained number u that the optimiser moves.
///
/// For an interval, give any of these [bounds](super::Param::bounded).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Transform {
    /// value = eᵘ, which makes steps relative and so independent of units.
    #[default]
    Log,
    /// value = ln(1 + eᵘ), as in GPJax and GPyTorch.
    Softplus,
    /// value = u, for a parameter of either sign.
    Identity,
}

impl Transform {
    /// The value at `u`, and its derivative by `u`.
    pub(super) fn value(self, u: f64) -> (f64, f64) {
        match self {
            Self::Log => (u.exp(), u.exp()),
            Self::Softplus => (softplus(u), sigmoid(u)),
            Self::Identity => (u, 1.0),
        }
    }

    /// The inverse of [`Self::value`]. What lies below its range maps to −∞.
    pub(super) fn free(self, value: f64) -> f64 {
        match self {
            Self::Identity => value,
            _ if value <= 0.0 => f64::NEG_INFINITY,
            Self::Log => value.ln(),
            Self::Softplus => value + (-(-value).exp_m1()).ln(),
        }
    }
}

fn softplus(u: f64) -> f64 {
    u.max(0.0) + (-u.abs()).exp().ln_1p()
}

fn sigmoid(u: f64) -> f64 {
    1.0 / (1.0 + (-u).exp())
}

/// A smooth clamp to `(lower, upper)`: the identity far from both ends, either of which may be
/// infinite. It gives bounds to optimisers that have none.
pub(super) struct SoftClamp {
    pub lower: f64,
    pub upper: f64,
}

impl SoftClamp {
    /// The clamped value, and its derivative by `u`.
    pub fn apply(&self, u: f64) -> (f64, f64) {
        let below = self.lower - u;
        let above = u - self.upper;
        let bend = |distance: f64| (-distance.abs()).exp().ln_1p();
        let value = u.max(self.lower).min(self.upper) + bend(below) - bend(above);
        (value, 1.0 - sigmoid(below) - sigmoid(above))
    }

    /// The inverse of [`Self::apply`]. A value on a bound is read as lying just inside it.
    pub fn invert(&self, value: f64) -> f64 {
        let margin = 1e-3 * (self.upper - self.lower).min(1.0);
        let value = value.max(self.lower + margin).min(self.upper - margin);
        value + (-(self.lower - value).exp_m1()).ln() - (-(value - self.upper).exp_m1()).ln()
    }
}
