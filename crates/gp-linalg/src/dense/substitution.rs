//! Substitution with one panel's triangle, for many columns at once.
//!
//! faer's solve halves a triangle down to four rows, and those small products run at a fraction of the machine's rate.

use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{MatMut, MatRef, Par};
use pulp::{Arch, Simd, WithSimd};

use super::solve::PANEL;

/// The columns are solved in strips of this many, which lie along the vectors.
const STRIP: usize = 32;

/// So many rows of a strip stay in registers together.
const ROWS: usize = 4;

/// With fewer rows or columns than this, copying the triangle costs more than it saves. Threads never split
/// columns into fewer, so their number does not decide which code runs.
const LEAST_ROWS: usize = 24;
const LEAST_COLUMNS: usize = 8;

#[repr(C, align(64))]
struct Strip([[f64; STRIP]; PANEL]);

/// Which way a substitution runs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sweep {
    /// v ← L⁻¹ v
    Forward,
    /// v ← L⁻ᵀ v
    Backward,
}

/// Solves with a lower triangle L of at most [`PANEL`] rows.
pub(super) fn substitute_columns(triangle: MatRef<'_, f64>, sweep: Sweep, mut v: MatMut<'_, f64>) {
    let (size, columns) = v.shape();
    if size < LEAST_ROWS || columns < LEAST_COLUMNS {
        return match sweep {
            Sweep::Forward => solve_lower_triangular_in_place(triangle, v, Par::Seq),
            Sweep::Backward => solve_upper_triangular_in_place(triangle.transpose(), v, Par::Seq),
        };
    }
    // Read from its last row to its first, an upper triangle is a lower one.
    let is_reversed = sweep == Sweep::Backward;
    let packed =
        pack(if is_reversed { triangle.transpose().reverse_rows_and_cols() } else { triangle });
    let reversed = if is_reversed { size } else { 0 };
    let mut strip = Strip([[0.0; STRIP]; PANEL]);
    for first in (0..columns).step_by(STRIP) {
        let mut part = v.as_mut().subcols_mut(first, STRIP.min(columns - first));
        strip.exchange(part.as_mut(), |own, given| *own = *given);
        strip.0[..reversed].reverse();
        Arch::new().dispatch(Substitution { packed: &packed, strip: &mut strip, size });
        strip.0[..reversed].reverse();
        strip.exchange(part, |own, given| *given = *own);
    }
}

impl Strip {
    /// Hands `copy` each of its entries with that of `part`, in the order that `part` is stored.
    fn exchange(&mut self, mut part: MatMut<'_, f64>, copy: impl Fn(&mut f64, &mut f64)) {
        if let Some(rows) = part.as_mut().transpose_mut().try_as_col_major_mut() {
            for (own, row) in self.0.iter_mut().zip(rows.col_iter_mut()) {
                own.iter_mut().zip(row.as_slice_mut()).for_each(|(own, given)| copy(own, given));
            }
            return;
        }
        for (c, column) in (0..STRIP).zip(part.col_iter_mut()) {
            self.0
                .iter_mut()
                .zip(column.iter_mut())
                .for_each(|(own, given)| copy(&mut own[c], given));
        }
    }
}

/// For each run of rows, its columns up to the diagonal: negated, and with the diagonal inverted.
fn pack(triangle: MatRef<'_, f64>) -> Vec<[f64; ROWS]> {
    let size = triangle.nrows();
    let entry = |i: usize, j: usize| match i {
        _ if i >= size || j > i => 0.0,
        _ if j == i => triangle[(i, i)].recip(),
        _ => -triangle[(i, j)],
    };
    let mut packed = Vec::with_capacity((size + 2 * ROWS).pow(2) / (2 * ROWS));
    for top in (0..size).step_by(ROWS) {
        let first = packed.len();
        packed.resize(first + top, [0.0; ROWS]);
        for (m, row) in (0..ROWS).zip(triangle.get(top.., ..top).row_iter()) {
            packed[first..].iter_mut().zip(row.iter()).for_each(|(own, entry)| own[m] = -entry);
        }
        packed.extend((top..top + ROWS).map(|j| std::array::from_fn(|m| entry(top + m, j))));
    }
    packed
}

