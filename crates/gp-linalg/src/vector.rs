//! Dot products and updates on short slices, where a call into faer costs more than the work.

use faer::{MatMut, MatRef};
use pulp::{Arch, Simd, WithSimd};

pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    struct Dot<'a>(&'a [f64], &'a [f64]);
    impl WithSimd for Dot<'_> {
        type Output = f64;
        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) -> f64 {
            let ((a, a_tail), (b, b_tail)) = (S::as_simd_f64s(self.0), S::as_simd_f64s(self.1));
            let ((a_fours, a), (b_fours, b)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
            let mut sums = [simd.splat_f64s(0.0); 4];
            sums[1] = simd.mul_f64s(simd.partial_load_f64s(a_tail), simd.partial_load_f64s(b_tail));
            for (a, b) in a_fours.iter().zip(b_fours) {
                for k in 0..4 {
                    sums[k] = simd.mul_add_e_f64s(a[k], b[k], sums[k]);
                }
            }
            for (&a, &b) in a.iter().zip(b) {
                sums[0] = simd.mul_add_e_f64s(a, b, sums[0]);
            }
            simd.reduce_sum_f64s(
                simd.add_f64s(simd.add_f64s(sums[0], sums[1]), simd.add_f64s(sums[2], sums[3])),
            )
        }
    }
    Arch::new().dispatch(Dot(a, b))
}

/// y += factor · x
pub(crate) fn add_scaled(y: &mut [f64], factor: f64, x: &[f64]) {
    Arch::new().dispatch(
        #[inline(always)]
        || y.iter_mut().zip(x).for_each(|(y, x)| *y += factor * x),
    );
}

pub(crate) fn scale(x: &mut [f64], factor: f64) {
    x.iter_mut().for_each(|x| *x *= factor);
}

/// Consecutive columns of length `n`, as a matrix.
pub(crate) fn columns(values: &[f64], n: usize) -> MatRef<'_, f64> {
    MatRef::from_column_major_slice(values, n, values.len().checked_div(n).unwrap_or(0))
}

pub(crate) fn columns_mut(values: &mut [f64], n: usize) -> MatMut<'_, f64> {
    let count = values.len().checked_div(n).unwrap_or(0);
    MatMut::from_column_major_slice_mut(values, n, count)
}
