use std::sync::Arc;

use faer::{Mat, MatRef};
use gp_kernels::{KernelError, Points};
use gp_linalg::{Cg, Cholesky, Iterative, Noisy, Operator, Preconditioner, Threads};

use super::Report;
use super::local::Summary;
use crate::GpError;
use crate::data::Data;
use crate::model::Model;
use crate::solver::{Gram, Method, Square, Watcher, iterative_jitter, with_jitter};
use crate::sparse::{Collapsed, Projector};

/// The relative residual of a solve that stands in for an exact one.
pub(super) const EXACT: f64 = 1e-9;

/// Everything that conditioning leaves, whatever the kernel's type.
#[derive(Clone, Debug)]
pub(super) struct State {
    pub data: Data,
    /// The training points, or the inducing points.
    pub points: Arc<Points>,
    /// What each row adds to the kernel's diagonal.
    pub noise: Vec<f64>,
    /// The mean's weight on each of the points: K⁻¹ (y − m) / s, for an exact solver.
    pub alpha: Mat<f64>,
    pub backend: Backend,
    pub report: Report,
}

/// What gives the variances.
#[derive(Clone, Debug)]
pub(super) enum Backend {
    Dense(Cholesky),
    MatrixFree(Summary, Iterative),
    /// The factors of K_uu, and of the whitened inducing values' precision.
    Sparse {
        root: Cholesky,
        precision: Cholesky,
    },
}

impl State {
    pub fn new(
        model: &Model<'_>,
        data: Data,
        method: Method,
        mut report: Report,
        watcher: &mut Watcher<'_>,
    ) -> Result<Self, GpError> {
        report.solver = method.kind();
        if method == Method::Sparse {
            return Self::by_inducing_points(model, data, report);
        }
        let points = encode(model, &data)?;
        let mut residuals = Mat::new();
        model.residuals(data.x.as_ref(), data.y.as_ref(), &mut residuals)?;
        if method != Method::Cholesky {
            report.jitter = iterative_jitter(&points, &model.diagonal_noise(&data, 0.0));
        }
        let covariance =
            Noisy { matrix: &Gram(&points), noise: &model.diagonal_noise(&data, report.jitter) };
        let density = match method {
            Method::Cholesky | Method::Sparse => {
                return Self::by_cholesky(model, data, points, residuals, report);
            }
            Method::Iterative(settings) => {
                settings.solve_with(covariance, residuals.as_ref(), &mut model.rng(0), watcher)?
            }
            Method::Lanczos(plan) => {
                let (mut density, probes) = plan.estimator(model, data.rows());
                let stored = plan.stored(&points, covariance.noise)?;
                let operator: &dyn Operator = stored.as_ref().map_or(&covariance, |matrix| matrix);
                density.evaluate(operator, residuals.as_ref(), probes.as_ref())?
            }
        };
        report.log_marginal_likelihood = density.value + model.log_jacobian(data.rows());
        report.standard_error = density.standard_error;
        report.iterations = density.iterations;
        report.residual = density.residual;
        Self::from_solution(model, data, points, density.solution, report)
    }

    fn by_cholesky(
        model: &Model<'_>,
        data: Data,
        points: Points,
        residuals: Mat<f64>,
        mut report: Report,
    ) -> Result<Self, GpError> {
        let cholesky = with_jitter(&points, &mut report.jitter, |jitter| {
            Ok(Cholesky::new(
                Square::default().fill(&points, &model.diagonal_noise(&data, jitter))?,
            )?)
        })?;
        report.log_marginal_likelihood =
            cholesky.log_density(residuals.as_ref())? + model.log_jacobian(data.rows());
        let noise = model.diagonal_noise(&data, report.jitter);
        let alpha = cholesky.solve(residuals.as_ref())?;
        Ok(Self {
            data,
            points: Arc::new(points),
            noise,
            alpha,
            backend: Backend::Dense(cholesky),
            report,
        })
    }

