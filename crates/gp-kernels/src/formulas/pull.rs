//! From a weight sᵢⱼ on each squared distance of a tile to the gradient by the features.

use faer::linalg::matmul::matmul;
use faer::{Accum, Par};
use pulp::Simd;

use crate::engine::{Lane, Pair, Sink, TILE, Tile, view, view_mut};
use crate::simd::{Pack, Real, vectorised};

/// On fewer features than this, differences are as quick as matrix products.
const LEAST_EXPANDED: usize = 6;

/// The expansion's rounding is ε |a| Σ |s|, however close the points are. With features up to this size, that is far
/// below the error that a factorisation leaves in s.
const LARGEST_EXPANDED: f64 = 100.0;

/// Whether [`pull_expansion`] is quicker on these blocks, and keeps enough digits.
pub(super) fn suits_expansion(pair: Pair<'_>) -> bool {
    vectorised! {
        fn are_small<'a, S>(_simd, features: &'a [Lane]) -> bool {
            let values: &[f64] = bytemuck::cast_slice(features);
            values.iter().fold(true, |all, value| all & (value.abs() <= LARGEST_EXPANDED))
        }
    }
    pair.a.len() >= LEAST_EXPANDED && are_small(pair.arch, pair.a) && are_small(pair.arch, pair.b)
}

vectorised! {
    /// [`pull_differences`] as aᵢ Σⱼ sᵢⱼ − Σⱼ sᵢⱼ bⱼ, which is a matrix product. It does not suit a slope that is
    /// infinite where two points meet.
    pub(super) fn pull_expansion<'a, S>(simd, pair: Pair<'a>, weighted: &'a Tile, sink: Sink<'a>) -> () {
        let Pair { a, b, rows, columns, .. } = pair;
        let [mut row_sums, mut column_sums] = [Lane::ZERO; 2];
        for at in (0..TILE).step_by(Pack::<S, 4>::LEN) {
            let mut sum = Pack::<S, 4>::splat(simd, 0.0);
            for (weights, column_sum) in weighted[..columns].iter().zip(&mut column_sums.0) {
                let weights = Pack::load(simd, &weights.0, at);
                sum = sum + weights;
                *column_sum += weights.sum();
            }
            sum.store(&mut row_sums.0, at);
        }
        let tile = view(weighted, rows, columns);
        let sides = [(sink.a, a, &row_sums, tile, b), (sink.b, b, &column_sums, tile.transpose(), a)];
        for (by_own, own, sums, tile, others) in sides {
            for (by_own, own) in by_own.iter_mut().zip(own) {
                for i in 0..TILE {
                    by_own.0[i] += own.0[i] * sums.0[i];
                }
            }
            let out = view_mut(by_own, tile.nrows(), own.len());
            matmul(out, Accum::Add, tile, view(others, tile.ncols(), own.len()), -1.0, Par::Seq);
        }
    }
}

vectorised! {
    /// Adds Σⱼ sᵢⱼ (aᵢ − bⱼ) to the rows' features, and takes Σᵢ of the same from the columns'.
    pub(super) fn pull_differences<'a, S>(simd, pair: Pair<'a>, weighted: &'a Tile, sink: Sink<'a>) -> () {
        if S::REGISTER_COUNT >= 32 {
            difference_loop::<S, 8>(simd, pair, weighted, sink);
        } else {
            difference_loop::<S, 4>(simd, pair, weighted, sink);
        }
    }
}

#[inline(always)]
fn difference_loop<S: Simd, const N: usize>(
    simd: S,
    pair: Pair<'_>,
    weighted: &Tile,
    sink: Sink<'_>,
) {
    for ((a, b), (by_a, by_b)) in pair.a.iter().zip(pair.b).zip(sink.a.iter_mut().zip(sink.b)) {
        for at in (0..pair.rows).step_by(Pack::<S, N>::LEN) {
            let a = Pack::<S, N>::load(simd, &a.0, at);
            let mut sum = Pack::load(simd, &by_a.0, at);
            for ((weights, &b), by_b) in weighted[..pair.columns].iter().zip(&b.0).zip(&mut by_b.0)
            {
                let weights = Pack::load(simd, &weights.0, at);
                let difference = a - a.constant(b);
                sum = weights.mul_add(difference, sum);
                *by_b -= weights.dot(difference);
            }
            sum.store(&mut by_a.0, at);
        }
    }
}
