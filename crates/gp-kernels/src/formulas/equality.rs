//! The tile loops of the kernels that ask only whether features are equal.

use crate::engine::{Formula, Lane, Pair, RandomFeatures, Sink, TILE, Tile, multiply_and_sum};
use crate::simd::vectorised;

/// The variance if a = b, and otherwise zero. Its one number is the variance.
#[derive(Debug)]
pub(crate) struct Equality {
    pub variance: f64,
    /// Whether the features tell rows apart, where otherwise they are labels.
    pub is_of_rows: bool,
}

impl Formula for Equality {
    fn kind(&self) -> (&'static str, u32) {
        ("equality", self.is_of_rows.into())
    }

    fn scalars(&self) -> usize {
        1
    }

    fn tiles(&self) -> usize {
        1
    }

    fn evaluate(&self, pair: Pair<'_>, value: &mut Tile, kept: &mut [Tile], slopes: bool) {
        where_equal(pair.arch, pair, self.variance, value);
        if slopes {
            where_equal(pair.arch, pair, 1.0, &mut kept[0]);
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
    }

    fn random_features(&self) -> Option<RandomFeatures> {
        Some(if self.is_of_rows {
            RandomFeatures::White
        } else {
            RandomFeatures::Labels { variance: self.variance }
        })
    }

    fn has_metric(&self) -> bool {
        false
    }

    fn variance(&self, _: &[Lane], _: usize) -> f64 {
        self.variance
    }
}

vectorised! {
    /// Writes `value` where all the features agree, and zero elsewhere.
    fn where_equal<'a, S>(_simd, pair: Pair<'a>, value: f64, out: &'a mut Tile) -> () {
        for (j, lane) in out[..pair.columns].iter_mut().enumerate() {
            lane.0 = [value; TILE];
            for (a, b) in pair.a.iter().zip(pair.b) {
                let b = b.0[j];
                for (entry, &a) in lane.0.iter_mut().zip(&a.0) {
                    *entry = if a == b { *entry } else { 0.0 };
                }
            }
        }
    }
}
