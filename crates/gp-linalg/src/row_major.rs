use faer::{MatMut, MatRef};

use crate::threads::streaming;
use crate::vector::zeros;
use crate::{LinalgError, Threads};

/// A tall matrix that is stored row after row, so that scattered rows are quick to reach.
#[derive(Clone, Debug)]
pub(crate) struct RowMajor {
    values: Vec<f64>,
    rows: usize,
    width: usize,
}

impl RowMajor {
    pub fn zeros(rows: usize, width: usize) -> Result<Self, LinalgError> {
        Ok(Self { values: zeros(rows, width)?, rows, width })
    }

    pub fn copy_of(matrix: MatRef<'_, f64>) -> Result<Self, LinalgError> {
        Ok(Self::zeros(matrix.nrows(), matrix.ncols())?.filled_from(matrix))
    }

    /// The same for a few columns, which the system is not expected to refuse.
    pub fn copy_of_vectors(matrix: MatRef<'_, f64>) -> Self {
        let (rows, width) = matrix.shape();
        Self { values: vec![0.0; rows * width], rows, width }.filled_from(matrix)
    }

    fn filled_from(mut self, matrix: MatRef<'_, f64>) -> Self {
        copy_in_bands(self.view_mut(), matrix);
        self
    }

    pub fn copy_to(&self, out: MatMut<'_, f64>) {
        copy_in_bands(out, self.view());
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.width..][..self.width]
    }

    pub fn row_mut(&mut self, row: usize) -> &mut [f64] {
        &mut self.values[row * self.width..][..self.width]
    }

    pub fn view(&self) -> MatRef<'_, f64> {
        MatRef::from_row_major_slice(&self.values, self.rows, self.width)
    }

    pub fn view_mut(&mut self) -> MatMut<'_, f64> {
        MatMut::from_column_major_slice_mut(&mut self.values, self.width, self.rows).transpose_mut()
    }

    /// Zeros of the same shape.
    pub fn zeroed(&self) -> Self {
        Self { values: vec![0.0; self.values.len()], ..*self }
    }

    /// Consecutive runs of rows, of these lengths.
    pub fn split_mut(&mut self, lengths: impl Iterator<Item = usize>) -> Vec<&mut [f64]> {
        let mut rest = &mut self.values[..];
        lengths.map_while(|length| rest.split_off_mut(..length * self.width)).collect()
    }

    /// Overwrites the rows from `first` on.
    pub fn set_rows(&mut self, first: usize, part: &Self) {
        self.values[first * self.width..][..part.values.len()].copy_from_slice(&part.values);
    }

    /// These rows, in this order.
    pub fn gather(&self, rows: &[usize]) -> Self {
        let mut values = Vec::with_capacity(rows.len() * self.width);
        match self.width {
            0 => {}
            1 => values.extend(rows.iter().map(|&row| self.values[row])),
            _ => rows.iter().for_each(|&row| values.extend_from_slice(self.row(row))),
        }
        Self { values, rows: rows.len(), width: self.width }
    }

    /// The reverse of [`Self::gather`]: adds each row of `part` to the row that it stands for.
    pub fn scatter(&mut self, rows: &[usize], part: &Self) {
        for (&row, terms) in rows.iter().zip(part.values.chunks(self.width.max(1))) {
            let sums = &mut self.values[row * self.width..];
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        }
    }

    /// left · right, on this thread.
    pub fn product(left: MatRef<'_, f64>, right: MatRef<'_, f64>) -> Self {
        let (rows, width) = (left.nrows(), right.ncols());
        let mut product = Self { values: vec![0.0; rows * width], rows, width };
        product.add_product(left, right, 1.0);
        product
    }

    /// Adds factor · left · right, on this thread.
    pub fn add_product(&mut self, left: MatRef<'_, f64>, right: MatRef<'_, f64>, factor: f64) {
        Threads::ONE.multiply(self.view_mut(), faer::Accum::Add, left, right, factor);
    }
}

/// A copy between the two layouts, a few rows at a time, which keeps both sides in cache.
fn copy_in_bands(to: MatMut<'_, f64>, from: MatRef<'_, f64>) {
    const BAND: usize = 64;
    Threads::all().over_columns(to.transpose_mut(), streaming(1, from.ncols()), &|first, run| {
        let mut run = run.transpose_mut();
        for top in (0..run.nrows()).step_by(BAND) {
            let count = BAND.min(run.nrows() - top);
            run.as_mut().subrows_mut(top, count).copy_from(from.subrows(first + top, count));
        }
    });
}
