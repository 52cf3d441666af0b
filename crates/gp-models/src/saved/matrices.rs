//! Matrices, to and from lists of rows.

use faer::{Mat, MatRef};
use gp_kernels::KernelError;

use super::records::Rows;

pub(super) fn to_rows(matrix: MatRef<'_, f64>) -> Rows {
    matrix.row_iter().map(|row| row.iter().copied().collect()).collect()
}

pub(super) fn from_rows(rows: &[Vec<f64>]) -> Result<Mat<f64>, KernelError> {
    let width = rows.first().map_or(0, Vec::len);
    rows.iter().try_for_each(|row| KernelError::check_size("values in a row", width, row.len()))?;
    Ok(Mat::from_fn(rows.len(), width, |i, j| rows[i][j]))
}

/// The rows of the lower triangle.
pub(super) fn to_triangle(matrix: &Mat<f64>) -> Rows {
    matrix
        .row_iter()
        .zip(1..)
        .map(|(row, width)| row.iter().take(width).copied().collect())
        .collect()
}

pub(super) fn from_triangle(rows: &Rows) -> Result<Mat<f64>, KernelError> {
    for (row, width) in rows.iter().zip(1..) {
        KernelError::check_size("values in a triangle's row", width, row.len())?;
    }
    Ok(Mat::from_fn(rows.len(), rows.len(), |i, j| rows[i].get(j).copied().unwrap_or(0.0)))
}
