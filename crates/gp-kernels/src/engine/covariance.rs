//! Covariances written out in full.

use faer::reborrow::ReborrowMut;
use faer::{Mat, MatMut};

use super::points::check_shape;
use super::tile::{view, with_scratch};
use super::{Points, TILE, schedule};
use crate::KernelError;

impl Points {
    /// Writes the lower triangle of the Gram matrix. Some entries above it are written too.
    pub fn gram_lower(&self, out: MatMut<'_, f64>) -> Result<(), KernelError> {
        self.write_tiles(self, out, true)
    }

    /// Writes the covariances of these points, along the rows, with `columns`.
    pub fn cross_covariance(
        &self,
        columns: &Points,
        out: MatMut<'_, f64>,
    ) -> Result<(), KernelError> {
        self.write_tiles(columns, out, false)
    }

    /// [`Self::cross_covariance`], in a new matrix.
    pub fn covariance_with(&self, columns: &Points) -> Result<Mat<f64>, KernelError> {
        let mut matrix = Mat::new();
        let shape = (self.len(), columns.len());
        let refusal = KernelError::TooLarge { rows: shape.0, columns: shape.1 };
        matrix.try_reserve(shape.0, shape.1).map_err(|_| refusal)?;
        matrix.resize_with(shape.0, shape.1, |_, _| 0.0);
        self.cross_covariance(columns, matrix.as_mut()).map(|()| matrix)
    }

    /// Each point's variance.
    pub fn diagonal(&self) -> Vec<f64> {
        (0..self.len()).map(|i| self.root.variance(i)).collect()
    }

    fn write_tiles(
        &self,
        other: &Points,
        out: MatMut<'_, f64>,
        lower: bool,
    ) -> Result<(), KernelError> {
        /// Rows in one job, so that a tall, thin matrix is shared out as well.
        const PANEL: usize = 16 * TILE;
        self.check_related(other)?;
        check_shape(out.shape(), self.len(), other.len())?;
        let threads = self.worth_threads(self.pairs_with(other) / if lower { 2.0 } else { 1.0 }, 0);
        let panels = column_chunks(out, TILE).enumerate().flat_map(|(j, strip)| {
            let first = if lower { j } else { 0 };
            let below = strip.split_at_row_mut(first * TILE).1;
            let panels = column_chunks(below.transpose_mut(), PANEL).enumerate();
            panels.map(move |(p, panel)| (first + p * PANEL / TILE, j, panel.transpose_mut()))
        });
        schedule::independent(panels, threads, |_, (first, j, mut panel)| {
            with_scratch(self.root.tiles, |tiles| {
                for k in 0..panel.nrows().div_ceil(TILE) {
                    let site = self.site(other, first + k, j);
                    site.evaluate(tiles, false);
                    copy(
                        panel.rb_mut().subrows_mut(k * TILE, site.rows),
                        view(&tiles[0], site.rows, site.columns),
                    );
                }
            });
        });
        Ok(())
    }
}

/// Consecutive runs of at most `size` columns.
pub(super) fn column_chunks(
    matrix: MatMut<'_, f64>,
    size: usize,
) -> impl Iterator<Item = MatMut<'_, f64>> {
    let mut rest = Some(matrix);
    std::iter::from_fn(move || {
        let matrix = rest.take().filter(|matrix| matrix.ncols() > 0)?;
        let count = size.min(matrix.ncols());
        let (chunk, after) = matrix.split_at_col_mut(count);
        rest = Some(after);
        Some(chunk)
    })
}

/// `to.copy_from(from)`, through `memcpy` where columns are contiguous.
pub(super) fn copy(mut to: MatMut<'_, f64>, from: faer::MatRef<'_, f64>) {
    match (to.rb_mut().try_as_col_major_mut(), from.try_as_col_major()) {
        (Some(mut to), Some(from)) => {
            for j in 0..from.ncols() {
                to.rb_mut().col_mut(j).as_slice_mut().copy_from_slice(from.col(j).as_slice());
            }
        }
        _ => to.copy_from(from),
    }
}
