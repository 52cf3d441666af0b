//! Solves with a triangular factor.

use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{MatMut, MatRef, Par};
use pulp::{Arch, Simd, WithSimd};

use crate::Threads;
use crate::vector::dot;

/// v ← L⁻¹ v
pub(super) fn solve_lower(factor: MatRef<'_, f64>, v: MatMut<'_, f64>, threads: Threads) {
    threads.over_columns(v, factor.nrows().pow(2) / 2, &|_, mut v| match single(factor, &mut v) {
        Some(vector) => Arch::new().dispatch(Forward { factor, vector }),
        None => solve_lower_triangular_in_place(factor, v, Par::Seq),
    });
}

/// v ← L⁻ᵀ v
pub(super) fn solve_upper(factor: MatRef<'_, f64>, v: MatMut<'_, f64>, threads: Threads) {
    threads.over_columns(v, factor.nrows().pow(2) / 2, &|_, mut v| match single(factor, &mut v) {
        Some(vector) => {
            for j in (0..vector.len()).rev() {
                vector[j] = (vector[j] - dot(&column(factor, j)[j + 1..], &vector[j + 1..]))
                    / factor[(j, j)];
            }
        }
        None => solve_upper_triangular_in_place(factor.transpose(), v, Par::Seq),
    });
}

/// The one column of `v`, if it and the factor's are contiguous. One vector is bound by memory,
/// and faer's recursion reads the factor in pieces too short to stream.
fn single<'v>(factor: MatRef<'_, f64>, v: &'v mut MatMut<'_, f64>) -> Option<&'v mut [f64]> {
    let fits = v.shape() == (factor.nrows(), 1) && factor.row_stride() == 1;
    Some(v.as_mut().try_as_col_major_mut().filter(|_| fits)?.col_mut(0).as_slice_mut())
}

#[inline(always)]
fn column(factor: MatRef<'_, f64>, j: usize) -> &[f64] {
    factor.col(j).try_as_col_major().expect("the factor's columns are contiguous").as_slice()
}

/// Forward substitution, a panel of columns for each pass over the vector.
struct Forward<'a> {
    factor: MatRef<'a, f64>,
    vector: &'a mut [f64],
}

impl WithSimd for Forward<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        const PANEL: usize = 8;
        let Self { factor, vector } = self;
        let n = vector.len();
        for first in (0..n).step_by(PANEL) {
            let end = (first + PANEL).min(n);
            for j in first..end {
                let (entries, solved) = (column(factor, j), vector[j] / factor[(j, j)]);
                vector[j] = solved;
                (j + 1..end).for_each(|i| vector[i] -= entries[i] * solved);
            }
            let (done, rest) = vector.split_at_mut(end);
            if rest.is_empty() {
                break;
            }
            let (rest, tail) = S::as_mut_simd_f64s(rest);
            let columns: [_; PANEL] =
                std::array::from_fn(|k| S::as_simd_f64s(&column(factor, first + k)[end..]));
            let mut weights = [simd.splat_f64s(0.0); PANEL];
            for k in 0..PANEL {
                weights[k] = simd.splat_f64s(-done[first + k]);
                tail.iter_mut()
                    .zip(columns[k].1)
                    .for_each(|(value, entry)| *value -= entry * done[first + k]);
            }
            let columns = columns.map(|(vectors, _)| &vectors[..rest.len()]);
            for (i, value) in rest.iter_mut().enumerate() {
                for k in 0..PANEL {
                    *value = simd.mul_add_e_f64s(columns[k][i], weights[k], *value);
                }
            }
        }
    }
}
