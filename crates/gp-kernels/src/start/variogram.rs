//! The scale, in each column, of whatever a fit has left in its residuals. It is a heuristic.
//!
//! The rows are put in the order of one column, and the residuals' correlation is measured at lags
//! of 1, 2, 4 and so on. Ranks follow the data's own density, so clusters and outliers do no harm.
//! Detail that needs two columns shows once the rows are first cut into strips along the other.

use faer::{ColRef, MatRef};

use super::interactions::most_interacting;
use super::spread::{quantile, standardised};

/// The correlation at lag 1 must be this many standard errors, which chance gives once in 300,000.
const SIGNIFICANT: f64 = 4.5;

/// Residuals are clipped to this many standard deviations, so that a few cannot decide the result.
const CLIP: f64 = 3.0;

/// The rows are cut into √n strips, for detail in both columns. They are also cut into this many, for a
/// cycle in one column whose size or sign depends on the other.
const FEW_STRIPS: usize = 4;

/// Pairs are tried among this many columns, and up to this many rows times pairs.
const MOST_PAIRED_COLUMNS: usize = 32;
const MOST_PAIRED_WORK: f64 = 2e8;

/// For each column, the distance over which the residuals' correlation halves, if they have any.
pub(super) fn detail_lengths(x: MatRef<'_, f64>, residuals: &[f64]) -> Vec<Option<f64>> {
    let (rows, columns) = x.shape();
    if rows != residuals.len() || (rows as f64) < SIGNIFICANT * SIGNIFICANT {
        return vec![None; columns];
    }
    let clipped: Vec<f64> = standardised(residuals).iter().map(|r| r.clamp(-CLIP, CLIP)).collect();
    let residuals = standardised(&clipped);
    let orders: Vec<Vec<usize>> = x.col_iter().map(ascending).collect();
    let count = columns.min(MOST_PAIRED_COLUMNS);
    let has_pairs = rows as f64 * count.pow(2) as f64 <= MOST_PAIRED_WORK;
    let paired =
        if has_pairs { most_interacting(x, &orders, &residuals, count) } else { Vec::new() };
    let cuts =
        |&k: &usize| (k, [FEW_STRIPS, rows.isqrt()].map(|count| Strips::new(&orders[k], count)));
    let strips: Vec<(usize, [Strips; 2])> = paired.iter().map(cuts).collect();

    let length = |(k, order): (usize, &Vec<usize>)| {
        let others = strips.iter().filter(|(other, _)| *other != k && paired.contains(&k));
        let candidates = others.flat_map(|(_, cuts)| cuts).map(|strips| strips.arrange(order));
        let scored = candidates
            .chain([order.clone()])
            .map(|order| (correlation(&order, &residuals, 1), order));
        let (nearest, order) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
        if nearest * (rows as f64).sqrt() < SIGNIFICANT {
            return None;
        }
        let mut lags = (1..rows.ilog2()).map(|doublings| 1 << doublings);
        let lag = lags.find(|&lag| correlation(&order, &residuals, lag) < 0.5 * nearest)?;
        let mut distances: Vec<f64> =
            order.iter().zip(&order[lag..]).map(|(&a, &b)| (x[(a, k)] - x[(b, k)]).abs()).collect();
        Some(quantile(&mut distances, 0.5)).filter(|distance| *distance > 0.0)
    };
    orders.iter().enumerate().map(length).collect()
}

pub(super) fn ascending(column: ColRef<'_, f64>) -> Vec<usize> {
    let mut order: Vec<usize> = (0..column.nrows()).collect();
    order.sort_by(|&a, &b| column[a].total_cmp(&column[b]));
    order
}

struct Strips {
    count: usize,
    of_row: Vec<usize>,
}

impl Strips {
    /// Cuts the rows, in this order, into about `count` strips.
    fn new(order: &[usize], count: usize) -> Self {
        let size = order.len().div_ceil(count);
        let mut of_row = vec![0; order.len()];
        order.iter().enumerate().for_each(|(rank, &row)| of_row[row] = rank / size);
        Self { count, of_row }
    }

    /// The rows of each strip in turn, in this order within it.
    fn arrange(&self, order: &[usize]) -> Vec<usize> {
        let mut strips = vec![Vec::new(); self.count];
        order.iter().for_each(|&row| strips[self.of_row[row]].push(row));
        strips.concat()
    }
}

fn correlation(order: &[usize], residuals: &[f64], lag: usize) -> f64 {
    let products = order.iter().zip(&order[lag..]).map(|(&a, &b)| residuals[a] * residuals[b]);
    products.sum::<f64>() / (order.len() - lag) as f64
}
