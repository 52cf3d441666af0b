//! A model that has seen its data.

mod append;
mod joint;
mod predict;
mod prediction;
mod report;
mod saved;
mod slopes;
mod summary;

use std::sync::Arc;

use faer::{Mat, MatRef};
use gp_kernels::{Kernel, Points};
use gp_linalg::{Cholesky, LanczosDensity, Probes};
pub use prediction::Prediction;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
pub use report::Report;
pub use slopes::InputGradients;

use crate::data::Data;
use crate::model::Model;
use crate::solver::{Covariance, fill_covariance, with_jitter};
use crate::{Gp, GpError, Solver};

/// A model conditioned on data. Its parameters cannot change, so its cached solves always hold.
#[derive(Clone, Debug)]
pub struct Posterior<K> {
    model: Gp<K>,
    state: State,
}

/// Everything that conditioning leaves, whatever the kernel's type.
#[derive(Clone, Debug)]
struct State {
    data: Data,
    points: Arc<Points>,
    /// What each row adds to the kernel's diagonal.
    noise: Vec<f64>,
    /// K⁻¹ (y − m) / s
    alpha: Mat<f64>,
    /// Absent where the solver is matrix-free.
    cholesky: Option<Cholesky>,
    report: Report,
}

impl<K: Kernel> Posterior<K> {
    pub(crate) fn new(model: Gp<K>, data: Data, report: Report) -> Result<Self, GpError> {
        Ok(Self { state: State::new(&model, data, report)?, model })
    }

    /// The model, with its fitted parameters.
    pub fn model(&self) -> &Gp<K> {
        &self.model
    }

    /// The inputs and the targets that it is conditioned on.
    pub fn data(&self) -> (MatRef<'_, f64>, MatRef<'_, f64>) {
        (self.state.data.x.as_ref(), self.state.data.y.as_ref())
    }

    /// How fitting and conditioning went.
    pub fn report(&self) -> &Report {
        &self.state.report
    }
}

/// The value alone, which costs a third of what it does with a gradient.
pub(crate) fn log_marginal_likelihood(model: &Model<'_>, data: &Data) -> Result<f64, GpError> {
    Ok(State::new(model, data.clone(), Report::default())?.report.log_marginal_likelihood)
}

impl State {
    fn new(model: &Model<'_>, data: Data, mut report: Report) -> Result<Self, GpError> {
        let points = Points::new(&model.kernel, data.x.as_ref())?;
        let mut residuals = Mat::new();
        model.residuals(data.x.as_ref(), data.y.as_ref(), &mut residuals)?;
        let (alpha, cholesky) = match model.solver {
            Solver::Cholesky => {
                let cholesky = with_jitter(&points, &mut report.jitter, |jitter| {
                    let mut matrix = Mat::new();
                    fill_covariance(
                        Covariance { points: &points, noise: &model.diagonal_noise(&data, jitter) },
                        &mut matrix,
                    )?;
                    Ok(Cholesky::new(matrix)?)
                })?;
                report.log_marginal_likelihood = cholesky.log_density(residuals.as_ref())?;
                (cholesky.solve(residuals.as_ref())?, Some(cholesky))
            }
            Solver::Lanczos { probes, steps } => {
                let covariance =
                    Covariance { points: &points, noise: &model.diagonal_noise(&data, 0.0) };
                let probes = Probes::Signs.draw(
                    data.rows(),
                    probes,
                    &mut Xoshiro256PlusPlus::seed_from_u64(model.seed),
                );
                let density = LanczosDensity::default().with_steps(steps).evaluate(
                    &covariance,
                    residuals.as_ref(),
                    probes.as_ref(),
                )?;
                (report.log_marginal_likelihood, report.standard_error) =
                    (density.value, density.standard_error);
                report.solver = crate::SolverKind::Lanczos;
                (density.solution, None)
            }
        };
        report.log_marginal_likelihood += model.log_jacobian(data.rows());
        Ok(Self {
            noise: model.diagonal_noise(&data, report.jitter),
            data,
            points: Arc::new(points),
            alpha,
            cholesky,
            report,
        })
    }

    fn dense(&self, operation: &'static str) -> Result<&Cholesky, GpError> {
        self.cholesky.as_ref().ok_or(GpError::NeedsCholesky(operation))
    }

    fn covariance(&self) -> Covariance<'_> {
        Covariance { points: &self.points, noise: &self.noise }
    }
}
