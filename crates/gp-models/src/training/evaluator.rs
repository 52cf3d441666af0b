//! The objective and its gradient, by whichever solver.

use faer::Mat;
use gp_kernels::{Adjoint, KernelError, Parameters, Points, Weights};
use gp_linalg::dyn_stack::{MemBuffer, MemStack};
use gp_linalg::{Iterative, LanczosDensity, LogDensity, Noisy, dense};

use super::Evidence;
use super::trainable::{Trainable, decode};
use crate::data::Data;
use crate::model::Model;
use crate::solver::{
    FiniteRank, Gram, LanczosPlan, Method, Square, Watcher, in_pool, iterative_jitter, rounding,
    unwatched, with_jitter,
};
use crate::sparse::{Collapsed, Projector};
use crate::{AsMatrix, GpError, Objective};

/// The buffers of a training run, which are kept from step to step.
pub(crate) struct Evaluator {
    method: Method,
    points: Points,
    adjoint: Adjoint,
    residuals: Mat<f64>,
    /// Minus the objective's gradient by the residuals.
    alpha: Mat<f64>,
    matrix: Square,
    scratch: Option<MemBuffer>,
    lanczos: Option<(LanczosDensity, Mat<f64>)>,
    projector: Projector,
    /// Counts the iterative evaluations, each of which draws its own probes.
    draws: u64,
    /// The last evaluation. Its jitter is what has been needed so far.
    pub evidence: Evidence,
    /// Whether a failed factorisation takes more jitter. If not, it is the optimiser's to avoid.
    pub may_add_jitter: bool,
    /// Whether the iterative gradient gets standard errors, which costs a few more passes.
    pub with_errors: bool,
}

impl Evaluator {
    pub fn new(method: Method) -> Self {
        Self {
            method,
            points: Points::default(),
            adjoint: Adjoint::default(),
            residuals: Mat::new(),
            alpha: Mat::new(),
            matrix: Square::default(),
            scratch: None,
            lanczos: None,
            projector: Projector::new(),
            draws: 0,
            evidence: Evidence { solver: method.kind(), ..Evidence::default() },
            may_add_jitter: true,
            with_errors: false,
        }
    }

    /// Moves the model to `free`, and returns the loss there, with its gradient by `free`.
    pub fn loss(
        &mut self,
        model: &mut Model<'_>,
        data: &Data,
        free: &[f64],
        gradient: &mut [f64],
    ) -> Result<f64, GpError> {
        model.set_free_values(free);
        self.evaluate(model, data, &mut unwatched)?;
        Ok(self.evidence.as_loss(model, free, gradient))
    }

    /// Leaves the objective, without priors, in [`Self::evidence`].
    pub fn evaluate(
        &mut self,
        model: &Model<'_>,
        data: &Data,
        watcher: &mut Watcher<'_>,
    ) -> Result<(), GpError> {
        self.evidence.gradient.clear();
        self.evidence.gradient.resize(model.parameter_count(), 0.0);
        match self.method {
            Method::Cholesky => in_pool(data.rows().pow(3) / 2, || {
                self.exactly(model, data, |this| this.by_cholesky(model, data))
            }),
            Method::Iterative(settings) => {
                self.exactly(model, data, |this| this.by_iteration(model, data, settings, watcher))
            }
            Method::Lanczos(plan) => in_pool(plan.probes.saturating_mul(500 * data.rows()), || {
                self.exactly(model, data, |this| this.by_lanczos(model, data, plan))
            }),
            Method::Sparse => {
                in_pool(data.rows() * 10_000, || self.by_inducing_points(model, data))
            }
        }?;
        Ok(KernelError::check_finite("the gradient", self.evidence.gradient.as_matrix())?)
    }

    /// What comes before and after each solver that works on all the rows at once.
    fn exactly(
        &mut self,
        model: &Model<'_>,
        data: &Data,
        solve: impl FnOnce(&mut Self) -> Result<(), GpError>,
    ) -> Result<(), GpError> {
        self.points.encode(&model.kernel, data.x.as_ref())?;
        model.residuals(data.x.as_ref(), data.y.as_ref(), &mut self.residuals)?;
        solve(self)?;
        self.evidence.value += model.log_jacobian(data.rows());
        model.pull_back_residuals(
            data.x.as_ref(),
            self.residuals.as_ref(),
            self.alpha.as_mut(),
            &mut self.evidence.gradient,
        );
        Ok(())
    }

    fn by_inducing_points(&mut self, model: &Model<'_>, data: &Data) -> Result<(), GpError> {
        let mut jitter = self.evidence.jitter;
        self.projector.begin(model, &mut jitter)?;
        if !self.may_add_jitter && jitter > self.evidence.jitter {
            return Err(
                gp_linalg::LinalgError::Pivot { row: self.projector.points.len() - 1 }.into()
            );
        }
        let bound = Collapsed::new(model, data, &mut self.projector)?;
        self.evidence.value = bound.value;
        self.evidence.jitter = jitter;
        bound.pull_back(model, data, &mut self.projector, &mut self.evidence.gradient)
    }

