//! Predictions, segment by segment. Each query is reached from the row before it, whatever other queries there are.

use std::ops::Range;
use std::sync::Mutex;

use faer::{Mat, MatRef};
use gp_kernels::KernelError;
use gp_linalg::rows::select_rows;
use gp_linalg::state_space::{Between, Future, Past};

use super::relay::relay;
use super::series::{Piece, Series, Wanted, scatter, sort};
use crate::error::GpError;
use crate::inference::{Marginals, Slopes};

/// A batch of queries may be this many times as long as a segment. Each batch smooths its segment again.
const BATCH_SEGMENTS: usize = 4;

/// The future after each segment that has been needed so far, from the last but one back.
#[derive(Debug, Default)]
pub(super) struct Futures(Mutex<Vec<Future>>);

impl Futures {
    fn known(&self) -> std::sync::MutexGuard<'_, Vec<Future>> {
        self.0.lock().expect("nothing panics under this lock")
    }
}

#[derive(Clone, Copy)]
pub(super) struct Smoother<'a> {
    pub series: Series<'a>,
    pub pasts: &'a [Past],
    pub futures: &'a Futures,
    pub wanted: Wanted,
}

/// A segment, and the places in time of the queries that come just before one of its rows.
type Batch = (usize, Range<usize>);

impl Smoother<'_> {
    pub fn marginals(self, x: MatRef<'_, f64>, term: Option<usize>) -> Result<Marginals, GpError> {
        let mut means = Mat::zeros(x.nrows(), self.series.residuals.ncols());
        let mut variances = vec![0.0; if self.wanted == Wanted::Means { 0 } else { x.nrows() }];
        let store = |rows: &[usize], (own_means, own_variances): (Mat<f64>, Vec<f64>)| {
            scatter(rows, own_means.as_ref(), 1.0, &mut means);
            rows.iter().zip(own_variances).for_each(|(&row, variance)| variances[row] = variance);
        };
        self.each_batch(x, term, |between, _| between.marginals(), store)?;
        Ok(Marginals { means, variances })
    }

    pub fn slopes(self, x: MatRef<'_, f64>) -> Result<Slopes, GpError> {
        let form = &self.series.dynamics.form;
        let mut slopes = vec![Mat::zeros(x.nrows(), x.ncols()); self.series.residuals.ncols() + 1];
        let of_batch = |between: &Between<'_>, x: MatRef<'_, f64>| -> Slopes {
            between.derivatives().iter().map(|by| form.input_gradients(x, by.matrices())).collect()
        };
        let store = |rows: &[usize], own: Slopes| {
            slopes.iter_mut().zip(own).for_each(|(all, own)| scatter(rows, own.as_ref(), 1.0, all));
        };
        self.each_batch(x, None, of_batch, store)?;
        Ok(slopes)
    }

    /// Runs `work` on batches of the queries with their inputs, and gives `store` each result with its rows.
    fn each_batch<T>(
        self,
        x: MatRef<'_, f64>,
        term: Option<usize>,
        work: impl Fn(&Between<'_>, MatRef<'_, f64>) -> T + Sync,
        store: impl FnMut(&[usize], T) + Send,
    ) -> Result<(), GpError> {
        KernelError::check_finite("x", x)?;
        let Self { series, pasts, .. } = self;
        let mut order = Vec::new();
        sort(series.dynamics.times(x), &mut order);
        let batches = self.batches(x, &order);
        let store = Mutex::new(store);
        let predict = |piece: &mut Piece<'_>, item: usize| {
            let rows = &order[batches[item].1.clone()];
            if !rows.is_empty() {
                let result = self.among(piece, &select_rows(x, rows), term, &work)?;
                store.lock().expect("storing does not panic")(rows, result);
            }
            Ok(())
        };
        relay(
            batches.len(),
            || series.piece(),
            |piece, item| series.replay(piece, batches[item].0, pasts),
            |piece, item| {
                self.smooth(piece, batches[item].0);
                Ok(())
            },
            predict,
        )
        .map(drop)
    }

    /// The batches from the last back. Some have no queries, and only lead to the future of an earlier one.
    fn batches(self, x: MatRef<'_, f64>, order: &[usize]) -> Vec<Batch> {
        let series = self.series;
        let times = series.dynamics.times(x);
        let most = BATCH_SEGMENTS * series.dynamics.segment_rows();
        // The earliest segment whose future is known, or will be by its turn.
        let mut reached = series.segments() - 1 - self.futures.known().len();
        let mut batches = Vec::new();
        let mut end = order.len();
        while end > 0 {
            let next = series.count_until(times[order[end - 1]]);
            let is_after_all = next == series.order.len();
            let segment = if is_after_all {
                series.segments()
            } else {
                next / series.dynamics.segment_rows()
            };
            let before = series.places(segment).start.checked_sub(1).map(|last| series.time(last));
            let earlier = order[..end].partition_point(|&row| Some(times[row]) < before);
            let start = earlier.max(end.saturating_sub(most));
            batches.extend((segment + 1..=reached).rev().map(|between| (between, 0..0)));
            batches.push((segment, start..end));
            reached = reached.min(segment.saturating_sub(1));
            end = start;
        }
        batches
    }

    /// Smooths a segment whose future is known, and keeps the future that it gives the one before.
    fn smooth(self, piece: &mut Piece<'_>, segment: usize) {
        let from_end = self.series.segments().saturating_sub(segment + 1);
        let known = from_end.checked_sub(1).map(|index| self.futures.known()[index].clone());
        let mut future = known.unwrap_or_else(|| self.series.end(self.wanted));
        piece.segment.smooth(&mut future);
        let mut known = self.futures.known();
        if known.len() == from_end && (1..self.series.segments()).contains(&segment) {
            known.push(future);
        }
    }

    /// Runs `work` on queries that are sorted, and lie among the rows of a smoothed piece.
    fn among<T>(
        self,
        piece: &mut Piece<'_>,
        x: &Mat<f64>,
        term: Option<usize>,
        work: impl Fn(&Between<'_>, MatRef<'_, f64>) -> T,
    ) -> Result<T, GpError> {
        let dynamics = self.series.dynamics;
        let times = x.col_as_slice(dynamics.form.time_column());
        let [_, own] = piece.ends();
        let next_rows = ranks(times, own);
        let from: Vec<f64> = next_rows.iter().map(|&row| piece.times[row]).collect();
        let onward = |(&row, time): (&usize, &f64)| *own.get(row).unwrap_or(time);
        let to: Vec<f64> = next_rows.iter().zip(times).map(onward).collect();

        let mut arriving = dynamics.steps(&from, times, x.as_ref());
        for (mut loading, own) in arriving.loadings.col_iter_mut().zip(dynamics.form.terms()) {
            if term.is_some_and(|term| term != own) {
                loading.fill(0.0);
            }
        }
        let leaving = dynamics.form.transitions(times, &to);
        Ok(work(&piece.segment.between(&next_rows, &arriving, &leaving)?, x.as_ref()))
    }
}

/// For each of `times`, how many of `others` are no later. Both are sorted, and are merged without a branch, which
/// would be mispredicted half the time.
fn ranks(times: &[f64], others: &[f64]) -> Vec<usize> {
    let mut ranks = vec![others.len(); times.len()];
    let [mut own, mut passed] = [0, 0];
    while own < times.len() && passed < others.len() {
        let is_passed = others[passed] <= times[own];
        passed += usize::from(is_passed);
        ranks[own] = passed;
        own += usize::from(!is_passed);
    }
    ranks
}
