//! Variances without a solve for each point.
//!
//! Conditioning on any linear summary of the data leaves at least the exact variance. Two
//! summaries are used together: a few hundred weighted sums of all the rows, which carry the smooth
//! part, and the rows nearest the query, whose number doubles until it gains almost nothing.

use std::sync::Arc;

use faer::linalg::matmul::matmul;
use faer::{Accum, ColRef, Mat, MatRef, Par};
use gp_kernels::Points;
use gp_linalg::{Cholesky, Nearest, Noisy, Operator, PivotedCholesky, Threads};
use rand::Rng;

use crate::GpError;
use crate::data::Data;
use crate::solver::{Gram, rounding};

const MOST_SUMS: usize = 256;
const NEIGHBOURHOODS: [usize; 5] = [64, 128, 256, 512, 1024];

/// Added to each diagonal, in proportion. It can only raise a variance, and covers the rounding.
const MARGIN: f64 = 1e-13;

/// The weighted sums Sᵀy, scaled so that SᵀA S = I.
#[derive(Clone, Debug)]
pub(super) struct Summary {
    /// One training row for each distinct input, with its points. Replicates act as their weighted
    /// average, which has this noise; otherwise a neighbourhood could be all one place.
    rows: Vec<usize>,
    points: Arc<Points>,
    noise: Vec<f64>,
    /// Sᵀ
    weights: Mat<f64>,
    /// (A S)ᵀ, each row's covariance with the sums.
    covariances: Mat<f64>,
    diagonal: Vec<f64>,
    /// A neighbourhood stops growing once it gains less than this share of the noisy variance.
    tolerance: f64,
}

impl Summary {
    /// Costs one product with the covariance.
    pub fn new(
        data: &Data,
        points: &Points,
        noise: &[f64],
        tolerance: f64,
        rng: &mut dyn Rng,
    ) -> Result<Self, GpError> {
        let merged =
            |rows: &[usize]| rows.iter().map(|&row| noise[row].recip()).sum::<f64>().recip();
        let (rows, noise): (Vec<usize>, Vec<f64>) =
            data.replicates().iter().map(|rows| (rows[0], merged(rows))).unzip();
        let points = Arc::new(points.select(&rows));
        let covariance = Noisy { matrix: &Gram(&points), noise: &noise };
        let n = rows.len();
        let diagonal = points.diagonal();
        let trace: f64 = diagonal.iter().sum();

        let PivotedCholesky { factor: mut weights, remainder, .. } =
            PivotedCholesky::random(covariance.matrix, MOST_SUMS, 1e-11 * trace, rng)?;
        // Where most of the kernel is local, a few sums carry its trend, and more would be wasted.
        let left: f64 = remainder.iter().sum();
        if left > 0.05 * trace {
            weights.truncate(n, weights.ncols().min(MOST_SUMS / 4));
        }
        let unexplained = left / n as f64 + rounding(&diagonal);
        for column in weights.col_iter_mut() {
            column
                .iter_mut()
                .zip(&noise)
                .for_each(|(weight, noise)| *weight *= unexplained / (unexplained + noise));
        }
        let rank = weights.ncols();
        let floor = rounding(&diagonal);
        let mut products = Mat::zeros(n, rank);
        let mut core = Mat::zeros(rank, rank);
        if rank > 0 {
            covariance.apply(products.as_mut(), weights.as_ref());
        }
        Threads::all().multiply(
            core.as_mut(),
            Accum::Replace,
            weights.transpose(),
            products.as_ref(),
            1.0,
        );
        (0..rank).for_each(|k| {
            core[(k, k)] += MARGIN * core[(k, k)] + floor * weights.col(k).squared_norm_l2()
        });
        let core = Cholesky::new(core)?;
        let [weights, covariances] = [weights, products].map(|matrix| {
            let mut transposed = matrix.transpose().to_owned();
            core.whiten(transposed.as_mut(), Threads::all());
            transposed
        });
        Ok(Self { rows, points, noise, weights, covariances, diagonal, tolerance })
    }

    /// How much of each query's prior variance the summaries explain, given its covariances with
    /// the training rows in a column of `cross`.
    pub fn explained(&self, cross: &Mat<f64>, priors: &[f64]) -> Result<Vec<f64>, GpError> {
        let distinct = (self.rows.len() < cross.nrows())
            .then(|| Mat::from_fn(self.rows.len(), cross.ncols(), |i, j| cross[(self.rows[i], j)]));
        let cross = distinct.as_ref().unwrap_or(cross);
        let covariance = Noisy { matrix: &Gram(&self.points), noise: &self.noise };
        let mut with_sums = Mat::zeros(self.weights.nrows(), cross.ncols());
        matmul(with_sums.as_mut(), Accum::Replace, &self.weights, cross, 1.0, Par::Seq);
        priors
            .iter()
            .enumerate()
            .map(|(j, &prior)| self.one(covariance, cross.col_as_slice(j), with_sums.col(j), prior))
            .collect()
    }

    fn one(
        &self,
        covariance: Noisy<'_>,
        cross: &[f64],
        with_sums: ColRef<'_, f64>,
        prior: f64,
    ) -> Result<f64, GpError> {
        let mut nearest = Nearest::new(NEIGHBOURHOODS[NEIGHBOURHOODS.len() - 1]);
        nearest.consider(0, &self.diagonal, cross);
        let rows = nearest.rows();
        let noise = rows
            .iter()
            .take(NEIGHBOURHOODS[0])
            .map(|&row| covariance.noise[row])
            .fold(f64::INFINITY, f64::min);

        // Everything below is conditional on the sums.
        let mut cholesky = Cholesky::default();
        let mut gathered = Mat::zeros(with_sums.nrows(), 0);
        let mut explained = 0.0;
        for size in NEIGHBOURHOODS.map(|size| size.min(rows.len())) {
            let old = gathered.ncols();
            let rows = &rows[..size];
            gathered.resize_with(with_sums.nrows(), size, |k, i| self.covariances[(k, rows[i])]);
            let mut columns = Mat::zeros(size, size - old);
            covariance.matrix.block(rows, &rows[old..], columns.as_mut());
            (old..size).for_each(|i| {
                columns[(i, i - old)] += covariance.noise[rows[i]] + MARGIN * self.diagonal[rows[i]]
            });
            subtract_product(&mut columns, gathered.as_ref(), gathered.subcols(old, size - old));
            if cholesky.extend(columns.as_ref()).is_err() {
                break;
            }
            let mut local = Mat::from_fn(size, 1, |i, _| cross[rows[i]]);
            subtract_product(&mut local, gathered.as_ref(), with_sums.as_mat());
            cholesky.whiten(local.as_mut(), Threads::ONE);
            let gain = local.squared_norm_l2()
                - std::mem::replace(&mut explained, local.squared_norm_l2());
            if old > 0
                && gain
                    <= self.tolerance * (prior - with_sums.squared_norm_l2() - explained + noise)
            {
                break;
            }
        }
        Ok(with_sums.squared_norm_l2() + explained)
    }
}

/// out −= leftᵀ right
fn subtract_product(out: &mut Mat<f64>, left: MatRef<'_, f64>, right: MatRef<'_, f64>) {
    matmul(out.as_mut(), Accum::Add, left.transpose(), right, -1.0, Par::Seq);
}
