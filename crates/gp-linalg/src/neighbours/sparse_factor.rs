//! The sparse B with R⁻¹ ≈ BᵀB. It takes vectors by row, and gives them by position in the order.

use std::sync::Arc;

use faer::{Accum, Mat, MatMut};
use rayon::prelude::*;

use super::pattern::Group;
use super::{Pattern, Remainder};
use crate::row_major::RowMajor;
use crate::vector::add_terms;
use crate::{LinalgError, Threads};

#[derive(Clone, Debug)]
pub(crate) struct SparseFactor {
    pattern: Arc<Pattern>,
    /// For each group, a column of weights on its rows for each of its own.
    weights: Vec<Mat<f64>>,
}

/// What one pass over the groups finds.
pub(crate) struct Whitened {
    /// B y
    pub targets: RowMajor,
    /// B F
    pub factor: RowMajor,
    /// ln det (BᵀB)⁻¹
    pub log_determinant: f64,
}

impl SparseFactor {
    /// B, and what it makes of F.
    pub fn new(
        pattern: Arc<Pattern>,
        remainder: Remainder<'_>,
        factor: &RowMajor,
    ) -> Result<(Self, Whitened), LinalgError> {
        let mut weights = Vec::with_capacity(pattern.0.len());
        let no_targets = RowMajor::zeros(factor.view().nrows(), 0)?;
        let whitened =
            Whitened::new(&pattern, remainder, factor, &no_targets, |own| weights.push(own))?;
        Ok((Self::from_weights(pattern, weights), whitened))
    }

    pub(super) fn from_weights(pattern: Arc<Pattern>, weights: Vec<Mat<f64>>) -> Self {
        Self { pattern, weights }
    }

    /// Its corner among the rows from `first` on, which are numbered afresh.
    pub(super) fn without_rows_before(&self, first: usize) -> Self {
        let cut = |(group, weights): (&Group, &Mat<f64>)| {
            let rows = group.rows();
            let kept: Vec<usize> = (0..rows.len()).filter(|&k| rows[k] >= first).collect();
            let group = Group::new(kept.iter().map(|&k| rows[k] - first), group.positions.clone());
            (group, crate::rows::select_rows(weights.as_ref(), &kept))
        };
        let (groups, weights) = self.groups().map(cut).unzip();
        Self { pattern: Arc::new(Pattern(groups)), weights }
    }

    fn groups(&self) -> impl Iterator<Item = (&Group, &Mat<f64>)> {
        self.pattern.0.iter().zip(&self.weights)
    }

    /// B v
    pub fn times(&self, v: &RowMajor) -> RowMajor {
        let mut out = v.zeroed();
        let parts = out.split_mut(self.pattern.0.iter().map(Group::own));
        let groups = self.pattern.0.par_iter().zip(&self.weights);
        groups.zip(parts).for_each(|((group, weights), part)| {
            let sums = MatMut::from_column_major_slice_mut(part, v.width(), group.own());
            let rows = v.gather(&group.rows());
            Threads::ONE.multiply(
                sums,
                Accum::Replace,
                rows.view().transpose(),
                weights.as_ref(),
                1.0,
            );
        });
        out
    }

    /// Bᵀ v
    pub fn transposed_times(&self, v: &RowMajor) -> RowMajor {
        let mut out = v.zeroed();
        let of_group = |group: &Group, _: &[usize]| {
            let own = v.view().subrows(group.positions.start, group.own());
            Ok(RowMajor::product(self.weights[self.pattern.place_of(group)].as_ref(), own))
        };
        let outcome = self.pattern.for_each(of_group, |_, rows, terms| out.scatter(rows, &terms));
        outcome.expect("no product fails");
        out
    }

    /// B⁻¹ v
    pub fn solve(&self, v: &RowMajor) -> RowMajor {
        let mut out = v.zeroed();
        let mut known = vec![0.0; v.width()];
        for (group, weights) in self.groups() {
            for (own, position) in group.positions.clone().enumerate() {
                let place = weights.nrows() - group.own() + own;
                let weights = weights.col_as_slice(own);
                known.fill(0.0);
                add_terms(&mut known, terms(&weights[..place], group.members(), &out));
                let solved = out.row_mut(group.members()[place] as usize);
                for ((solved, given), known) in solved.iter_mut().zip(v.row(position)).zip(&known) {
                    *solved = (given - known) / weights[place];
                }
            }
        }
        out
    }
}

/// Each weight with the row of `v` that it belongs to.
fn terms<'a>(
    weights: &'a [f64],
    rows: &'a [u32],
    v: &'a RowMajor,
) -> impl Iterator<Item = (f64, &'a [f64])> + Clone {
    weights.iter().zip(rows).map(|(&weight, &row)| (weight, v.row(row as usize)))
}

impl Whitened {
    /// Factorises each group, and hands its weights to `keep`.
    pub(super) fn new(
        pattern: &Pattern,
        remainder: Remainder<'_>,
        factor: &RowMajor,
        targets: &RowMajor,
        mut keep: impl FnMut(Mat<f64>) + Send,
    ) -> Result<Self, LinalgError> {
        let mut whole = Self {
            targets: RowMajor::zeros(pattern.len(), targets.width())?,
            factor: RowMajor::zeros(pattern.len(), factor.width())?,
            log_determinant: 0.0,
        };
        let regress = |group: &Group, rows: &[usize]| {
            let factor = factor.gather(rows);
            let triangle = remainder.factorise(rows, factor.view())?;
            let weights = triangle.weights(group.own());
            let own = Self {
                targets: RowMajor::product(weights.transpose(), targets.gather(rows).view()),
                factor: RowMajor::product(weights.transpose(), factor.view()),
                log_determinant: triangle.log_determinant(group.own()),
            };
            Ok((own, weights))
        };
        pattern.for_each(regress, |group, _, (own, weights)| {
            whole.targets.set_rows(group.positions.start, &own.targets);
            whole.factor.set_rows(group.positions.start, &own.factor);
            whole.log_determinant += own.log_determinant;
            keep(weights);
        })?;
        Ok(whole)
    }
}
