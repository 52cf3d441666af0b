use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Accum, Mat, MatRef};
use rand::{Rng, RngExt};

use super::Entries;
use super::entries::checked_diagonal;
use crate::error::finite;
use crate::operator::check_interrupted;
use crate::threads::work;
use crate::{LinalgError, Threads};

/// Pivots are tried this many at a time, so that the work is matrix products.
const CANDIDATES: usize = 64;

/// A remaining variance this far below the original is rounding.
const EXHAUSTED: f64 = 1e-13;

/// A partial Cholesky factorisation K ≈ F Fᵀ, from the diagonal and a few columns of K.
///
/// It takes O(n r²) time for rank r. The remainder K − F Fᵀ is positive semi-definite, and is zero
/// in the pivots' rows.
///
/// ```
/// use gp_linalg::{PivotedCholesky, faer::Mat};
///
/// let matrix = Mat::from_fn(100, 100, |i, j| 1.0 + (i * j) as f64); // of rank 2
/// let low_rank = PivotedCholesky::greedy(&matrix, 10, 0.0)?;
/// assert_eq!(low_rank.pivots, [99, 0]);
/// # Ok::<(), gp_linalg::LinalgError>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PivotedCholesky {
    /// F, with a column for each pivot.
    pub factor: Mat<f64>,
    /// The rows chosen, in order.
    pub pivots: Vec<usize>,
    /// The diagonal of the remainder.
    pub remainder: Vec<f64>,
}

impl PivotedCholesky {
    /// Takes the row of largest remaining variance each time, until there are `rank` pivots or the
    /// remainder's trace is at most `tolerance`.
    pub fn greedy(matrix: &dyn Entries, rank: usize, tolerance: f64) -> Result<Self, LinalgError> {
        Self::new(matrix, rank, tolerance, None)
    }

    /// Draws each pivot in proportion to its remaining variance (Chen, Epperly, Tropp and Webber,
    /// 2022). That spends fewer pivots on outliers, and usually leaves the smaller remainder.
    pub fn random(
        matrix: &dyn Entries,
        rank: usize,
        tolerance: f64,
        rng: &mut dyn Rng,
    ) -> Result<Self, LinalgError> {
        Self::new(matrix, rank, tolerance, Some(rng))
    }

    fn new(
        matrix: &dyn Entries,
        rank: usize,
        tolerance: f64,
        mut rng: Option<&mut dyn Rng>,
    ) -> Result<Self, LinalgError> {
        let diagonal = checked_diagonal(matrix)?;
        let n = diagonal.len();
        let rank = rank.min(diagonal.len());
        let mut factor = Mat::new();
        factor
            .try_reserve(n, rank)
            .map_err(|_| LinalgError::OutOfMemory { rows: n, columns: rank })?;
        factor.resize_with(n, 0, |_, _| 0.0);
        let mut this = Self { factor, pivots: Vec::new(), remainder: diagonal.clone() };
        while this.pivots.len() < rank && this.remainder.iter().sum::<f64>() > tolerance.max(0.0) {
            check_interrupted(matrix)?;
            let room = rank - this.pivots.len();
            let (pivots, triangle) = match &mut rng {
                Some(rng) => this.draw(matrix, &diagonal, room, *rng),
                None => this.take_largest(matrix, &diagonal, room),
            };
            this.eliminate(matrix, &diagonal, &pivots, triangle.as_ref())?;
        }
        Ok(this)
    }

    /// Proposes from the remainder as it stands, and accepts each in proportion to how much of its
    /// variance the ones before it left. That is the same as drawing them one by one.
    fn draw(
        &mut self,
        matrix: &dyn Entries,
        diagonal: &[f64],
        room: usize,
        rng: &mut dyn Rng,
    ) -> (Vec<usize>, Mat<f64>) {
        let add = |sum: &mut f64, variance: &f64| {
            *sum += variance;
            Some(*sum)
        };
        let running: Vec<f64> = self.remainder.iter().scan(0.0, add).collect();
        let last = running.len() - 1;
        let mut propose = || {
            let at = rng.random::<f64>() * running[last];
            let row = running.partition_point(|&sum| sum <= at).min(last);
            (row, rng.random::<f64>() * self.remainder[row])
        };
        let (rows, bars): (Vec<usize>, Vec<f64>) = (0..CANDIDATES).map(|_| propose()).unzip();
        let mut order = 0..CANDIDATES;
        self.factor_candidates(matrix, diagonal, &rows, room, |left| {
            order.find(|&c| left[c] > bars[c])
        })
    }

