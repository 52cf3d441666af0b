use faer::{Accum, ColRef, Mat, MatMut, MatRef};
use gp_kernels::{KernelError, Param, Transform, mean_and_spread, parameters};
use gp_linalg::{Cholesky, Threads};
use serde::{Deserialize, Serialize};

use super::Cells;
use crate::error::GpError;

/// The prior mean m(x). Each target column gets its own copy of the parameters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mean {
    /// One for each target; none for a zero mean.
    pub(crate) level: Vec<Param>,
    /// Target after target, one for each input column; none unless the mean is linear.
    pub(crate) slope: Vec<Param>,
    /// Where a linear mean takes its level. Until the data is seen, it is empty for the average
    /// input, or a single zero for the origin.
    pub(crate) centre: Vec<f64>,
}
parameters!(Mean { level: Level, slope: Slope });

/// A column's mean and standard deviation.
type Moments = (f64, f64);

fn moments(x: MatRef<'_, f64>) -> Vec<Moments> {
    x.col_iter().map(mean_and_spread).collect()
}

/// A typical size of a column's changes, which is never zero.
fn unit((mean, std): Moments) -> f64 {
    [std, mean.abs()].into_iter().find(|size| *size > 0.0).unwrap_or(1.0)
}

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
    /// training input. A column that the kernel reads as a [longitude](gp_kernels::Sphere) gets no slope, since a
    /// line would give one place several means.
    pub fn linear() -> Self {
        Self { centre: Vec::new(), ..Self::linear_with(Param::automatic(), [Param::automatic()]) }
    }

    /// m(x) = level + slope · x, with a slope for each column, or one that each starts from.
    pub fn linear_with(
        level: impl Into<Param>,
        slopes: impl IntoIterator<Item = impl Into<Param>>,
    ) -> Self {
        let slope: Vec<Param> = slopes.into_iter().map(signed).collect();
        Self { centre: vec![0.0; slope.len().min(1)], slope, ..Self::constant_at(level) }
    }

    /// Makes it linear with these slopes, one for each column. A slope that is fixed at zero leaves
    /// its column out.
    #[must_use]
    pub fn with_slopes(self, slopes: impl IntoIterator<Item = impl Into<Param>>) -> Self {
        let level =
            if self.level.is_empty() { vec![signed(Param::fixed(0.0))] } else { self.level };
        Self { level, slope: slopes.into_iter().map(signed).collect(), ..self }
    }

    /// Returns the moments of each input column, if it is linear.
    pub(crate) fn start(
        &mut self,
        cells: Cells<'_>,
        y: MatRef<'_, f64>,
        longitudes: &[usize],
    ) -> Result<Vec<Moments>, GpError> {
        if self.level.is_empty() && self.slope.is_empty() {
            return Ok(Vec::new());
        }
        let outputs = cells.map(y, |_, y| mean_and_spread(y));
        let mut inputs = Vec::new();
        if !self.slope.is_empty() {
            inputs = moments(cells.x);
            self.shape_slopes(&inputs, outputs.len(), longitudes)?;
            let fitted = cells.map(y, |x, y| least_squares(x, y, longitudes));
            self.start_slopes(
                &fitted.into_iter().collect::<Result<Vec<_>, _>>()?,
                &inputs,
                &outputs,
            );
        }
        if self.level.is_empty() {
            return Ok(inputs);
        }
        repeat_to(&mut self.level, "levels of the mean", outputs.len(), 1)?;
        let own_inputs = cells.map(y, |x, _| moments(x.subcols(0, inputs.len())));
        for (j, &output) in outputs.iter().enumerate() {
            // The line passes through the target's average row.
            let rise: f64 = self
                .slopes(j)
                .zip(&own_inputs[j])
                .map(|((slope, centre), input)| slope * (input.0 - centre))
                .sum();
            self.level[j].suggest(output.0 - rise, f64::NEG_INFINITY, f64::INFINITY);
            self.level[j].set_step(unit(output));
            // It is the centre of the level's prior, which an earlier fit must not move.
            if self.level[j].is_left_to_data() {
                self.level[j].set_anchor(output.0 - rise);
            }
        }
        Ok(inputs)
    }

    /// Gives each column a centre, and a slope for each target.
    fn shape_slopes(
        &mut self,
        inputs: &[Moments],
        targets: usize,
        longitudes: &[usize],
    ) -> Result<(), KernelError> {
        let columns = inputs.len();
        if self.centre.is_empty() {
            self.centre = inputs.iter().map(|input| input.0).collect();
        } else if self.centre == [0.0] {
            self.centre = vec![0.0; columns];
        }
        KernelError::check_size("input columns of the linear mean", self.centre.len(), columns)?;
        repeat_to(&mut self.slope, "slopes of the linear mean", columns * targets, columns)?;
        for (index, slope) in self.slope.iter_mut().enumerate() {
            if slope.is_left_to_data() && longitudes.contains(&(index % columns)) {
                *slope = signed(Param::fixed(0.0));
            }
        }
        Ok(())
    }

    fn start_slopes(&mut self, fitted: &[Vec<f64>], inputs: &[Moments], outputs: &[Moments]) {
        let columns = inputs.len();
        for (index, slope) in self.slope.iter_mut().enumerate() {
            let k = index % columns;
            let j = index / columns;
            let (mean, std) = inputs[k];
            slope.suggest(fitted[j][k], f64::NEG_INFINITY, f64::INFINITY);
            slope.set_step(unit(outputs[j]) / unit((mean, std.hypot(mean - self.centre[k]))));
        }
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

    /// Adds `sign` · m(x) to each of the cells' values in `out`.
    pub(crate) fn add_to(&self, cells: Cells<'_>, sign: f64, mut out: MatMut<'_, f64>) {
        if !self.level.is_empty() {
            cells.for_each(out.as_mut(), |j, _, out| *out += sign * self.level[j].value());
        }
        for (k, (centre, x)) in self.centre.iter().zip(cells.x.col_iter()).enumerate() {
            let slopes: Vec<f64> = (0..cells.targets).map(|j| sign * self.slope(j, k)).collect();
            cells.for_each(out.as_mut(), |j, row, out| *out += slopes[j] * (x[row] - centre));
        }
    }

    /// Adds to `gradient` the pullback of a gradient by the mean's values, times `sign`.
    pub(crate) fn pull_back(
        &self,
        cells: Cells<'_>,
        by_mean: MatRef<'_, f64>,
        sign: f64,
        gradient: &mut [f64],
    ) {
        let (by_level, by_slope) = gradient.split_at_mut(self.level.len());
        let sums = cells.sums(|i, j| by_mean[(i, j)]);
        by_level.iter_mut().zip(sums).for_each(|(total, sum)| *total += sign * sum);
        for (k, (centre, x)) in self.centre.iter().zip(cells.x.col_iter()).enumerate() {
            let sums = cells.sums(|i, j| by_mean[(i, j)] * (x[i] - centre));
            let totals = by_slope.iter_mut().skip(k).step_by(self.centre.len());
            totals.zip(sums).for_each(|(total, sum)| *total += sign * sum);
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

/// The slopes, under a ridge that shrinks what few rows cannot determine.
fn least_squares(
    x: MatRef<'_, f64>,
    y: ColRef<'_, f64>,
    left_out: &[usize],
) -> Result<Vec<f64>, GpError> {
    let inputs = moments(x);
    let standard =
        |value: f64, (mean, std): Moments| if std > 0.0 { (value - mean) / std } else { 0.0 };
    let x = Mat::from_fn(x.nrows(), x.ncols(), |i, k| {
        if left_out.contains(&k) { 0.0 } else { standard(x[(i, k)], inputs[k]) }
    });
    let (level, _) = mean_and_spread(y);
    let y = y.map(|y| y - level);
    let mut normal = Mat::identity(x.ncols(), x.ncols());
    Threads::ONE.multiply(normal.as_mut(), Accum::Add, x.transpose(), x.as_ref(), 1.0);
    let slopes =
        Cholesky::new(normal)?.solve(Threads::ONE.product(x.transpose(), y.as_mat()).as_ref())?;
    Ok(slopes.col(0).iter().zip(inputs).map(|(slope, input)| slope / unit(input)).collect())
}
