//! From a weight on each pair to a gradient by each feature.

use std::sync::atomic::AtomicBool;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatRef, Par};

use super::covariance::copy;
use super::evaluate::Site;
use super::points::check_shape;
use super::schedule::{self, Blocks, Pass};
use super::tile::{view_mut, with_scratch};
use super::{Adjoint, Lane, Points, TILE, Tile};
use crate::KernelError;

/// The derivative W = ∂L/∂K of an objective by a covariance matrix.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Weights<'a> {
    /// Every entry.
    Dense(MatRef<'a, f64>),
    /// A symmetric matrix, of which only the lower triangle is read.
    Symmetric(MatRef<'a, f64>),
    /// A diagonal matrix, by its diagonal.
    Diagonal(&'a [f64]),
    /// W = U Vᵀ, formed a tile at a time.
    LowRank(MatRef<'a, f64>, MatRef<'a, f64>),
}

impl Weights<'_> {
    /// The diagonal of a square W, which is the derivative by a variance added to each row.
    pub fn diagonal(self) -> Vec<f64> {
        match self {
            Self::Dense(w) | Self::Symmetric(w) => {
                w.diagonal().column_vector().iter().copied().collect()
            }
            Self::Diagonal(w) => w.to_vec(),
            Self::LowRank(u, v) => {
                let mut sums = faer::Col::zeros(u.nrows());
                for (u, v) in u.col_iter().zip(v.col_iter()) {
                    faer::zip!(&mut sums, u, v).for_each(|faer::unzip!(sum, u, v)| *sum += u * v);
                }
                sums.iter().copied().collect()
            }
        }
    }

    fn check(self, rows: usize, columns: usize) -> Result<(), KernelError> {
        match self {
            Self::Dense(w) => check_shape(w.shape(), rows, columns),
            Self::Diagonal(w) => check_shape((w.len(), w.len()), rows, columns),
            Self::Symmetric(w) => {
                check_shape(w.shape(), rows, columns).and(check_shape(w.shape(), rows, rows))
            }
            Self::LowRank(u, v) => check_shape(u.shape(), rows, u.ncols()).and(check_shape(
                v.shape(),
                columns,
                u.ncols(),
            )),
        }
    }

    /// Multiply-adds for each entry.
    fn cost(self) -> usize {
        if let Self::LowRank(u, _) = self { 2 * u.ncols() } else { 1 }
    }

    /// Writes the weights of a tile. In a Gram matrix, it stands for its mirror image too.
    fn fill(self, site: Site<'_>, of_gram: bool, tile: &mut Tile) {
        let mirrored = of_gram && site.i != site.j;
        let Site { rows, columns, .. } = site;
        let top = site.i * TILE;
        let left = site.j * TILE;
        if rows < TILE {
            tile[..columns].iter_mut().for_each(|lane| lane.0[rows..].fill(0.0));
        }
        let mut out = view_mut(tile, rows, columns);
        match self {
            Self::Dense(w) => {
                copy(out.as_mut(), w.submatrix(top, left, rows, columns));
                if mirrored {
                    out += w.submatrix(left, top, columns, rows).transpose();
                }
            }
            Self::Diagonal(w) => {
                out.fill(0.0);
                (0..if top == left { rows } else { 0 }).for_each(|i| out[(i, i)] = w[top + i]);
            }
            Self::Symmetric(w) if of_gram => {
                copy(out, w.submatrix(top, left, rows, columns));
                for (j, lane) in tile[..columns].iter_mut().enumerate() {
                    lane.0.iter_mut().for_each(|weight| *weight *= 2.0);
                    if !mirrored {
                        lane.0[..j].fill(0.0);
                        lane.0[j] *= 0.5;
                    }
                }
            }
            Self::Symmetric(w) => {
                for (j, lane) in tile[..columns].iter_mut().enumerate() {
                    for (i, weight) in lane.0[..rows].iter_mut().enumerate() {
                        *weight = w[((top + i).max(left + j), (top + i).min(left + j))];
                    }
                }
            }
            Self::LowRank(u, v) => {
                let mut outer = |accum, a: MatRef<'_, f64>, b: MatRef<'_, f64>| {
                    matmul(
                        out.as_mut(),
                        accum,
                        a.subrows(top, rows),
                        b.subrows(left, columns).transpose(),
                        1.0,
                        Par::Seq,
                    );
                };
                outer(Accum::Replace, u, v);
                if mirrored {
                    outer(Accum::Add, v, u);
                }
            }
        }
    }
}

impl Points {
    /// Pulls each weight matrix back through the Gram matrix, into its own part of `adjoint`.
    /// They share one evaluation of the kernel. [`Self::decode`] finishes the job.
    pub fn gram_pullback(
        &self,
        weights: &[Weights<'_>],
        adjoint: &mut Adjoint,
    ) -> Result<(), KernelError> {
        self.gram_pullback_until(weights, adjoint, &AtomicBool::new(false))
    }

    /// [`Self::gram_pullback`], which ends early with [`KernelError::Interrupted`] if another thread
    /// sets `stop`.
    pub fn gram_pullback_until(
        &self,
        weights: &[Weights<'_>],
        adjoint: &mut Adjoint,
        stop: &AtomicBool,
    ) -> Result<(), KernelError> {
        let n = self.len();
        weights.iter().try_for_each(|w| w.check(n, n))?;
        let len = adjoint.reset(self, weights.len());
        let threads = self.worth_threads(self.pairs_with(self) / 2.0, self.pullback_cost(weights));
        let pass = Pass { threads, stop };
        schedule::triangle(
            &mut Blocks::new(&mut adjoint.lanes, len),
            pass,
            &|i, j, rows, columns| {
                let site = self.site(self, i, j);
                if let Some(columns) = columns {
                    if !weights.iter().all(|w| matches!(w, Weights::Diagonal(_))) {
                        self.pull_back_tile(site, weights, true, rows, columns);
                    }
                    return;
                }
                let mut columns = vec![Lane::ZERO; len];
                self.pull_back_tile(site, weights, true, rows, &mut columns);
                let sums = rows.iter_mut().flat_map(|lane| &mut lane.0);
                sums.zip(columns.iter().flat_map(|lane| &lane.0))
                    .for_each(|(sum, other)| *sum += other);
            },
        );
        pass.outcome()
    }

    /// Pulls a weight matrix back through K(self, others), into an adjoint for each side. The
    /// gradient by the parameters is the sum of what the two decode to.
    pub fn cross_pullback(
        &self,
        others: &Points,
        weights: Weights<'_>,
        own_adjoint: &mut Adjoint,
        others_adjoint: &mut Adjoint,
    ) -> Result<(), KernelError> {
        self.check_related(others)?;
        weights.check(self.len(), others.len())?;
        let len = own_adjoint.reset(self, 1);
        others_adjoint.reset(others, 1);
        let threads = self.worth_threads(self.pairs_with(others), self.pullback_cost(&[weights]));
        let mut rows = Blocks::new(&mut own_adjoint.lanes, len);
        let mut columns = Blocks::new(&mut others_adjoint.lanes, len);
        let pass = Pass { threads, stop: &AtomicBool::new(false) };
        schedule::rectangle(&mut rows, &mut columns, pass, &|i, j, rows, columns| {
            self.pull_back_tile(
                self.site(others, i, j),
                &[weights],
                false,
                rows,
                columns.unwrap_or_default(),
            );
        });
        Ok(())
    }

    fn pullback_cost(&self, weights: &[Weights<'_>]) -> usize {
        weights.iter().map(|w| w.cost() + 3 * self.adjoint_lanes).sum()
    }

    fn pull_back_tile(
        &self,
        site: Site<'_>,
        weights: &[Weights<'_>],
        of_gram: bool,
        rows: &mut [Lane],
        columns: &mut [Lane],
    ) {
        with_scratch(1 + self.root.tiles, |tiles| {
            let (weight, tiles) = tiles.split_at_mut(1);
            site.evaluate(tiles, true);
            let parts =
                rows.chunks_mut(self.adjoint_lanes).zip(columns.chunks_mut(self.adjoint_lanes));
            for (weights, (rows, columns)) in weights.iter().zip(parts) {
                weights.fill(site, of_gram, &mut weight[0]);
                site.pull_back(tiles, &weight[0], rows, columns);
            }
        });
    }
}
