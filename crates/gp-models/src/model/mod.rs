//! What a model is before it meets data.

mod mean;
mod noise;

use faer::{Mat, MatRef};
use gp_kernels::{
    Kernel, KernelError, Matern52, Param, Parameters, Start, ensure_finite, mean_and_spread,
    parameters,
};
pub use mean::Mean;
pub use noise::Noise;
use serde::{Deserialize, Serialize};

use crate::data::Data;
use crate::error::require;
use crate::{AsMatrix, GpError, Solver};

/// A Gaussian-process prior with Gaussian noise: y = m(x) + f(x) + ε, with f ~ GP(0, k).
///
/// Whatever is left unset starts from the data, and whatever is set is in the data's own units.
/// [`Self::fit`] trains it, and [`Self::condition`] takes it as it is; both give a
/// [`Posterior`](crate::Posterior).
///
/// Several target columns share the kernel, the noise and one factorisation. Each has its own
/// mean, and each after the first has a `scale` s for its units: yⱼ = mⱼ(x) + sⱼ (fⱼ(x) + εⱼ).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gp<K: ?Sized> {
    pub(crate) mean: Mean,
    pub(crate) noise: Noise,
    pub(crate) scale: Vec<Param>,
    pub(crate) jitter: f64,
    pub(crate) solver: Solver,
    pub(crate) seed: u64,
    pub(crate) kernel: K,
}
parameters!([K: Kernel + ?Sized] Gp<K> { ..kernel, noise, mean, scale });

/// A model of any kernel. The numerical code takes this, so that it is compiled once.
pub(crate) type Model<'a> = Gp<dyn Kernel + 'a>;

impl Default for Gp<Matern52> {
    /// A Matérn-5/2 kernel with a lengthscale for each column.
    fn default() -> Self {
        Self::new(Matern52::ard())
    }
}

impl<K: Kernel> Gp<K> {
    /// A model with this kernel, a constant mean and learned noise.
    pub fn new(kernel: K) -> Self {
        let (mean, noise) = (Mean::constant(), Noise::learned());
        Self {
            kernel,
            mean,
            noise,
            scale: Vec::new(),
            jitter: 0.0,
            solver: Solver::default(),
            seed: 0,
        }
    }

    /// Sets the mean function.
    #[must_use]
    pub fn with_mean(self, mean: Mean) -> Self {
        Self { mean, ..self }
    }

    /// Sets the noise. A number or a [`Param`] is its standard deviation.
    #[must_use]
    pub fn with_noise(self, noise: impl Into<Noise>) -> Self {
        Self { noise: noise.into(), ..self }
    }

    /// Adds this variance to every point's latent variance, as GPJax does with 1e-6. By default
    /// there is none, unless a factorisation needs some.
    #[must_use]
    pub fn with_jitter(self, jitter: f64) -> Self {
        Self { jitter, ..self }
    }

    /// Sets how the linear algebra is done.
    #[must_use]
    pub fn with_solver(self, solver: Solver) -> Self {
        Self { solver, ..self }
    }

    /// Seeds every random choice of fitting and conditioning. The default is 0.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The kernel.
    pub fn kernel(&self) -> &K {
        &self.kernel
    }

    /// The noise.
    pub fn noise(&self) -> &Noise {
        &self.noise
    }

    /// Checks the data, and returns it with a copy of the model that has started from it.
    pub(crate) fn prepare(
        &self,
        x: impl AsMatrix,
        y: impl AsMatrix,
    ) -> Result<(Self, Data), GpError>
    where
        K: Clone,
    {
        let data = Data::new(x.as_matrix(), y.as_matrix(), self.noise.known())?;
        let mut model = self.clone();
        Model::start(&mut model, &data)?;
        Ok((model, data))
    }
}

impl Model<'_> {
    /// Gives every automatic parameter its value.
    pub(crate) fn start(&mut self, data: &Data) -> Result<(), GpError> {
        require(
            (0.0..f64::INFINITY).contains(&self.jitter),
            "jitter must be finite and not negative",
        )?;
        self.validate()?;
        self.mean.start(data)?;
        if self.scale.is_empty() {
            self.scale = vec![Param::automatic(); data.y.ncols() - 1];
        }
        KernelError::check_size("target columns", self.scale.len() + 1, data.y.ncols())?;

        let mut centred = data.y.clone();
        self.mean.add_to(data.x.as_ref(), -1.0, centred.as_mut());
        let size = |j: usize| {
            let sizes =
                [centred.col(j), data.y.col(j)].map(|y| y.norm_l2() / (data.rows() as f64).sqrt());
            // A mean that explains everything leaves rounding, which is no guide to the units.
            let floor = 1e-3 * mean_and_spread(data.y.col(j)).1;
            [sizes[0].max(floor), sizes[1]].into_iter().find(|size| *size > 0.0).unwrap_or(1.0)
        };
        let first = size(0);
        require(
            (1e-140..1e140).contains(&first),
            "the targets' size must be between 1e-140 and 1e140; rescale them",
        )?;
        for (j, scale) in self.scale.iter_mut().enumerate() {
            let ratio = size(j + 1) / first;
            scale.suggest(ratio, 1e-6 * ratio, 1e6 * ratio);
        }
        self.noise.std.suggest(0.3 * first, 1e-5 * first, 10.0 * first);
        self.kernel.start(Start::new(data.x.as_ref(), first * first))?;
        Ok(self.validate()?)
    }

    /// The factor between target `j` and the shared process.
    pub(crate) fn target_scale(&self, j: usize) -> f64 {
        j.checked_sub(1).map_or(1.0, |j| self.scale[j].value())
    }

    /// Writes what the shared process has to explain: (y − m(x)) / s.
    pub(crate) fn residuals(
        &self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        out: &mut Mat<f64>,
    ) -> Result<(), GpError> {
        out.resize_with(y.nrows(), y.ncols(), |_, _| 0.0);
        out.copy_from(y);
        self.mean.add_to(x, -1.0, out.as_mut());
        for j in 1..y.ncols() {
            let scale = self.target_scale(j);
            out.col_as_slice_mut(j).iter_mut().for_each(|residual| *residual /= scale);
        }
        Ok(ensure_finite("y less its mean", out.as_ref())?)
    }

    /// What the scales add to the log-density of `rows` rows.
    pub(crate) fn log_jacobian(&self, rows: usize) -> f64 {
        -(rows as f64) * self.scale.iter().map(|scale| scale.value().ln()).sum::<f64>()
    }

    /// What each row adds to the kernel's diagonal.
    pub(crate) fn diagonal_noise(&self, data: &Data, extra_jitter: f64) -> Vec<f64> {
        let shared = self.noise.std.value().powi(2) + self.jitter + extra_jitter;
        data.known_noise.iter().map(|known| known + shared).collect()
    }
}
