//! The low-rank part, F = K_np L⁻ᵀ, where L Lᵀ is the covariance of the pivots p with a nugget.

use faer::{Mat, MatMut, MatRef};
use rand::Rng;
use rayon::prelude::*;

use super::KdTree;
use crate::operator::check_interrupted;
use crate::row_major::RowMajor;
use crate::vector::columns_mut;
use crate::{Cholesky, Entries, LinalgError, Operator, PivotedCholesky, Threads};

/// Pivots are drawn from about this many evenly spread rows, whatever the number of rows.
const CANDIDATES: usize = 4096;

/// The share of a pivot's variance that is added to it. Any nugget leaves a valid remainder, and this one
/// lets the pivots be factorised while training moves the parameters.
const NUGGET: f64 = 1e-9;

/// F is made this many rows at a time.
const CHUNK: usize = 512;

#[derive(Clone, Debug, Default)]
pub(super) struct Pivots {
    pub rows: Vec<usize>,
    nuggets: Vec<f64>,
}

impl Pivots {
    /// At most `rank` of them.
    pub fn draw(
        matrix: &dyn Entries,
        tree: &KdTree,
        rank: usize,
        rng: &mut dyn Rng,
    ) -> Result<Self, LinalgError> {
        // An odd stride does not keep to the corners of the tree's cells.
        let stride = (tree.rows().len() / CANDIDATES.max(rank)).saturating_sub(1) | 1;
        let sample = Sample { matrix, rows: tree.rows().iter().copied().step_by(stride).collect() };
        let variances = sample.diagonal();
        let exhausted = NUGGET * variances.iter().sum::<f64>();
        let places = PivotedCholesky::random(&sample, rank, exhausted, rng)?.pivots;
        Ok(Self {
            rows: places.iter().map(|&place| sample.rows[place]).collect(),
            nuggets: places.iter().map(|&place| NUGGET * variances[place]).collect(),
        })
    }

    /// L
    pub fn root(&self, matrix: &dyn Entries) -> Result<Cholesky, LinalgError> {
        let mut block = Mat::zeros(self.rows.len(), self.rows.len());
        matrix.lower_block(&self.rows, block.as_mut());
        self.nuggets.iter().enumerate().for_each(|(k, nugget)| block[(k, k)] += nugget);
        Cholesky::new(block)
    }

    /// These rows of F.
    pub fn factor(
        &self,
        matrix: &dyn Entries,
        root: &Cholesky,
        rows: &[usize],
    ) -> Result<RowMajor, LinalgError> {
        let mut factor = RowMajor::zeros(rows.len(), self.rows.len())?;
        if self.rows.is_empty() {
            return Ok(factor);
        }
        let lengths = rows.chunks(CHUNK).map(<[usize]>::len);
        let chunks = factor.split_mut(lengths).into_par_iter().zip(rows.par_chunks(CHUNK));
        chunks.try_for_each(|(chunk, rows)| {
            let mut columns = columns_mut(chunk, self.rows.len());
            matrix.block(&self.rows, rows, columns.as_mut());
            root.whiten(columns, Threads::ONE);
            check_interrupted(matrix)
        })?;
        Ok(factor)
    }
}

/// A matrix among some of its rows.
struct Sample<'a> {
    matrix: &'a dyn Entries,
    rows: Vec<usize>,
}

impl Operator for Sample<'_> {
    fn size(&self) -> usize {
        self.rows.len()
    }

    fn apply(&self, out: MatMut<'_, f64>, v: MatRef<'_, f64>) {
        let mut stored = Mat::zeros(self.size(), self.size());
        self.matrix.block(&self.rows, &self.rows, stored.as_mut());
        stored.apply(out, v);
    }

    fn is_interrupted(&self) -> bool {
        self.matrix.is_interrupted()
    }
}

impl Entries for Sample<'_> {
    fn diagonal(&self) -> Vec<f64> {
        let whole = self.matrix.diagonal();
        self.rows.iter().map(|&row| whole[row]).collect()
    }

    fn block(&self, rows: &[usize], columns: &[usize], out: MatMut<'_, f64>) {
        let [rows, columns] = [rows, columns]
            .map(|places| places.iter().map(|&place| self.rows[place]).collect::<Vec<_>>());
        self.matrix.block(&rows, &columns, out);
    }
}
