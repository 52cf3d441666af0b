//! Sharing work over the current rayon pool.
//!
//! Factorisations and products call faer with `Par::Seq`. Its own threads spin at barriers, which
//! wastes a pool that is busy with other work.
//! Here a job is halved with `rayon::join`, and a half that no other thread takes is done next.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, Mat, MatMut, MatRef, Par};
use rayon::prelude::*;

/// How many threads a job may still be split over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Threads(usize);

/// Below this many multiply-adds, a job is done before another thread would have woken.
const GRAIN: f64 = 600_000.0;

/// Waking the pool from outside costs about this many times more than a steal within it.
const WAKING: f64 = 8.0;

/// The multiply-adds of nested loops of these lengths. The count is a float, since the cube of
/// 1,626 rows already overflows a 32-bit `usize`.
#[doc(hidden)]
pub fn work<const N: usize>(lengths: [usize; N]) -> f64 {
    lengths.iter().map(|&length| length as f64).product()
}

/// The multiply-adds that take as long as one pass over a matrix of this shape, which waits on memory.
pub(crate) fn streaming(rows: usize, columns: usize) -> f64 {
    /// About how many are done in the time that one number takes to arrive.
    const A_NUMBER: usize = 32;
    work([A_NUMBER, rows, columns])
}

impl Threads {
    /// For a job that is already one of many running side by side.
    pub const ONE: Self = Self(1);

    /// Those of the current rayon pool.
    pub fn all() -> Self {
        Self(rayon::current_num_threads())
    }

    /// What is left for each of this many jobs that run side by side.
    #[doc(hidden)]
    #[must_use]
    pub fn shared_by(self, jobs: usize) -> Self {
        Self(self.0.div_ceil(jobs.max(1)))
    }

    /// How many other threads this much work can keep busy.
    fn helpers(self, multiply_adds: f64) -> usize {
        (self.0 - 1).min((multiply_adds / GRAIN) as usize)
    }

    fn pays(self, multiply_adds: f64) -> bool {
        self.helpers(multiply_adds) > 0
            && (rayon::current_thread_index().is_some() || self.helpers(multiply_adds / WAKING) > 0)
    }

    /// Runs two jobs of this much work in all, each with its share of the threads.
    pub(crate) fn join(
        self,
        multiply_adds: f64,
        first: impl FnOnce(Self) + Send,
        second: impl FnOnce(Self) + Send,
    ) {
        if self.pays(multiply_adds) {
            let half = Self(self.0.div_ceil(2));
            rayon::join(|| first(half), || second(half));
        } else {
            first(Self::ONE);
            second(Self::ONE);
        }
    }

    /// Runs a job with many joins inside the pool, so that it is woken once.
    #[doc(hidden)]
    pub fn enter<T: Send>(self, multiply_adds: f64, job: impl FnOnce() -> T + Send) -> T {
        if self.pays(multiply_adds) { rayon::scope(|_| job()) } else { job() }
    }

    /// Runs `job` on the items, which are started in order: here, and on as many other threads as
    /// this much work can keep busy. It starts at once, which suits a short job.
    pub(crate) fn in_turn<T>(
        self,
        multiply_adds: f64,
        mut items: impl Iterator<Item = T> + Send,
        job: impl Fn(T) + Sync,
    ) {
        let others = self.helpers(multiply_adds - GRAIN);
        if others == 0 {
            return items.for_each(job);
        }
        // From outside, a scope would wait for a pool that is asleep or busy. So work goes on alone
        // until one of its threads has shown itself to be free.
        if rayon::current_thread_index().is_none() {
            let is_free = Arc::new(AtomicBool::new(false));
            let signal = is_free.clone();
            rayon::spawn(move || signal.store(true, Ordering::Relaxed));
            while !is_free.load(Ordering::Relaxed) {
                let Some(item) = items.next() else { return };
                job(item);
            }
        }
        let queue = Mutex::new(items);
        let work = || std::iter::from_fn(|| queue.lock().ok()?.next()).for_each(&job);
        rayon::in_place_scope(|scope| {
            (0..others).for_each(|_| scope.spawn(|_| work()));
            work();
        });
    }

    /// Runs `job` on each item, in any order, sharing them out if that pays.
    pub(crate) fn for_each<T: Send>(
        self,
        multiply_adds: f64,
        items: impl Iterator<Item = T>,
        job: impl Fn(T) + Sync + Send,
    ) {
        // Its callers come straight from other shared work, so the pool is awake.
        if self.helpers(multiply_adds) > 0 {
            items.collect::<Vec<T>>().into_par_iter().for_each(job);
        } else {
            items.for_each(job);
        }
    }

