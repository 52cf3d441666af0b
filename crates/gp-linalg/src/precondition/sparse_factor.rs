//! Vecchia's approximation of the remainder R = K − F Fᵀ + diag(noise): each row is regressed on a
//! few near rows that come before it in a random order, which gives a sparse B with R⁻¹ ≈ BᵀB.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, Mat, MatRef, Par};
use rand::Rng;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::{Entries, Nearest};
use crate::operator::check_interrupted;
use crate::vector::{add_terms, columns, zeros};
use crate::{Cholesky, LinalgError, Threads};

/// The remainder, by its parts.
pub(super) struct Remainder<'a> {
    pub matrix: &'a dyn Entries,
    pub diagonal: &'a [f64],
    pub noise: &'a [f64],
    /// F, row after row.
    pub factor: &'a [f64],
    pub rank: usize,
}

/// One row of B: its weights on other rows, and last on its own.
#[derive(Clone, Debug, Default)]
struct Row {
    columns: Vec<u32>,
    weights: Vec<f64>,
}

impl Row {
    /// Adds this row's weighted sum of the rows of `v`, each as long as `out`.
    fn add_product(&self, out: &mut [f64], v: &[f64]) {
        let width = out.len();
        let rows = self.columns.iter().map(|&row| &v[row as usize * width..]);
        add_terms(out, self.weights.iter().copied().zip(rows));
    }
}

/// B. Its methods take vectors row after row, `width` numbers to a row.
#[derive(Clone, Debug)]
pub(super) struct SparseFactor {
    rows: Vec<Row>,
    /// The rows of Bᵀ, so that its products can be shared among threads too.
    transposed: Vec<Row>,
    order: Vec<usize>,
}

impl SparseFactor {
    /// Also returns B F, row after row, since each row's part of F is at hand here.
    pub fn new(
        remainder: &Remainder<'_>,
        neighbours: usize,
        rng: &mut dyn Rng,
    ) -> Result<(Self, Vec<f64>), LinalgError> {
        let n = remainder.diagonal.len();
        let rank = remainder.rank;
        let mut order: Vec<usize> = (0..n).collect();
        order.shuffle(rng);
        let nearest = nearest_earlier(remainder, &order, neighbours);

        let mut product = zeros(n, rank.max(1))?;
        let regress =
            |gathered: &mut Vec<f64>, ((i, nearest), product): ((usize, Vec<u32>), &mut [f64])| {
                check_interrupted(remainder.matrix)?;
                let rows: Vec<usize> =
                    nearest.into_iter().map(|row| row as usize).chain([i]).collect();
                gathered.clear();
                rows.iter().for_each(|&row| gathered.extend_from_slice(remainder.factor_row(row)));
                let weights = remainder.regression(&rows, columns(gathered, rank))?;
                add_terms(product, weights.iter().copied().zip(gathered.chunks(rank.max(1))));
                Ok(Row { columns: rows.into_iter().map(|row| row as u32).collect(), weights })
            };
        let rows = nearest.into_par_iter().enumerate().zip(product.par_chunks_mut(rank.max(1)));
        let rows: Vec<Row> = rows.map_init(Vec::new, regress).collect::<Result<_, _>>()?;
        product.truncate(n * rank);
        Ok((Self { transposed: transpose(&rows), rows, order }, product))
    }

    /// ln det (BᵀB)⁻¹
    pub fn log_determinant(&self) -> f64 {
        -2.0 * self
            .rows
            .iter()
            .filter_map(|row| row.weights.last())
            .map(|weight| weight.ln())
            .sum::<f64>()
    }

    /// B v
    pub fn times(&self, v: &[f64], width: usize) -> Vec<f64> {
        product(&self.rows, v, width)
    }

    /// Bᵀ v
    pub fn transposed_times(&self, v: &[f64], width: usize) -> Vec<f64> {
        product(&self.transposed, v, width)
    }

    /// B⁻¹ v
    pub fn solve(&self, v: &[f64], width: usize) -> Vec<f64> {
        let mut out = vec![0.0; v.len()];
        let mut earlier = vec![0.0; width];
        for &i in &self.order {
            // The row's own entry of `out` is still zero.
            let weights = &self.rows[i].weights;
            earlier.fill(0.0);
            self.rows[i].add_product(&mut earlier, &out);
            (0..width).for_each(|k| {
                out[i * width + k] = (v[i * width + k] - earlier[k]) / weights[weights.len() - 1]
            });
        }
        out
    }
}

