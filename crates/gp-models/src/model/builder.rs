use faer::Mat;
use gp_kernels::{Correlated, Kernel, Matern52};
use gp_linalg::Cholesky;
use serde::{Deserialize, Serialize};

use super::{GaussianNoise, Gp, Observed, Spec};
use crate::data::AsMatrix;
use crate::error::GpError;
use crate::inference::Solver;
use crate::inference::sparse::{Distribution, InducingPoints};
use crate::likelihood::{Gaussian, Likelihood};
use crate::memory::Budget;
use crate::observation::{Mean, Noise, Observation, TargetTransform};

/// What training maximises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Objective {
    /// ln p(y | x), or a lower bound on it
    #[default]
    MarginalLikelihood,
    /// Σ ln p(yᵢ | the other rows), which suffers less from a wrong kernel. It needs Cholesky and
    /// Gaussian noise.
    LeaveOneOut,
}

/// How a model is trained on batches: natural-gradient steps for the variational distribution, and
/// Adam for everything else.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BatchTraining {
    /// Default: 1,024.
    pub batch_size: usize,
    /// By default, enough for 30 passes, from 400 to 4,000, and at least one pass.
    pub steps: Option<usize>,
    /// Adam's peak rate. A network's weights and the inducing points get a twentieth of it.
    /// Default: 0.06.
    pub rate: f64,
}

impl Default for BatchTraining {
    fn default() -> Self {
        Self { batch_size: 1024, steps: None, rate: 0.06 }
    }
}

impl Default for Gp<Matern52> {
    /// A Matérn-5/2 kernel with a lengthscale for each column.
    fn default() -> Self {
        Self::new(Matern52::ard())
    }
}

impl<K: Kernel> Gp<K> {
    /// A model with this kernel, a constant mean and learned noise.
    pub fn new(kernel: K) -> Self {
        Self(Spec {
            observation: Observation {
                input_moments: Vec::new(),
                mean: Mean::constant(),
                noise: Noise::learned(),
                transform: None,
                tails: None,
                scales: Vec::new(),
                is_long: kernel.reads_outputs(),
            },
            inducing: None,
            jitter: 0.0,
            solver: Solver::default(),
            budget: Budget::DEFAULT,
            objective: Objective::default(),
            seed: 0,
            batches: None,
            distribution: None,
            takes_neighbours: false,
            integrates_mean: false,
            priors: None,
            components: (kernel, GaussianNoise),
        })
    }

    /// Sets the noise. A number or a [`Param`](gp_kernels::Param) is its standard deviation.
    #[must_use]
    pub fn with_noise(mut self, noise: impl Into<Noise>) -> Self {
        self.0.observation.noise = noise.into();
        self
    }

    /// The noise.
    pub fn noise(&self) -> &Noise {
        &self.0.observation.noise
    }

    /// Models a transform of the targets, such as their logarithm. Predictions stay in the targets' own units.
    ///
    /// ```
    /// use gp_models::prelude::*;
    ///
    /// let x: Vec<f64> = (0..60).map(f64::from).collect();
    /// let y: Vec<f64> = x.iter().map(|x| (3.0 * (x / 9.0).sin() + 0.3 * (x * x).sin()).exp()).collect();
    /// let fit = Gp::default().with_transform(TargetTransform::log()).fit(&x, &y)?;
    /// let (low, high) = fit.predict([42.5])?.interval(0.95)?[0];
    /// assert!(0.0 < low && high < 0.1);
    /// # Ok::<(), GpError>(())
    /// ```
    #[must_use]
    pub fn with_transform(mut self, transform: TargetTransform) -> Self {
        self.0.observation.transform = Some(transform);
        self
    }

    /// The transform of the targets, if there is one.
    pub fn transform(&self) -> Option<&TargetTransform> {
        self.0.observation.transform.as_ref()
    }

    /// Makes the columns of `y` correlated outputs, in which NaN marks a missing value. Each term of the kernel learns
    /// a covariance between them, and each has its own mean, units and noise.
    ///
    /// If the kernel is one term with automatic lengthscales, `fit` also tries up to three copies of it, so that a
    /// smooth output can stand beside a rough one. For more control, give [`Gp::new`] a [`Correlated`] kernel.
    ///
    /// ```
    /// use gp_models::prelude::*;
    ///
    /// // The second output is seen only in the first half.
    /// let x: Vec<f64> = (0..60).map(|i| f64::from(i) / 5.0).collect();
    /// let second = |x: f64| if x < 6.0 { 100.0 - 20.0 * x.sin() } else { f64::NAN };
    /// let y: Vec<[f64; 2]> = x.iter().map(|&x| [x.sin(), second(x)]).collect();
    /// let fit = Gp::default().with_correlated_outputs().fit(&x, &y)?;
    /// assert!((fit.predict([8.0])?.mean[1] - (100.0 - 20.0 * 8f64.sin())).abs() < 1.0);
    /// # Ok::<(), GpError>(())
    /// ```
    pub fn with_correlated_outputs(mut self) -> Gp<Correlated<K>>
    where
        K: Clone,
    {
        self.0.observation.is_long = true;
        self.0.observation.scales.clear();
        Gp(self.0.map_components(|(kernel, noise)| (Correlated::new(kernel), noise)))
    }

