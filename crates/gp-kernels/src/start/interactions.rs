//! Which columns of a wide table are worth trying in pairs.
//!
//! Two columns that act only together show in no single column, and training on a sample dismisses both. Their
//! product usually does show in the residuals, and one matrix product scores all the pairs.

use faer::linalg::matmul::matmul;
use faer::{Accum, ColRef, Mat, MatRef, Par};

use super::spread::standardised;

/// Fewer rows are scored where all would take more multiply-adds than this, which is about half a second.
const MOST_WORK: f64 = 1e10;

/// The pairs are scored for so many columns at a time, which keeps memory linear in the columns.
const BAND: usize = 128;

/// The `count` columns that have the strongest products with another, or all if there are no more. Each of the
/// `orders` lists the rows by one column of `x`.
pub(super) fn most_interacting(
    x: MatRef<'_, f64>,
    orders: &[Vec<usize>],
    residuals: &[f64],
    count: usize,
) -> Vec<usize> {
    let mut columns: Vec<usize> = (0..orders.len()).collect();
    if columns.len() > count {
        let strengths = strongest_products(x, orders, residuals);
        columns.sort_by(|&a, &b| strengths[b].total_cmp(&strengths[a]));
        columns.truncate(count);
    }
    columns
}

/// For each column j, the largest |Σᵢ rᵢ uᵢⱼ uᵢₖ| over the other columns k, where u holds the standardised ranks.
fn strongest_products(x: MatRef<'_, f64>, orders: &[Vec<usize>], residuals: &[f64]) -> Vec<f64> {
    let columns = orders.len();
    let work = residuals.len() as f64 * (columns as f64).powi(2);
    let stride = (work / MOST_WORK).ceil() as usize;
    let mut ranks = Mat::zeros(residuals.len().div_ceil(stride), columns);
    for (k, order) in orders.iter().enumerate() {
        let scored = standardised_ranks(x.col(k), order).into_iter().step_by(stride);
        ranks.col_as_slice_mut(k).iter_mut().zip(scored).for_each(|(rank, own)| *rank = own);
    }
    let mut strengths = Vec::with_capacity(columns);
    for first in (0..columns).step_by(BAND) {
        let width = BAND.min(columns - first);
        let weighted = Mat::from_fn(ranks.nrows(), width, |i, j| {
            residuals[i * stride] * ranks[(i, first + j)]
        });
        let mut sums = Mat::zeros(columns, width);
        matmul(sums.as_mut(), Accum::Replace, ranks.transpose(), weighted.as_ref(), 1.0, Par::Seq);
        (0..width).for_each(|j| sums[(first + j, j)] = 0.0);
        strengths.extend(sums.col_iter().map(|products| products.norm_max()));
    }
    strengths
}

/// Equal values share their mean rank, or else a column with few values would stand for the row number.
fn standardised_ranks(column: ColRef<'_, f64>, order: &[usize]) -> Vec<f64> {
    let mut ranks = vec![0.0; order.len()];
    let mut below = 0;
    for equal in order.chunk_by(|&a, &b| column[a] == column[b]) {
        equal.iter().for_each(|&row| ranks[row] = below as f64 + 0.5 * equal.len() as f64);
        below += equal.len();
    }
    standardised(&ranks)
}

#[cfg(test)]
mod tests {
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::start::variogram::ascending;

    #[test]
    fn a_chequered_pair_is_found_across_bands_and_beside_constant_columns() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        let entry = |_, k| if k % 4 == 0 { 1.0 } else { rng.random_range(-1.0..1.0) };
        let x: Mat<f64> = Mat::from_fn(200, BAND + 20, entry);
        let drift = |i: usize| if (30..170).contains(&i) { -0.45 } else { 1.05 };
        let residual = |i: usize| (x[(i, 3)] * x[(i, BAND + 7)]).signum() + 1.5 * drift(i);
        let residuals: Vec<f64> = (0..200).map(residual).collect();
        let orders: Vec<_> = x.col_iter().map(ascending).collect();
        let mut found = most_interacting(x.as_ref(), &orders, &residuals, 2);
        found.sort_unstable();
        assert_eq!(found, [3, BAND + 7]);
    }
}
