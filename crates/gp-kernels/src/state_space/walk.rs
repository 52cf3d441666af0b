//! A walk's state is its level and, if it is integrated, its slope. It wanders away from the origin in both
//! directions. Before the origin, a step forward in time is therefore the reverse of one of its own.

use super::motion::{Motion, Square};
use crate::formulas::Wandering;

const ZERO: Square = [[0.0; 2]; 2];
const IDENTITY: Square = [[1.0, 0.0], [0.0, 1.0]];

fn product(a: Square, b: Square) -> Square {
    a.map(|row| [0, 1].map(|j| row[0] * b[0][j] + row[1] * b[1][j]))
}

fn sum(a: Square, factor: f64, b: Square) -> Square {
    [0, 1].map(|i| [0, 1].map(|j| a[i][j] + factor * b[i][j]))
}

fn transposed(a: Square) -> Square {
    [0, 1].map(|j| a.map(|row| row[j]))
}

fn inverse([[a, b], [c, d]]: Square) -> Square {
    sum(ZERO, (a * d - b * c).recip(), [[d, -b], [-c, a]])
}

/// A P Aᵀ + Q
fn moved([transition, disturbance]: [Square; 2], covariance: Square) -> Square {
    sum(product(product(transition, covariance), transposed(transition)), 1.0, disturbance)
}

/// A and Q over a gap that leads away from the origin, either way.
fn outward(shape: Wandering, gap: f64) -> [Square; 2] {
    let length = gap.abs();
    if shape.order == 1 {
        return [IDENTITY, [[length, 0.0], [0.0, 0.0]]];
    }
    let shared = 0.5 * gap * length;
    [[[1.0, gap], [0.0, 1.0]], [[length.powi(3) / 3.0, shared], [shared, length]]]
}

/// The state's covariance this far from the origin. Without a slope, a constant stands in for one.
fn prior(shape: Wandering, offset: f64) -> Square {
    let [level, slope] = shape.at_origin();
    moved(outward(shape, offset), [[level, 0.0], [0.0, if shape.order == 1 { 1.0 } else { slope }]])
}

/// A and Q of the step forward over `gap` that ends at `offset`, which is no later than the origin.
fn inward(shape: Wandering, gap: f64, offset: f64) -> [Square; 2] {
    let back = outward(shape, -gap);
    let near = prior(shape, offset);
    let gain = product(product(near, transposed(back[0])), inverse(moved(back, near)));
    // Joseph's form, which stays positive however short the gap is.
    let left = sum(IDENTITY, -1.0, product(gain, back[0]));
    [gain, moved([left, moved([gain, ZERO], back[1])], near)]
}

pub(super) fn motion(shape: Wandering, origin: f64, from: &[f64], to: &[f64]) -> Motion {
    Motion::from_fn(to.len(), shape.order, |i| {
        if from[i] >= origin {
            return outward(shape, to[i] - from[i]);
        }
        if from[i] == f64::NEG_INFINITY {
            return [ZERO, prior(shape, to[i] - origin)];
        }
        let turn = to[i].min(origin);
        let [transition, disturbance] = inward(shape, turn - from[i], turn - origin);
        let rest = outward(shape, to[i] - turn);
        [product(rest[0], transition), moved(rest, disturbance)]
    })
}

pub(super) fn rates(shape: Wandering, origin: f64, times: &[f64]) -> Motion {
    let mut diffusion = ZERO;
    diffusion[shape.order - 1][shape.order - 1] = 1.0;
    let drift = if shape.order == 1 { ZERO } else { [[0.0, 1.0], [0.0, 0.0]] };
    Motion::from_fn(times.len(), shape.order, |i| {
        if times[i] >= origin {
            return [drift, diffusion];
        }
        let pull = product(diffusion, inverse(prior(shape, times[i] - origin)));
        [sum(drift, -1.0, pull), diffusion]
    })
}
