//! The posterior at points between the rows. A point is reached from the row before it by A and Q, and
//! leads to the next row by B. With m and C from before it, and r and N from after it,
//!
//! ```text
//! u = (A C Aᵀ + Q) h      z = B u      mean = hᵀA m + zᵀr      variance = hᵀu − zᵀN z
//! ```

use faer::Mat;

use super::algebra::{Space, Step, nth, nth_mut};
use super::spaces::in_space;
use super::{Segment, Steps};
use crate::LinalgError;
use crate::error::check_size;

/// Points among the rows of a smoothed [`Segment`]. Made by [`Segment::between`].
#[derive(Debug)]
pub struct Between<'a> {
    segment: &'a Segment,
    next_rows: &'a [usize],
}

impl Segment {
    /// Points that each lie just before one of `next_rows`, after [`Self::smooth`]. A point after the end of
    /// the series has the number of rows there.
    ///
    /// `arriving` has the steps to them from the rows before, with their own loadings. `leaving` has the
    /// transitions from them to the next rows.
    ///
    /// # Panics
    /// Later, if a row is out of range.
    pub fn between<'a>(
        &'a mut self,
        next_rows: &'a [usize],
        arriving: &Steps,
        leaving: &Mat<f64>,
    ) -> Result<Between<'a>, LinalgError> {
        let arrivals = self.layout.pack(&arriving.matrices(), &mut self.arriving)?;
        let departures = self.layout.pack(&[leaving], &mut self.leaving)?;
        check_size("rows of the arriving steps", next_rows.len(), arrivals)?;
        check_size("rows of the leaving transitions", next_rows.len(), departures)?;
        Ok(Between { segment: self, next_rows })
    }
}

impl Between<'_> {
    /// The posterior means of hᵀx, with a row for each point and a column for each column of targets, and
    /// its variances. There are none of those after [`Future::of_means`](super::Future::of_means).
    pub fn marginals(&self) -> (Mat<f64>, Vec<f64>) {
        in_space!(&self.segment.layout, marginals(points: &'a Between<'a> = self) -> (Mat<f64>, Vec<f64>))
    }

    /// The derivatives of each column's means, and last of the variances.
    ///
    /// They are by a point's own loading, and by a step of no length (A = I, Q = 0) that moves it towards
    /// the next row. If the state obeys dx = F x dt + N(0, W dt), then the derivative by the point's time is
    /// the inner product of those by A and Q with F and W.
    pub fn derivatives(&self) -> Vec<Steps> {
        in_space!(&self.segment.layout, derivatives(points: &'a Between<'a> = self) -> Vec<Steps>)
    }
}

#[inline(always)]
fn marginals(space: impl Space, points: &Between<'_>) -> (Mat<f64>, Vec<f64>) {
    let Segment { filtered, smoothed, columns, arriving, leaving, .. } = points.segment;
    let size = space.size();
    let mut means = Mat::zeros(points.next_rows.len(), *columns);
    let mut variances = Vec::new();
    let mut scratch = [space.vector(), space.vector()];
    let [mut back, mut cross, mut ahead] = [space.vector(), space.vector(), space.vector()];
    for (point, &row) in points.next_rows.iter().enumerate() {
        let step = space.step(arriving, point);
        let covariance = nth(&filtered.covariances, size * size, row);
        predicted_times(space, &step, covariance, step.loading, &mut cross, &mut scratch);
        space.apply_transposed(step.transition, step.loading, 1, &mut back);
        space.apply(space.step(leaving, point).transition, &cross, 1, &mut ahead);
        for column in 0..*columns {
            let at = row * columns + column;
            means[(point, column)] = space.dot(&back, nth(&filtered.means, size, at))
                + space.dot(&ahead, nth(&smoothed.scores, size, at));
        }
        if smoothed.information.is_empty() {
            continue;
        }
        space.times(nth(&smoothed.information, size * size, row), &ahead, &mut back);
        // A variance is never claimed to be below the rounding of the one that it was left from.
        let before = space.dot(step.loading, &cross).abs();
        variances.push((before - space.dot(&ahead, &back)).max(f64::EPSILON * before));
    }
    (means, variances)
}

#[inline(always)]
fn derivatives(space: impl Space, points: &Between<'_>) -> Vec<Steps> {
    let Segment { layout, filtered, smoothed, columns, arriving, leaving, .. } = points.segment;
    let size = space.size();
    let mut packed = vec![vec![0.0; arriving.len()]; columns + 1];
    let mut scratch = [space.vector(), space.vector()];
    let [mut cross, mut score, mut state, mut other] = [(); 4].map(|()| space.vector());
    for (point, &row) in points.next_rows.iter().enumerate() {
        let step = space.step(arriving, point);
        let onward = space.step(leaving, point).transition;
        let covariance = nth(&filtered.covariances, size * size, row);
        // The mean is hᵀx̂, where x̂ = A m + P Bᵀr moves at the rate F x̂ + W Bᵀr.
        for (column, packed) in packed[..*columns].iter_mut().enumerate() {
            let at = row * columns + column;
            space.apply_transposed(onward, nth(&smoothed.scores, size, at), 1, &mut score);
            predicted_times(space, &step, covariance, &score, &mut state, &mut scratch);
            space.apply(step.transition, nth(&filtered.means, size, at), 1, &mut other);
            space.add_scaled(&mut state, 1.0, &other);
            let out = nth_mut(packed, layout.row_len(), point);
            write_derivative(space, step.loading, &state, &score, out);
        }
        // The variance is hᵀV h. With e = BᵀN z, its x̂ is 2 V h = 2 (u − P e), and its Bᵀr is h − 2e.
        predicted_times(space, &step, covariance, step.loading, &mut cross, &mut scratch);
        space.apply(onward, &cross, 1, &mut state);
        space.times(nth(&smoothed.information, size * size, row), &state, &mut other);
        space.apply_transposed(onward, &other, 1, &mut state);
        space.set_scaled(&mut score, -2.0, &state);
        predicted_times(space, &step, covariance, &score, &mut state, &mut scratch);
        space.add_scaled(&mut state, 2.0, &cross);
        space.add_scaled(&mut score, 1.0, step.loading);
        let out = nth_mut(&mut packed[*columns], layout.row_len(), point);
        write_derivative(space, step.loading, &state, &score, out);
    }
    packed.iter().map(|packed| layout.unpack(packed, points.next_rows.len())).collect()
}

/// Writes P x, where P = A C Aᵀ + Q.
#[inline(always)]
fn predicted_times<S: Space>(
    space: S,
    step: &Step<'_>,
    covariance: &[f64],
    x: &[f64],
    out: &mut [f64],
    [first, second]: &mut [S::Vector; 2],
) {
    space.apply_transposed(step.transition, x, 1, first);
    space.times(covariance, first, second);
    space.apply(step.transition, second, 1, out);
    space.apply(step.disturbance, x, 1, first);
    space.add_scaled(out, 1.0, first);
}

/// Fills a packed row with h x̂ᵀ for A, h rᵀ for Q and x̂ for h.
#[inline(always)]
fn write_derivative(space: impl Space, h: &[f64], state: &[f64], score: &[f64], out: &mut [f64]) {
    let (by_transition, out) = out.split_at_mut(space.entries());
    let (by_disturbance, by_loading) = out.split_at_mut(space.entries());
    space.add_to_entries(by_transition, [h, state], 1);
    space.add_to_entries(by_disturbance, [h, score], 1);
    by_loading.copy_from_slice(state);
}
