//! Maps of the targets to a scale on which they are closer to normal.

use faer::ColRef;
use gp_kernels::{KernelError, Param, Transform, mean_and_spread, parameters};
use serde::{Deserialize, Serialize};

use crate::likelihood::HERMITE;

/// A negative power has no inverse for large values, and one past 3 suits no data.
const POWERS: [f64; 2] = [0.0, 3.0];

/// An automatic power starts at whichever of these makes the targets themselves most nearly normal.
const STARTING_POWERS: [f64; 6] = [0.03, 0.25, 0.5, 0.75, 1.0, 1.5];

/// Targets that are not all positive are shifted until the least is this share of their mean distance from it.
const CLEARANCE: f64 = 0.1;

/// A map z = g(y) of the targets, for [`Gp::with_transform`](crate::Gp::with_transform). The mean, the kernel and
/// the noise then describe z, while predictions and densities come back in the units of y.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TargetTransform {
    /// One for each target, or none for the logarithm.
    power: Vec<Param>,
    /// Likewise, once the data is seen.
    frames: Vec<Frame>,
}
parameters!(TargetTransform as "transform" { power });

/// Where a power acts: on t = (y − `shift`) / `unit`, down to t = `floor`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Frame {
    shift: f64,
    unit: f64,
    floor: f64,
}

impl TargetTransform {
    /// z = ln y, for positive targets whose changes and noise grow with their size.
    pub fn log() -> Self {
        Self { power: Vec::new(), frames: Vec::new() }
    }

    /// The transform of Box and Cox (1964), z = u + u (tᵖ − 1) / p with t = y / u, where u is the targets' geometric
    /// mean. Each target learns its power p, from 0 for a logarithm, through 1 for no change, up to 3.
    ///
    /// Targets that are not all positive are shifted first. Below half the least of them, the map goes on as a
    /// straight line, so that every new target has a density.
    pub fn power() -> Self {
        Self::power_at(Param::automatic())
    }

    /// The same, with the power given.
    pub fn power_at(power: impl Into<Param>) -> Self {
        let power = power.into().with_transform(Transform::Identity).bounded(POWERS[0], POWERS[1]);
        Self { power: vec![power], frames: Vec::new() }
    }

    pub(crate) fn is_log(&self) -> bool {
        self.power.is_empty()
    }

    /// Its name in a summary.
    pub(crate) fn name(&self) -> &'static str {
        if self.is_log() { "log" } else { "power" }
    }

    /// `Ok` if `y` is a possible target, and otherwise what a target must be.
    pub(crate) fn check(&self, y: f64) -> Result<(), &'static str> {
        if self.is_log() { Warp::Log.check(y) } else { Ok(()) }
    }

    pub(crate) fn check_shape(&self, targets: usize) -> Result<(), KernelError> {
        let needed = if self.is_log() { 0 } else { targets };
        KernelError::check_size("powers of the transform", needed, self.power.len())?;
        KernelError::check_size("frames of the transform", needed, self.frames.len())
    }

    /// Keeps the powers as they are, so that the models of an average share their units.
    pub(crate) fn hold(&mut self) {
        self.power.iter_mut().for_each(|power| *power = power.clone().fix());
    }

    pub(super) fn forget_frames(&mut self) {
        self.frames.clear();
    }

    /// Starts from the values of target number `target`, of so many. They come in order.
    pub(super) fn start(&mut self, target: usize, targets: usize, y: ColRef<'_, f64>) {
        if let [only] = &self.power[..] {
            self.power = vec![only.clone(); targets];
        }
        let Some(power) = self.power.get_mut(target) else { return };
        if self.frames.len() > target && !power.is_automatic() {
            return;
        }
        let frame = Frame::new(y);
        self.frames.resize(self.frames.len().max(target + 1), frame);
        self.frames[target] = frame;
        // The unit makes the slopes' product 1, so the likeliest power is the one with the least spread.
        let spread = |power: f64| {
            let warp = Warp::Power { power, frame };
            mean_and_spread(y.map(|y| warp.forward(*y)).as_ref()).1
        };
        let spreads = STARTING_POWERS.into_iter().map(|power| (spread(power), power));
        let (_, best) = spreads.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are some");
        power.suggest(best, POWERS[0], POWERS[1]);
    }

    pub(crate) fn warp(&self, target: usize) -> Warp {
        match self.power.get(target) {
            Some(power) => Warp::Power { power: power.value(), frame: self.frames[target] },
            None => Warp::Log,
        }
    }

    /// What a saved model's checksum covers besides the powers.
    pub(crate) fn numbers(&self) -> impl Iterator<Item = f64> {
        self.frames.iter().flat_map(|frame| [frame.shift, frame.unit, frame.floor])
    }
}

impl Frame {
    fn new(y: ColRef<'_, f64>) -> Self {
        let least = y.iter().copied().fold(f64::INFINITY, f64::min);
        let distance = mean_and_spread(y).0 - least;
        let clearance = if distance > 0.0 { CLEARANCE * distance } else { 1.0 + least.abs() };
        let shift = if least > 0.0 { 0.0 } else { least - clearance };
        let unit = mean_and_spread(y.map(|y| (y - shift).ln()).as_ref()).0.exp();
        Self { shift, unit, floor: 0.5 * (least - shift) / unit }
    }

