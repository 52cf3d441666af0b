//! What stands in for a sparse posterior's rows, to and from its record.

use faer::{Mat, RowRef};
use gp_kernels::KernelError;
use gp_linalg::Cholesky;

use super::matrix::Matrix;
use super::records;
use crate::error::GpError;
use crate::inference::sparse::Summary;
use crate::observation::{Basis, BasisFunction};
use crate::posterior::{Part, Trend};

impl records::Summary {
    pub fn new(part: &Part) -> Option<Self> {
        let Summary { weights, precision } = part.solved.summary()?;
        Some(Self {
            weights: Matrix::new(weights.as_ref()),
            factor: triangle(&precision),
            trend: part.trend.as_ref().map(records::Trend::new),
        })
    }

    pub fn restore(&self) -> Result<(Summary, Option<Trend>), GpError> {
        let summary = Summary {
            weights: self.weights.as_ref().to_owned(),
            precision: cholesky(&self.factor)?,
        };
        Ok((summary, self.trend.as_ref().map(records::Trend::restore).transpose()?))
    }

    /// For the checksum.
    pub fn numbers(&self) -> impl Iterator<Item = f64> {
        let of_trend = self.trend.iter().flat_map(|trend| [&trend.shift, &trend.factor]);
        let matrices = [&self.weights, &self.factor].into_iter().chain(of_trend);
        let functions = self.trend.iter().flat_map(|trend| &trend.functions);
        let outputs = self.trend.iter().flat_map(|trend| &trend.outputs).map(|&own| own as f64);
        matrices.flat_map(|matrix| &matrix.values).copied().chain(outputs).chain(
            functions.flat_map(|&(column, centre, factor)| {
                [column.map_or(-1.0, |column| column as f64), centre, factor]
            }),
        )
    }
}

impl records::Trend {
    fn new(trend: &Trend) -> Self {
        let functions = trend.basis.functions.iter();
        Self {
            functions: functions.map(|own| (own.column, own.centre, own.factor)).collect(),
            shift: Matrix::new(trend.shift.as_ref()),
            factor: triangle(&trend.precision),
            outputs: trend.basis.outputs.clone(),
        }
    }

    /// The prior and the evidence are left empty, since only new rows would need them.
    fn restore(&self) -> Result<Trend, GpError> {
        let function = |&(column, centre, factor)| BasisFunction { column, centre, factor };
        Ok(Trend {
            basis: Basis {
                functions: self.functions.iter().map(function).collect(),
                offsets: Mat::new(),
                outputs: self.outputs.clone(),
            },
            precision: cholesky(&self.factor)?,
            shift: self.shift.as_ref().to_owned(),
            log_factor: 0.0,
        })
    }
}

fn triangle(cholesky: &Cholesky) -> Matrix {
    let factor = cholesky.factor();
    let rows = factor.row_iter().zip(1..).flat_map(|(row, width)| row.iter().take(width));
    Matrix::new(RowRef::from_slice(&rows.copied().collect::<Vec<_>>()).as_mat())
}

fn cholesky(triangle: &Matrix) -> Result<Cholesky, GpError> {
    let values = &triangle.values;
    let before_row = |i: usize| i * (i + 1) / 2;
    let size = (2 * values.len()).isqrt();
    KernelError::check_size("values in a triangle", before_row(size), values.len())?;
    let factor =
        Mat::from_fn(size, size, |i, j| if j <= i { values[before_row(i) + j] } else { 0.0 });
    Ok(Cholesky::from_factor(factor.as_ref())?)
}
