use std::ops::{Add, Div, Mul, Sub};

use pulp::Simd;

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
    /// For arguments up to 709. Results that would be subnormal are zero.
    fn exp(self) -> Self;
    /// For positive, normal arguments.
    fn ln(self) -> Self;
}

/// `N` vectors that move in step, so that long dependency chains overlap.
#[derive(Clone, Copy)]
pub(crate) struct Pack<S: Simd, const N: usize> {
    pub(super) simd: S,
    pub(super) vectors: [S::f64s; N],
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

impl<S: Simd, const N: usize> Pack<S, N> {
    /// How many values a pack holds.
    pub const LEN: usize = N * S::F64_LANES;

    #[inline(always)]
    pub fn splat(simd: S, value: f64) -> Self {
        Self { simd, vectors: [simd.splat_f64s(value); N] }
    }

    #[inline(always)]
    pub fn load(simd: S, values: &[f64], at: usize) -> Self {
        let (vectors, _) = S::as_simd_f64s(&values[at..at + Self::LEN]);
        each!(Self::splat(simd, 0.0), |_simd, i| vectors[i])
    }

    #[inline(always)]
    pub fn store(self, values: &mut [f64], at: usize) {
        S::as_mut_simd_f64s(&mut values[at..at + Self::LEN]).0.copy_from_slice(&self.vectors);
    }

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
    ($($trait:ident $method:ident $vector:ident),*) => {$(
        impl<S: Simd, const N: usize> $trait for Pack<S, N> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                each!(self, |simd, i| simd.$vector(self.vectors[i], other.vectors[i]))
            }
        }
    )*};
}
operator!(Add add add_f64s, Sub sub sub_f64s, Mul mul mul_f64s, Div div div_f64s);

impl<S: Simd, const N: usize> Real for Pack<S, N> {
    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        Self::splat(self.simd, value)
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        each!(self, |simd, i| simd.mul_add_e_f64s(
            self.vectors[i],
            factor.vectors[i],
            addend.vectors[i]
        ))
    }

    #[inline(always)]
    fn min(self, other: Self) -> Self {
        each!(self, |simd, i| simd.min_f64s(self.vectors[i], other.vectors[i]))
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        each!(self, |simd, i| simd.max_f64s(self.vectors[i], other.vectors[i]))
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        each!(self, |simd, i| simd.sqrt_f64s(self.vectors[i]))
    }

    #[inline(always)]
    fn above(self, threshold: f64, value: Self) -> Self {
        each!(self, |simd, i| simd.select_f64s(
            simd.greater_than_f64s(self.vectors[i], simd.splat_f64s(threshold)),
            value.vectors[i],
            simd.splat_f64s(0.0),
        ))
    }

    #[inline(always)]
    fn exp(self) -> Self {
        super::elementary::exp(self)
    }

    #[inline(always)]
    fn ln(self) -> Self {
        super::elementary::ln(self)
    }
}
