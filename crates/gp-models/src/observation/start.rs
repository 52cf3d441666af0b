//! The starting values of the transform, the mean, the scales and the noise.

use faer::{ColRef, Mat, MatRef};
use gp_kernels::{Param, mean_and_spread};

use super::{Observation, TargetTransform};
use crate::error::{GpError, require};

/// The noise of successive starts, as a share of the targets' standard deviation.
const STARTING_NOISE: [f64; 4] = [0.3, 0.1, 0.03, 0.1];

/// Learned noise stays above this share, which keeps a noiseless fit finite.
const LEAST_NOISE: f64 = 1e-5;

impl Observation {
    /// Makes room for this many targets, unless it has seen some already.
    pub fn shape(&mut self, targets: usize) {
        if !self.scales.is_empty() {
            return;
        }
        // The kernel learns each correlated output's variance, so its scale only has to fix its units.
        let scale = if self.is_long { Param::automatic().fix() } else { Param::automatic() };
        self.scales = vec![scale; targets.saturating_sub(1)];
    }

    /// Drops what it took from the rows of an earlier fit, apart from its parameters.
    pub fn forget_rows(&mut self) {
        self.noise.pattern = None;
        self.tails = None;
        self.transform.iter_mut().for_each(TargetTransform::forget_frames);
    }

    /// Starts the automatic parameters. Returns what is left for the kernel to explain: the targets
    /// less their mean and over their scale, and the first one's mean square.
    pub fn start(
        &mut self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        longitudes: &[usize],
        attempt: usize,
    ) -> Result<(Mat<f64>, f64), GpError> {
        self.shape(y.ncols());
        self.check_columns(y.ncols())?;
        let cells = self.cells(x);
        if self.is_long {
            self.noise.others.resize(cells.targets - 1, self.noise.std.clone());
        }
        self.check_targets_vary(x, y)?;
        if let Some(transform) = &mut self.transform {
            let mut targets = 0..;
            cells.map(y, |_, y| transform.start(targets.next().unwrap_or(0), cells.targets, y));
            transform.check_shape(cells.targets)?;
        }
        let y = self.transformed(x, y);
        self.input_moments = self.mean.start(cells, y.as_ref(), longitudes)?;
        self.check_shape(x.ncols(), y.ncols())?;

        let mut centred = y.clone();
        self.mean.add_to(cells, -1.0, centred.as_mut());
        let moments = |values: &Mat<f64>| cells.map(values.as_ref(), |_, own| mean_and_spread(own));
        let sizes: Vec<TargetSize> =
            moments(&y).into_iter().zip(moments(&centred)).map(TargetSize::new).collect();
        let usable = |size: &TargetSize| size.varying > 1e-140 && size.whole < 1e140;
        require(
            sizes.iter().all(usable),
            "the targets' size must be between 1e-140 and 1e140; rescale them",
        )?;
        for (scale, size) in self.scales.iter_mut().zip(&sizes[1..]) {
            let ratio = size.varying / sizes[0].varying;
            scale.suggest(ratio, 1e-6 * ratio, 1e6 * ratio);
        }
        let share = STARTING_NOISE[attempt % STARTING_NOISE.len()];
        for (std, TargetSize { whole, varying }) in self.noise.stds_mut().zip(&sizes) {
            std.suggest(share * varying, LEAST_NOISE * varying, 10.0 * whole);
        }
        cells.for_each(centred.as_mut(), |target, _, value| *value /= self.scale(target));
        Ok((centred, sizes[0].whole.powi(2)))
    }

    /// A target that is constant beside others would shrink what they share, unless its scale was given.
    fn check_targets_vary(&self, x: MatRef<'_, f64>, y: MatRef<'_, f64>) -> Result<(), GpError> {
        // An output with many gaps may have one value, or two that tie.
        let fewest = if self.is_long { 3 } else { 1 };
        let is_constant =
            |y: ColRef<'_, f64>| y.nrows() >= fewest && y.iter().all(|value| *value == y[0]);
        let found = self.cells(x).map(y, |_, y| (y.nrows() == 0, is_constant(y)));
        if let Some(column) = found.iter().position(|(is_empty, _)| *is_empty) {
            return Err(GpError::MissingTarget { column });
        }
        match found.iter().position(|(_, is_constant)| *is_constant) {
            Some(column)
                if found.contains(&(false, false))
                    && self.scales.iter().any(Param::is_automatic) =>
            {
                Err(GpError::ConstantTarget { column })
            }
            _ => Ok(()),
        }
    }
}

/// How large a target is, once its prior mean is taken off. Neither size is zero.
struct TargetSize {
    /// The root mean square, which the kernel has to explain.
    whole: f64,
    /// The same without any offset, which is all that noise can be blamed for.
    varying: f64,
}

impl TargetSize {
    /// From the mean and the standard deviation of the target, and of what its prior mean leaves.
    fn new(((level, raw_std), (offset, std)): ((f64, f64), (f64, f64))) -> Self {
        // A mean that explains everything leaves rounding, which is no guide to the units.
        let varying = std.max(1e-3 * raw_std).min(raw_std);
        let varying = [varying, offset.abs(), level.abs()]
            .into_iter()
            .find(|size| *size > 0.0)
            .unwrap_or(1.0);
        Self { whole: offset.hypot(std).max(varying), varying }
    }
}
