//! Solves with a triangular factor, which is read as panels: runs of rows, up to the diagonal.

use std::sync::OnceLock;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use super::substitution::{Sweep, substitute_columns};
use crate::Threads;
use crate::threads::work;
use crate::vector::{add_terms, dot};

/// The rows of every panel but the last. As many sums stay in registers.
pub(super) const PANEL: usize = 96;

/// A lower-triangular matrix L.
pub(super) struct Panels<'a>(pub Vec<MatRef<'a, f64>>);

impl<'a> Panels<'a> {
    /// The lower triangle of a square matrix.
    pub fn of(square: MatRef<'a, f64>) -> Self {
        let panel = |first: usize| {
            let rows = PANEL.min(square.nrows() - first);
            square.submatrix(first, 0, rows, first + rows)
        };
        Self((0..square.nrows()).step_by(PANEL).map(panel).collect())
    }

    pub fn size(&self) -> usize {
        self.0.last().map_or(0, MatRef::ncols)
    }

    /// ln det (L Lᵀ)
    pub fn log_determinant(&self) -> f64 {
        let pivots =
            self.0.iter().flat_map(|&panel| parts(panel).1.diagonal().column_vector().iter());
        2.0 * pivots.map(|pivot| pivot.ln()).sum::<f64>()
    }

    /// v ← L⁻¹ v
    pub fn solve(&self, mut v: MatMut<'_, f64>, threads: Threads) {
        if let Some(vector) = self.single(&mut v) {
            let order = vector.chunks_mut(PANEL).enumerate();
            return self.part_by_part(order, threads, |p, part, solved| {
                let (left, corner) = parts(self.0[p]);
                for q in 0..p {
                    let terms = solved(q).iter().zip(q * PANEL..);
                    add_terms(part, terms.map(|(x, j)| (-x, column(left, j))));
                }
                substitute(corner, part);
            });
        }
        threads.over_columns(v, work([self.size(); 2]) / 2.0, &|_, mut v| {
            for (left, corner) in self.0.iter().copied().map(parts) {
                let (done, rest) = v.as_mut().split_at_row_mut(left.ncols());
                let mut part = rest.subrows_mut(0, left.nrows());
                matmul(part.as_mut(), Accum::Add, left, done.as_ref(), -1.0, Par::Seq);
                substitute_columns(corner, Sweep::Forward, part);
            }
        });
    }

    /// v ← L⁻ᵀ v
    pub fn solve_transposed(&self, mut v: MatMut<'_, f64>, threads: Threads) {
        if let Some(vector) = self.single(&mut v) {
            let order = vector.chunks_mut(PANEL).enumerate().rev();
            return self.part_by_part(order, threads, |p, part, solved| {
                for q in (p + 1..self.0.len()).rev() {
                    let x = solved(q);
                    for (entry, j) in part.iter_mut().zip(p * PANEL..) {
                        *entry -= dot(column(self.0[q], j), x);
                    }
                }
                let corner = parts(self.0[p]).1;
                for j in (0..part.len()).rev() {
                    let below = dot(&column(corner, j)[j + 1..], &part[j + 1..]);
                    part[j] = (part[j] - below) / corner[(j, j)];
                }
            });
        }
        threads.over_columns(v, work([self.size(); 2]) / 2.0, &|_, mut v| {
            for (left, corner) in self.0.iter().copied().map(parts).rev() {
                let (above, rest) = v.as_mut().split_at_row_mut(left.ncols());
                let mut part = rest.subrows_mut(0, left.nrows());
                substitute_columns(corner, Sweep::Backward, part.as_mut());
                matmul(above, Accum::Add, left.transpose(), part.as_ref(), -1.0, Par::Seq);
            }
        });
    }

    /// The one column of `v`, if it and the factor's are contiguous. One vector is bound by memory,
    /// so it has loops of its own, which read each panel from end to end.
    fn single<'v>(&self, v: &'v mut MatMut<'_, f64>) -> Option<&'v mut [f64]> {
        assert_eq!(v.nrows(), self.size(), "the vectors have another length than the factor");
        let fits = v.ncols() == 1 && self.0.iter().all(|panel| panel.row_stride() == 1);
        Some(v.as_mut().try_as_col_major_mut().filter(|_| fits)?.col_mut(0).as_slice_mut())
    }

    /// Hands each panel's part of a vector to `solve`, with a way to read the parts before it in
    /// `order`. Threads take the parts in turn, so only the last of those can still be unfinished,
    /// and only in the hands of a thread that is running.
    fn part_by_part<'v>(
        &self,
        order: impl Iterator<Item = (usize, &'v mut [f64])> + Send,
        threads: Threads,
        solve: impl Fn(usize, &mut [f64], &dyn Fn(usize) -> &'v [f64]) + Sync,
    ) {
        let finished = vec![OnceLock::new(); self.0.len()];
        // The wait is shorter than waking from sleep would be.
        let solved = |p: usize| loop {
            match finished[p].get() {
                Some(&part) => return part,
                None => std::thread::yield_now(),
            }
        };
        threads.in_turn(work([self.size(); 2]) / 2.0, order, |(p, part)| {
            solve(p, part, &solved);
            finished[p].get_or_init(|| &*part);
        });
    }
}

/// What lies left of a panel's square on the diagonal, and that square.
fn parts(panel: MatRef<'_, f64>) -> (MatRef<'_, f64>, MatRef<'_, f64>) {
    panel.split_at_col(panel.ncols() - panel.nrows())
}

#[inline(always)]
pub(super) fn column(matrix: MatRef<'_, f64>, j: usize) -> &[f64] {
    matrix.col(j).try_as_col_major().expect("the factor's columns are contiguous").as_slice()
}

/// Forward substitution in a small triangle, a vector's width of columns at a time.
fn substitute(triangle: MatRef<'_, f64>, vector: &mut [f64]) {
    for first in (0..vector.len()).step_by(8) {
        let end = (first + 8).min(vector.len());
        for j in first..end {
            let entries = column(triangle, j);
            let solved = vector[j] / triangle[(j, j)];
            vector[j] = solved;
            (j + 1..end).for_each(|i| vector[i] -= entries[i] * solved);
        }
        let (done, rest) = vector.split_at_mut(end);
        add_terms(rest, (first..end).map(|j| (-done[j], &column(triangle, j)[end..])));
    }
}
