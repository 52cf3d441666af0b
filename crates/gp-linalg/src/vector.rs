//! Dot products and updates on short slices, where a call into faer costs more than the work.

use faer::linalg::matmul::dot::inner_prod;

use faer::{Conj, MatMut, MatRef};
use pulp::{Arch, Scalar, Simd, WithSimd};

use crate::LinalgError;

pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    struct Dot<'a>(&'a [f64], &'a [f64]);
    impl WithSimd for Dot<'_> {
        type Output = f64;
        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) -> f64 {
            let (a, a_tail) = S::as_simd_f64s(self.0);
            let (b, b_tail) = S::as_simd_f64s(self.1);
            let (a_fours, a) = a.as_chunks::<4>();
            let (b_fours, b) = b.as_chunks::<4>();
            let mut sums = [simd.splat_f64s(0.0); 4];

            for (a, b) in a_fours.iter().zip(b_fours) {
                for k in 0..4 {
                    sums[k] = simd.mul_add_e_f64s(a[k], b[k], sums[k]);
                }
            }
            for (&a, &b) in a.iter().zip(b) {
                sums[0] = simd.mul_add_e_f64s(a, b, sums[0]);
            }
            let halves = [simd.add_f64s(sums[0], sums[1]), simd.add_f64s(sums[2], sums[3])];
            simd.reduce_sum_f64s(simd.add_f64s(halves[0], halves[1])) + short_dot(a_tail, b_tail)
        }
    }
    if a.len() < 8 { short_dot(a, b) } else { Arch::new().dispatch(Dot(a, b)) }
}

#[inline(always)]
fn short_dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// y += Σ factor · x. Runs of y stay in registers while all the terms are added to them.
pub(crate) fn add_terms<'x>(
    y: &mut [f64],
    terms: impl IntoIterator<Item = (f64, &'x [f64]), IntoIter: Clone>,
) {
    struct Add<'y, I>(&'y mut [f64], I);
    impl<'x, I: Iterator<Item = (f64, &'x [f64])> + Clone> Add<'_, I> {
        /// Takes runs of `N` vectors from entry `at` on, while they fit, and returns where it got.
        #[inline(always)]
        fn runs<S: Simd, const N: usize>(&mut self, simd: S, mut at: usize) -> usize {
            let len = N * S::F64_LANES;
            while at + len <= self.0.len() {
                let run = &mut S::as_mut_simd_f64s(&mut self.0[at..][..len]).0[..N];
                let mut sums = [simd.splat_f64s(0.0); N];
                sums.copy_from_slice(run);
                for (factor, x) in self.1.clone() {
                    let factor = simd.splat_f64s(factor);
                    let x = S::as_simd_f64s(&x[at..][..len]).0;
                    for k in 0..N {
                        sums[k] = simd.mul_add_e_f64s(factor, x[k], sums[k]);
                    }
                }
                run.copy_from_slice(&sums);
                at += len;
            }
            at
        }
    }
    impl<'x, I: Iterator<Item = (f64, &'x [f64])> + Clone> WithSimd for Add<'_, I> {
        type Output = ();
        #[inline(always)]
        fn with_simd<S: Simd>(mut self, simd: S) {
            let at = self.runs::<S, 12>(simd, 0);
            let at = self.runs::<S, 4>(simd, at);
            let at = self.runs::<S, 3>(simd, at);
            let at = self.runs::<S, 1>(simd, at);
            let at = self.runs::<Scalar, 4>(Scalar, at);
            self.runs::<Scalar, 1>(Scalar, at);
        }
    }
    Arch::new().dispatch(Add(y, terms.into_iter()));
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

/// The entries, column after column. faer's `to_owned` copies them one at a time, which is several times slower.
pub(crate) fn entries_of(matrix: MatRef<'_, f64>) -> Vec<f64> {
    let mut entries = Vec::with_capacity(matrix.nrows() * matrix.ncols());
    for column in matrix.col_iter() {
        match column.try_as_col_major() {
            Some(column) => entries.extend_from_slice(column.as_slice()),
            None => entries.extend(column.iter()),
        }
    }
    entries
}

/// Σᵢⱼ aᵢⱼ bᵢⱼ. Unlike faer's `*`, it does not read faer's process-wide parallelism.
#[doc(hidden)]
pub fn inner(a: MatRef<'_, f64>, b: MatRef<'_, f64>) -> f64 {
    let pairs = a.col_iter().zip(b.col_iter());
    pairs.map(|(a, b)| inner_prod(a.transpose(), Conj::No, b, Conj::No)).sum()
}

/// Room for a large matrix, or an error if the system refuses it.
pub(crate) fn zeros(rows: usize, columns: usize) -> Result<Vec<f64>, LinalgError> {
    let len = rows.saturating_mul(columns);
    // Only reserving can hear a refusal, and only `vec!` gets pages that cost nothing until used.
    let is_granted = std::hint::black_box(&mut Vec::<f64>::new()).try_reserve_exact(len).is_ok();
    is_granted.then(|| vec![0.0; len]).ok_or(LinalgError::OutOfMemory { rows, columns })
}
