//! The tile loops of every kernel that depends on the distance between features.
//!
//! Distances come from differences. Expanding |a − b|² would be a little
//! faster, and would lose every digit on near-duplicate rows.

use bytemuck::{cast_slice, cast_slice_mut};
use pulp::Simd;

use super::profile::Profile;
use super::pull::{pull_differences, pull_expansion, suits_expansion};
use crate::engine::{Formula, Lane, Pair, RandomFeatures, Sink, TILE, Tile, multiply_and_sum};
use crate::simd::{Float, Pack, Real, vectorised};

/// variance · f(|a − b|²). Its own numbers are the variance and the profile's shape, if any.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Distance {
    pub profile: Profile,
    pub variance: f64,
}

impl Formula for Distance {
    fn kind(&self) -> (&'static str, u32) {
        (self.profile.name(), 0)
    }

    fn scalars(&self) -> usize {
        1 + usize::from(self.profile.has_shape())
    }

    fn tiles(&self) -> usize {
        2 + self.scalars()
    }

    fn evaluate(&self, pair: Pair<'_>, value: &mut Tile, kept: &mut [Tile], slopes: bool) {
        squared_distances(pair.arch, pair, value);
        apply_profile(
            pair.arch,
            *self,
            &mut value[..pair.columns],
            slopes.then_some(&mut kept[1..]),
        );
    }

    fn pull_back(
        &self,
        pair: Pair<'_>,
        _: &Tile,
        kept: &mut [Tile],
        weights: &Tile,
        sink: Sink<'_>,
    ) {
        let [weighted, slope, by_scalars @ ..] = kept else {
            unreachable!("`tiles` asks for these")
        };
        let weights = &weights[..pair.columns];
        for (sum, by_scalar) in sink.scalars.iter_mut().zip(by_scalars) {
            *sum += multiply_and_sum(pair.arch, weights, by_scalar, None);
        }
        multiply_and_sum(pair.arch, weights, slope, Some(weighted));
        if self.profile.has_bounded_slope() && suits_expansion(pair) {
            pull_expansion(pair.arch, pair, weighted, sink);
        } else {
            pull_differences(pair.arch, pair, weighted, sink);
        }
    }

    fn random_features(&self) -> Option<RandomFeatures> {
        Some(RandomFeatures::Radial(*self))
    }

    fn has_metric(&self) -> bool {
        true
    }

    fn variance(&self, _: &[Lane], _: usize) -> f64 {
        self.variance
    }
}

vectorised! {
    pub(super) fn squared_distances<'a, S>(simd, pair: Pair<'a>, out: &'a mut Tile) -> () {
        distance_loop::<S, f64>(simd, cast_slice(pair.a), cast_slice(pair.b), pair.columns, cast_slice_mut(out));
    }
}

#[inline(always)]
fn distance_loop<S: Simd, F: Float>(
    simd: S,
    rows: &[[F; TILE]],
    columns: &[[F; TILE]],
    count: usize,
    out: &mut [[F; TILE]],
) {
    // Two columns at a time: eight independent sums hide the latency of a multiply-add.
    for (j, [first, second]) in out.as_chunks_mut().0[..count.div_ceil(2)].iter_mut().enumerate() {
        for at in (0..TILE).step_by(Pack::<S, 4, F>::LEN) {
            let mut sums = [Pack::<S, 4, F>::splat(simd, F::zeroed()); 2];
            for (a, b) in rows.iter().zip(columns) {
                let a = Pack::load(simd, a, at);
                for (k, sum) in sums.iter_mut().enumerate() {
                    let difference = a - Pack::splat(simd, b[(2 * j + k) % TILE]);
                    *sum = difference.mul_add(difference, *sum);
                }
            }
            sums[0].store(first, at);
            sums[1].store(second, at);
        }
    }
}

vectorised! {
    /// The covariances in float32, for a profile that has no shape.
    pub(crate) fn single_covariances<'a, S>(
        simd,
        formula: Distance,
        rows: &'a [[f32; TILE]],
        columns: &'a [[f32; TILE]],
        out: &'a mut [[f32; TILE]],
    ) -> () {
        distance_loop(simd, rows, columns, TILE, out);
        let values = out.as_flattened_mut();
        match formula.profile {
            Profile::Rbf => value_loop(simd, Profile::Rbf, formula.variance, values),
            Profile::Matern12 => value_loop(simd, Profile::Matern12, formula.variance, values),
            Profile::Matern32 => value_loop(simd, Profile::Matern32, formula.variance, values),
            Profile::Matern52 => value_loop(simd, Profile::Matern52, formula.variance, values),
            _ => unreachable!("its profile has no shape"),
        }
    }
}

vectorised! {
    /// Turns squared distances into covariances, and keeps correlations and slopes if asked.
    fn apply_profile<'a, S>(simd, formula: Distance, values: &'a mut [Lane], kept: Option<&'a mut [Tile]>) -> () {
        // A loop for each profile, so that none holds a branch.
        let variance = formula.variance;
        match formula.profile {
            Profile::Rbf => profile_loop(simd, Profile::Rbf, variance, values, kept),
            Profile::Matern12 => profile_loop(simd, Profile::Matern12, variance, values, kept),
            Profile::Matern32 => profile_loop(simd, Profile::Matern32, variance, values, kept),
            Profile::Matern52 => profile_loop(simd, Profile::Matern52, variance, values, kept),
            Profile::Matern(_) => unreachable!("`AnyMatern` evaluates it from a table"),
            Profile::RationalQuadratic(alpha) => {
                profile_loop(simd, Profile::RationalQuadratic(alpha), variance, values, kept);
            }
            Profile::PoweredExponential(power) => {
                profile_loop(simd, Profile::PoweredExponential(power), variance, values, kept);
            }
            Profile::Oscillator(quality) => {
                profile_loop(simd, Profile::Oscillator(quality), variance, values, kept);
            }
        }
    }
}

#[inline(always)]
fn profile_loop<S: Simd>(
    simd: S,
    profile: Profile,
    variance: f64,
    values: &mut [Lane],
    kept: Option<&mut [Tile]>,
) {
    let values: &mut [f64] = cast_slice_mut(values);
    let Some([slopes, correlations, by_shape @ ..]) = kept else {
        return value_loop(simd, profile, variance, values);
    };
    let scale = Pack::<S, 4>::splat(simd, variance);
    let farthest = scale.constant(f64::FARTHEST);
    let correlations = cast_slice_mut(correlations);
    let slopes = cast_slice_mut(slopes);
    for (index, chunk) in values.chunks_exact_mut(Pack::<S, 4>::LEN).enumerate() {
        let correlation = profile.at(Pack::load(simd, chunk, 0).min(farthest));
        let at = index * chunk.len();
        (scale * correlation.value).store(chunk, 0);
        correlation.value.store(correlations, at);
        if profile.has_shape() {
            (scale * correlation.by_shape).store(cast_slice_mut(&mut by_shape[0]), at);
        }
        (scale.constant(2.0 * variance) * correlation.slope).store(slopes, at);
    }
}

#[inline(always)]
fn value_loop<S: Simd, F: Float>(simd: S, profile: Profile, variance: f64, values: &mut [F]) {
    let scale = Pack::<S, 4, F>::splat(simd, F::rounded(variance));
    let farthest = scale.constant(F::FARTHEST);
    for chunk in values.chunks_exact_mut(Pack::<S, 4, F>::LEN) {
        (scale * profile.at(Pack::load(simd, chunk, 0).min(farthest)).value).store(chunk, 0);
    }
}
