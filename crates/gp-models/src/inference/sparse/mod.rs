//! The solver that summarises the rows by the function's values at a few inducing points.

mod collapsed;
mod cross;
mod distribution;
mod inducing;
mod posterior;
mod projector;

use collapsed::Collapsed;
pub(crate) use distribution::{Distribution, NaturalParameters};
use gp_linalg::work;
pub use inducing::Sparse;
pub(crate) use inducing::{InducingPoints, NEGLIGIBLE};
pub(crate) use posterior::Summary;
pub(crate) use projector::Projector;

use super::{
    Conditioned, Cotangents, Estimate, Inference, Problem, Profile, Solver, SolverKind, Task,
};
use crate::error::{GpError, require};
use crate::memory::Budget;

pub(crate) const KIND: SolverKind = SolverKind::Sparse;

/// The share of the memory budget that may be spent to save evaluating the kernel again.
const KEPT_SHARE: f64 = 0.1;

impl Solver {
    /// [`Solver::Sparse`] with as many inducing points as help.
    pub fn sparse() -> Self {
        Self::Sparse(Sparse::default())
    }

    /// Its settings for inducing points, if it is the sparse solver.
    pub(crate) fn inducing(self) -> Option<Sparse> {
        if let Self::Sparse(settings) = self { Some(settings) } else { None }
    }
}

struct Titsias {
    settings: Sparse,
    work: f64,
    /// Whether every latent function can keep its K_uf between solves.
    may_store_cross: bool,
    projector: Projector,
    bound: Option<Collapsed>,
}

pub(super) fn new(task: Task<'_>, settings: Sparse) -> Result<Box<dyn Inference>, GpError> {
    require(settings.inducing > 0, "there must be at least one inducing point")?;
    let most = task.inducing.unwrap_or(settings.counts(task)[1]);
    let work = work([2, task.x.nrows(), most, most]);
    let crosses = gp_linalg::work([task.x.nrows(), most, task.solvers()]);
    let may_store_cross = task.latents.is_some() && crosses <= KEPT_SHARE * task.budget.numbers();
    let kept_bytes = if may_store_cross { 8 * crosses as u64 } else { 0 };
    let projector = Projector::new(Budget(task.budget.0 - kept_bytes));
    Ok(Box::new(Titsias { settings, work, may_store_cross, projector, bound: None }))
}

const EVALUATED: &str = "an evaluation comes first";

impl Inference for Titsias {
    fn profile(&self) -> Profile {
        Profile { inducing: Some(self.settings), ..Profile::plain(KIND, self.work) }
    }

    fn evaluate(&mut self, problem: Problem<'_>) -> Result<Estimate, GpError> {
        let jitter = self.projector.begin(problem.kernel, problem.inducing, problem.jitter)?;
        let bound = self.bound.insert(Collapsed::new(problem, &mut self.projector)?);
        Ok(Estimate {
            value: bound.value,
            unexplained: bound.unexplained,
            jitter,
            ..Estimate::default()
        })
    }

    fn variances(&mut self, problem: Problem<'_>) -> Result<Vec<f64>, GpError> {
        self.bound.as_ref().expect(EVALUATED).variances(problem, &mut self.projector)
    }

    fn means(&mut self, problem: Problem<'_>) -> Result<faer::Mat<f64>, GpError> {
        self.bound.as_mut().expect(EVALUATED).solve(problem, &self.projector, self.may_store_cross)
    }

    fn pull_back(&mut self, problem: Problem<'_>, out: Cotangents<'_>) -> Result<(), GpError> {
        self.bound.as_ref().expect(EVALUATED).pull_back(problem, &mut self.projector, out)
    }

    fn condition(
        &mut self,
        problem: Problem<'_>,
    ) -> Result<(Box<dyn Conditioned>, Estimate), GpError> {
        let estimate = self.evaluate(problem)?;
        let Collapsed { precision, means, .. } = self.bound.take().expect(EVALUATED);
        Ok((self.projector.posterior(means, precision, problem.jitter.given), estimate))
    }
}
