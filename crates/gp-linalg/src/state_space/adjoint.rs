//! The derivatives of the log-density by each step. They need no recursion of their own, since the
//! smoother's r and N are the filter's adjoints. With c columns of targets, summed over,
//!
//! ```text
//! by Q = G = ½ (r rᵀ − c N)      by A = r mᵀ + 2 G A C      with m and C from before the row
//! by h = α m − c k + C (α (r − h α) + c w)      with m and C from after it
//! ```

use super::algebra::{Space, nth, nth_mut};
use super::spaces::in_space;
use super::{Segment, Steps};

impl Segment {
    /// The derivatives of ln p(Y) by these rows' steps, after [`Self::smooth`]. That by the targets is
    /// minus the [solution](Self::solution).
    pub fn derivatives(&self) -> Steps {
        let mut packed = vec![0.0; self.steps.len()];
        in_space!(&self.layout, differentiate(segment: &'a Segment = self, packed: &'a mut [f64] = &mut packed) -> ());
        self.layout.unpack(&packed, self.rows)
    }

    /// The derivatives of ln p(Y) by these rows' noise variances, after [`Self::smooth`].
    pub fn noise_derivatives(&self) -> impl Iterator<Item = f64> {
        self.precisions().iter().enumerate().map(|(row, precision)| {
            let alphas = nth(&self.smoothed.solution, self.columns, row);
            0.5 * alphas.iter().map(|alpha| alpha * alpha - precision).sum::<f64>()
        })
    }
}

#[inline(always)]
fn differentiate(space: impl Space, segment: &Segment, packed: &mut [f64]) {
    let Segment { steps, filtered, smoothed, rows, columns, .. } = segment;
    let size = space.size();
    let count = *columns as f64;
    let [mut twice_g, mut half, mut turned] = [space.matrix(), space.matrix(), space.matrix()];
    let [mut pull, mut direct] = [space.vector(), space.vector()];
    let mut room = space.matrix();
    let by_transition = &mut room[..space.entries()];
    for row in 0..*rows {
        let step = space.step(steps, row);
        space.set_scaled(&mut twice_g, -count, nth(&smoothed.information, size * size, row));
        space.set_scaled(&mut pull, count, nth(&smoothed.weighted_gains, size, row));
        space.set_scaled(&mut direct, -count, nth(&filtered.gains, size, row));
        by_transition.fill(-0.0);
        for at in row * columns..(row + 1) * columns {
            let alpha = smoothed.solution[at];
            let score = nth(&smoothed.scores, size, at);
            let before = nth(&filtered.means, size, at);
            space.add_outer(&mut twice_g, 1.0, score, score);
            space.add_to_entries(by_transition, [score, before], 1);
            space.add_scaled(&mut pull, alpha, score);
            space.add_scaled(&mut pull, -alpha * alpha, step.loading);
            space.add_scaled(&mut direct, alpha, nth(&filtered.means, size, at + columns));
        }
        let before = nth(&filtered.covariances, size * size, row);
        space.apply(step.transition, before, size, &mut half);
        space.transpose(&half, &mut turned);
        space.add_to_entries(by_transition, [&twice_g, &turned], size);

        let out = nth_mut(packed, 2 * space.entries() + size, row);
        let (out_transition, out) = out.split_at_mut(space.entries());
        let (by_disturbance, by_loading) = out.split_at_mut(space.entries());
        out_transition.copy_from_slice(by_transition);
        add_blocks(space, 0.5, &twice_g, by_disturbance);
        space.times(nth(&filtered.covariances, size * size, row + 1), &pull, by_loading);
        space.add_scaled(by_loading, 1.0, &direct);
    }
}

/// Adds `factor` times a matrix to the blocks' `entries`, summed over each block's copies.
#[inline(always)]
fn add_blocks(space: impl Space, factor: f64, matrix: &[f64], entries: &mut [f64]) {
    for block in space.blocks() {
        for a in 0..block.order {
            for b in 0..block.order {
                for copy in 0..block.copies {
                    let at = block.coordinate(a, copy) * space.size() + block.coordinate(b, copy);
                    entries[block.entry + a * block.order + b] += factor * matrix[at];
                }
            }
        }
    }
}
