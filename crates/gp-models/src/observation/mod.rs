//! What lies between the zero-mean process that a solver sees and the targets: a transform, a mean, a scale for
//! each target, and Gaussian noise. Each has a forward map and a pullback here.

mod basis;
mod cells;
mod mean;
mod noise;
mod start;
mod tails;
mod transform;

pub(crate) use basis::{Basis, BasisFunction};
pub(crate) use cells::{Cells, every_output, lengthen};
use faer::{Mat, MatMut, MatRef};
use gp_kernels::{KernelError, Param};
pub use mean::Mean;
pub use noise::Noise;
pub(crate) use noise::NoisePattern;
pub(crate) use tails::Tails;
pub use transform::TargetTransform;
pub(crate) use transform::Warp;

use crate::data::Data;
use crate::error::GpError;

/// gⱼ(yⱼ) = mⱼ(x) + sⱼ (fⱼ(x) + εⱼ), with s₀ = 1. Under a likelihood there is no g and no ε, every s is 1, and
/// the "targets" are its latent functions.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Observation {
    pub mean: Mean,
    pub noise: Noise,
    pub transform: Option<TargetTransform>,
    /// If new targets were found to have heavier tails than normal ones.
    pub tails: Option<Tails>,
    /// One for each target after the first. Empty until the data is seen.
    pub scales: Vec<Param>,
    /// Under a linear mean, each input column's average and standard deviation at the start. They set the
    /// slopes' prior, which appended rows then leave as it is.
    pub input_moments: Vec<(f64, f64)>,
    /// Whether the targets are correlated outputs, and so take the long form of [`Cells`].
    pub is_long: bool,
}

/// Where the gradient by an observation's parameters is added.
pub(crate) struct Gradients<'a> {
    pub noise: &'a mut [f64],
    pub mean: &'a mut [f64],
    pub scales: &'a mut [f64],
    pub transform: &'a mut [f64],
}

impl Observation {
    pub fn targets(&self) -> usize {
        self.scales.len() + 1
    }

    /// How many columns the values have.
    pub fn columns(&self) -> usize {
        if self.is_long { 1 } else { self.targets() }
    }

