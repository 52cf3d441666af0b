//! White noise that has been integrated once or twice, in both directions from an origin.

use crate::engine::{Formula, Lane, Pair, RandomFeatures, Sink, TILE, Tile, multiply_and_sum};
use crate::simd::{Pack, Real, vectorised};

/// A walk of unit variance, as a function of the offset from its origin.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wandering {
    /// How many times the noise is integrated.
    pub order: usize,
    /// At the origin, the level and the slope are as uncertain as they would become over this time.
    pub lead: f64,
}

impl Wandering {
    /// The variances of the level and of the slope at the origin.
    #[inline(always)]
    pub fn at_origin(self) -> [f64; 2] {
        if self.order == 1 { [self.lead, 0.0] } else { [self.lead.powi(3) / 3.0, self.lead] }
    }

    /// The covariance of two offsets, and its derivative by the first. At a kink that is the average of
    /// the two sides'.
    #[inline(always)]
    pub fn at<R: Real>(self, a: R, b: R) -> (R, R) {
        let zero = a.constant(0.0);
        let [level, slope] = self.at_origin();
        let (after, by_after) = self.on_one_side(a, b);
        let (before, by_before) = self.on_one_side(zero - a, zero - b);
        let rise = a.constant(slope) * b;
        (rise.mul_add(a, a.constant(level)) + after + before, rise + by_after - by_before)
    }

    /// The part that positive offsets share.
    #[inline(always)]
    fn on_one_side<R: Real>(self, a: R, b: R) -> (R, R) {
        let half = a.constant(0.5);
        let near = a.min(b).max(a.constant(0.0));
        if self.order == 1 {
            let slope = half + (b - a).above(0.0, half) - (a - b).above(0.0, half);
            return (near, near.above(0.0, slope));
        }
        let value = near * near * (half * a.max(b) - a.constant(1.0 / 6.0) * near);
        (value, near * (b - half * near))
    }
}

/// variance · the walk's covariance + tilt · a b. Its one feature is the offset, and its one number the variance.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Walk {
    pub shape: Wandering,
    pub variance: f64,
    pub tilt: f64,
}

impl Walk {
    /// As [`Wandering::at`].
    #[inline(always)]
    fn at<R: Real>(self, a: R, b: R) -> (R, R) {
        let (value, slope) = self.shape.at(a, b);
        let tilt = a.constant(self.tilt) * b;
        let variance = a.constant(self.variance);
        (variance.mul_add(value, tilt * a), variance.mul_add(slope, tilt))
    }
}

impl Formula for Walk {
    fn kind(&self) -> (&'static str, u32) {
        ("walk", self.shape.order as u32)
    }

    fn scalars(&self) -> usize {
        1
    }

    fn tiles(&self) -> usize {
        1
    }

    fn evaluate(&self, pair: Pair<'_>, value: &mut Tile, kept: &mut [Tile], slopes: bool) {
        fill(pair.arch, *self, pair, value);
        if slopes {
            fill(pair.arch, Self { variance: 1.0, tilt: 0.0, ..*self }, pair, &mut kept[0]);
        }
    }

    fn pull_back(
        &self,
        pair: Pair<'_>,
        _: &Tile,
        kept: &mut [Tile],
        weights: &Tile,
        sink: Sink<'_>,
    ) {
        sink.scalars[0] += multiply_and_sum(pair.arch, &weights[..pair.columns], &kept[0], None);
        pull_offsets(pair.arch, *self, pair, weights, sink);
    }

    fn random_features(&self) -> Option<RandomFeatures> {
        Some(RandomFeatures::Walk(*self))
    }

    fn has_metric(&self) -> bool {
        true
    }

    fn variance(&self, features: &[Lane], i: usize) -> f64 {
        self.at(features[0].0[i], features[0].0[i]).0
    }
}

vectorised! {
    fn fill<'a, S>(simd, walk: Walk, pair: Pair<'a>, out: &'a mut Tile) -> () {
        for (lane, &b) in out[..pair.columns].iter_mut().zip(&pair.b[0].0) {
            for at in (0..TILE).step_by(Pack::<S, 2>::LEN) {
                let a = Pack::<S, 2>::load(simd, &pair.a[0].0, at);
                walk.at(a, a.constant(b)).0.store(&mut lane.0, at);
            }
        }
    }
}

vectorised! {
    fn pull_offsets<'a, S>(simd, walk: Walk, pair: Pair<'a>, weights: &'a Tile, sink: Sink<'a>) -> () {
        for at in (0..pair.rows).step_by(Pack::<S, 2>::LEN) {
            let a = Pack::<S, 2>::load(simd, &pair.a[0].0, at);
            let mut by_a = Pack::load(simd, &sink.a[0].0, at);
            for ((weights, &b), by_b) in weights[..pair.columns].iter().zip(&pair.b[0].0).zip(&mut sink.b[0].0) {
                let weights = Pack::load(simd, &weights.0, at);
                by_a = weights.mul_add(walk.at(a, a.constant(b)).1, by_a);
                *by_b += weights.dot(walk.at(a.constant(b), a).1);
            }
            by_a.store(&mut sink.a[0].0, at);
        }
    }
}
