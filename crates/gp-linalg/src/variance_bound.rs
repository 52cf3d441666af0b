use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use rand::Rng;

use crate::dense::{Workspace, extend_in_place};
use crate::error::{check_size, check_vectors};
use crate::neighbours::Nearest;
use crate::operator::{check_interrupted, checked_size};
use crate::rows::select_rows;
use crate::{Cholesky, LinalgError, Noisy, Operator, PivotedCholesky, Threads};

/// Enough weighted sums for the smooth part of most kernels, at the cost of one wide product.
const MOST_SUMS: usize = 256;

/// Where the sums leave more than the noise, or more than the larger of these shares of the trace, the neighbours do
/// most of the work. A quarter of the sums then carries the trend, and more would be wasted.
const MOSTLY_LOCAL: [f64; 2] = [1e-9, 0.05];

/// The sizes that a neighbourhood grows through.
const NEIGHBOURHOODS: [usize; 8] = [64, 128, 192, 256, 384, 512, 768, 1024];

/// Added to each diagonal, in proportion. It can only raise a variance, and covers the rounding.
const MARGIN: f64 = 1e-13;

/// Upper bounds on the conditional variances k − cᵀA⁻¹c, without a solve for each point.
///
/// Conditioning on any linear summary of the data leaves at least the exact variance. Two summaries
/// are used together, as a heuristic: a few hundred weighted sums Sᵀy of all the rows, which carry
/// the smooth part, and the rows nearest the point, whose number grows until it gains little.
#[derive(Clone, Debug)]
pub struct VarianceBound {
    /// Sᵀ, scaled so that SᵀA S = I.
    weights: Mat<f64>,
    /// (A S)ᵀ, each row's covariance with the sums.
    covariances: Mat<f64>,
    diagonal: Vec<f64>,
    /// What the sums leave of each row's noisy variance, unless the kernel's variance is the same at every row.
    unexplained: Option<Vec<f64>>,
    tolerance: f64,
}

/// A bound on how far rounding in a Gram matrix's entries can move one of its eigenvalues.
#[doc(hidden)]
pub fn rounding_level(diagonal: &[f64]) -> f64 {
    16.0 * f64::EPSILON * diagonal.iter().sum::<f64>() / (diagonal.len() as f64).sqrt()
}

impl VarianceBound {
    /// Takes one product with A. A neighbourhood stops growing once, for each doubling, it gains less than the
    /// share `tolerance` of the point's variance with noise.
    pub fn new(
        covariance: Noisy<'_>,
        tolerance: f64,
        rng: &mut dyn Rng,
    ) -> Result<Self, LinalgError> {
        let n = checked_size(&covariance)?;
        let diagonal = covariance.matrix.diagonal();
        let trace: f64 = diagonal.iter().sum();
        let floor = rounding_level(&diagonal);

        let low_rank = PivotedCholesky::random(covariance.matrix, MOST_SUMS, 1e-11 * trace, rng)?;
        let left: f64 = low_rank.remainder.iter().sum();
        let mut weights = low_rank.factor;
        let [least, most] = MOSTLY_LOCAL.map(|share| share * trace);
        if left > covariance.noise.iter().sum::<f64>().clamp(least, most) {
            weights.truncate(n, weights.ncols().min(MOST_SUMS / 4));
        }
        // Noisy rows count for less.
        let unexplained = left / n as f64 + floor;
        for column in weights.col_iter_mut() {
            for (weight, noise) in column.iter_mut().zip(covariance.noise) {
                *weight *= unexplained / (unexplained + noise);
            }
        }
        let rank = weights.ncols();
        let mut products = Mat::zeros(n, rank);
        if rank > 0 {
            covariance.apply(products.as_mut(), weights.as_ref());
            check_interrupted(&covariance)?;
        }
        let mut core = Threads::all().product(weights.transpose(), products.as_ref());
        for k in 0..rank {
            core[(k, k)] += MARGIN * core[(k, k)] + floor * weights.col(k).squared_norm_l2();
        }
        let core = Cholesky::new(core)?;
        let [weights, covariances] = [weights, products].map(|matrix| {
            let mut transposed = matrix.transpose().to_owned();
            core.whiten(transposed.as_mut(), Threads::all());
            transposed
        });
        let left = |row: usize| {
            let own = diagonal[row] - covariances.col(row).squared_norm_l2();
            own.max(floor) + covariance.noise[row]
        };
        let is_stationary = diagonal.iter().all(|variance| *variance == diagonal[0]);
        let unexplained = (!is_stationary).then(|| (0..n).map(left).collect());
        Ok(Self { weights, covariances, diagonal, unexplained, tolerance })
    }