    pub fn cells<'a>(&self, x: MatRef<'a, f64>) -> Cells<'a> {
        Cells::new(x, self.targets(), self.is_long)
    }

    pub fn scale(&self, target: usize) -> f64 {
        target.checked_sub(1).map_or(1.0, |j| self.scales[j].value())
    }

    pub fn warp(&self, target: usize) -> Option<Warp> {
        self.transform.as_ref().map(|transform| transform.warp(target))
    }

    fn check_columns(&self, columns: usize) -> Result<(), KernelError> {
        KernelError::check_size("target columns", self.columns(), columns)
    }

    /// Checks that, having started, it fits inputs and values with these numbers of columns.
    pub fn check_shape(&self, inputs: usize, values: usize) -> Result<(), KernelError> {
        self.check_columns(values)?;
        let others = if self.is_long { self.scales.len() } else { 0 };
        KernelError::check_size("noises of further outputs", others, self.noise.others.len())?;
        self.transform.iter().try_for_each(|own| own.check_shape(self.targets()))?;
        self.mean.check(inputs.saturating_sub(usize::from(self.is_long)), self.targets())
    }

    /// m(x), in the shape of the values.
    pub fn means(&self, x: MatRef<'_, f64>) -> Mat<f64> {
        let mut means = Mat::zeros(x.nrows(), self.columns());
        self.mean.add_to(self.cells(x), 1.0, means.as_mut());
        means
    }

    /// g(y)
    pub fn transformed(&self, x: MatRef<'_, f64>, y: MatRef<'_, f64>) -> Mat<f64> {
        let mut values = y.to_owned();
        self.apply(x, values.as_mut(), Warp::forward);
        values
    }

    /// Changes each of the `values` at `x` by its target's transform, if there is any.
    pub fn apply(&self, x: MatRef<'_, f64>, values: MatMut<'_, f64>, map: fn(Warp, f64) -> f64) {
        let Some(transform) = &self.transform else { return };
        self.cells(x).for_each(values, |target, _, own| *own = map(transform.warp(target), *own));
    }

    /// Multiplies each of the `values` at `x` by this power of its target's scale.
    pub fn rescale(&self, x: MatRef<'_, f64>, values: MatMut<'_, f64>, power: i32) {
        if !self.scales.is_empty() {
            let factors: Vec<f64> =
                (0..self.targets()).map(|j| self.scale(j).powi(power)).collect();
            self.cells(x).for_each(values, |target, _, value| *value *= factors[target]);
        }
    }

    /// The same for both sides of a covariance between the first values at `x`.
    pub fn rescale_covariance(&self, x: MatRef<'_, f64>, covariance: &mut Mat<f64>) {
        if self.is_long {
            self.rescale(x, covariance.as_mut(), 1);
            self.rescale(x, covariance.as_mut().transpose_mut(), 1);
        }
    }

    /// Writes the variance of ε at each row of `x`, without any that is known by row.
    pub fn noise_variances(&self, x: MatRef<'_, f64>, out: &mut [f64]) -> Result<(), KernelError> {
        self.noise_factors(x, out)?;
        let variances: Vec<f64> = self.noise.stds().map(|std| std.value().powi(2)).collect();
        let out = MatMut::from_column_major_slice_mut(out, x.nrows(), 1);
        self.cells(x).for_each(out, |target, _, factor| *factor *= variances[target]);
        Ok(())
    }

    /// Writes that variance over the square of its parameter.
    fn noise_factors(&self, x: MatRef<'_, f64>, out: &mut [f64]) -> Result<(), KernelError> {
        match &self.noise.pattern {
            Some(pattern) => out.copy_from_slice(&pattern.factors(x)?),
            None => out.fill(1.0),
        }
        if self.is_long {
            self.rescale(x, MatMut::from_column_major_slice_mut(out, x.nrows(), 1), -2);
        }
        Ok(())
    }

    /// Writes what the process has to explain, (g(y) − m(x)) / s, and each row's noise variance.
    pub fn forward(
        &self,
        data: &Data,
        residuals: &mut Mat<f64>,
        noise: &mut Mat<f64>,
    ) -> Result<(), GpError> {
        let x = data.x.as_ref();
        residuals.resize_with(data.rows(), data.y.ncols(), |_, _| 0.0);
        residuals.copy_from(&data.y);
        self.apply(x, residuals.as_mut(), Warp::forward);
        self.mean.add_to(self.cells(x), -1.0, residuals.as_mut());
        self.rescale(x, residuals.as_mut(), -1);
        noise.resize_with(data.rows(), 1, |_, _| 0.0);
        let noise = noise.col_as_slice_mut(0);
        self.noise_variances(x, noise)?;
        noise.iter_mut().zip(&data.known_noise).for_each(|(noise, known)| *noise += known);
        Ok(KernelError::check_finite("y less its mean", residuals.as_ref())?)
    }

    /// What the transform and the scales add to the log-density of the residuals.
    pub fn log_jacobian(&self, data: &Data) -> f64 {
        if self.scales.is_empty() && self.transform.is_none() {
            return 0.0;
        }
        let cells = self.cells(data.x.as_ref());
        let log_scales: Vec<f64> = (0..self.targets()).map(|j| self.scale(j).ln()).collect();
        let of_cell = |i: usize, j: usize| {
            let target = cells.target(i, j);
            self.warp(target).map_or(0.0, |warp| warp.log_slope(data.y[(i, j)]))
                - log_scales[target]
        };
        cells.sums(of_cell).into_iter().sum()
    }

    /// The gradient by the noise's parameters, from that by each row's variance.
    pub fn pull_back_noise(
        &self,
        x: MatRef<'_, f64>,
        by_variances: &[f64],
    ) -> Result<Vec<f64>, KernelError> {
        if self.noise.pattern.is_none() && !self.is_long {
            return Ok(vec![2.0 * self.noise.std.value() * by_variances.iter().sum::<f64>()]);
        }
        let mut factors = vec![0.0; x.nrows()];
        self.noise_factors(x, &mut factors)?;
        let cells = Cells::new(x, 1 + self.noise.others.len(), self.is_long);
        let sums = cells.sums(|row, _| by_variances[row] * factors[row]);
        Ok(self.noise.stds().zip(sums).map(|(std, sum)| 2.0 * std.value() * sum).collect())
    }

    /// The reverse of [`Self::forward`], with the gradient of [`Self::log_jacobian`]. `by_residuals` becomes the
    /// derivative by g(y).
    pub fn pull_back(
        &self,
        data: &Data,
        residuals: MatRef<'_, f64>,
        mut by_residuals: MatMut<'_, f64>,
        by_noise: &[f64],
        out: Gradients<'_>,
    ) -> Result<(), GpError> {
        let x = data.x.as_ref();
        let cells = self.cells(x);
        out.noise.copy_from_slice(&self.pull_back_noise(x, by_noise)?);
        if !self.scales.is_empty() {
            let mut by_logs = cells.sums(|i, j| -by_residuals[(i, j)] * residuals[(i, j)] - 1.0);
            // A correlated output's noise is in its own units, and so is divided by its scale too.
            for ((by_log, std), by_std) in
                by_logs.iter_mut().zip(self.noise.stds()).zip(&*out.noise)
            {
                *by_log -= std.value() * by_std;
            }
            (1..).zip(out.scales).for_each(|(j, slope)| *slope = by_logs[j] / self.scale(j));
        }
        self.rescale(x, by_residuals.as_mut(), -1);
        self.mean.pull_back(cells, by_residuals.as_ref(), -1.0, out.mean);
        if let Some(transform) = self.transform.as_ref().filter(|_| !out.transform.is_empty()) {
            out.transform.copy_from_slice(&cells.sums(|i, j| {
                let warp = transform.warp(cells.target(i, j));
                let (of_value, of_log_slope) = warp.by_power(data.y[(i, j)]);
                by_residuals[(i, j)] * of_value + of_log_slope
            }));
        }
        Ok(())
    }
}
