use faer::Mat;
use gp_kernels::{KernelError, Parameters};

use super::Evidence;
use crate::data::{AsMatrix, Data};
use crate::error::GpError;
use crate::inference::{
    Cotangents, Estimate, Inference, Problem, Profile, Regression, Solver, Task,
};
use crate::memory::Budget;
use crate::model::{Layout, Model};
use crate::sites::Sites;
use crate::watch::{Watch, in_pool};

/// The nats for each row that sites may leave to gain, unless training asks for less. Finite
/// differences of the value then agree with the gradient.
const TIGHT: f64 = 1e-15;

/// Evaluates a model's objective, and keeps its buffers from step to step.
pub(crate) struct Evaluator {
    /// One for each latent function, or one for all the Gaussian targets.
    solvers: Vec<Box<dyn Inference>>,
    pub profile: Profile,
    regression: Regression,
    /// The derivative by the last problem's targets.
    pub by_residuals: Mat<f64>,
    by_noise: Vec<f64>,
    by_likelihood: Vec<f64>,
    /// Under a likelihood, the last evaluation's sites, which the next one starts from.
    pub sites: Option<Sites>,
    /// The nats for each row that they may leave to gain.
    pub site_tolerance: f64,
    /// The last evaluation. Its jitter is what has been needed so far.
    pub evidence: Evidence,
    /// Whether a failed factorisation takes more jitter. If not, it is the optimiser's to avoid.
    pub may_add_jitter: bool,
    /// Whether an estimated gradient gets standard errors, which costs a few more passes.
    pub with_errors: bool,
}

impl Evaluator {
    pub fn new(model: &Model<'_>, solver: Solver, task: Task<'_>) -> Result<Self, GpError> {
        let solvers =
            (0..task.solvers()).map(|_| solver.build(task)).collect::<Result<Vec<_>, _>>()?;
        let profile = model.whole_profile(&*solvers[0]);
        Ok(Self {
            solvers,
            profile,
            regression: Regression::empty(),
            by_residuals: Mat::new(),
            by_noise: Vec::new(),
            by_likelihood: Vec::new(),
            sites: None,
            site_tolerance: TIGHT,
            evidence: Evidence { solver: profile.kind, ..Evidence::default() },
            may_add_jitter: true,
            with_errors: false,
        })
    }

    /// With the model's own solver.
    pub fn own(model: &Model<'_>, data: &Data) -> Result<Self, GpError> {
        Self::new(model, model.solver, model.task(data))
    }

    /// With an exact solver, for a part of the data that its caller has sized to the budget.
    pub fn exact(model: &Model<'_>, part: &Data) -> Result<Self, GpError> {
        let task = Task { budget: Budget::UNLIMITED, on_batches: false, ..model.task(part) };
        Self::new(model, Solver::exact(task), task)
    }

    /// Moves the model to `free`, and returns the loss there, with its gradient by `free`.
    pub fn loss(
        &mut self,
        model: &mut Model<'_>,
        data: &Data,
        free: &[f64],
        gradient: &mut [f64],
        watch: &Watch,
    ) -> Result<f64, GpError> {
        model.set_free_values(free);
        self.evaluate(model, data, watch)?;
        Ok(self.evidence.as_loss(model, free, gradient))
    }

    /// Leaves the objective, without priors, and its gradient in [`Self::evidence`].
    pub fn evaluate(
        &mut self,
        model: &Model<'_>,
        data: &Data,
        watch: &Watch,
    ) -> Result<(), GpError> {
        in_pool(self.profile.work, || {
            let common = self.common(model, data, watch);
            self.value(model, data, watch)?;
            self.pull_back(model, data, common)
        })?;
        Ok(KernelError::check_finite("the gradient", self.evidence.gradient.as_matrix())?)
    }