    /// The same model under a likelihood, which takes the place of the noise. Its posterior is the
    /// Gaussian that gives the best lower bound on the marginal likelihood.
    ///
    /// ```
    /// use gp_models::prelude::*;
    ///
    /// let x: Vec<f64> = (0..80).map(f64::from).collect();
    /// let y: Vec<f64> = x.iter().map(|x| f64::from((x / 8.0).sin() > 0.0)).collect();
    /// let fit = Gp::default().with_likelihood(Bernoulli).fit(&x, &y)?;
    /// assert_eq!(fit.predict([12.0, 38.0])?.classes()?, [1, 0]);
    /// # Ok::<(), GpError>(())
    /// ```
    pub fn with_likelihood<L: Likelihood>(self, likelihood: L) -> Gp<K, L> {
        Gp(self.0.map_components(|(kernel, _)| (kernel, likelihood)))
    }

    /// The same model, with its noise as a [`Gaussian`] likelihood, to be trained on batches.
    pub fn on_batches(self) -> Gp<K, Gaussian> {
        let std = self.noise().std.clone();
        self.with_likelihood(Gaussian { std }).with_training(BatchTraining::default())
    }
}

impl<K: Kernel, L: Observed> Gp<K, L> {
    /// Sets the mean function.
    #[must_use]
    pub fn with_mean(mut self, mean: Mean) -> Self {
        self.0.observation.mean = mean;
        self
    }

    /// Adds this variance to every point's latent variance, as GPJax does with 1e-6. By default
    /// there is none, unless a factorisation needs some.
    #[must_use]
    pub fn with_jitter(self, jitter: f64) -> Self {
        Self(Spec { jitter, ..self.0 })
    }

    /// Sets how the linear algebra is done. Inducing points that a fit chose are chosen again if
    /// their number changes.
    #[must_use]
    pub fn with_solver(mut self, solver: Solver) -> Self {
        let count = |solver: Solver| solver.inducing().map(|settings| settings.inducing);
        self.0.inducing.take_if(|points| !points.given && count(solver) != count(self.0.solver));
        if let (Some(points), Some(settings)) = (&mut self.0.inducing, solver.inducing()) {
            points.learn = settings.learn;
        }
        Self(Spec { solver, ..self.0 })
    }

    /// Places the inducing points yourself, a row for each. This makes the solver sparse.
    #[must_use]
    pub fn with_inducing_points(self, z: impl AsMatrix) -> Self {
        let solver = self.0.solver.inducing().map_or(Solver::sparse(), |_| self.0.solver);
        Self(Spec { inducing: Some(InducingPoints::new(z.as_matrix(), true)), solver, ..self.0 })
    }

    /// Sets the most bytes that dense matrices may take. Past it, the automatic choice turns to
    /// another solver, and any other request is refused before it starts. The default is 8 GB.
    #[must_use]
    pub fn with_memory_budget(self, bytes: u64) -> Self {
        Self(Spec { budget: Budget(bytes), ..self.0 })
    }

    /// Sets what training maximises.
    #[must_use]
    pub fn with_objective(self, objective: Objective) -> Self {
        Self(Spec { objective, ..self.0 })
    }

    /// Seeds every random choice of fitting and conditioning. The default is 0.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self(Spec { seed, ..self.0 })
    }

    /// The kernel.
    pub fn kernel(&self) -> &K {
        &self.0.components.0
    }

    /// The inducing points, once a sparse model has them.
    pub fn inducing_points(&self) -> Option<Mat<f64>> {
        self.0.inducing.as_ref()?.matrix().ok()
    }
}

impl<K: Kernel, L: Likelihood> Gp<K, L> {
    /// Trains on batches through inducing points, with this batch size, these steps and this rate.
    #[must_use]
    pub fn with_training(self, training: BatchTraining) -> Self {
        Self(Spec { batches: Some(training), ..self.0 })
    }

    /// Gives the distribution of the whitened inducing values L⁻¹u: a column of means and a
    /// covariance for each latent function. Like a given parameter, it is where training on batches
    /// starts, and [`Self::condition`] takes it as it is.
    pub fn with_distribution(
        self,
        means: impl AsMatrix,
        covariances: &[Mat<f64>],
    ) -> Result<Self, GpError> {
        let invert = |covariance: &Mat<f64>| Ok(Cholesky::new(covariance.clone())?.inverse());
        let precisions = covariances.iter().map(invert).collect::<Result<_, GpError>>()?;
        let distribution = Some(Distribution::new(means.as_matrix().to_owned(), precisions)?);
        Ok(Self(Spec { distribution, ..self.0 }))
    }

    /// The likelihood.
    pub fn likelihood(&self) -> &L {
        &self.0.components.1
    }

    /// The model itself, whose [`Self::kernel`] and [`Self::inducing_points`] are the prior's.
    pub fn prior(&self) -> &Self {
        self
    }
}
