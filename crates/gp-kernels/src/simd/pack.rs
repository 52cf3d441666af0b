use std::ops::{Add, Div, Mul, Sub};

use pulp::Simd;

use super::Float;

/// The arithmetic that a kernel's formula may use.
pub(crate) trait Real:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    /// `value` in every lane. The receiver only supplies the instruction set.
    fn constant(self, value: f64) -> Self;
    /// `self * factor + addend`, fused where the machine can.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    fn min(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
    fn sqrt(self) -> Self;
    /// `value` where `self` exceeds `threshold`, and zero elsewhere.
    fn above(self, threshold: f64, value: Self) -> Self;
    /// For results that do not overflow. Those that come near being subnormal are zero.
    fn exp(self) -> Self;
    /// For positive, normal arguments.
    fn ln(self) -> Self;
}

/// `N` vectors that move in step, so that long dependency chains overlap.
#[derive(Clone, Copy)]
pub(crate) struct Pack<S: Simd, const N: usize, F: Float = f64> {
    pub(super) simd: S,
    pub(super) vectors: [F::Vector<S>; N],
}

/// Applies an expression to each vector. A closure would lose the caller's target features.
macro_rules! each {
    ($pack:expr, |$simd:ident, $i:ident| $vector:expr) => {{
        let mut out = $pack;
        let $simd = out.simd;
        #[allow(clippy::needless_range_loop)]
        for $i in 0..N {
            out.vectors[$i] = $vector;
        }
        out
    }};
}
pub(super) use each;

impl<S: Simd, const N: usize, F: Float> Pack<S, N, F> {
    /// How many values a pack holds.
    pub const LEN: usize = N * size_of::<F::Vector<S>>() / size_of::<F>();

    #[inline(always)]
    pub fn splat(simd: S, value: F) -> Self {
        Self { simd, vectors: [F::splat(simd, value); N] }
    }

    #[inline(always)]
    pub fn load(simd: S, values: &[F], at: usize) -> Self {
        let vectors: &[F::Vector<S>] = bytemuck::cast_slice(&values[at..at + Self::LEN]);
        each!(Self::splat(simd, F::zeroed()), |_simd, i| vectors[i])
    }

    #[inline(always)]
    pub fn store(self, values: &mut [F], at: usize) {
        bytemuck::cast_slice_mut(&mut values[at..at + Self::LEN]).copy_from_slice(&self.vectors);
    }
}

impl<S: Simd, const N: usize> Pack<S, N> {
    #[inline(always)]
    pub fn sum(self) -> f64 {
        let mut total = self.vectors[0];
        for &vector in &self.vectors[1..] {
            total = self.simd.add_f64s(total, vector);
        }
        self.simd.reduce_sum_f64s(total)
    }

    /// The sum of `self * other` over all lanes.
    #[inline(always)]
    pub fn dot(self, other: Self) -> f64 {
        let simd = self.simd;
        let mut total = simd.mul_f64s(self.vectors[0], other.vectors[0]);
        for i in 1..N {
            total = simd.mul_add_e_f64s(self.vectors[i], other.vectors[i], total);
        }
        simd.reduce_sum_f64s(total)
    }
}

macro_rules! operator {
    ($($trait:ident $method:ident),*) => {$(
        impl<S: Simd, const N: usize, F: Float> $trait for Pack<S, N, F> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                each!(self, |simd, i| F::$method(simd, [self.vectors[i], other.vectors[i]]))
            }
        }
    )*};
}
operator!(Add add, Sub sub, Mul mul, Div div);

impl<S: Simd, const N: usize, F: Float> Real for Pack<S, N, F> {
    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        Self::splat(self.simd, F::rounded(value))
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        each!(self, |simd, i| F::mul_add(
            simd,
            [self.vectors[i], factor.vectors[i], addend.vectors[i]]
        ))
    }

    #[inline(always)]
    fn min(self, other: Self) -> Self {
        each!(self, |simd, i| F::min(simd, [self.vectors[i], other.vectors[i]]))
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        each!(self, |simd, i| F::max(simd, [self.vectors[i], other.vectors[i]]))
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        each!(self, |simd, i| F::sqrt(simd, self.vectors[i]))
    }

    #[inline(always)]
    fn above(self, threshold: f64, value: Self) -> Self {
        let threshold = self.constant(threshold);
        each!(self, |simd, i| F::above(
            simd,
            [self.vectors[i], threshold.vectors[i], value.vectors[i]]
        ))
    }

    #[inline(always)]
    fn exp(self) -> Self {
        super::elementary::exp(self)
    }

    #[inline(always)]
    fn ln(self) -> Self {
        F::ln(self)
    }
}