    /// The largest rows are candidates for as long as no row outside them could be larger.
    fn take_largest(
        &mut self,
        matrix: &dyn Entries,
        diagonal: &[f64],
        room: usize,
    ) -> (Vec<usize>, Mat<f64>) {
        let mut rows: Vec<usize> = (0..diagonal.len()).collect();
        let larger =
            |a: &usize, b: &usize| self.remainder[*b].total_cmp(&self.remainder[*a]).then(a.cmp(b));
        let outside = if rows.len() > CANDIDATES {
            self.remainder[*rows.select_nth_unstable_by(CANDIDATES, larger).1]
        } else {
            0.0
        };
        rows.truncate(CANDIDATES);
        rows.sort_unstable_by(larger);
        let mut first = true;
        self.factor_candidates(matrix, diagonal, &rows, room, |left| {
            let best = (0..left.len()).rev().max_by(|&a, &b| left[a].total_cmp(&left[b]));
            best.filter(|&c| left[c] > 0.0 && (std::mem::take(&mut first) || left[c] >= outside))
        })
    }

    /// Runs Cholesky among the candidates alone, in the order that `next` picks from what is left
    /// of their variances. Returns the pivots, and the factor of their block.
    fn factor_candidates(
        &mut self,
        matrix: &dyn Entries,
        diagonal: &[f64],
        rows: &[usize],
        room: usize,
        mut next: impl FnMut(&[f64]) -> Option<usize>,
    ) -> (Vec<usize>, Mat<f64>) {
        let known = self.rows_of_factor(rows);
        let mut block = Mat::zeros(rows.len(), rows.len());
        matrix.block(rows, rows, block.as_mut());
        matmul(block.as_mut(), Accum::Add, &known, known.transpose(), -1.0, faer::Par::Seq);
        let left = |block: &Mat<f64>| -> Vec<f64> {
            (0..rows.len())
                .map(|c| {
                    if block[(c, c)] > EXHAUSTED * diagonal[rows[c]] { block[(c, c)] } else { 0.0 }
                })
                .collect()
        };
        // The running remainder can be rounding where the fresh one is not, or the reverse.
        rows.iter().zip(left(&block)).for_each(|(&row, variance)| self.remainder[row] = variance);

        let mut taken = Vec::new();
        let mut columns = Vec::new();
        while let Some(c) = (taken.len() < room).then(|| next(&left(&block))).flatten() {
            let column = block.col(c) / block[(c, c)].sqrt();
            matmul(
                block.as_mut(),
                Accum::Add,
                column.as_mat(),
                column.as_mat().transpose(),
                -1.0,
                faer::Par::Seq,
            );
            taken.push(c);
            columns.push(column);
        }
        (
            taken.iter().map(|&c| rows[c]).collect(),
            Mat::from_fn(taken.len(), taken.len(), |i, j| columns[j][taken[i]]),
        )
    }

    /// Appends the pivots' columns to the factor.
    fn eliminate(
        &mut self,
        matrix: &dyn Entries,
        diagonal: &[f64],
        pivots: &[usize],
        triangle: MatRef<'_, f64>,
    ) -> Result<(), LinalgError> {
        let n = diagonal.len();
        let rank = self.pivots.len();
        let known = self.rows_of_factor(pivots);
        self.factor.resize_with(n, rank + pivots.len(), |_, _| 0.0);
        let (old, mut new) = self.factor.split_at_col_mut(rank);
        matrix.block(&(0..n).collect::<Vec<_>>(), pivots, new.as_mut());
        Threads::all().multiply(new.as_mut(), Accum::Add, old.as_ref(), known.transpose(), -1.0);
        Threads::all().over_columns(new.transpose_mut(), work([pivots.len(); 2]), &|_, rows| {
            solve_lower_triangular_in_place(triangle, rows, faer::Par::Seq)
        });
        for column in rank..rank + pivots.len() {
            self.remainder
                .iter_mut()
                .zip(self.factor.col_as_slice(column))
                .for_each(|(left, entry)| *left -= entry * entry);
        }
        finite("the matrix", self.remainder.iter().sum())?;
        pivots.iter().for_each(|&row| self.remainder[row] = 0.0);
        self.remainder
            .iter_mut()
            .zip(diagonal)
            .filter(|(left, whole)| **left <= EXHAUSTED * **whole)
            .for_each(|(left, _)| *left = 0.0);
        self.pivots.extend(pivots);
        Ok(())
    }

    fn rows_of_factor(&self, rows: &[usize]) -> Mat<f64> {
        Mat::from_fn(rows.len(), self.factor.ncols(), |i, j| self.factor[(rows[i], j)])
    }
}
