use faer::{Mat, MatRef};

use super::{Layout, Steps};
use crate::vector::columns;
use crate::{LinalgError, Threads};

/// Consecutive rows of a series, with what the filter and the smoother have found there. Its buffers are
/// kept from one use to the next.
///
/// The order of use is [`Self::set_steps`], then [`Self::filter`] or [`Self::record`], and after the
/// latter [`Self::smooth`]. Results refer to K, the covariance of the whole series' targets.
#[derive(Clone, Debug)]
pub struct Segment {
    pub(super) layout: Layout,
    pub(super) rows: usize,
    pub(super) columns: usize,
    /// As [`Layout::pack`] leaves them.
    pub(super) steps: Vec<f64>,
    pub(super) filtered: Filtered,
    pub(super) smoothed: Smoothed,
    /// The packed steps to the points [between](Self::between) the rows, and the transitions from them.
    pub(super) arriving: Vec<f64>,
    pub(super) leaving: Vec<f64>,
}

/// What the filter leaves, row after row.
#[derive(Clone, Debug, Default)]
pub(super) struct Filtered {
    /// v, the targets less their prediction from the earlier rows, and its variance s.
    pub innovations: Vec<f64>,
    pub variances: Vec<f64>,
    /// Only `record` keeps the rest: the noise, the gain k, and the state's m and C before each row and
    /// after the last.
    pub noise: Vec<f64>,
    pub gains: Vec<f64>,
    pub means: Vec<f64>,
    pub covariances: Vec<f64>,
}

/// What the smoother leaves, row after row.
#[derive(Clone, Debug, Default)]
pub(super) struct Smoothed {
    /// α = K⁻¹y, and the diagonal of K⁻¹.
    pub solution: Vec<f64>,
    pub precisions: Vec<f64>,
    /// w = N k, with the N of the later rows alone.
    pub weighted_gains: Vec<f64>,
    /// r and N of each row and those after it, and last of the rows after the segment.
    pub scores: Vec<f64>,
    pub information: Vec<f64>,
}

impl Segment {
    /// A segment with no rows.
    pub fn new(layout: &Layout) -> Self {
        Self {
            layout: layout.clone(),
            rows: 0,
            columns: 0,
            steps: Vec::new(),
            filtered: Filtered::default(),
            smoothed: Smoothed::default(),
            arriving: Vec::new(),
            leaving: Vec::new(),
        }
    }

    /// Gives it a row for each of these steps. The first step of a series starts from a state of zero.
    pub fn set_steps(&mut self, steps: &Steps) -> Result<(), LinalgError> {
        self.rows = self.layout.pack(&steps.matrices(), &mut self.steps)?;
        Ok(())
    }

    /// These rows' share of ln |K|, after filtering.
    pub fn log_determinant(&self) -> f64 {
        // One logarithm serves many rows, unless their product leaves the range of a float.
        let of_run = |run: &[f64]| match run.iter().product::<f64>() {
            product if product.is_normal() => product.ln(),
            _ => run.iter().map(|variance| variance.ln()).sum(),
        };
        self.filtered.variances.chunks(8).map(of_run).sum()
    }

    /// These rows' share of the trace of YᵀK⁻¹Y, after filtering.
    pub fn quadratic_form(&self) -> f64 {
        let Filtered { innovations, variances, .. } = &self.filtered;
        let rows = innovations.chunks_exact(self.columns.max(1)).zip(variances);
        rows.map(|(own, variance)| own.iter().map(|v| v * v).sum::<f64>() / variance).sum()
    }

    /// Their share of the whole matrix YᵀK⁻¹Y.
    pub fn quadratic_forms(&self) -> Mat<f64> {
        let Filtered { innovations, variances, .. } = &self.filtered;
        let mut scaled = innovations.clone();
        for (own, variance) in scaled.chunks_exact_mut(self.columns.max(1)).zip(variances) {
            own.iter_mut().for_each(|v| *v /= variance);
        }
        let [left, right] = [innovations, &scaled].map(|own| columns(own, self.columns));
        Threads::ONE.product(left, right.transpose())
    }

    /// These rows of K⁻¹Y, after smoothing.
    pub fn solution(&self) -> MatRef<'_, f64> {
        MatRef::from_row_major_slice(&self.smoothed.solution, self.rows, self.columns)
    }

    /// These entries of the diagonal of K⁻¹, after smoothing.
    pub fn precisions(&self) -> &[f64] {
        &self.smoothed.precisions
    }
}
