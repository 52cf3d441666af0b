use std::fmt;

use serde::{Deserialize, Serialize};

use super::transform::SoftClamp;
use super::{Prior, Transform};

/// One number of a model, in the user's units.
///
/// Wherever a parameter is asked for, a plain `f64` is a starting value.
///
/// ```
/// use gp_kernels::{Matern52, Param, Prior};
///
/// let kernel = Matern52::isotropic()
///     .with_lengthscale(Param::automatic().bounded(0.1, 10.0))
///     .with_variance(Param::new(2.0).with_prior(Prior::Gamma { shape: 2.0, rate: 1.0 }));
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Param {
    value: f64,
    source: Source,
    fixed: bool,
    transform: Transform,
    /// The optimiser's zero and its unit, after the transform.
    anchor: f64,
    step: f64,
    lower: Option<f64>,
    upper: Option<f64>,
    /// Bounds from the data, which serve where the user gave none.
    limits: [Option<f64>; 2],
    prior: Option<Prior>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Source {
    Automatic,
    Given,
    Fitted,
    /// Automatic, but the data said nothing about it.
    Undetermined,
    /// Automatic, and since started from the data. `Fitted` is a given value that training has moved.
    Learned,
}

impl Param {
    /// A positive parameter that starts at `value`.
    pub fn new(value: f64) -> Self {
        Self { value, source: Source::Given, ..Self::automatic() }
    }

    /// A parameter that stays at `value`.
    pub fn fixed(value: f64) -> Self {
        Self::new(value).fix()
    }

    /// A positive parameter that starts from the data. Until it has seen any, its value is 1.
    pub fn automatic() -> Self {
        Self {
            value: 1.0,
            source: Source::Automatic,
            fixed: false,
            transform: Transform::Log,
            anchor: 0.0,
            step: 1.0,
            limits: [None; 2],
            lower: None,
            upper: None,
            prior: None,
        }
    }

    /// Keeps the parameter at its starting value.
    #[must_use]
    pub fn fix(self) -> Self {
        Self { fixed: true, ..self }
    }

    /// Keeps the parameter between two bounds, either of which may be infinite.
    #[must_use]
    pub fn bounded(mut self, lower: f64, upper: f64) -> Self {
        self.lower = (lower != f64::NEG_INFINITY).then_some(lower);
        self.upper = (upper != f64::INFINITY).then_some(upper);
        if self.is_automatic() {
            self.value = self.within_bounds(self.value);
        }
        self
    }

    /// Adds the prior's log-density to the objective.
    #[must_use]
    pub fn with_prior(self, prior: Prior) -> Self {
        Self { prior: Some(prior), ..self }
    }

    /// Changes how the optimiser sees the parameter.
    #[must_use]
    pub fn with_transform(mut self, transform: Transform) -> Self {
        self.transform = transform;
        if self.is_automatic() {
            self.value =
                self.within_bounds(if transform == Transform::Identity { 0.0 } else { 1.0 });
        }
        self
    }

    /// The current value.
    pub fn value(&self) -> f64 {
        self.value
    }

    /// Whether training leaves it alone.
    pub fn is_fixed(&self) -> bool {
        self.fixed
            || self.source == Source::Undetermined
            || (self.lower.is_some() && self.lower == self.upper)
    }

    /// Whether it is still waiting for a start from the data.
    pub fn is_automatic(&self) -> bool {
        matches!(self.source, Source::Automatic | Source::Undetermined)
    }

    /// Whether the data alone decides it: it is automatic or began so, and is neither fixed nor
    /// given a prior. The default fit gives such a parameter a prior of its own.
    pub fn is_left_to_data(&self) -> bool {
        matches!(self.source, Source::Automatic | Source::Learned)
            && !self.is_fixed()
            && self.prior.is_none()
    }

    /// Whether it is trained as a number of either sign.
    pub fn is_signed(&self) -> bool {
        self.transform == Transform::Identity
    }

    /// Whether training has pressed it against a bound.
    pub fn is_at_a_bound(&self) -> bool {
        self.touched_bound().is_some()
    }

    fn touched_bound(&self) -> Option<&'static str> {
        /// In steps of the optimiser.
        const TOUCHING: f64 = 0.05;
        let (step, clamp) = self.frame();
        let position = (self.transform.free(self.value) - self.anchor) / step;
        let gaps = [("lower", position - clamp.lower), ("upper", clamp.upper - position)];
        gaps.into_iter().find(|(_, gap)| *gap < TOUCHING).map(|(side, _)| side)
    }

    /// Makes a parameter that began as automatic wait for a start again.
    pub(super) fn forget(&mut self) {
        if self.source == Source::Learned && !self.fixed {
            self.source = Source::Automatic;
            self.limits = [None; 2];
            self.value = self.within_bounds(if self.is_signed() { 0.0 } else { 1.0 });
        }
    }

    /// Offers a start from the data, with limits that keep a degenerate fit finite. Only an
    /// automatic parameter takes the value, a fitted one takes the limits, and the user's own
    /// bounds come before both.
    pub fn suggest(&mut self, value: f64, lower: f64, upper: f64) {
        if self.source == Source::Given {
            return;
        }
        self.limits = [None; 2];
        if self.is_automatic() {
            self.value = self.within_bounds(value);
            self.source = Source::Learned;
            self.set_step(self.step);
        }
        let limit = |limit: f64, holds: bool| (limit.is_finite() && holds).then_some(limit);
        self.limits = [limit(lower, lower <= self.value), limit(upper, upper >= self.value)];
    }

    /// Whether the user gave its value, so that no [suggestion](Self::suggest) has any effect.
    pub(crate) fn is_given(&self) -> bool {
        self.source == Source::Given
    }

    /// Holds an automatic parameter at `value` for now, because the data says nothing about it.
    pub(crate) fn leave_undetermined(&mut self, value: f64) {
        if self.is_automatic() {
            self.value = self.within_bounds(value);
            self.source = Source::Undetermined;
        }
    }

    /// Sets how far the transformed value moves when the optimiser takes a step of 1. The
    /// optimiser's zero, toward which weight decay pulls, becomes the current value.
    pub fn set_step(&mut self, step: f64) {
        let anchor = self.transform.free(self.value);
        self.anchor = if anchor.is_finite() { anchor } else { 0.0 };
        self.step = step;
    }

    /// Puts the optimiser's zero at this transformed value.
    #[doc(hidden)]
    pub fn set_anchor(&mut self, anchor: f64) {
        self.anchor = anchor;
    }

    /// The transformed value at the optimiser's zero, and how far a step of 1 moves it.
    #[doc(hidden)]
    pub fn anchor_and_step(&self) -> (f64, f64) {
        (self.anchor, self.step)
    }

    /// Lowers the upper bound to `limit`, past which the parameter has no meaning.
    pub(crate) fn at_most(self, limit: f64) -> Self {
        let (lower, upper) = self.bounds();
        self.bounded(lower, if upper > limit { limit } else { upper })
    }

    /// Raises the lower bound to `limit`.
    pub(crate) fn at_least(self, limit: f64) -> Self {
        let (lower, upper) = self.bounds();
        self.bounded(if lower < limit { limit } else { lower }, upper)
    }

    /// Takes the place of `old`. A parameter of either sign stays one.
    pub(super) fn replace(self, old: &mut Self) {
        *old = if old.is_signed() { self.with_transform(Transform::Identity) } else { self };
    }

    /// The value as a kernel's text has it, if it is still the one that the user gave.
    pub(crate) fn as_given(&self) -> Option<String> {
        let plain = self.value == 0.0 || (1e-5..1e9).contains(&self.value.abs());
        let value = if plain { self.value.to_string() } else { format!("{:e}", self.value) };
        (self.source == Source::Given)
            .then(|| if self.fixed { format!("fixed({value})") } else { value })
    }

    /// The nearest value that is comfortably inside the bounds, where gradients do not vanish.
    fn within_bounds(&self, value: f64) -> f64 {
        let (lower, upper) = self.bounds();
        let margin =
            |bound: f64| 0.1 * (upper - lower).min(if bound == 0.0 { 1.0 } else { bound.abs() });
        if value <= lower {
            lower + margin(lower)
        } else if value >= upper {
            upper - margin(upper)
        } else {
            value
        }
    }

    fn bounds(&self) -> (f64, f64) {
        (
            self.lower.or(self.limits[0]).unwrap_or(f64::NEG_INFINITY),
            self.upper.or(self.limits[1]).unwrap_or(f64::INFINITY),
        )
    }

    /// The optimiser's unit and the bounds in that unit. A narrow interval is stretched, so that
    /// the clamp's two bends stay apart.
    fn frame(&self) -> (f64, SoftClamp) {
        let (lower, upper) = self.bounds();
        let lower = self.transform.free(lower) - self.anchor;
        let upper = self.transform.free(upper) - self.anchor;
        let step = self.step.min((upper - lower) / 4.0);
        (step, SoftClamp { lower: lower / step, upper: upper / step })
    }

    pub(super) fn free(&self) -> f64 {
        self.free_at(self.value)
    }

    /// The free coordinate at which it has this value, or is as near as its bounds allow.
    pub fn free_at(&self, value: f64) -> f64 {
        let (step, clamp) = self.frame();
        clamp.invert((self.transform.free(value) - self.anchor) / step)
    }

    /// The value at a free coordinate, and its derivative by that coordinate.
    pub(super) fn at_free(&self, free: f64) -> (f64, f64) {
        let (step, clamp) = self.frame();
        let (clamped, clamp_slope) = clamp.apply(free);
        let (value, slope) = self.transform.value(self.anchor + clamped * step);
        let (lower, upper) = self.bounds();
        (
            if value.is_nan() { value } else { value.max(lower).min(upper) },
            slope * step * clamp_slope,
        )
    }

    pub(super) fn set_free(&mut self, free: f64) {
        self.value = self.at_free(free).0;
        if self.source != Source::Learned {
            self.source = Source::Fitted;
        }
    }

    /// The log-density of its own prior, with the derivative. Both are zero if it has none.
    pub fn log_prior(&self) -> (f64, f64) {
        self.prior
            .filter(|_| !self.is_fixed())
            .map_or((0.0, 0.0), |prior| prior.log_density(self.value))
    }

    /// What is wrong with the parameter, if anything, as the end of a sentence.
    pub(super) fn problem(&self) -> Option<&'static str> {
        let (lower, upper) = self.bounds();

        let checks = [
            (self.value.is_finite(), "must be finite"),
            (
                self.is_signed() || self.value > 0.0 || (self.value == 0.0 && self.is_fixed()),
                "must be positive",
            ),
            (lower <= upper, "has bounds that are not in order"),
            (lower <= self.value && self.value <= upper, "is outside its bounds"),
            (self.prior.is_none_or(|prior| prior.admits(self.value)), "has an invalid prior"),
            (self.step > 0.0 && (self.step + self.anchor).is_finite(), "has an invalid step"),
        ];
        checks.into_iter().find(|(holds, _)| !holds).map(|(_, problem)| problem)
    }
}

impl Default for Param {
    fn default() -> Self {
        Self::automatic()
    }
}

impl From<f64> for Param {
    fn from(value: f64) -> Self {
        Self::new(value)
    }
}

impl fmt::Display for Param {
    /// The value to four significant digits, then whatever holds it in place.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.source == Source::Undetermined {
            return f.write_str("unused (its input is constant)");
        }
        let magnitude = if self.value == 0.0 { 0.0 } else { self.value.abs().log10().floor() };
        if (-3.0..6.0).contains(&magnitude) {
            write!(f, "{:.*}", (3.0 - magnitude).max(0.0) as usize, self.value)?;
        } else {
            write!(f, "{:.3e}", self.value)?;
        }
        if self.is_fixed() {
            return f.write_str(" (fixed)");
        }
        if let Some(side) = self.touched_bound() {
            write!(f, " (at its {side} bound)")?;
        }
        self.prior.map_or(Ok(()), |prior| write!(f, " (prior: {prior})"))
    }
}
