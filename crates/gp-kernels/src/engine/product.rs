//! Products with a covariance matrix that is never stored.

use std::sync::atomic::AtomicBool;

use faer::linalg::matmul::matmul;
use faer::reborrow::IntoConst;
use faer::{Accum, MatMut, MatRef, Par};

use super::covariance::column_chunks;
use super::points::check_shape;
use super::schedule::{self, Blocks, Pass};
use super::tile::{view, with_scratch};
use super::{Lane, Points, TILE};
use crate::KernelError;

impl Points {
    /// Writes K · v to `out`. Each tile below the diagonal also serves as its mirror image.
    pub fn gram_product(
        &self,
        v: MatRef<'_, f64>,
        out: MatMut<'_, f64>,
    ) -> Result<(), KernelError> {
        self.gram_product_until(v, out, &AtomicBool::new(false))
    }

    /// [`Self::gram_product`], which ends early with [`KernelError::Interrupted`] if another thread
    /// sets `stop`. On a million rows, one product takes minutes.
    pub fn gram_product_until(
        &self,
        v: MatRef<'_, f64>,
        out: MatMut<'_, f64>,
        stop: &AtomicBool,
    ) -> Result<(), KernelError> {
        let n = self.len();
        let width = v.ncols();
        check_shape(v.shape(), n, width)?;
        check_shape(out.shape(), n, width)?;

        // With the operands transposed, a block of rows is one contiguous run.
        let mut lanes = vec![Lane::ZERO; 2 * self.blocks() * width];
        let (operand, sums) = lanes.split_at_mut(self.blocks() * width);
        let threads = self.worth_threads(self.pairs_with(self) / 2.0, 2 * width);
        copy_blocks(transposed(operand, width, n), v.transpose(), threads);
        let operand = transposed(operand, width, n).into_const();

        let pass = Pass { threads, stop };
        schedule::triangle(&mut Blocks::new(sums, width), pass, &|i, j, row_sums, column_sums| {
            let site = self.site(self, i, j);
            with_scratch(self.root.tiles, |tiles| {
                site.evaluate(tiles, false);
                let add = |sums: &mut [Lane], block: usize, tile: MatRef<'_, f64>| {
                    let operand = operand.subcols(block * TILE, tile.nrows());
                    matmul(
                        transposed(sums, width, tile.ncols()),
                        Accum::Add,
                        operand,
                        tile,
                        1.0,
                        Par::Seq,
                    );
                };
                let tile = view(&tiles[0], site.rows, site.columns);
                match column_sums {
                    None => add(row_sums, i, tile),
                    Some(column_sums) => {
                        add(column_sums, i, tile);
                        add(row_sums, j, tile.transpose());
                    }
                }
            });
        });
        copy_blocks(out.transpose_mut(), transposed(sums, width, n).into_const(), threads);
        pass.outcome()
    }

    /// Writes K(self, others)ᵀ · v to `out`, which has a row for each of `others`.
    pub fn cross_product(
        &self,
        others: &Points,
        v: MatRef<'_, f64>,
        mut out: MatMut<'_, f64>,
    ) -> Result<(), KernelError> {
        self.check_related(others)?;
        check_shape(v.shape(), self.len(), v.ncols())?;
        check_shape(out.shape(), others.len(), v.ncols())?;
        out.fill(0.0);
        let threads = self.worth_threads(self.pairs_with(others), v.ncols());
        schedule::independent(column_chunks(out.transpose_mut(), TILE), threads, |j, mut sums| {
            with_scratch(self.root.tiles, |tiles| {
                for i in 0..self.blocks() {
                    let site = self.site(others, i, j);
                    site.evaluate(tiles, false);
                    let tile = view(&tiles[0], site.rows, site.columns);
                    let operand = v.subrows(i * TILE, site.rows);
                    matmul(
                        sums.as_mut().transpose_mut(),
                        Accum::Add,
                        tile.transpose(),
                        operand,
                        1.0,
                        Par::Seq,
                    );
                }
            });
        });
        Ok(())
    }
}

/// A copy between the two layouts, a block of points at a time, so that it stays in cache.
fn copy_blocks(to: MatMut<'_, f64>, from: MatRef<'_, f64>, threads: bool) {
    let threads = threads && to.nrows() * to.ncols() > 50_000;
    schedule::independent(column_chunks(to, TILE), threads, |block, mut to| {
        to.copy_from(from.subcols(block * TILE, to.ncols()));
    });
}

fn transposed(lanes: &mut [Lane], width: usize, points: usize) -> MatMut<'_, f64> {
    MatMut::from_column_major_slice_mut(
        &mut bytemuck::cast_slice_mut(lanes)[..width * points],
        width,
        points,
    )
}
