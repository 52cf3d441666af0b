//! What a model is before it meets data.

mod mean;
mod noise;
mod version;

use faer::{ColRef, Mat, MatMut, MatRef};
use gp_kernels::{
    Kernel, KernelError, Matern52, Param, Parameters, Start, mean_and_spread, parameters,
};
pub use mean::Mean;
pub use noise::Noise;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use serde::{Deserialize, Serialize};
pub(crate) use version::FormatVersion;

use crate::data::Data;
use crate::error::require;
use crate::solver::DEFAULT_MEMORY;
use crate::sparse::InducingPoints;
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
    pub(crate) format_version: FormatVersion,
    pub(crate) mean: Mean,
    pub(crate) noise: Noise,
    pub(crate) inducing: Option<InducingPoints>,
    pub(crate) scale: Vec<Param>,
    pub(crate) jitter: f64,
    pub(crate) solver: Solver,
    pub(crate) memory: u64,
    pub(crate) objective: Objective,
    pub(crate) seed: u64,
    pub(crate) kernel: K,
}
parameters!([K: Kernel + ?Sized] Gp<K> { ..kernel, noise, inducing, mean, scale });

/// What training maximises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Objective {
    /// ln p(y | x)
    #[default]
    MarginalLikelihood,
    /// Σ ln p(yᵢ | the other rows), which suffers less from a wrong kernel. It needs Cholesky.
    LeaveOneOut,
}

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
        let mean = Mean::constant();
        let noise = Noise::learned();
        Self {
            format_version: FormatVersion,
            objective: Objective::default(),
            memory: DEFAULT_MEMORY,
            kernel,
            mean,
            noise,
            inducing: None,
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

    /// Places the inducing points yourself, a row for each. This makes the solver sparse.
    #[must_use]
    pub fn with_inducing_points(self, z: impl AsMatrix) -> Self {
        let solver =
            if let Solver::Sparse(_) = self.solver { self.solver } else { Solver::sparse() };
        Self { inducing: Some(InducingPoints::new(z.as_matrix(), true)), solver, ..self }
    }

    /// The inducing points, once a sparse or variational model has them.
    pub fn inducing_points(&self) -> Option<Mat<f64>> {
        self.inducing.as_ref()?.matrix().ok()
    }

    /// Sets the most bytes that dense matrices may take. Past it, the automatic solver turns
    /// iterative, and any other request is refused before it starts. The default is 8 GB.
    #[must_use]
    pub fn with_memory_budget(self, bytes: u64) -> Self {
        Self { memory: bytes, ..self }
    }

    /// Sets what training maximises.
    #[must_use]
    pub fn with_objective(self, objective: Objective) -> Self {
        Self { objective, ..self }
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

    pub(crate) fn erased(&self) -> &Model<'_> {
        self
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
        Ok((self.started(&data, 0)?, data))
    }

    /// The same, for a model that is not trained first, and so needs its inducing points now.
    pub(crate) fn prepare_as_is(
        &self,
        x: impl AsMatrix,
        y: impl AsMatrix,
    ) -> Result<(Self, Data), GpError>
    where
        K: Clone,
    {
        let (mut model, data) = self.prepare(x, y)?;
        Model::ensure_inducing(&mut model, &data).map(|()| (model, data))
    }

    /// A copy whose automatic parameters have the values of one restart.
    pub(crate) fn started(&self, data: &Data, attempt: usize) -> Result<Self, GpError>
    where
        K: Clone,
    {
        let mut model = self.clone();
        Model::start(&mut model, data, attempt)?;
        Ok(model)
    }
}