    fn by_cholesky(&mut self, model: &Model<'_>, data: &Data) -> Result<(), GpError> {
        let leave_one_out = model.objective == Objective::LeaveOneOut;
        let n = data.rows();
        let noise = |jitter: f64| model.diagonal_noise(data, jitter);
        let factor = self.points.gram_factor().filter(|factor| {
            !leave_one_out && 4 * factor.ncols() <= n && noise(0.0).iter().all(|noise| *noise > 0.0)
        });
        // Each way gives the value and the derivative's trace, and leaves α and the adjoint.
        let mut attempt = |jitter: f64| {
            if let Some(factor) = &factor {
                let density =
                    FiniteRank::new(factor.as_ref(), &noise(jitter), self.residuals.as_ref())?;
                self.points.factor_pullback(density.by_factor.as_ref(), &mut self.adjoint)?;
                self.alpha = density.alpha;
                return Ok((density.value, density.by_noise));
            }
            let needed = if leave_one_out {
                dense::leave_one_out_scratch
            } else {
                dense::log_density_scratch
            }(n);
            self.scratch.take_if(|buffer| !MemStack::new(buffer).can_hold(needed));
            let stack = MemStack::new(self.scratch.get_or_insert_with(|| MemBuffer::new(needed)));
            let objective = if leave_one_out {
                dense::leave_one_out_in_place
            } else {
                dense::log_density_in_place
            };
            let mut matrix = self.matrix.fill(&self.points, &noise(jitter))?;
            self.alpha.clone_from(&self.residuals);
            let value = objective(matrix.as_mut(), self.alpha.as_mut(), stack)?;
            self.points.gram_pullback(&[Weights::Symmetric(matrix.as_ref())], &mut self.adjoint)?;
            Ok((value, matrix.diagonal().column_vector().sum()))
        };
        let Evidence { jitter, gradient, .. } = &mut self.evidence;
        let (value, trace) = if self.may_add_jitter {
            with_jitter(&self.points, jitter, attempt)
        } else {
            attempt(*jitter)
        }?;
        decode(model, data, &mut self.points, self.adjoint.part(0), trace, gradient);
        self.evidence.value = value;
        Ok(())
    }

    fn by_iteration(
        &mut self,
        model: &Model<'_>,
        data: &Data,
        settings: Iterative,
        watcher: &mut Watcher<'_>,
    ) -> Result<(), GpError> {
        self.evidence.jitter = iterative_jitter(&self.points, &model.diagonal_noise(data, 0.0));
        let noise = model.diagonal_noise(data, self.evidence.jitter);
        let mut rng = model.rng(self.draws);
        self.draws += 1;
        let covariance = Noisy { matrix: &Gram(&self.points), noise: &noise };
        let (density, weights) =
            settings.log_density_with(covariance, self.residuals.as_ref(), &mut rng, watcher)?;
        let by_floor =
            (self.evidence.jitter > 0.0).then(|| self.floor_gradient(model, data)).transpose()?;
        let mut operator = Trainable {
            model,
            data,
            points: &mut self.points,
            adjoint: &mut self.adjoint,
            noise,
            stored: None,
            by_floor,
        };
        let (gradient, errors) = if self.with_errors {
            weights
                .gradient_with_errors(&mut operator)
                .into_iter()
                .map(|slope| (slope.value, slope.standard_error))
                .unzip()
        } else {
            (weights.gradient(&mut operator), Vec::new())
        };
        self.record(density, &gradient);
        self.evidence.gradient_standard_error = self.with_errors.then(|| {
            // The mean's and the scales' entries come from the solve alone, which has no scatter.
            errors
                .into_iter()
                .chain(std::iter::repeat(0.0))
                .take(self.evidence.gradient.len())
                .collect()
        });
        Ok(())
    }

    /// The rounding level is a fixed share of the kernel's trace.
    fn floor_gradient(&mut self, model: &Model<'_>, data: &Data) -> Result<Vec<f64>, GpError> {
        let shares = vec![rounding(&vec![1.0; data.rows()]) / data.rows() as f64; data.rows()];
        self.points.gram_pullback(&[Weights::Diagonal(&shares)], &mut self.adjoint)?;
        let mut gradient = vec![0.0; model.kernel.parameter_count() + 1];
        decode(model, data, &mut self.points, self.adjoint.part(0), 0.0, &mut gradient);
        Ok(gradient)
    }

    fn by_lanczos(
        &mut self,
        model: &Model<'_>,
        data: &Data,
        plan: LanczosPlan,
    ) -> Result<(), GpError> {
        let (density, probes) =
            self.lanczos.get_or_insert_with(|| plan.estimator(model, data.rows()));
        let noise = model.diagonal_noise(data, 0.0);
        let mut operator = Trainable {
            stored: plan.stored(&self.points, &noise)?,
            model,
            data,
            points: &mut self.points,
            adjoint: &mut self.adjoint,
            noise,
            by_floor: None,
        };
        let (density, gradient) =
            density.with_gradient(&mut operator, self.residuals.as_ref(), probes.as_ref())?;
        self.record(density, &gradient);
        Ok(())
    }

    fn record(&mut self, density: LogDensity, by_covariance: &[f64]) {
        let evidence = &mut self.evidence;
        evidence.gradient[..by_covariance.len()].copy_from_slice(by_covariance);
        evidence.value = density.value;
        evidence.standard_error = density.standard_error;
        evidence.iterations = density.iterations;
        evidence.residual = density.residual;
        self.alpha = density.solution;
    }
}