    /// ln t, where t is held at the floor, and how far below the floor it was.
    fn place(self, y: f64) -> (f64, f64) {
        let t = (y - self.shift) / self.unit;
        (t.max(self.floor).ln(), (self.floor - t).max(0.0))
    }

    /// The logarithm of the straight part's slope. A flatter line than y itself would throw a lower tail far out.
    fn log_slope_below(self, power: f64) -> f64 {
        (power.min(1.0) - 1.0) * self.floor.ln()
    }
}

/// (tᵖ − 1) / p, from ln t.
fn box_cox(power: f64, log: f64) -> f64 {
    if power == 0.0 { log } else { (power * log).exp_m1() / power }
}

/// One target's transform.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Warp {
    Log,
    Power { power: f64, frame: Frame },
}

impl Warp {
    pub fn check(self, y: f64) -> Result<(), &'static str> {
        let expected = "positive under the log transform; the power transform takes any number";
        if y > 0.0 || self != Self::Log { Ok(()) } else { Err(expected) }
    }

    pub fn forward(self, y: f64) -> f64 {
        let Self::Power { power, frame } = self else { return y.max(0.0).ln() };
        let (log, below) = frame.place(y);
        let drop = if below > 0.0 { below * frame.log_slope_below(power).exp() } else { 0.0 };
        frame.shift + frame.unit * (1.0 + box_cox(power, log) - drop)
    }

    pub fn inverse(self, z: f64) -> f64 {
        let Self::Power { power, frame } = self else { return z.exp() };
        let height = (z - frame.shift) / frame.unit - 1.0;
        let drop = box_cox(power, frame.floor.ln()) - height;
        let t = match power {
            _ if drop > 0.0 => frame.floor - drop * (-frame.log_slope_below(power)).exp(),
            0.0 => height.exp(),
            _ => ((power * height).max(-1.0).ln_1p() / power).exp(),
        };
        frame.shift + frame.unit * t
    }

    /// ln dz/dy
    pub fn log_slope(self, y: f64) -> f64 {
        let Self::Power { power, frame } = self else { return -y.ln() };
        let (log, below) = frame.place(y);
        if below > 0.0 { frame.log_slope_below(power) } else { (power - 1.0) * log }
    }

    /// The derivatives by the power of z and of [`Self::log_slope`].
    pub fn by_power(self, y: f64) -> (f64, f64) {
        /// Below this, the closed form loses more digits than three terms of its series do.
        const SMALL: f64 = 1e-3;
        let Self::Power { power, frame } = self else { return (0.0, 0.0) };
        let (log, below) = frame.place(y);
        let exponent = power * log;
        let of_curve = if exponent.abs() < SMALL {
            log * log * (0.5 + exponent / 3.0 + exponent * exponent / 8.0)
        } else {
            (log * exponent.exp() - box_cox(power, log)) / power
        };
        let of_slope = if below > 0.0 && power >= 1.0 { 0.0 } else { log };
        let of_drop = if below > 0.0 { below * self.log_slope(y).exp() * of_slope } else { 0.0 };
        (frame.unit * (of_curve - of_drop), of_slope)
    }

    /// The mean and the variance of y, for a normal z.
    pub fn moments(self, mean: f64, variance: f64) -> (f64, f64) {
        if self == Self::Log {
            let expected = (mean + 0.5 * variance).exp();
            return (expected, expected * expected * variance.exp_m1());
        }
        let at =
            |&(node, weight): &(f64, f64)| (weight, self.inverse(mean + node * variance.sqrt()));
        let nodes: Vec<(f64, f64)> = HERMITE.iter().map(at).collect();
        let expected: f64 = nodes.iter().map(|(weight, y)| weight * y).sum();
        (expected, nodes.iter().map(|(weight, y)| weight * (y - expected).powi(2)).sum())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_power_inverts_and_has_the_slopes_of_finite_differences() {
        let frame = Frame::new(ColRef::from_slice(&[-2.0, 0.0, 1.0, 7.0, 30.0]));
        for power in [0.0, 1e-5, 0.4, 1.3, 2.9] {
            let warp = |power| Warp::Power { power, frame };
            for y in [-9.0, -2.1, 0.3, 50.0] {
                assert!((warp(power).inverse(warp(power).forward(y)) - y).abs() < 1e-9);
                let slope = |f: &dyn Fn(f64) -> f64| (f(1e-6) - f(-1e-6)) / 2e-6;
                let (of_value, of_log_slope) = warp(power).by_power(y);
                for (analytic, numeric) in [
                    (warp(power).log_slope(y).exp(), slope(&|h| warp(power).forward(y + h))),
                    (of_value, slope(&|h| warp(power + h).forward(y))),
                    (of_log_slope, slope(&|h| warp(power + h).log_slope(y))),
                ] {
                    assert!(
                        (analytic - numeric).abs() < 1e-6 * (1.0 + numeric.abs()),
                        "{power} {y}"
                    );
                }
            }
        }
    }
}