impl Model<'_> {
    fn start(&mut self, data: &Data, attempt: usize) -> Result<(), GpError> {
        self.validate()?;
        self.mean.start(data)?;
        if self.scale.is_empty() {
            self.scale = vec![Param::automatic(); data.y.ncols() - 1];
        }
        self.check_shape(data.x.ncols(), data.y.ncols())?;

        let is_constant = |column: &usize| mean_and_spread(data.y.col(*column)).1 == 0.0;
        let constant: Vec<usize> = (0..data.y.ncols()).filter(is_constant).collect();
        if let Some(&column) = constant.first().filter(|_| {
            constant.len() < data.y.ncols() && self.scale.iter().any(Param::is_automatic)
        }) {
            return Err(GpError::ConstantTarget { column });
        }
        let mut centred = data.y.clone();
        self.mean.add_to(data.x.as_ref(), -1.0, centred.as_mut());
        let sizes: Vec<TargetSize> =
            (0..data.y.ncols()).map(|j| TargetSize::new(data.y.col(j), centred.col(j))).collect();
        let usable = |size: &TargetSize| size.varying > 1e-140 && size.whole < 1e140;
        require(
            sizes.iter().all(usable),
            "the targets' size must be between 1e-140 and 1e140; rescale them",
        )?;
        let TargetSize { whole, varying } = sizes[0];
        for (scale, size) in self.scale.iter_mut().zip(&sizes[1..]) {
            let ratio = size.varying / varying;
            scale.suggest(ratio, 1e-6 * ratio, 1e6 * ratio);
        }
        self.noise.std.suggest(
            [0.3, 0.1, 0.03, 0.1][attempt % 4] * varying,
            1e-5 * varying,
            10.0 * whole,
        );
        self.kernel.start(Start::new(data.x.as_ref(), centred.col(0), whole * whole, attempt))?;
        Ok(self.validate()?)
    }

    /// The rows to train on, if they are not all of them.
    pub(crate) fn distinct_rows(&self, data: &Data) -> Option<Data> {
        if self.noise.std.is_fixed() { None } else { data.without_copies() }
    }

    /// One of the independent random streams that the seed stands for.
    pub(crate) fn rng(&self, stream: u64) -> Xoshiro256PlusPlus {
        Xoshiro256PlusPlus::seed_from_u64(self.seed ^ stream.rotate_left(32))
    }

    /// Checks that a model which has started fits data of this shape.
    pub(crate) fn check_shape(&self, columns: usize, targets: usize) -> Result<(), GpError> {
        require(
            (0.0..f64::INFINITY).contains(&self.jitter),
            "jitter must be finite and not negative",
        )?;
        KernelError::check_size("target columns", self.scale.len() + 1, targets)?;
        self.mean.check(columns, targets)?;
        Ok(self.validate()?)
    }

    /// Adds m(x) to values that are laid out target after target.
    pub(crate) fn add_mean(&self, x: MatRef<'_, f64>, values: &mut [f64]) -> Result<(), GpError> {
        let mut values =
            MatMut::from_column_major_slice_mut(values, x.nrows(), self.scale.len() + 1);
        self.mean.add_to(x, 1.0, values.as_mut());
        Ok(KernelError::check_finite("the predicted mean", values.as_ref())?)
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
        Ok(KernelError::check_finite("y less its mean", out.as_ref())?)
    }

    /// Adds the gradient by the mean and by the scales, which come last in the layout, given some
    /// rows' residuals and minus the gradient by those.
    pub(crate) fn pull_back_residuals(
        &self,
        x: MatRef<'_, f64>,
        residuals: MatRef<'_, f64>,
        mut alpha: MatMut<'_, f64>,
        gradient: &mut [f64],
    ) {
        let start = gradient.len() - self.mean.parameter_count() - self.scale.len();
        let (by_mean, by_scale) = gradient[start..].split_at_mut(self.mean.parameter_count());
        for (j, by_scale) in (1..).zip(by_scale) {
            let scale = self.target_scale(j);
            let mut alpha = alpha.as_mut().col_mut(j);
            *by_scale += (alpha.as_ref().transpose() * residuals.col(j) - x.nrows() as f64) / scale;
            alpha /= scale;
        }
        self.mean.pull_back(x, alpha.as_ref(), by_mean);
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

/// How large a target is, once its prior mean is taken off. Neither size is zero.
#[derive(Clone, Copy)]
struct TargetSize {
    /// The root mean square, which the kernel has to explain.
    whole: f64,
    /// The same without any offset, which is all that noise can be blamed for.
    varying: f64,
}

impl TargetSize {
    fn new(y: ColRef<'_, f64>, centred: ColRef<'_, f64>) -> Self {
        let (offset, spread) = mean_and_spread(centred);
        let (level, raw_spread) = mean_and_spread(y);
        // A mean that explains everything leaves rounding, which is no guide to the units.
        let varying = spread.max(1e-3 * raw_spread).min(raw_spread);
        let varying = [varying, offset.abs(), level.abs()]
            .into_iter()
            .find(|size| *size > 0.0)
            .unwrap_or(1.0);
        Self { whole: offset.hypot(spread).max(varying), varying }
    }
}
