//! The mean's learned coefficients as unknowns with a normal prior.

use std::ops::Range;

use faer::{Mat, MatRef};
use gp_kernels::Param;

use super::Observation;

/// The level's prior has this many of the target's standard deviations, which is all but flat.
const LEVEL_PRIOR: f64 = 3.0;

/// Under their prior, the slopes together move the target by this many of its standard deviations.
const SLOPES_PRIOR: f64 = 2.0;

/// Functions h(x), such that the true mean is the model's own plus h(x)ᵀb, with b ~ N(`offsets`, I).
/// They are in the first target's units.
#[derive(Clone, Debug)]
pub(crate) struct Basis {
    /// Each is `factor` · (x − `centre`) along a column, or `factor` alone.
    pub functions: Vec<BasisFunction>,
    /// A row for each function, and a column for each target.
    pub offsets: Mat<f64>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct BasisFunction {
    pub column: Option<usize>,
    pub centre: f64,
    pub factor: f64,
}

impl Observation {
    /// The basis for these targets, if any coefficient of the mean is left to the data.
    pub fn basis(&self, targets: Range<usize>) -> Option<Basis> {
        let mean = &self.mean;
        let level = mean.level.get(targets.start)?;
        let is_open = |param: &Param| param.is_left_to_data();
        let mut functions = Vec::new();
        if is_open(level) {
            functions.push(BasisFunction {
                column: None,
                centre: 0.0,
                factor: LEVEL_PRIOR * level.anchor_and_step().1,
            });
        }
        for (k, (&centre, &(average, std))) in
            mean.centre.iter().zip(&self.input_moments).enumerate()
        {
            if std > 0.0 && is_open(&mean.slope[targets.start * mean.centre.len() + k]) {
                // With an open level, the line turns about the middle of the data.
                let centre = if is_open(level) { average } else { centre };
                functions.push(BasisFunction {
                    column: Some(k),
                    centre,
                    factor: self.slope_prior(targets.start, std),
                });
            }
        }
        let offset = |index: usize, j: usize| {
            let BasisFunction { column, factor, .. } = functions[index];
            let target = targets.start + j;
            let to_prior_mean = match column {
                Some(k) => -mean.slope(target, k),
                None => self
                    .level_prior(target)
                    .map_or(0.0, |(centre, _)| centre - mean.level[target].value()),
            };
            to_prior_mean / (factor * self.scale(target))
        };
        let offsets = Mat::from_fn(functions.len(), targets.len(), offset);
        (!functions.is_empty()).then_some(Basis { functions, offsets })
    }

    /// The mean and the standard deviation of a target's level. A line's level at the origin, which
    /// may be far from the data, has none.
    pub fn level_prior(&self, target: usize) -> Option<(f64, f64)> {
        let (start, unit) = self.mean.level[target].anchor_and_step();
        let is_at_origin =
            !self.mean.centre.is_empty() && self.mean.centre.iter().all(|centre| *centre == 0.0);
        (!is_at_origin).then_some((start, LEVEL_PRIOR * unit))
    }

    /// The standard deviation of a target's slope along a column with this one. Its mean is zero.
    pub fn slope_prior(&self, target: usize, column_std: f64) -> f64 {
        let (_, unit) = self.mean.level[target].anchor_and_step();
        SLOPES_PRIOR * unit / (column_std * (self.mean.centre.len() as f64).sqrt())
    }
}

impl Basis {
    /// A row for each point, and a column for each function.
    pub fn at(&self, x: MatRef<'_, f64>) -> Mat<f64> {
        Mat::from_fn(x.nrows(), self.functions.len(), |i, index| {
            let BasisFunction { column, centre, factor } = self.functions[index];
            factor * column.map_or(1.0, |k| x[(i, k)] - centre)
        })
    }

    /// A row for each of this many input columns, with each function's slope along it.
    pub fn slopes(&self, columns: usize) -> Mat<f64> {
        Mat::from_fn(columns, self.functions.len(), |k, index| {
            let BasisFunction { column, factor, .. } = self.functions[index];
            if column == Some(k) { factor } else { 0.0 }
        })
    }
}
