//! The mean's learned coefficients as unknowns with a normal prior.

use std::ops::Range;

use faer::{Mat, MatRef};
use gp_kernels::Param;

use super::{Cells, Observation};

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
    /// In long form, the output of each function, which is zero for the others. The functions are then in the units of
    /// the solver's one column of residuals. Otherwise this is empty.
    pub outputs: Vec<usize>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct BasisFunction {
    pub column: Option<usize>,
    pub centre: f64,
    pub factor: f64,
}

impl Observation {
    /// The basis for these columns of the values, if any coefficient of the mean is left to the data.
    pub fn basis(&self, columns: Range<usize>) -> Option<Basis> {
        if !self.is_long {
            return self.shared_basis(columns);
        }
        let mut functions = Vec::new();
        let mut offsets = Vec::new();
        let mut outputs = Vec::new();
        for output in 0..self.targets() {
            let Some(own) = self.shared_basis(output..output + 1) else { continue };
            let scale = self.scale(output);
            let scaled = |own: &BasisFunction| BasisFunction { factor: own.factor / scale, ..*own };
            functions.extend(own.functions.iter().map(scaled));
            offsets.extend(own.offsets.col(0).iter().map(|offset| offset * scale));
            outputs.resize(functions.len(), output);
        }
        let offsets = Mat::from_fn(offsets.len(), 1, |index, _| offsets[index]);
        (!functions.is_empty()).then_some(Basis { functions, offsets, outputs })
    }

    /// The one that these targets share.
    fn shared_basis(&self, targets: Range<usize>) -> Option<Basis> {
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
        (!functions.is_empty()).then_some(Basis { functions, offsets, outputs: Vec::new() })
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
    /// Whether function number `index` is part of the mean at this row of `x`.
    fn acts(&self, index: usize, x: MatRef<'_, f64>, row: usize) -> bool {
        let of_row = || Cells::new(x, usize::MAX, true).target(row, 0);
        self.outputs.get(index).is_none_or(|&output| output == of_row())
    }

    /// A row for each point, and a column for each function.
    pub fn at(&self, x: MatRef<'_, f64>) -> Mat<f64> {
        Mat::from_fn(x.nrows(), self.functions.len(), |i, index| {
            let BasisFunction { column, centre, factor } = self.functions[index];
            f64::from(self.acts(index, x, i)) * factor * column.map_or(1.0, |k| x[(i, k)] - centre)
        })
    }

    /// The same for their slopes along one input column.
    pub fn slopes(&self, x: MatRef<'_, f64>, along: usize) -> Mat<f64> {
        Mat::from_fn(x.nrows(), self.functions.len(), |i, index| {
            let BasisFunction { column, factor, .. } = self.functions[index];
            if column == Some(along) && self.acts(index, x, i) { factor } else { 0.0 }
        })
    }
}