    /// What `job` makes of each item, in order. They are shared out if that pays.
    pub(crate) fn map<T: Send, U: Send>(
        self,
        multiply_adds: f64,
        items: impl Iterator<Item = T>,
        job: impl Fn(T) -> U + Sync + Send,
    ) -> Vec<U> {
        if self.pays(multiply_adds) {
            items.collect::<Vec<T>>().into_par_iter().map(job).collect()
        } else {
            items.map(job).collect()
        }
    }

    /// Hands `job` runs of the columns, each with the number of its first.
    #[doc(hidden)]
    pub fn over_columns(
        self,
        matrix: MatMut<'_, f64>,
        each_column: f64,
        job: &(dyn Fn(usize, MatMut<'_, f64>) + Sync),
    ) {
        let work = each_column * matrix.ncols() as f64;
        let middle = middle(matrix.ncols());
        if !self.pays(work) || middle == 0 {
            return job(0, matrix);
        }
        let (left, right) = matrix.split_at_col_mut(middle);
        let shifted = |first: usize, part: MatMut<'_, f64>| job(middle + first, part);
        self.join(
            work,
            |half| half.over_columns(left, each_column, job),
            |half| half.over_columns(right, each_column, &shifted),
        );
    }

    /// out ← factor · left · right, added to what is there or replacing it.
    ///
    /// # Panics
    /// If the shapes do not match.
    pub fn multiply(
        self,
        out: MatMut<'_, f64>,
        accum: Accum,
        left: MatRef<'_, f64>,
        right: MatRef<'_, f64>,
        factor: f64,
    ) {
        assert_eq!(out.shape(), (left.nrows(), right.ncols()));
        let inner = left.ncols();
        if out.ncols() >= out.nrows() {
            self.over_columns(out, work([left.nrows(), inner]), &|first, out| {
                let right = right.subcols(first, out.ncols());
                matmul(out, accum, left, right, factor, Par::Seq);
            });
        } else {
            self.over_columns(out.transpose_mut(), work([right.ncols(), inner]), &|first, out| {
                let left = left.subrows(first, out.ncols());
                matmul(out.transpose_mut(), accum, left, right, factor, Par::Seq);
            });
        }
    }

    /// left · right. Unlike faer's `*`, it does not read faer's process-wide parallelism.
    ///
    /// # Panics
    /// If the shapes do not match.
    pub fn product(self, left: MatRef<'_, f64>, right: MatRef<'_, f64>) -> Mat<f64> {
        let mut product = Mat::zeros(left.nrows(), right.ncols());
        self.multiply(product.as_mut(), Accum::Replace, left, right, 1.0);
        product
    }

    /// Adds the lower triangle of factor · left · rightᵀ to that of `out`.
    ///
    /// # Panics
    /// If the shapes do not match.
    pub fn add_lower(
        self,
        out: MatMut<'_, f64>,
        left: MatRef<'_, f64>,
        right: MatRef<'_, f64>,
        factor: f64,
    ) {
        use BlockStructure::{Rectangular, TriangularLower};
        assert_eq!(out.shape(), (left.nrows(), right.nrows()));
        let work = work([out.nrows(), out.nrows(), left.ncols()]) / 2.0;
        let middle = middle(out.nrows());
        if !self.pays(work) || middle == 0 {
            return triangular::matmul(
                out,
                TriangularLower,
                Accum::Add,
                left,
                Rectangular,
                right.transpose(),
                Rectangular,
                factor,
                Par::Seq,
            );
        }
        let (top, _, corner, bottom) = out.split_at_mut(middle, middle);
        let (left_top, left_bottom) = left.split_at_row(middle);
        let (right_top, right_bottom) = right.split_at_row(middle);
        let triangles = |half: Self| {
            half.join(
                work / 2.0,
                |half| half.add_lower(top, left_top, right_top, factor),
                |half| half.add_lower(bottom, left_bottom, right_bottom, factor),
            )
        };
        self.join(work, triangles, |half| {
            half.multiply(corner, Accum::Add, left_bottom, right_top.transpose(), factor)
        });
    }
}

/// About half, at a whole number of vectors; zero if that is too small to split.
pub(crate) fn middle(size: usize) -> usize {
    if size < 16 { 0 } else { (size / 2 + 4) / 8 * 8 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_past_the_range_of_usize_still_pays_for_threads() {
        let huge = work([usize::MAX; 3]);
        assert!(huge.is_finite() && huge > usize::MAX as f64);
        assert!(Threads(4).pays(huge) && !Threads(4).pays(work([20; 3])));
        assert_eq!(Threads(4).helpers(huge), 3);
    }
}
