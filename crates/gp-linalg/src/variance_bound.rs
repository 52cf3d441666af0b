use faer::{Accum, ColRef, Mat, MatRef};
use rand::Rng;

use crate::error::{check_size, check_vectors};
use crate::neighbours::Nearest;
use crate::operator::{check_interrupted, checked_size};
use crate::{Cholesky, LinalgError, Noisy, Operator, PivotedCholesky, Threads};

/// Enough weighted sums for the smooth part of most kernels, at the cost of one wide product.
const MOST_SUMS: usize = 256;

/// Where the sums leave more than this share of the trace, most of the kernel is local. A quarter
/// of them then carries its trend, and more would be wasted.
const MOSTLY_LOCAL: f64 = 0.05;

/// The sizes that a neighbourhood grows through.
const NEIGHBOURHOODS: [usize; 5] = [64, 128, 256, 512, 1024];

/// Added to each diagonal, in proportion. It can only raise a variance, and covers the rounding.
const MARGIN: f64 = 1e-13;

/// Upper bounds on the conditional variances k − cᵀA⁻¹c, without a solve for each point.
///
/// Conditioning on any linear summary of the data leaves at least the exact variance. Two summaries
/// are used together, as a heuristic: a few hundred weighted sums Sᵀy of all the rows, which carry
/// the smooth part, and the rows nearest the point, whose number doubles until it gains little.
#[derive(Clone, Debug)]
pub struct VarianceBound {
    /// Sᵀ, scaled so that SᵀA S = I.
    weights: Mat<f64>,
    /// (A S)ᵀ, each row's covariance with the sums.
    covariances: Mat<f64>,
    diagonal: Vec<f64>,
    tolerance: f64,
}

/// A bound on how far rounding in a Gram matrix's entries can move one of its eigenvalues.
#[doc(hidden)]
pub fn rounding_level(diagonal: &[f64]) -> f64 {
    16.0 * f64::EPSILON * diagonal.iter().sum::<f64>() / (diagonal.len() as f64).sqrt()
}

impl VarianceBound {
    /// Takes one product with A. A neighbourhood stops growing once it gains less than the share
    /// `tolerance` of the point's variance with noise.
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
        if left > MOSTLY_LOCAL * trace {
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
        Ok(Self { weights, covariances, diagonal, tolerance })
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
        let explained = |(j, &prior): (usize, &f64)| {
            check_interrupted(&covariance)?;
            let by_sums = with_sums.col(j).squared_norm_l2();
            let cross = cross.col_as_slice(j);
            Ok(by_sums + self.by_neighbours(covariance, cross, with_sums.col(j), prior - by_sums))
        };
        priors.iter().enumerate().map(explained).collect()
    }

    /// What the nearest rows explain of the variance that the sums have `left`. Everything here is
    /// conditional on the sums.
    fn by_neighbours(
        &self,
        covariance: Noisy<'_>,
        cross: &[f64],
        with_sums: ColRef<'_, f64>,
        left: f64,
    ) -> f64 {
        let widest = NEIGHBOURHOODS[NEIGHBOURHOODS.len() - 1];
        let rows = Nearest::by_covariance(widest, &self.diagonal, cross);
        let closest = rows.iter().take(NEIGHBOURHOODS[0]);
        let noise = closest.map(|&row| covariance.noise[row]).fold(f64::INFINITY, f64::min);

        let mut cholesky = Cholesky::default();
        let mut gathered = Mat::zeros(with_sums.nrows(), 0);
        let mut explained = 0.0;
        for size in NEIGHBOURHOODS.map(|size| size.min(rows.len())) {
            let old = gathered.ncols();
            let rows = &rows[..size];
            gathered.resize_with(with_sums.nrows(), size, |k, i| self.covariances[(k, rows[i])]);
            let mut columns = Mat::zeros(size, size - old);
            covariance.matrix.block(rows, &rows[old..], columns.as_mut());
            for i in old..size {
                columns[(i, i - old)] +=
                    covariance.noise[rows[i]] + MARGIN * self.diagonal[rows[i]];
            }
            subtract_product(&mut columns, gathered.as_ref(), gathered.subcols(old, size - old));
            if cholesky.extend(columns.as_ref()).is_err() {
                break;
            }
            let mut local = Mat::from_fn(size, 1, |i, _| cross[rows[i]]);
            subtract_product(&mut local, gathered.as_ref(), with_sums.as_mat());
            cholesky.whiten(local.as_mut(), Threads::ONE);
            let gain = local.squared_norm_l2() - explained;
            explained += gain;
            if old > 0 && gain <= self.tolerance * (left - explained + noise) {
                break;
            }
        }
        explained
    }
}

/// out −= leftᵀ right
fn subtract_product(out: &mut Mat<f64>, left: MatRef<'_, f64>, right: MatRef<'_, f64>) {
    Threads::ONE.multiply(out.as_mut(), Accum::Add, left.transpose(), right, -1.0);
}
