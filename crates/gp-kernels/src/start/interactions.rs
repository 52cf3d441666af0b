//! Which columns of a wide table are worth trying in pairs.
//!
//! Two columns that act only together show in no single column, and training on a sample dismisses both. Their
//! product usually does show in the residuals, and one matrix product scores all the pairs.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, Par};

/// Fewer rows are scored where all would take more multiply-adds than this, which is about half a second.
const MOST_WORK: f64 = 1e10;

/// The pairs are scored for so many columns at a time, which keeps memory linear in the columns.
const BAND: usize = 128;

/// The `count` columns that have the strongest products with another, or all if there are no more. Each of the
/// `orders` lists the rows by one column.
pub(super) fn most_interacting(
    orders: &[Vec<usize>],
    residuals: &[f64],
    count: usize,
) -> Vec<usize> {
    let mut columns: Vec<usize> = (0..orders.len()).collect();
    if columns.len() > count {
        let strengths = strongest_products(orders, residuals);
        columns.sort_by(|&a, &b| strengths[b].total_cmp(&strengths[a]));
        columns.truncate(count);
    }
    columns
}

/// For each column j, the largest |Σᵢ rᵢ uᵢⱼ uᵢₖ| over the other columns k, where u holds the centred ranks.
fn strongest_products(orders: &[Vec<usize>], residuals: &[f64]) -> Vec<f64> {
    let columns = orders.len();
    let work = residuals.len() as f64 * (columns as f64).powi(2);
    let stride = (work / MOST_WORK).ceil() as usize;
    let mut ranks = Mat::zeros(residuals.len().div_ceil(stride), columns);
    let middle = 0.5 * (residuals.len() - 1) as f64;
    for (k, order) in orders.iter().enumerate() {
        let scored = order.iter().enumerate().filter(|(_, row)| *row % stride == 0);
        scored.for_each(|(rank, row)| ranks[(row / stride, k)] = rank as f64 - middle);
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

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::seq::SliceRandom;

    use super::*;

    #[test]
    fn a_chequered_pair_is_found_across_bands() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        let mut orders = vec![(0..200).collect::<Vec<usize>>(); BAND + 20];
        orders.iter_mut().for_each(|order| order.shuffle(&mut rng));
        let mut residuals = vec![1.0; 200];
        for column in [3, BAND + 7] {
            orders[column][..100].iter().for_each(|&row| residuals[row] *= -1.0);
        }
        let mut found = most_interacting(&orders, &residuals, 2);
        found.sort_unstable();
        assert_eq!(found, [3, BAND + 7]);
    }
}
