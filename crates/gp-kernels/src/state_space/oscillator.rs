//! The damped oscillator's state is its position and its velocity, with time in units of period / 2π. Its
//! stationary covariance is the identity. With k its correlation, g its response to an impulse and ζ its damping,
//! A = [[k, g], [−g, k − 2ζg]].

use std::f64::consts::TAU;

use super::Number;
use super::motion::{Motion, Square, stacks};
use super::process::Slopes;
use crate::formulas::Damping;

/// The position's share of Q comes from a series of this many terms, while the gap is below this many of the
/// fastest time constants. 1 − k² − g² would lose its digits there.
const SERIES_TERMS: usize = 18;
const SERIES_LIMIT: f64 = 0.5;

fn transition(ratio: f64, correlation: f64, response: f64) -> Square {
    [[correlation, response], [-response, correlation - 2.0 * ratio * response]]
}

/// A step's gap, which is cut short where nothing of the state is left.
fn gap(damping: Damping, period: Number, from: f64, to: f64) -> f64 {
    ((to - from) * TAU / period.value).min(damping.farthest())
}

/// The Taylor series of 4ζ ∫ g², in units of `limit`, from the recurrence that g″ + 2ζg′ + g = 0 gives.
fn position_series(ratio: f64, limit: f64) -> [f64; SERIES_TERMS] {
    let mut g = [0.0; SERIES_TERMS];
    g[1] = limit;
    for k in 2..SERIES_TERMS {
        let pull = 2.0 * ratio * (k - 1) as f64 * g[k - 1] + limit * g[k - 2];
        g[k] = -limit * pull / (k * (k - 1)) as f64;
    }
    std::array::from_fn(|k| {
        let squared: f64 = (0..k).map(|j| g[j] * g[k - 1 - j]).sum();
        4.0 * ratio * limit * squared / k.max(1) as f64
    })
}

pub(super) fn motion([period, quality]: [Number; 2], from: &[f64], to: &[f64]) -> Motion {
    let damping = Damping::of_quality(quality.value);
    let ratio = damping.ratio;
    let limit = SERIES_LIMIT / (1.0 + 2.0 * ratio);
    let series = position_series(ratio, limit);
    Motion::from_fn(to.len(), 2, |i| {
        let gap = gap(damping, period, from[i], to[i]);
        let swing = damping.after(gap);
        let k = swing.correlation;
        let g = gap * swing.response_rate;
        let position = match gap / limit {
            near if near < 1.0 => series.iter().rev().fold(0.0, |sum, term| sum * near + term),
            _ => 1.0 - k * k - g * g,
        };
        let shared = 2.0 * ratio * g * g;
        let velocity = position + 4.0 * ratio * g * (k - ratio * g);
        [transition(ratio, k, g), [[position, shared], [shared, velocity]]]
    })
}

pub(super) fn slopes([period, quality]: [Number; 2], from: &[f64], to: &[f64]) -> Slopes {
    let damping = Damping::of_quality(quality.value);
    let ratio = damping.ratio;
    let [by_period, by_quality] = stacks(to.len(), 2, |i| {
        let gap = gap(damping, period, from[i], to[i]);
        let swing = damping.after(gap);
        let g = gap * swing.response_rate;
        let by_gap = transition(ratio, -g, swing.correlation - 2.0 * ratio * g);
        let mut by_ratio = transition(ratio, swing.by_ratio, ratio * swing.by_ratio - gap * g);
        by_ratio[1][1] -= 2.0 * g;
        let scaled =
            |matrix: Square, factor: f64| matrix.map(|row| row.map(|entry| factor * entry));
        [scaled(by_gap, -gap / period.value), scaled(by_ratio, damping.by_quality())]
    });

    vec![(period.index, by_period), (quality.index, by_quality)]
}

pub(super) fn rates([period, quality]: [Number; 2], steps: usize) -> Motion {
    let rate = TAU / period.value;
    let friction = 2.0 * Damping::of_quality(quality.value).ratio * rate;
    let drift = [[0.0, rate], [-rate, -friction]];
    Motion::from_fn(steps, 2, |_| [drift, [[0.0, 0.0], [0.0, 2.0 * friction]]])
}
