use faer::{Mat, MatMut, MatRef};

use crate::error::check_size;
use crate::operator::checked_size;
use crate::threads::streaming;
use crate::{LinalgError, Operator, Threads};

/// A positive semi-definite operator whose entries can be read too.
pub trait Entries: Operator + Sync {
    /// The diagonal.
    fn diagonal(&self) -> Vec<f64>;

    /// Overwrites `out` with the entries at these rows and columns.
    fn block(&self, rows: &[usize], columns: &[usize], out: MatMut<'_, f64>);

    /// Overwrites at least the lower triangle of `out` with the entries among these rows.
    fn lower_block(&self, rows: &[usize], out: MatMut<'_, f64>) {
        self.block(rows, rows, out);
    }

    /// A point for each row, in a space where the entries fall with distance. Neighbours are then found
    /// by a [tree](crate::KdTree), and otherwise by reading every entry.
    fn coordinates(&self) -> Option<Mat<f64>> {
        None
    }
}

impl Entries for Mat<f64> {
    fn diagonal(&self) -> Vec<f64> {
        (0..self.nrows()).map(|i| self[(i, i)]).collect()
    }

    fn block(&self, rows: &[usize], columns: &[usize], mut out: MatMut<'_, f64>) {
        for (j, &column) in columns.iter().enumerate() {
            rows.iter().enumerate().for_each(|(i, &row)| out[(i, j)] = self[(row, column)]);
        }
    }
}

/// The diagonal of a matrix that is square, finite there, and not plainly indefinite.
pub(super) fn checked_diagonal(matrix: &dyn Entries) -> Result<Vec<f64>, LinalgError> {
    let size = checked_size(matrix)?;
    let diagonal = matrix.diagonal();
    check_size("entries of the diagonal", size, diagonal.len())?;
    check_variances("the diagonal", &diagonal).map(|()| diagonal)
}

pub(crate) fn check_variances(what: &'static str, values: &[f64]) -> Result<(), LinalgError> {
    crate::error::finite(what, values.iter().sum())?;
    values
        .iter()
        .find(|value| **value < 0.0)
        .map_or(Ok(()), |&at_most| Err(LinalgError::NotPositiveDefinite { at_most }))
}

/// A = K + diag(noise). Keeping the two apart lets a low-rank factor of K leave the noise whole.
#[derive(Clone, Copy)]
pub struct Noisy<'a> {
    /// K
    pub matrix: &'a dyn Entries,
    /// A variance for each row, which may be zero.
    pub noise: &'a [f64],
}

impl Noisy<'_> {
    fn add_noise(&self, out: MatMut<'_, f64>, v: MatRef<'_, f64>) {
        let noise = faer::ColRef::from_slice(self.noise);
        let columns = out.col_iter_mut().zip(v.col_iter());
        Threads::all().map(streaming(v.nrows(), v.ncols()), columns, |(out, v)| {
            faer::zip!(out, v, noise).for_each(|faer::unzip!(out, v, noise)| *out += noise * v);
        });
    }
}

impl Operator for Noisy<'_> {
    fn size(&self) -> usize {
        self.matrix.size()
    }

    fn apply(&self, mut out: MatMut<'_, f64>, v: MatRef<'_, f64>) {
        self.matrix.apply(out.as_mut(), v);
        self.add_noise(out, v);
    }

    fn apply_roughly(&self, mut out: MatMut<'_, f64>, v: MatRef<'_, f64>) -> bool {
        self.matrix.apply_roughly(out.as_mut(), v).then(|| self.add_noise(out, v)).is_some()
    }

    fn columns(&self) -> usize {
        if self.noise.len() == self.size() { self.matrix.columns() } else { self.noise.len() }
    }

    fn is_interrupted(&self) -> bool {
        self.matrix.is_interrupted()
    }
}
