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
    if a.len() < 8 {
        return a.iter().zip(b).map(|(a, b)| a * b).sum();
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

/// y += Σ factor · x, in one pass over y.
pub(crate) fn add_terms(y: &mut [f64], terms: &[(f64, &[f64])]) {
    struct Add<'a>(&'a mut [f64], &'a [(f64, &'a [f64])]);
    impl WithSimd for Add<'_> {
        type Output = ();
        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            let (Self(y, terms), lanes) = (self, S::F64_LANES);
            let (whole, tail) = S::as_mut_simd_f64s(y);
            let end = whole.len();
            let (fours, ones) = whole.as_chunks_mut::<4>();
            let at = 4 * fours.len();
            for (i, four) in fours.iter_mut().enumerate() {
                let mut sums = *four;
                for &(factor, x) in terms {
                    let x = S::as_simd_f64s(&x[4 * i * lanes..][..4 * lanes]).0;
                    for k in 0..4 {
                        sums[k] = simd.mul_add_e_f64s(simd.splat_f64s(factor), x[k], sums[k]);
                    }
                }
                *four = sums;
            }
            let mut last = simd.partial_load_f64s(tail);
            for &(factor, x) in terms {
                let (factor, (x, x_tail)) = (simd.splat_f64s(factor), S::as_simd_f64s(x));
                for (y, &x) in ones.iter_mut().zip(&x[at..end]) {
                    *y = simd.mul_add_e_f64s(factor, x, *y);
                }
                last = simd.mul_add_e_f64s(factor, simd.partial_load_f64s(x_tail), last);
            }
            simd.partial_store_f64s(tail, last);
        }
    }
    Arch::new().dispatch(Add(y, terms));
}

/// Σ weight · (row `index` of `rows`), where each row is as long as `out`.
pub(crate) fn weighted_sum(out: &mut [f64], rows: &[f64], indices: &[u32], weights: &[f64]) {
    /// Sums the columns from `at` on in runs of `N`, which stay in registers, while runs fit.
    #[inline(always)]
    fn runs<const N: usize>(
        out: &mut [f64],
        at: &mut usize,
        rows: &[f64],
        indices: &[u32],
        weights: &[f64],
    ) {
        while *at + N <= out.len() {
            let mut sums = [0.0; N];
            for (&index, weight) in indices.iter().zip(weights) {
                let row = &rows[index as usize * out.len() + *at..][..N];
                for k in 0..N {
                    sums[k] += weight * row[k];
                }
            }
            out[*at..][..N].copy_from_slice(&sums);
            *at += N;
        }
    }
    struct Sum<'a>(&'a mut [f64], &'a [f64], &'a [u32], &'a [f64]);
    impl WithSimd for Sum<'_> {
        type Output = ();
        #[inline(always)]
        fn with_simd<S: Simd>(self, _: S) {
            let (Self(out, rows, indices, weights), at) = (self, &mut 0);
            runs::<32>(out, at, rows, indices, weights);
            runs::<24>(out, at, rows, indices, weights);
            runs::<8>(out, at, rows, indices, weights);
            runs::<4>(out, at, rows, indices, weights);
            runs::<1>(out, at, rows, indices, weights);
        }
    }
    Arch::new().dispatch(Sum(out, rows, indices, weights));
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