struct Substitution<'a> {
    packed: &'a [[f64; ROWS]],
    strip: &'a mut Strip,
    size: usize,
}

impl WithSimd for Substitution<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        if S::REGISTER_COUNT >= 32 { self.run::<S, 4>(simd) } else { self.run::<S, 2>(simd) }
    }
}

impl Substitution<'_> {
    /// Takes `N` vectors of each row at a time.
    #[inline(always)]
    fn run<S: Simd, const N: usize>(self, simd: S) {
        let len = N * S::F64_LANES;
        for at in (0..STRIP).step_by(len) {
            let mut packed = self.packed;
            for top in (0..self.size).step_by(ROWS) {
                let (solved, own) = self.strip.0.split_at_mut(top);
                let (left, rest) = packed.split_at(top);
                let (corner, later) = rest.split_at(ROWS);
                let mut sums = [[simd.splat_f64s(0.0); N]; ROWS];
                for m in 0..ROWS {
                    sums[m].copy_from_slice(S::as_simd_f64s(&own[m][at..][..len]).0);
                }
                for (entries, row) in left.iter().zip(solved) {
                    let row = S::as_simd_f64s(&row[at..][..len]).0;
                    for m in 0..ROWS {
                        add_multiple(simd, &mut sums[m], entries[m], row);
                    }
                }
                for j in 0..ROWS {
                    let mut row = [simd.splat_f64s(0.0); N];
                    add_multiple(simd, &mut row, corner[j][j], &sums[j]);
                    for m in j + 1..ROWS {
                        add_multiple(simd, &mut sums[m], corner[j][m], &row);
                    }
                    S::as_mut_simd_f64s(&mut own[j][at..][..len]).0.copy_from_slice(&row);
                }
                packed = later;
            }
        }
    }
}

#[inline(always)]
fn add_multiple<S: Simd, const N: usize>(
    simd: S,
    sums: &mut [S::f64s; N],
    factor: f64,
    row: &[S::f64s],
) {
    let factor = simd.splat_f64s(factor);
    for k in 0..N {
        sums[k] = simd.mul_add_e_f64s(factor, row[k], sums[k]);
    }
}

#[cfg(test)]
mod tests {
    use faer::Mat;
    use rand::SeedableRng;
    use rand::rngs::Xoshiro256PlusPlus;

    use super::*;
    use crate::{Probes, Threads};

    #[test]
    fn a_product_undoes_the_solve_at_ragged_sizes() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        for (size, columns) in [(PANEL, STRIP), (25, 33), (95, 70), (42, 24), (3, 50)] {
            let entries = Probes::Normal.draw(size, size, &mut rng);
            let lower = |i: usize, j: usize| entries[(i, j)] + 10.0 * f64::from(i == j);
            let triangle = Mat::from_fn(size, size, |i, j| if j > i { 0.0 } else { lower(i, j) });
            let stored =
                Mat::from_fn(size, size, |i, j| if j > i { f64::NAN } else { lower(i, j) });
            let given = Probes::Normal.draw(size, columns, &mut rng);
            for (sweep, matrix) in
                [(Sweep::Forward, triangle.as_ref()), (Sweep::Backward, triangle.transpose())]
            {
                let mut by_column = given.clone();
                let mut by_row = given.transpose().to_owned();
                for mut solved in [by_column.as_mut(), by_row.as_mut().transpose_mut()] {
                    substitute_columns(stored.as_ref(), sweep, solved.as_mut());
                    let product = Threads::ONE.product(matrix, solved.as_ref());
                    assert!((product - &given).norm_max() < 1e-12, "{size} × {columns}");
                }
            }
        }
    }
}