    /// A lower bound on cᵀA⁻¹c for each column c of `cross`, on this thread. `covariance` is the
    /// A that it was made from, and `priors` holds each point's own variance k.
    pub fn explained(
        &self,
        covariance: Noisy<'_>,
        cross: &Mat<f64>,
        priors: &[f64],
    ) -> Result<Vec<f64>, LinalgError> {
        check_size("rows of the covariance", self.diagonal.len(), checked_size(&covariance)?)?;
        check_vectors("the cross-covariance", self.diagonal.len(), cross.as_ref())?;
        check_size("prior variances", cross.ncols(), priors.len())?;
        let with_sums = Threads::ONE.product(self.weights.as_ref(), cross.as_ref());
        let mut given_sums = cross.clone();
        subtract_product(given_sums.as_mut(), self.covariances.as_ref(), with_sums.as_ref());
        let mut workspace = Workspace::default();
        let explained = |(j, &prior): (usize, &f64)| {
            check_interrupted(&covariance)?;
            let by_sums = with_sums.col(j).squared_norm_l2();
            let rows = self.nearest(cross.col_as_slice(j), given_sums.col_as_slice(j));
            let cross = select_rows(given_sums.subcols(j, 1), &rows);
            let left = prior - by_sums;
            Ok(by_sums + self.by_neighbours(covariance, &rows, cross, left, &mut workspace))
        };
        priors.iter().enumerate().map(explained).collect()
    }

    /// The rows nearest to a point, given its covariance with each, before and after conditioning on the sums.
    fn nearest(&self, cross: &[f64], given_sums: &[f64]) -> Vec<usize> {
        let widest = NEIGHBOURHOODS[NEIGHBOURHOODS.len() - 1].min(cross.len());
        let Some(unexplained) = &self.unexplained else {
            return Nearest::by_covariance(widest, &self.diagonal, cross);
        };
        // A large linear term would decide the distance alone, though the sums have taken it in.
        let mut nearest = Nearest::new(widest);
        for (row, variance) in unexplained.iter().enumerate() {
            nearest.consider(-given_sums[row] / variance.sqrt(), row);
        }
        nearest.sorted()
    }

    /// What these `rows` explain of the variance that the sums have `left`. Everything here is conditional on the
    /// sums, including the point's `cross`-covariance with the rows.
    fn by_neighbours(
        &self,
        covariance: Noisy<'_>,
        rows: &[usize],
        cross: Mat<f64>,
        left: f64,
        workspace: &mut Workspace,
    ) -> f64 {
        let closest = rows.iter().take(NEIGHBOURHOODS[0]);
        let noise = closest.map(|&row| covariance.noise[row]).fold(f64::INFINITY, f64::min);

        let mut factor = workspace.matrix(rows.len());
        let mut whitened = cross;
        let mut with_sums = Vec::new();
        let mut explained = 0.0;
        let mut old = 0;
        for size in NEIGHBOURHOODS.map(|size| size.min(rows.len())) {
            for &row in &rows[old..size] {
                with_sums.extend_from_slice(self.covariances.col_as_slice(row));
            }
            let with_sums =
                MatRef::from_column_major_slice(&with_sums, self.covariances.nrows(), size);
            let mut factor = factor.as_mut().get_mut(..size, ..size);
            self.fill_rows(
                covariance,
                &rows[..size],
                with_sums,
                factor.as_mut().get_mut(old.., ..),
            );
            if extend_in_place(factor.as_mut(), old).is_err() {
                break;
            }
            let (_, _, side, corner) = factor.as_ref().split_at(old, old);
            let (known, mut new) = whitened.get_mut(..size, ..).split_at_row_mut(old);
            subtract_product(new.as_mut(), side.transpose(), known.as_ref());
            solve_lower_triangular_in_place(corner, new.as_mut(), Par::Seq);
            let gain = new.squared_norm_l2();
            explained += gain;
            let doublings = (size as f64 / old as f64).log2();
            let negligible = doublings * self.tolerance * (left - explained + noise);
            if size == rows.len() || old > 0 && gain <= negligible {
                break;
            }
            old = size;
        }
        explained
    }

    /// Writes the last rows of the covariance among `rows`, as far as the diagonal.
    fn fill_rows(
        &self,
        covariance: Noisy<'_>,
        rows: &[usize],
        with_sums: MatRef<'_, f64>,
        out: MatMut<'_, f64>,
    ) {
        let first = rows.len() - out.nrows();
        let (old, new) = rows.split_at(first);
        let (of_old, of_new) = with_sums.split_at_col(first);
        let (mut side, mut corner) = out.split_at_col_mut(first);
        if first > 0 {
            covariance.matrix.block(new, old, side.as_mut());
            subtract_product(side, of_new, of_old);
        }
        covariance.matrix.lower_block(new, corner.as_mut());
        for (i, &row) in new.iter().enumerate() {
            corner[(i, i)] += covariance.noise[row] + MARGIN * self.diagonal[row];
        }
        if with_sums.nrows() > 0 {
            Threads::ONE.add_lower(corner, of_new.transpose(), of_new.transpose(), -1.0);
        }
    }
}

/// out −= leftᵀ right
fn subtract_product(out: MatMut<'_, f64>, left: MatRef<'_, f64>, right: MatRef<'_, f64>) {
    Threads::ONE.multiply(out, Accum::Add, left.transpose(), right, -1.0);
}
