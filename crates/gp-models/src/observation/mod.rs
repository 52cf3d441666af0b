//! What lies between the zero-mean process that a solver sees and the targets: a mean, a scale for
//! each target, and Gaussian noise. Each has a forward map and a pullback here.

mod basis;
mod mean;
mod noise;

pub(crate) use basis::{Basis, BasisFunction};
use faer::{ColRef, Mat, MatMut, MatRef};
use gp_kernels::{KernelError, Param, mean_and_spread};
use gp_linalg::inner;
pub use mean::Mean;
pub use noise::Noise;

use crate::data::Data;
use crate::error::{GpError, require};

/// The noise of successive starts, as a share of the targets' standard deviation.
const STARTING_NOISE: [f64; 4] = [0.3, 0.1, 0.03, 0.1];

/// Learned noise stays above this share, which keeps a noiseless fit finite.
const LEAST_NOISE: f64 = 1e-5;

/// yⱼ = mⱼ(x) + sⱼ (fⱼ(x) + εⱼ), with s₀ = 1. Under a likelihood there is no ε, every s is 1, and
/// the "targets" are its latent functions.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Observation {
    pub mean: Mean,
    pub noise: Noise,
    /// One for each target after the first. Empty until the data is seen.
    pub scales: Vec<Param>,
    /// Under a linear mean, each input column's average and standard deviation at the start. They set the
    /// slopes' prior, which appended rows then leave as it is.
    pub input_moments: Vec<(f64, f64)>,
}

impl Observation {
    pub fn targets(&self) -> usize {
        self.scales.len() + 1
    }

    pub fn scale(&self, target: usize) -> f64 {
        target.checked_sub(1).map_or(1.0, |j| self.scales[j].value())
    }

    /// Starts the automatic parameters. Returns what is left for the kernel to explain: the targets
    /// less their mean, and the first one's mean square.
    pub fn start(
        &mut self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        longitudes: &[usize],
        attempt: usize,
    ) -> Result<(Mat<f64>, f64), GpError> {
        self.input_moments = self.mean.start(x, y, longitudes)?;
        if self.scales.is_empty() {
            self.scales = vec![Param::automatic(); y.ncols() - 1];
        }
        self.check_shape(x.ncols(), y.ncols())?;
        let is_constant: Vec<bool> =
            y.col_iter().map(|column| column.iter().all(|value| *value == column[0])).collect();
        if let Some(column) = is_constant.iter().position(|constant| *constant)
            && is_constant.contains(&false)
            && self.scales.iter().any(Param::is_automatic)
        {
            return Err(GpError::ConstantTarget { column });
        }

        let mut centred = y.to_owned();
        self.mean.add_to(x, -1.0, centred.as_mut());
        let sizes: Vec<TargetSize> =
            y.col_iter().zip(centred.col_iter()).map(TargetSize::new).collect();
        let usable = |size: &TargetSize| size.varying > 1e-140 && size.whole < 1e140;
        require(
            sizes.iter().all(usable),
            "the targets' size must be between 1e-140 and 1e140; rescale them",
        )?;
        let TargetSize { whole, varying } = sizes[0];
        for (scale, size) in self.scales.iter_mut().zip(&sizes[1..]) {
            let ratio = size.varying / varying;
            scale.suggest(ratio, 1e-6 * ratio, 1e6 * ratio);
        }
        let share = STARTING_NOISE[attempt % STARTING_NOISE.len()];
        self.noise.std.suggest(share * varying, LEAST_NOISE * varying, 10.0 * whole);
        Ok((centred, whole * whole))
    }

    /// Checks that, having started, it fits data of this shape.
    pub fn check_shape(&self, columns: usize, targets: usize) -> Result<(), KernelError> {
        KernelError::check_size("target columns", self.targets(), targets)?;
        self.mean.check(columns, targets)
    }

    /// m(x), with a column for each target.
    pub fn means(&self, x: MatRef<'_, f64>) -> Mat<f64> {
        let mut means = Mat::zeros(x.nrows(), self.targets());
        self.mean.add_to(x, 1.0, means.as_mut());
        means
    }

    /// Writes what the process has to explain, (y − m(x)) / s, and each row's noise variance.
    pub fn forward(
        &self,
        data: &Data,
        residuals: &mut Mat<f64>,
        noise: &mut Mat<f64>,
    ) -> Result<(), GpError> {
        residuals.resize_with(data.rows(), data.y.ncols(), |_, _| 0.0);
        residuals.copy_from(&data.y);
        self.mean.add_to(data.x.as_ref(), -1.0, residuals.as_mut());
        for (scale, mut column) in self.scales.iter().zip(residuals.col_iter_mut().skip(1)) {
            column /= scale.value();
        }
        noise.resize_with(data.rows(), 1, |_, _| 0.0);
        let shared = self.noise.std.value().powi(2);
        noise
            .col_as_slice_mut(0)
            .iter_mut()
            .zip(&data.known_noise)
            .for_each(|(noise, known)| *noise = known + shared);
        Ok(KernelError::check_finite("y less its mean", residuals.as_ref())?)
    }

    /// What the scales add to the log-density of this many rows.
    pub fn log_jacobian(&self, rows: usize) -> f64 {
        -(rows as f64) * self.scales.iter().map(|scale| scale.value().ln()).sum::<f64>()
    }

    /// Adds the gradient by the scales, the Jacobian's included. `by_residuals` becomes the
    /// derivative by the targets, which is minus that by their means.
    pub fn pull_back_scales(
        &self,
        residuals: MatRef<'_, f64>,
        mut by_residuals: MatMut<'_, f64>,
        by_scales: &mut [f64],
    ) {
        for (j, by_scale) in (1..).zip(by_scales) {
            let mut column = by_residuals.as_mut().subcols_mut(j, 1);
            *by_scale -= (inner(column.as_ref(), residuals.subcols(j, 1))
                + residuals.nrows() as f64)
                / self.scale(j);
            column /= self.scale(j);
        }
    }
}

/// How large a target is, once its prior mean is taken off. Neither size is zero.
#[derive(Clone, Copy)]
struct TargetSize {
    /// The root mean square, which the kernel has to explain.
    whole: f64,
    /// The same without any offset, which is all that noise can be blamed for.
    varying: f64,
}

impl TargetSize {
    fn new((y, centred): (ColRef<'_, f64>, ColRef<'_, f64>)) -> Self {
        let (offset, std) = mean_and_spread(centred);
        let (level, raw_std) = mean_and_spread(y);
        // A mean that explains everything leaves rounding, which is no guide to the units.
        let varying = std.max(1e-3 * raw_std).min(raw_std);
        let varying = [varying, offset.abs(), level.abs()]
            .into_iter()
            .find(|size| *size > 0.0)
            .unwrap_or(1.0);
        Self { whole: offset.hypot(std).max(varying), varying }
    }
}
