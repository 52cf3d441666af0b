//! The backward pass. The later rows' log-density has the gradient r and the curvature −N by the state's
//! mean. Each row adds its own part, and the step before it carries them back:
//!
//! ```text
//! α = v / s − kᵀr      w = N k      D = 1 / s + kᵀw
//! r = r + h α      N = N − h wᵀ − w hᵀ + D h hᵀ      and then      r = Aᵀr      N = AᵀN A
//! ```
//!
//! At a sharp row, these sums cancel along k. With the noise's share ρ = σ² / s, their digits are restored by
//! kᵀr = v / s − ρα and N k = ρ (w − h kᵀw) + (1 − ρ) h / s.

use super::algebra::{Space, nth, nth_mut};
use super::filter::SHARP;
use super::segment::{Filtered, Smoothed};
use super::spaces::in_space;
use super::{Layout, Segment};

/// What the rows from some point on say about the state before them.
#[derive(Clone, Debug)]
pub struct Future {
    scores: Vec<f64>,
    information: Vec<f64>,
}

impl Future {
    /// After the last row, for this many columns of targets.
    pub fn new(layout: &Layout, columns: usize) -> Self {
        let size = layout.size();
        Self { scores: vec![0.0; columns * size], information: vec![0.0; size * size] }
    }

    /// The same without N. Smoothing is then quicker, and gives only the solution and the means.
    pub fn of_means(layout: &Layout, columns: usize) -> Self {
        Self { information: Vec::new(), ..Self::new(layout, columns) }
    }
}

impl Segment {
    /// Carries `future` back through the rows.
    ///
    /// # Panics
    /// If the rows have not been [recorded](Self::record), or `future` is of another shape.
    pub fn smooth(&mut self, future: &mut Future) {
        let size = self.layout.size();
        let states = self.rows + 1;
        assert_eq!(self.filtered.gains.len(), states * size, "the rows must be recorded first");
        assert_eq!(future.scores.len(), self.columns * size, "the future has another shape");
        let out = &mut self.smoothed;
        out.solution.resize(self.rows * self.columns, 0.0);
        let informed = if future.information.is_empty() { 0 } else { self.rows };
        out.precisions.resize(informed, 0.0);
        out.weighted_gains.resize(informed * size, 0.0);
        out.scores.resize(states * future.scores.len(), 0.0);
        out.information.resize(states * future.information.len(), 0.0);
        nth_mut(&mut out.scores, future.scores.len(), self.rows).copy_from_slice(&future.scores);
        nth_mut(&mut out.information, future.information.len(), self.rows)
            .copy_from_slice(&future.information);
        in_space!(
            &self.layout,
            smooth(steps: &'a [f64] = &self.steps, filtered: &'a Filtered = &self.filtered, future: &'a mut Future = future, out: &'a mut Smoothed = out) -> ()
        );
    }
}

#[inline(always)]
fn smooth(
    space: impl Space,
    steps: &[f64],
    filtered: &Filtered,
    future: &mut Future,
    out: &mut Smoothed,
) {
    let size = space.size();
    let columns = future.scores.len() / size;
    let [mut information, mut half, mut turned] = [space.matrix(), space.matrix(), space.matrix()];
    let [mut weighted, mut score] = [space.vector(), space.vector()];
    let has_information = !future.information.is_empty();
    if has_information {
        information.copy_from_slice(&future.information);
    }
    for (row, variance) in filtered.variances.iter().enumerate().rev() {
        let step = space.step(steps, row);
        let gain = nth(&filtered.gains, size, row);
        let inverse = variance.recip();
        let share = filtered.noise[row] * inverse;

        for column in 0..columns {
            let at = row * columns + column;
            let later = nth_mut(&mut future.scores, size, column);
            score.copy_from_slice(later);
            let scaled = filtered.innovations[at] * inverse;
            let alpha = scaled - space.dot(gain, &score);
            space.add_scaled(&mut score, alpha, step.loading);
            if share < SHARP {
                let error = space.dot(gain, &score) - (scaled - share * alpha);
                space.add_scaled(&mut score, -error, step.loading);
            }
            space.apply_transposed(step.transition, &score, 1, later);
            out.solution[at] = alpha;
            nth_mut(&mut out.scores, size, at).copy_from_slice(&score);
        }

        if !has_information {
            continue;
        }

        space.times(&information, gain, &mut weighted);
        let from_later = space.dot(gain, &weighted);
        let precision = inverse + from_later;
        out.precisions[row] = precision;
        nth_mut(&mut out.weighted_gains, size, row).copy_from_slice(&weighted);
        space.add_symmetric(&mut information, precision, step.loading, &mut weighted);
        if share < SHARP {
            space.set_scaled(&mut weighted, share, nth(&out.weighted_gains, size, row));
            space.add_scaled(
                &mut weighted,
                (1.0 - share) * inverse - share * from_later,
                step.loading,
            );
            space.refine(&mut information, [step.loading, gain], &weighted, &mut score);
        }
        if space.mirrors_at(row) {
            space.mirror(&mut information);
        }
        nth_mut(&mut out.information, size * size, row).copy_from_slice(&information);

        space.apply_transposed(step.transition, &information, size, &mut half);
        space.transpose(&half, &mut turned);
        space.apply_transposed(step.transition, &turned, size, &mut information);
    }
    if has_information {
        future.information.copy_from_slice(&information);
    }
}
