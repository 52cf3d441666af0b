//! Rows in the order of their times, cut into segments, and the passes over them.

use std::ops::Range;

use faer::{ColRef, Mat, MatRef};
use gp_linalg::rows::select_rows;
use gp_linalg::state_space::{Future, Past, Segment};
use gp_linalg::{LinalgError, gaussian};
use rayon::prelude::*;

use super::dynamics::Dynamics;
use super::relay::relay;
use crate::error::GpError;
use crate::watch::Watch;

/// Checking the order of this many rows is worth a thread.
const CHECKED_ROWS: usize = 1 << 16;

/// Makes `order` list the rows by time, and equal times by row. An order that already does is kept.
pub(super) fn sort(times: ColRef<'_, f64>, order: &mut Vec<usize>) {
    if order.len() != times.nrows() {
        *order = (0..times.nrows()).collect();
    }
    let is_in_order = |pair: &[usize]| (times[pair[0]], pair[0]) < (times[pair[1]], pair[1]);
    if order.par_windows(2).with_min_len(CHECKED_ROWS).all(is_in_order) {
        return;
    }
    // Adding zero makes −0 and 0 one time.
    let mut keyed: Vec<(f64, usize)> = times.iter().map(|time| time + 0.0).zip(0..).collect();
    keyed.par_sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    order.iter_mut().zip(keyed).for_each(|(row, (_, sorted))| *row = sorted);
}

/// What smoothing is for. Means alone need no matrix to be carried back.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wanted {
    Means,
    Everything,
}

#[derive(Clone, Copy)]
pub(super) struct Series<'a> {
    pub dynamics: &'a Dynamics,
    pub x: MatRef<'a, f64>,
    pub residuals: MatRef<'a, f64>,
    pub noise: &'a [f64],
    /// What every row adds to its noise.
    pub jitter: f64,
    /// The row at each place in time.
    pub order: &'a [usize],
    pub watch: &'a Watch,
}

/// Some consecutive places, as one thread works on them.
pub(super) struct Piece<'a> {
    pub segment: Segment,
    pub rows: &'a [usize],
    pub x: Mat<f64>,
    /// The time before the first row, and then each row's own.
    pub times: Vec<f64>,
    residuals: Mat<f64>,
    noise: Vec<f64>,
}

impl Piece<'_> {
    /// Where each step starts, and where it ends.
    pub fn ends(&self) -> [&[f64]; 2] {
        [&self.times[..self.rows.len()], &self.times[1..]]
    }

    fn filter(&mut self, past: &mut Past) -> Result<(), GpError> {
        match self.segment.filter(past, self.residuals.as_ref(), &self.noise) {
            Err(LinalgError::Pivot { row }) => {
                Err(LinalgError::Pivot { row: self.rows[row] }.into())
            }
            outcome => Ok(outcome?),
        }
    }

    pub fn record(&mut self, past: &Past) -> Result<(), GpError> {
        Ok(self.segment.record(past, self.residuals.as_ref(), &self.noise)?)
    }
}

impl<'a> Series<'a> {
    pub fn segments(self) -> usize {
        self.order.len().div_ceil(self.dynamics.segment_rows())
    }

    /// A segment's places. The one after the last segment is empty.
    pub fn places(self, segment: usize) -> Range<usize> {
        let place = |segment: usize| self.order.len().min(segment * self.dynamics.segment_rows());
        place(segment)..place(segment + 1)
    }

    pub fn time(self, place: usize) -> f64 {
        self.dynamics.times(self.x)[self.order[place]]
    }

    /// How many rows are no later than `time`.
    pub fn count_until(self, time: f64) -> usize {
        self.order.partition_point(|&row| self.dynamics.times(self.x)[row] <= time)
    }

