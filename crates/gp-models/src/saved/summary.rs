//! What stands in for a sparse posterior's rows, to and from its record.

use faer::Mat;
use gp_linalg::Cholesky;

use super::matrices::{from_rows, from_triangle, to_rows, to_triangle};
use super::records::{self, Rows};
use crate::error::GpError;
use crate::inference::sparse::Summary;
use crate::observation::{Basis, BasisFunction};
use crate::posterior::{Part, Trend};

impl records::Summary {
    pub fn new(part: &Part) -> Option<Self> {
        let Summary { weights, precision } = part.solved.summary()?;
        Some(Self {
            weights: to_rows(weights.as_ref()),
            factor: to_triangle(&precision.factor()),
            trend: part.trend.as_ref().map(records::Trend::new),
        })
    }

    pub fn restore(&self) -> Result<(Summary, Option<Trend>), GpError> {
        let summary =
            Summary { weights: from_rows(&self.weights)?, precision: cholesky(&self.factor)? };
        Ok((summary, self.trend.as_ref().map(records::Trend::restore).transpose()?))
    }

    /// For the checksum.
    pub fn numbers(&self) -> impl Iterator<Item = f64> {
        let of_trend = self.trend.iter().flat_map(|trend| [&trend.shift, &trend.factor]);
        let matrices = [&self.weights, &self.factor].into_iter().chain(of_trend);
        let functions = self.trend.iter().flat_map(|trend| &trend.functions);
        matrices.flatten().flatten().copied().chain(functions.flat_map(
            |&(column, centre, factor)| {
                [column.map_or(-1.0, |column| column as f64), centre, factor]
            },
        ))
    }
}

impl records::Trend {
    fn new(trend: &Trend) -> Self {
        let functions = trend.basis.functions.iter();
        Self {
            functions: functions.map(|own| (own.column, own.centre, own.factor)).collect(),
            shift: to_rows(trend.shift.as_ref()),
            factor: to_triangle(&trend.precision.factor()),
        }
    }

    /// The prior and the evidence are left empty, since only new rows would need them.
    fn restore(&self) -> Result<Trend, GpError> {
        let function = |&(column, centre, factor)| BasisFunction { column, centre, factor };
        Ok(Trend {
            basis: Basis {
                functions: self.functions.iter().map(function).collect(),
                offsets: Mat::new(),
            },
            precision: cholesky(&self.factor)?,
            shift: from_rows(&self.shift)?,
            log_factor: 0.0,
        })
    }
}

fn cholesky(factor: &Rows) -> Result<Cholesky, GpError> {
    Ok(Cholesky::from_factor(from_triangle(factor)?.as_ref())?)
}
