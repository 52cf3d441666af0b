//! The two precisions that a [`Pack`] can hold.

use bytemuck::{Pod, cast};
use pulp::Simd;

use super::elementary::{self, Exponential};
use super::pack::Pack;

/// A type of number, and pulp's operations on its vectors.
pub(crate) trait Float: Pod {
    type Vector<S: Simd>: Pod;
    /// A squared distance that overflowed would meet a zero, and give NaN. It is held to this.
    const FARTHEST: f64;
    const EXPONENTIAL: Exponential;

    fn splat<S: Simd>(simd: S, value: Self) -> Self::Vector<S>;
    fn rounded(value: f64) -> Self;
    fn add<S: Simd>(simd: S, operands: [Self::Vector<S>; 2]) -> Self::Vector<S>;
    fn sub<S: Simd>(simd: S, operands: [Self::Vector<S>; 2]) -> Self::Vector<S>;
    fn mul<S: Simd>(simd: S, operands: [Self::Vector<S>; 2]) -> Self::Vector<S>;
    fn div<S: Simd>(simd: S, operands: [Self::Vector<S>; 2]) -> Self::Vector<S>;
    fn min<S: Simd>(simd: S, operands: [Self::Vector<S>; 2]) -> Self::Vector<S>;
    fn max<S: Simd>(simd: S, operands: [Self::Vector<S>; 2]) -> Self::Vector<S>;
    fn mul_add<S: Simd>(simd: S, operands: [Self::Vector<S>; 3]) -> Self::Vector<S>;
    fn sqrt<S: Simd>(simd: S, operand: Self::Vector<S>) -> Self::Vector<S>;
    /// The third operand where the first exceeds the second, and zero elsewhere.
    fn above<S: Simd>(simd: S, operands: [Self::Vector<S>; 3]) -> Self::Vector<S>;
    /// Moves the integer that [`Exponential::offset`] has put among each number's digits into its exponent.
    fn to_exponent<S: Simd>(simd: S, operand: Self::Vector<S>) -> Self::Vector<S>;
    fn ln<S: Simd, const N: usize>(x: Pack<S, N, Self>) -> Pack<S, N, Self>;
}

/// The operations that differ only in pulp's names for them.
macro_rules! operations {
    ($splat:ident, $mul_add:ident, $sqrt:ident, $select:ident, $greater:ident; $($binary:ident $name:ident),*) => {
        #[inline(always)]
        fn splat<S: Simd>(simd: S, value: Self) -> Self::Vector<S> {
            simd.$splat(value)
        }

        #[inline(always)]
        fn rounded(value: f64) -> Self {
            value as Self
        }

        #[inline(always)]
        fn mul_add<S: Simd>(simd: S, [a, b, c]: [Self::Vector<S>; 3]) -> Self::Vector<S> {
            simd.$mul_add(a, b, c)
        }

        #[inline(always)]
        fn sqrt<S: Simd>(simd: S, operand: Self::Vector<S>) -> Self::Vector<S> {
            simd.$sqrt(operand)
        }

        #[inline(always)]
        fn above<S: Simd>(simd: S, [a, b, value]: [Self::Vector<S>; 3]) -> Self::Vector<S> {
            simd.$select(simd.$greater(a, b), value, simd.$splat(0.0))
        }

        $(#[inline(always)]
        fn $binary<S: Simd>(simd: S, [a, b]: [Self::Vector<S>; 2]) -> Self::Vector<S> {
            simd.$name(a, b)
        })*
    };
}

impl Float for f64 {
    type Vector<S: Simd> = S::f64s;
    const FARTHEST: f64 = 1e300;
    const EXPONENTIAL: Exponential = elementary::DOUBLE;

    operations!(splat_f64s, mul_add_e_f64s, sqrt_f64s, select_f64s, greater_than_f64s;
        add add_f64s, sub sub_f64s, mul mul_f64s, div div_f64s, min min_f64s, max max_f64s);

    #[inline(always)]
    fn to_exponent<S: Simd>(simd: S, operand: S::f64s) -> S::f64s {
        if S::F64_LANES == 1 {
            return cast(cast::<_, u64>(operand) << elementary::TO_EXPONENT);
        }
        cast(simd.wrapping_dyn_shl_u32s(cast(operand), simd.splat_u32s(elementary::TO_EXPONENT)))
    }

    #[inline(always)]
    fn ln<S: Simd, const N: usize>(x: Pack<S, N>) -> Pack<S, N> {
        elementary::ln(x)
    }
}

impl Float for f32 {
    type Vector<S: Simd> = S::f32s;
    const FARTHEST: f64 = 1e30;
    const EXPONENTIAL: Exponential = elementary::SINGLE;

    operations!(splat_f32s, mul_add_e_f32s, sqrt_f32s, select_f32s, greater_than_f32s;
        add add_f32s, sub sub_f32s, mul mul_f32s, div div_f32s, min min_f32s, max max_f32s);

    #[inline(always)]
    fn to_exponent<S: Simd>(simd: S, operand: S::f32s) -> S::f32s {
        cast(simd.wrapping_dyn_shl_u32s(cast(operand), simd.splat_u32s(f32::MANTISSA_DIGITS - 1)))
    }

    /// A lane at a time, since no formula that is quick in this precision takes one.
    #[inline(always)]
    fn ln<S: Simd, const N: usize>(mut x: Pack<S, N, f32>) -> Pack<S, N, f32> {
        let values: &mut [f32] = bytemuck::cast_slice_mut(&mut x.vectors);
        values.iter_mut().for_each(|value| *value = value.ln());
        x
    }
}