    pub fn piece(self) -> Piece<'a> {
        Piece {
            segment: Segment::new(&self.dynamics.layout),
            rows: &[],
            x: Mat::new(),
            times: Vec::new(),
            residuals: Mat::new(),
            noise: Vec::new(),
        }
    }

    pub fn load(self, piece: &mut Piece<'a>, places: Range<usize>) -> Result<(), GpError> {
        self.watch.check()?;
        let before = places.start.checked_sub(1).map_or(f64::NEG_INFINITY, |last| self.time(last));
        piece.rows = &self.order[places];
        piece.x = select_rows(self.x, piece.rows);
        piece.residuals = select_rows(self.residuals, piece.rows);
        piece.noise.clear();
        piece.noise.extend(piece.rows.iter().map(|&row| self.noise[row] + self.jitter));
        piece.times.clear();
        piece.times.push(before);
        piece.times.extend(piece.x.col_as_slice(self.dynamics.form.time_column()));
        let [from, to] = piece.ends();
        let steps = self.dynamics.steps(from, to, piece.x.as_ref());
        Ok(piece.segment.set_steps(&steps)?)
    }

    pub fn start(self) -> Past {
        Past::new(&self.dynamics.layout, self.residuals.ncols())
    }

    /// Filters from the `first` place to the end, given the `past` before it. Returns the past after each
    /// segment that this reaches, and what `read` makes of the part that was filtered.
    pub fn filter<T: Send>(
        self,
        first: usize,
        mut past: Past,
        read: impl Fn(&Segment) -> T + Sync,
    ) -> Result<(Vec<Past>, Vec<T>), GpError> {
        let skipped = first / self.dynamics.segment_rows();
        let mut pasts = Vec::new();
        let readings = relay(
            self.segments() - skipped,
            || self.piece(),
            |piece, item| {
                let places = self.places(skipped + item);
                self.load(piece, places.start.max(first)..places.end)
            },
            |piece, _| piece.filter(&mut past).map(|()| pasts.push(past.clone())),
            |piece, _| Ok(read(&piece.segment)),
        )?;
        Ok((pasts, readings))
    }

    /// Loads a segment and filters it again, given the `pasts` after each segment.
    pub fn replay(
        self,
        piece: &mut Piece<'a>,
        segment: usize,
        pasts: &[Past],
    ) -> Result<(), GpError> {
        self.load(piece, self.places(segment))?;
        match segment.checked_sub(1) {
            Some(previous) => piece.record(&pasts[previous]),
            None => piece.record(&self.start()),
        }
    }

    pub fn end(self, wanted: Wanted) -> Future {
        let new = if wanted == Wanted::Means { Future::of_means } else { Future::new };
        new(&self.dynamics.layout, self.residuals.ncols())
    }

    /// Smooths every segment, from the last back. `store` sees one at a time, and `read` several at once.
    pub fn smooth<T: Send>(
        self,
        pasts: &[Past],
        wanted: Wanted,
        mut store: impl FnMut(&Piece<'_>) + Send,
        read: impl Fn(&Piece<'_>) -> T + Sync,
    ) -> Result<Vec<T>, GpError> {
        let mut future = self.end(wanted);
        relay(
            self.segments(),
            || self.piece(),
            |piece, item| self.replay(piece, self.segments() - 1 - item, pasts),
            |piece, _| {
                piece.segment.smooth(&mut future);
                store(piece);
                Ok(())
            },
            |piece, _| Ok(read(piece)),
        )
    }

    /// K⁻¹r, and the diagonal of K⁻¹ if everything is wanted.
    pub fn solve(self, pasts: &[Past], wanted: Wanted) -> Result<(Mat<f64>, Vec<f64>), GpError> {
        let mut alpha = Mat::zeros(self.order.len(), self.residuals.ncols());
        let mut precisions = vec![0.0; self.order.len()];
        let store = |piece: &Piece<'_>| {
            scatter(piece.rows, piece.segment.solution(), 1.0, &mut alpha);
            let own = piece.rows.iter().zip(piece.segment.precisions());
            own.for_each(|(&row, precision)| precisions[row] = *precision);
        };
        self.smooth(pasts, wanted, store, |_| ())?;
        Ok((alpha, precisions))
    }

    /// The log-density, from ln |K| and the trace of rᵀK⁻¹r.
    pub fn log_density(self, log_determinant: f64, quadratic: f64) -> Result<f64, GpError> {
        Ok(gaussian((self.order.len(), self.residuals.ncols()), quadratic, log_determinant)?)
    }
}

/// Writes `factor` times each row of `values` to its own row of `out`.
pub(super) fn scatter(rows: &[usize], values: MatRef<'_, f64>, factor: f64, out: &mut Mat<f64>) {
    for (j, values) in values.col_iter().enumerate() {
        let out = out.col_as_slice_mut(j);
        rows.iter().zip(values.iter()).for_each(|(&row, value)| out[row] = factor * value);
    }
}
