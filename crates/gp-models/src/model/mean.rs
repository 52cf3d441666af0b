use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use gp_kernels::{KernelError, Param, Transform, mean_and_spread, parameters};
use gp_linalg::Cholesky;
use serde::{Deserialize, Serialize};

use crate::GpError;
use crate::data::Data;

/// The prior mean m(x). Each target column gets its own copy of the parameters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mean {
    /// One for each target; none for a zero mean.
    level: Vec<Param>,
    /// Target after target, one for each input column; none unless the mean is linear.
    slope: Vec<Param>,
    /// Where a linear mean takes its level. Empty until the data is seen.
    centre: Vec<f64>,
}
parameters!(Mean { level, slope });

fn signed(param: impl Into<Param>) -> Param {
    param.into().with_transform(Transform::Identity)
}

impl Mean {
    /// m(x) = 0
    pub fn zero() -> Self {
        Self { level: Vec::new(), slope: Vec::new(), centre: Vec::new() }
    }

    /// m(x) = level, learned from a start at the targets' average. This is the default.
    pub fn constant() -> Self {
        Self::constant_at(Param::automatic())
    }

    /// m(x) = level, with the level given.
    pub fn constant_at(level: impl Into<Param>) -> Self {
        Self { level: vec![signed(level)], ..Self::zero() }
    }

    /// m(x) = level + slope · (x − x̄), learned from a least-squares start, where x̄ is the average
    /// training input.
    pub fn linear() -> Self {
        Self::linear_with(Param::automatic(), [Param::automatic()])
    }

    /// m(x) = level + slope · x, with a slope for each column, or one that each starts from.
    pub fn linear_with(
        level: impl Into<Param>,
        slopes: impl IntoIterator<Item = impl Into<Param>>,
    ) -> Self {
        Self { slope: slopes.into_iter().map(signed).collect(), ..Self::constant_at(level) }
    }

    pub(crate) fn start(&mut self, data: &Data) -> Result<(), GpError> {
        let columns = data.x.ncols();
        let targets = data.y.ncols();
        let moments =
            |matrix: &Mat<f64>| matrix.col_iter().map(mean_and_spread).collect::<Vec<_>>();
        let outputs = moments(&data.y);
        let unit = |(mean, spread): (f64, f64)| {
            [spread, mean.abs()].into_iter().find(|v| *v > 0.0).unwrap_or(1.0)
        };

        if !self.slope.is_empty() {
            let inputs = moments(&data.x);
            if self.centre.is_empty() {
                let centred = self.level.iter().all(Param::is_automatic);
                self.centre =
                    inputs.iter().map(|&(mean, _)| if centred { mean } else { 0.0 }).collect();
            }
            KernelError::check_size(
                "input columns of the linear mean",
                self.centre.len(),
                columns,
            )?;
            repeat_to(&mut self.slope, "slopes of the linear mean", columns * targets, columns)?;
            let fitted = least_squares(data, &inputs, &outputs)?;
            for (index, slope) in self.slope.iter_mut().enumerate() {
                let k = index % columns;
                let j = index / columns;
                slope.suggest(fitted[(k, j)] / unit(inputs[k]), f64::NEG_INFINITY, f64::INFINITY);
                slope.set_step(
                    unit(outputs[j])
                        / unit((inputs[k].0, inputs[k].1.hypot(inputs[k].0 - self.centre[k]))),
                );
            }
        }
        if !self.level.is_empty() {
            repeat_to(&mut self.level, "levels of the mean", targets, 1)?;
            for (level, &moments) in self.level.iter_mut().zip(&outputs) {
                level.suggest(moments.0, f64::NEG_INFINITY, f64::INFINITY);
                level.set_step(unit(moments));
            }
        }
        Ok(())
    }

    pub(crate) fn check(&self, columns: usize, targets: usize) -> Result<(), KernelError> {
        let columns = if self.slope.is_empty() { 0 } else { columns };
        KernelError::check_size("input columns of the mean", columns, self.centre.len())?;
        KernelError::check_size("slopes of the mean", columns * targets, self.slope.len())?;
        let levels = if self.level.is_empty() && columns == 0 { 0 } else { targets };
        KernelError::check_size("levels of the mean", levels, self.level.len())
    }

    /// The slope of target `j` along input `k`.
    pub(crate) fn slope(&self, j: usize, k: usize) -> f64 {
        self.slope.get(j * self.centre.len() + k).map_or(0.0, Param::value)
    }

    /// The slopes of target `j`, each with its column's centre.
    fn slopes(&self, j: usize) -> impl Iterator<Item = (f64, f64)> {
        self.slope
            .iter()
            .skip(j * self.centre.len())
            .zip(&self.centre)
            .map(|(slope, &centre)| (slope.value(), centre))
    }

    /// Adds `sign` · m(x) to `out`, which has a column for each target.
    pub(crate) fn add_to(&self, x: MatRef<'_, f64>, sign: f64, mut out: MatMut<'_, f64>) {
        for (j, level) in self.level.iter().enumerate() {
            for i in 0..x.nrows() {
                let trend: f64 = self
                    .slopes(j)
                    .enumerate()
                    .map(|(k, (slope, centre))| slope * (x[(i, k)] - centre))
                    .sum();
                out[(i, j)] += sign * (level.value() + trend);
            }
        }
    }

    /// Adds to `gradient` the pullback of a gradient by the mean's values.
    pub(crate) fn pull_back(
        &self,
        x: MatRef<'_, f64>,
        by_mean: MatRef<'_, f64>,
        gradient: &mut [f64],
    ) {
        let (by_level, by_slope) = gradient.split_at_mut(self.level.len());
        by_level.iter_mut().zip(by_mean.col_iter()).for_each(|(sum, column)| *sum += column.sum());
        for (index, sum) in by_slope.iter_mut().enumerate() {
            let k = index % x.ncols();
            let j = index / x.ncols();
            *sum +=
                (0..x.nrows()).map(|i| by_mean[(i, j)] * (x[(i, k)] - self.centre[k])).sum::<f64>();
        }
    }
}

/// Repeats one parameter, or one target's `period` of them, until there are `len`.
fn repeat_to(
    params: &mut Vec<Param>,
    what: &'static str,
    len: usize,
    period: usize,
) -> Result<(), KernelError> {
    if params.len() == 1 || params.len() == period {
        *params = params.iter().cycle().take(len).cloned().collect();
    }
    KernelError::check_size(what, len, params.len())
}

/// Slopes by standardised input, under a ridge that shrinks what few rows cannot determine.
fn least_squares(
    data: &Data,
    inputs: &[(f64, f64)],
    outputs: &[(f64, f64)],
) -> Result<Mat<f64>, GpError> {
    let standard = |value: f64, (mean, spread): (f64, f64)| {
        if spread > 0.0 { (value - mean) / spread } else { 0.0 }
    };
    let x = Mat::from_fn(data.rows(), inputs.len(), |i, k| standard(data.x[(i, k)], inputs[k]));
    let y = Mat::from_fn(data.rows(), outputs.len(), |i, j| data.y[(i, j)] - outputs[j].0);
    let mut normal = Mat::identity(x.ncols(), x.ncols());
    let mut moments = Mat::zeros(x.ncols(), y.ncols());
    matmul(normal.as_mut(), Accum::Add, x.transpose(), &x, 1.0, Par::Seq);
    matmul(moments.as_mut(), Accum::Add, x.transpose(), y, 1.0, Par::Seq);
    Ok(Cholesky::new(normal)?.solve(moments.as_ref())?)
}
