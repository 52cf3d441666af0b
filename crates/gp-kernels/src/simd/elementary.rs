//! Vector `exp` and `ln`, each within 2 ulp.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use bytemuck::cast;
use pulp::Simd;

use super::Float;
use super::pack::{Pack, Real, each};

/// ln 2 in two parts. The first has 32 bits, so its product with an exponent is exact.
const LN_2_HIGH: f64 = 0.693_147_180_369_123_8;
const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;

/// Adding this rounds to an integer.
pub(crate) const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
/// Adding this to a small integer puts it in the low bits of the float's upper 32-bit word.
/// pulp shifts only 32-bit lanes, and from there one such shift reaches the exponent field.
const UPPER_WORD: f64 = (1u64 << 20) as f64;
pub(super) const TO_EXPONENT: u32 = 20;
const BIAS: f64 = 1023.0;

/// Chebyshev interpolant of (eʳ − 1 − r)/r² on |r| ≤ ln 2 / 2, highest degree first.
const EXP_TAIL: [f64; 10] = [
    2.510_047_250_569_499_6e-8,
    2.762_020_159_103_154_7e-7,
    2.755_726_827_690_569_6e-6,
    2.480_152_105_786_820_4e-5,
    1.984_126_986_317_155_7e-4,
    1.388_888_891_736_708_1e-3,
    8.333_333_333_330_039e-3,
    4.166_666_666_662_382_4e-2,
    0.166_666_666_666_666_69,
    0.500_000_000_000_000_1,
];

/// What `exp` needs to know of a precision.
pub(crate) struct Exponential {
    rounder: f64,
    ln_2: [f64; 2],
    tail: &'static [f64],
    /// Adding this to an exponent gives it its bias, and puts it where [`Float::to_exponent`] looks.
    pub(super) offset: f64,
    /// Below this, the result is zero.
    least: f64,
}

pub(super) const DOUBLE: Exponential = Exponential {
    rounder: ROUNDER,
    ln_2: [LN_2_HIGH, LN_2_LOW],
    tail: &EXP_TAIL,
    offset: UPPER_WORD + BIAS,
    least: -708.0,
};

/// The series' last six terms are enough here. It gives zero early, since products with subnormal results are slow.
pub(super) const SINGLE: Exponential = Exponential {
    rounder: 1.5 * (1 << 23) as f64,
    ln_2: [355.0 / 512.0, LN_2 - 355.0 / 512.0],
    tail: EXP_TAIL.split_at(4).1,
    offset: ((1 << 23) + 127) as f64,
    least: -30.0,
};

/// eˣ = 2ᵏ eʳ, with k the integer nearest to x / ln 2.
#[inline(always)]
pub(super) fn exp<S: Simd, const N: usize, F: Float>(x: Pack<S, N, F>) -> Pack<S, N, F> {
    let Exponential { rounder, ln_2: [high, low], tail, offset, least } = F::EXPONENTIAL;
    let rounded = x.mul_add(x.constant(LOG2_E), x.constant(rounder));
    let k = rounded - x.constant(rounder);
    let r = k.mul_add(x.constant(-low), k.mul_add(x.constant(-high), x));

    let mut series = x.constant(tail[0]);
    for &coefficient in &tail[1..] {
        series = series.mul_add(r, x.constant(coefficient));
    }
    let one = x.constant(1.0);
    let series = series.mul_add(r, one).mul_add(r, one);

    let biased = k + x.constant(offset);
    let power_of_two = each!(x, |simd, i| F::to_exponent(simd, biased.vectors[i]));
    x.above(least, series * power_of_two)
}

/// ln x = k ln 2 + 2 atanh((m − 1)/(m + 1)), with x = 2ᵏ m and m in [√½, √2).
#[inline(always)]
pub(super) fn ln<S: Simd, const N: usize>(x: Pack<S, N>) -> Pack<S, N> {
    const EXPONENT_FIELD: u64 = 0x7ff << 52;
    let one_bits = 1f64.to_bits();

    // The offset carries into the exponent exactly when the mantissa is √2 or more.
    let exponent = each!(x, |simd, i| cast(simd.and_u64s(
        simd.add_u64s(cast(x.vectors[i]), simd.splat_u64s(one_bits - FRAC_1_SQRT_2.to_bits())),
        simd.splat_u64s(EXPONENT_FIELD),
    )));
    let m = each!(x, |simd, i| cast(simd.sub_u64s(
        simd.add_u64s(cast(x.vectors[i]), simd.splat_u64s(one_bits)),
        cast(exponent.vectors[i]),
    )));
    let biased = each!(x, |simd, i| {
        let shifted = if S::F64_LANES == 1 {
            cast(cast::<_, u64>(exponent.vectors[i]) >> TO_EXPONENT)
        } else {
            cast(
                simd.wrapping_dyn_shr_u32s(cast(exponent.vectors[i]), simd.splat_u32s(TO_EXPONENT)),
            )
        };
        cast(simd.or_u64s(shifted, simd.splat_u64s(UPPER_WORD.to_bits())))
    });
    let k = biased - x.constant(UPPER_WORD + BIAS);

    let f = m - x.constant(1.0);
    let s = f / (m + x.constant(1.0));
    let s2 = s * s;
    let mut series = x.constant(2.0 / 21.0);
    for odd in [19.0, 17.0, 15.0, 13.0, 11.0, 9.0, 7.0, 5.0, 3.0] {
        series = series.mul_add(s2, x.constant(2.0 / odd));
    }
    // 2s = f − sf, and f is exact, so the division's rounding touches only a small term.
    let ln_m = s.mul_add(series * s2 - f, f);
    k.mul_add(x.constant(LN_2_HIGH), k.mul_add(x.constant(LN_2_LOW), ln_m))
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

    use crate::simd::{Pack, Real, VectorWidth, vectorised};

    vectorised! {
        fn evaluate<'a, S>(simd, values: &'a mut [f64], logarithm: bool) -> () {
            for at in (0..values.len()).step_by(S::F64_LANES) {
                let x = Pack::<S, 1>::load(simd, values, at);
                if logarithm { x.ln() } else { x.exp() }.store(values, at);
            }
        }
    }

    fn assert_within_two_ulp(arguments: &[f64], logarithm: bool) {
        for width in VectorWidth::available() {
            let mut values = arguments.to_vec();
            evaluate(width.0, &mut values, logarithm);
            for (&x, value) in arguments.iter().zip(values) {
                let truth = if logarithm { x.ln() } else { x.exp() };
                let ulps = value.to_bits().abs_diff(truth.to_bits());
                assert!(ulps <= 2, "{ulps} ulp at {x} with {} lanes", width.lanes());
            }
        }
    }

    fn arguments() -> Vec<f64> {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        let ranges = [1e-9, 0.4, 20.0, 707.0];
        (0..400_000).map(|i| ranges[i % 4] * rng.random_range(-1.0..1.0)).collect()
    }

    #[test]
    fn exp_is_within_two_ulp() {
        assert_within_two_ulp(&arguments(), false);
    }

    #[test]
    fn ln_is_within_two_ulp() {
        assert_within_two_ulp(&arguments().into_iter().map(f64::exp).collect::<Vec<_>>(), true);
    }

    #[test]
    fn exp_is_exact_at_zero_and_flushes_far_below_it() {
        for width in VectorWidth::available() {
            let mut values =
                [0.0, -0.0, -708.5, -745.0, -1e10, -1e300, f64::MIN, f64::NEG_INFINITY];
            evaluate(width.0, &mut values, false);
            assert_eq!(values, [1.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
        }
    }
}
