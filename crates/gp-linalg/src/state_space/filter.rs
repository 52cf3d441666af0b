//! The forward pass. With m and C the state's mean and covariance after a row, the next row gives
//!
//! ```text
//! a = A m      P = A C Aᵀ + Q      u = P h      s = hᵀu + σ²      k = u / s
//! v = y − hᵀa      m = a + k v      C = P − k uᵀ
//! ```
//!
//! A row is *sharp* if its noise is a tiny share of s, as after a long gap. The last subtraction then loses
//! digits, and C h = σ²k restores them, as Joseph's form does.

use faer::MatRef;

use super::algebra::{Space, nth_mut};
use super::segment::Filtered;
use super::spaces::in_space;
use super::{Layout, Segment};
use crate::LinalgError;
use crate::error::check_size;

/// A variance s below this share of the terms that cancelled to give it is lost in their rounding.
const LEAST_SHARE: f64 = 16.0 * f64::EPSILON;

/// A row is sharp if its noise is below this share of s. Above it, the smoother keeps eight digits unaided.
pub(super) const SHARP: f64 = 1e-4;

/// What the rows so far say about the state: its mean for each column of targets, and its covariance.
#[derive(Clone, Debug)]
pub struct Past {
    means: Vec<f64>,
    covariance: Vec<f64>,
    /// A variance below this may be only rounding from the last row.
    rounding: f64,
}

impl Past {
    /// Before the first row, for this many columns of targets.
    pub fn new(layout: &Layout, columns: usize) -> Self {
        let size = layout.size();
        Self { means: vec![0.0; columns * size], covariance: vec![0.0; size * size], rounding: 0.0 }
    }
}

impl Segment {
    /// Carries `past` through the rows, which have these `targets` and `noise` variances. A
    /// [`LinalgError::Pivot`] says that a row has no variance left, given those before it.
    pub fn filter(
        &mut self,
        past: &mut Past,
        targets: MatRef<'_, f64>,
        noise: &[f64],
    ) -> Result<(), LinalgError> {
        self.run(past, targets, noise, false)
    }

    /// The same from `past` on, keeping every row's state for [`Self::smooth`].
    pub fn record(
        &mut self,
        past: &Past,
        targets: MatRef<'_, f64>,
        noise: &[f64],
    ) -> Result<(), LinalgError> {
        self.run(&mut past.clone(), targets, noise, true)
    }

    fn run(
        &mut self,
        past: &mut Past,
        targets: MatRef<'_, f64>,
        noise: &[f64],
        records: bool,
    ) -> Result<(), LinalgError> {
        let size = self.layout.size();
        check_size("rows of the targets", self.rows, targets.nrows())?;
        check_size("rows of the noise", self.rows, noise.len())?;
        check_size("entries of the state's covariance", size * size, past.covariance.len())?;
        check_size("entries of the state's means", size * targets.ncols(), past.means.len())?;
        self.columns = targets.ncols();
        let out = &mut self.filtered;
        if records {
            noise.clone_into(&mut out.noise);
        }
        let states = if records { self.rows + 1 } else { 0 };
        out.innovations.resize(self.rows * self.columns, 0.0);
        out.variances.resize(self.rows, 0.0);
        out.gains.resize(states * size, 0.0);
        out.means.resize(states * past.means.len(), 0.0);
        out.covariances.resize(states * size * size, 0.0);
        in_space!(
            &self.layout,
            filter(steps: &'a [f64] = &self.steps, targets: MatRef<'a, f64> = targets, noise: &'a [f64] = noise, records: bool = records, past: &'a mut Past = past, out: &'a mut Filtered = out) -> Result<(), LinalgError>
        )
    }
}

#[inline(always)]
fn filter(
    space: impl Space,
    steps: &[f64],
    targets: MatRef<'_, f64>,
    noise: &[f64],
    records: bool,
    past: &mut Past,
    out: &mut Filtered,
) -> Result<(), LinalgError> {
    let size = space.size();
    let columns = targets.ncols();
    let [mut covariance, mut half, mut turned] = [space.matrix(), space.matrix(), space.matrix()];
    let [mut cross, mut gain, mut predicted] = [space.vector(), space.vector(), space.vector()];
    covariance.copy_from_slice(&past.covariance);
    if records {
        nth_mut(&mut out.covariances, size * size, 0).copy_from_slice(&covariance);
        nth_mut(&mut out.means, columns * size, 0).copy_from_slice(&past.means);
    }
    for (row, noise) in noise.iter().enumerate() {
        let step = space.step(steps, row);
        space.apply(step.transition, &covariance, size, &mut half);
        space.transpose(&half, &mut turned);
        space.apply(step.transition, &turned, size, &mut covariance);
        add_disturbance(space, step.disturbance, &mut covariance);
        if space.mirrors_at(row) {
            space.mirror(&mut covariance);
        }

        space.times(&covariance, step.loading, &mut cross);
        let mut magnitude = -0.0;
        for (j, loading) in step.loading.iter().enumerate() {
            magnitude += loading * loading * covariance[j * size + j];
        }
        let variance = space.dot(step.loading, &cross) + noise;
        if !(variance > LEAST_SHARE * magnitude + past.rounding && variance < f64::INFINITY) {
            return Err(LinalgError::Pivot { row });
        }
        // Noise that is refined back keeps twice the digits. With none, a repeated row must still be caught.
        past.rounding = LEAST_SHARE * magnitude * if *noise > 0.0 { LEAST_SHARE } else { 1.0 };
        out.variances[row] = variance;
        space.set_scaled(&mut gain, variance.recip(), &cross);
        space.add_outer(&mut covariance, -1.0, &gain, &cross);
        if *noise < SHARP * variance {
            space.set_scaled(&mut cross, *noise, &gain);
            space.refine(&mut covariance, [&gain, step.loading], &cross, &mut predicted);
        }

        for column in 0..columns {
            let mean = nth_mut(&mut past.means, size, column);
            space.apply(step.transition, mean, 1, &mut predicted);
            let innovation = targets[(row, column)] - space.dot(step.loading, &predicted);
            space.add_scaled(&mut predicted, innovation, &gain);
            mean.copy_from_slice(&predicted);
            out.innovations[row * columns + column] = innovation;
            if records {
                nth_mut(&mut out.means, size, (row + 1) * columns + column)
                    .copy_from_slice(&predicted);
            }
        }
        if records {
            nth_mut(&mut out.gains, size, row).copy_from_slice(&gain);
            nth_mut(&mut out.covariances, size * size, row + 1).copy_from_slice(&covariance);
        }
    }
    past.covariance.copy_from_slice(&covariance);
    Ok(())
}

#[inline(always)]
fn add_disturbance(space: impl Space, entries: &[f64], covariance: &mut [f64]) {
    for block in space.blocks() {
        for a in 0..block.order {
            for b in 0..block.order {
                for copy in 0..block.copies {
                    let at = block.coordinate(a, copy) * space.size() + block.coordinate(b, copy);
                    covariance[at] += entries[block.entry + a * block.order + b];
                }
            }
        }
    }
}