    fn common<'a>(&self, model: &'a Model<'_>, data: &'a Data, watch: &'a Watch) -> Problem<'a> {
        let mut common = model.common(data.x.as_ref(), self.evidence.jitter, watch);
        common.jitter.may_grow = self.may_add_jitter;
        common
    }

    /// The objective alone, which by Cholesky costs a third of what it does with a gradient.
    pub fn value(
        &mut self,
        model: &Model<'_>,
        data: &Data,
        watch: &Watch,
    ) -> Result<Estimate, GpError> {
        let common = self.common(model, data, watch);
        let estimate = if let Some(approximation) = model.approximation(data, common) {
            model.validate()?;
            let start = self
                .sites
                .clone()
                .unwrap_or_else(|| Sites::guessed(approximation.likelihood, data));
            let bound;
            (bound, self.regression) = approximation.converge(
                &mut self.solvers,
                start,
                self.site_tolerance * data.rows() as f64,
            )?;
            self.sites = Some(bound.sites);

            self.by_likelihood = bound.expectations.by_parameters;
            bound.estimate
        } else {
            model.observation.forward(
                data,
                &mut self.regression.residuals,
                &mut self.regression.noise,
            )?;
            let estimate = self.solvers[0].evaluate(self.regression.problem(common, 0))?;
            Estimate { value: estimate.value + model.observation.log_jacobian(data), ..estimate }
        };
        let evidence = &mut self.evidence;
        evidence.value = estimate.value;
        evidence.standard_error = estimate.standard_error;
        evidence.iterations = estimate.iterations;
        evidence.residual = estimate.residual;
        evidence.jitter = estimate.jitter;
        evidence.approximation = estimate.approximation;
        Ok(estimate)
    }

    fn pull_back(
        &mut self,
        model: &Model<'_>,
        data: &Data,
        common: Problem<'_>,
    ) -> Result<(), GpError> {
        let Evidence { gradient, gradient_standard_error, .. } = &mut self.evidence;
        gradient.clear();
        gradient.resize(model.parameter_count(), 0.0);
        *gradient_standard_error =
            (self.with_errors && self.profile.is_noisy).then(|| gradient.clone());
        let Layout { kernel, inducing, observation, likelihood } = model.layout(gradient);

        let mut by_targets = Mat::new();
        for (index, solver) in self.solvers.iter_mut().enumerate() {
            let mut errors = Vec::new();
            let standard_errors = gradient_standard_error.is_some().then_some(&mut errors);
            let out = Cotangents {
                kernel,
                inducing,
                residuals: &mut self.by_residuals,
                noise: &mut self.by_noise,
                standard_errors,
            };
            solver.pull_back(self.regression.problem(common, index), out)?;
            if let (Some(totals), Some((of_noise, of_kernel))) =
                (gradient_standard_error.as_mut(), errors.split_last())
            {
                // The other entries come from the solve alone, which has no scatter.
                let totals = model.layout(totals);
                totals
                    .kernel
                    .iter_mut()
                    .zip(of_kernel)
                    .for_each(|(total, error)| *total = total.hypot(*error));
                if self.sites.is_none() {
                    let shares = vec![of_noise / data.rows() as f64; data.rows()];
                    totals
                        .observation
                        .noise
                        .copy_from_slice(&model.observation.pull_back_noise(common.x, &shares)?);
                }
            }
            if self.sites.is_some() {
                by_targets
                    .resize_with(common.x.nrows(), index + 1, |i, _| self.by_residuals[(i, 0)]);
            }
        }
        if self.sites.is_none() {
            let residuals = self.regression.residuals.as_ref();
            return model.observation.pull_back(
                data,
                residuals,
                self.by_residuals.as_mut(),
                &self.by_noise,
                observation,
            );
        }
        let cells = model.observation.cells(common.x);
        model.observation.mean.pull_back(cells, by_targets.as_ref(), -1.0, observation.mean);
        likelihood.copy_from_slice(&self.by_likelihood);
        Ok(())
    }
}
