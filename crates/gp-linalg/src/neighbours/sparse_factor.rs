//! The sparse B with R⁻¹ ≈ BᵀB. It takes vectors by row, and gives them by position in the order.

use std::sync::Arc;

use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Mat, Par};
use rayon::prelude::*;

use super::pattern::Group;
use super::{Pattern, Remainder};
use crate::row_major::RowMajor;
use crate::{LinalgError, Threads};

/// A product with Bᵀ is summed in this many parts, whatever the number of threads.
const PARTS: usize = 8;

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
        let (groups, weights) = self.pattern.0.iter().zip(&self.weights).map(cut).unzip();
        Self { pattern: Arc::new(Pattern(groups)), weights }
    }

    /// B v
    pub fn times(&self, v: &RowMajor) -> RowMajor {
        let mut out = v.zeroed();
        let parts = out.split_mut(self.pattern.0.iter().map(Group::own));
        let groups = self.pattern.0.par_iter().zip(&self.weights);
        groups.zip(parts).for_each(|((group, weights), part)| {
            let near = v.gather(&group.rows());
            Threads::ONE.multiply(
                part,
                faer::Accum::Replace,
                weights.transpose(),
                near.view(),
                1.0,
            );
        });
        out
    }

    /// Bᵀ v
    pub fn transposed_times(&self, v: &RowMajor) -> RowMajor {
        let share = self.weights.len().div_ceil(PARTS).max(1);
        let sum = |(groups, weights): (&[Group], &[Mat<f64>])| {
            let mut out = v.zeroed();
            for (group, weights) in groups.iter().zip(weights) {
                let own = v.view().get(group.positions.clone(), ..);
                out.scatter(&group.rows(), &RowMajor::product(weights.as_ref(), own));
            }
            out
        };
        let shares = self.pattern.0.par_chunks(share).zip(self.weights.par_chunks(share));
        let mut total = v.zeroed();
        for part in shares.map(sum).collect::<Vec<_>>() {
            let mut total = total.view_mut();
            total += part.view();
        }
        total
    }

    /// B⁻¹ v
    pub fn solve(&self, v: &RowMajor) -> RowMajor {
        let mut out = v.zeroed();
        for (group, weights) in self.pattern.0.iter().zip(&self.weights) {
            let rows = group.rows();
            let (neighbours, own) = rows.split_at(rows.len() - group.own());
            let (on_neighbours, on_own) = weights.transpose().split_at_col(neighbours.len());
            let mut part = v.gather(&group.positions.clone().collect::<Vec<_>>());
            part.add_product(on_neighbours, out.gather(neighbours).view(), -1.0);
            solve_lower_triangular_in_place(on_own, part.view_mut(), Par::Seq);
            out.scatter(own, &part);
        }
        out
    }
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