fn product(rows: &[Row], v: &[f64], width: usize) -> Vec<f64> {
    let mut out = vec![0.0; v.len()];
    out.par_chunks_mut(width)
        .zip(rows)
        .with_min_len(256)
        .for_each(|(out, row)| row.add_product(out, v));
    out
}

fn transpose(rows: &[Row]) -> Vec<Row> {
    let mut counts = vec![0; rows.len()];
    rows.iter().flat_map(|row| &row.columns).for_each(|&column| counts[column as usize] += 1);
    let mut transposed: Vec<Row> = counts
        .into_iter()
        .map(|count| Row { columns: Vec::with_capacity(count), weights: Vec::with_capacity(count) })
        .collect();
    for (i, row) in rows.iter().enumerate() {
        for (&column, &weight) in row.columns.iter().zip(&row.weights) {
            transposed[column as usize].columns.push(i as u32);
            transposed[column as usize].weights.push(weight);
        }
    }
    transposed
}

/// For each row, the nearest of those before it in `order`. The search is exhaustive, and costs
/// less than one product with the matrix.
fn nearest_earlier(remainder: &Remainder<'_>, order: &[usize], length: usize) -> Vec<Vec<u32>> {
    const POINTS: usize = 128;
    const EARLIER: usize = 512;
    let mut lists = vec![Vec::new(); order.len()];
    if length == 0 {
        return lists;
    }
    let variances: Vec<f64> = order.iter().map(|&row| remainder.diagonal[row]).collect();
    let search = |(panel, points): (usize, &[usize])| {
        let start = panel * POINTS;
        let mut block = Mat::zeros(EARLIER, points.len());
        let mut searches = vec![Nearest::new(length); points.len()];
        for (chunk, earlier) in order[..start + points.len()].chunks(EARLIER).enumerate() {
            if remainder.matrix.is_interrupted() {
                break;
            }
            let first = chunk * EARLIER;
            remainder.matrix.block(earlier, points, block.subrows_mut(0, earlier.len()));
            for (j, search) in searches.iter_mut().enumerate() {
                let before = (start + j).saturating_sub(first).min(earlier.len());
                search.consider(
                    first,
                    &variances[first..][..before],
                    &block.col_as_slice(j)[..before],
                );
            }
        }
        searches.into_iter().map(|search| {
            search.rows().into_iter().map(|position| order[position] as u32).collect()
        })
    };
    let found: Vec<Vec<u32>> =
        order.par_chunks(POINTS).enumerate().with_max_len(1).flat_map_iter(search).collect();
    order.iter().zip(found).for_each(|(&row, list)| lists[row] = list);
    lists
}

impl Remainder<'_> {
    fn factor_row(&self, i: usize) -> &[f64] {
        &self.factor[i * self.rank..][..self.rank]
    }

    /// The last row of the inverse Cholesky factor of R among `rows`.
    fn regression(&self, rows: &[usize], factor: MatRef<'_, f64>) -> Result<Vec<f64>, LinalgError> {
        use BlockStructure::{Rectangular, TriangularLower};
        let mut block = Mat::zeros(rows.len(), rows.len());
        self.matrix.block(rows, rows, block.as_mut());
        if self.rank > 0 {
            matmul(
                block.as_mut(),
                TriangularLower,
                Accum::Add,
                factor.transpose(),
                Rectangular,
                factor,
                Rectangular,
                -1.0,
                Par::Seq,
            );
        }
        // Where rounding has outweighed the noise, more noise still gives a sound preconditioner.
        let factorise = |extra: f64| {
            let mut block = block.clone();
            rows.iter().enumerate().for_each(|(k, &row)| {
                block[(k, k)] += self.noise[row] + extra * self.diagonal[row]
            });
            Cholesky::new(block).ok()
        };
        let cholesky = [0.0, 1e-11, 1e-9]
            .into_iter()
            .find_map(factorise)
            .ok_or(LinalgError::Pivot { row: rows[rows.len() - 1] })?;
        let mut weights = Mat::from_fn(rows.len(), 1, |k, _| f64::from(k + 1 == rows.len()));
        cholesky.whiten_transposed(weights.as_mut(), Threads::ONE);
        Ok(weights.col_as_slice(0).to_vec())
    }
}