    fn by_inducing_points(
        model: &Model<'_>,
        data: Data,
        mut report: Report,
    ) -> Result<Self, GpError> {
        let mut projector = Projector::new();
        projector.begin(model, &mut report.jitter)?;
        let Collapsed { value, precision, weights: alpha, .. } =
            Collapsed::new(model, &data, &mut projector)?;
        report.log_marginal_likelihood = value;
        let backend = Backend::Sparse { root: projector.root, precision };
        Ok(Self {
            data,
            points: Arc::new(projector.points),
            noise: Vec::new(),
            alpha,
            backend,
            report,
        })
    }

    /// What jitter adds to a latent variance. Jitter that only K_uu needed belongs to no query.
    pub fn latent_jitter(&self, model: &Model<'_>) -> f64 {
        model.jitter
            + if let Backend::Sparse { .. } = self.backend { 0.0 } else { self.report.jitter }
    }

    /// A matrix-free posterior whose solve has been done.
    pub fn from_solution(
        model: &Model<'_>,
        data: Data,
        points: Points,
        alpha: Mat<f64>,
        report: Report,
    ) -> Result<Self, GpError> {
        KernelError::check_size("rows of the solution", data.rows(), alpha.nrows())?;
        KernelError::check_size("columns of the solution", data.y.ncols(), alpha.ncols())?;
        KernelError::check_finite("the solution", alpha.as_ref())?;
        let settings = if let crate::Solver::Iterative(settings) = model.solver {
            settings
        } else {
            Iterative::default()
        };
        let noise = model.diagonal_noise(&data, report.jitter);
        let summary =
            Summary::new(&data, &points, &noise, 5.0 * settings.tolerance, &mut model.rng(0))?;
        Ok(Self {
            data,
            points: Arc::new(points),
            noise,
            alpha,
            backend: Backend::MatrixFree(summary, settings),
            report,
        })
    }

    /// Something that applies K⁻¹ to working precision. Matrix-free, it builds a preconditioner,
    /// which a posterior does not keep.
    pub fn inverse(&self, model: &Model<'_>) -> Result<Inverse<'_>, GpError> {
        Ok(match &self.backend {
            Backend::Dense(cholesky) => Inverse::Dense(cholesky),
            Backend::Sparse { root, precision } => Inverse::Sparse { root, precision },
            Backend::MatrixFree(_, settings) => {
                let covariance = Noisy { matrix: &Gram(&self.points), noise: &self.noise };
                Inverse::MatrixFree(
                    self,
                    settings.preconditioner(covariance, &mut model.rng(0))?,
                    settings.max_iterations,
                )
            }
        })
    }
}

/// The training points, without what a network keeps for its backward pass.
pub(super) fn encode(model: &Model<'_>, data: &Data) -> Result<Points, GpError> {
    Ok(Points::new(&model.kernel, data.x.as_ref())?.select(&(0..data.rows()).collect::<Vec<_>>()))
}

pub(super) enum Inverse<'a> {
    Dense(&'a Cholesky),
    /// L⁻ᵀ(I − B⁻¹) L⁻¹ stands in for K⁻¹.
    Sparse {
        root: &'a Cholesky,
        precision: &'a Cholesky,
    },
    MatrixFree(&'a State, Preconditioner, usize),
}

impl Inverse<'_> {
    /// K⁻¹ v. An iterative solve stops at this relative residual.
    pub fn solve(&self, v: MatRef<'_, f64>, tolerance: f64) -> Result<Mat<f64>, GpError> {
        Ok(match *self {
            Self::Dense(cholesky) => cholesky.solve(v)?,
            Self::Sparse { root, precision } => {
                let mut whitened = v.to_owned();
                root.whiten(whitened.as_mut(), Threads::ONE);
                whitened -= precision.solve(whitened.as_ref())?;
                root.whiten_transposed(whitened.as_mut(), Threads::ONE);
                whitened
            }
            Self::MatrixFree(state, ref preconditioner, max_iterations) => {
                let covariance = Noisy { matrix: &Gram(&state.points), noise: &state.noise };
                Cg { tolerance, max_iterations }
                    .solve_preconditioned(&covariance, preconditioner, v)?
                    .x
            }
        })
    }
}
