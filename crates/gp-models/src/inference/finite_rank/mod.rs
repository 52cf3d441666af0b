//! The exact solver for a kernel K = Φ Φᵀ with few features, as Bayesian linear regression.

mod posterior;

use std::sync::Arc;

use faer::Mat;
use gp_kernels::{Adjoint, KernelError, Points, Role};
use gp_linalg::{LowRank, work};
use posterior::Weights;

use super::{
    Conditioned, Cotangents, Estimate, Inference, Problem, Profile, Solver, SolverKind, Task,
};
use crate::error::{GpError, require};

pub(super) const SOLVER: Solver = Solver::FiniteRank;

/// With fewer rows than this for each feature, the dense solver is as quick.
const ROWS_A_FEATURE: usize = 4;

struct FiniteRank {
    work: f64,
    points: Points,
    adjoint: Adjoint,
    /// Φ and the solution, from the last evaluation.
    solved: Option<(Mat<f64>, LowRank)>,
}

fn features(points: &Points) -> Result<Mat<f64>, KernelError> {
    points.gram_factor().ok_or(KernelError::NoFactor)
}

fn rank(task: Task<'_>) -> Result<usize, KernelError> {
    Ok(features(&Points::new(task.kernel, task.x.subrows(0, 1))?)?.ncols())
}

/// Whether it can serve, and is quicker than the dense solver.
pub(super) fn pays(task: Task<'_>) -> bool {
    // A lengthscale rules a finite rank out, and is quicker to find than the rank.
    !task.leave_one_out
        && !task.kernel.free_roles().contains(&Role::Lengthscale)
        && rank(task).is_ok_and(|rank| ROWS_A_FEATURE * rank <= task.x.nrows())
        && task.has_noise()
}

pub(super) fn new(task: Task<'_>) -> Result<Box<dyn Inference>, GpError> {
    require(task.has_noise(), "the finite-rank solver needs noise on every row")?;
    let rank = rank(task)?;
    // With fewer features than rows, nothing is larger than the data, which is outside the budget.
    let budget =
        if rank <= task.x.nrows() { crate::memory::Budget::UNLIMITED } else { task.budget };
    budget
        .check("the finite-rank solver", work([5, task.x.nrows() + rank, rank, task.solvers()]))?;
    let work = work([2, task.x.nrows(), rank, rank]);
    Ok(Box::new(FiniteRank {
        work,
        points: Points::default(),
        adjoint: Adjoint::default(),
        solved: None,
    }))
}

impl FiniteRank {
    fn solved(&self) -> &(Mat<f64>, LowRank) {
        self.solved.as_ref().expect("an evaluation comes first")
    }
}

impl Inference for FiniteRank {
    fn profile(&self) -> Profile {
        Profile::plain(SolverKind::FiniteRank, self.work)
    }

    /// Any noise makes the covariance positive definite, so no jitter is ever added.
    fn evaluate(&mut self, problem: Problem<'_>) -> Result<Estimate, GpError> {
        self.points.encode(problem.kernel, problem.x)?;
        let features = features(&self.points)?;
        let fit = LowRank::new(features.as_ref(), &problem.diagonal(0.0), problem.residuals)?;
        let value = fit.value;
        self.solved = Some((features, fit));
        Ok(Estimate { value, ..Estimate::default() })
    }

    fn variances(&mut self, problem: Problem<'_>) -> Result<Vec<f64>, GpError> {
        let (features, fit) = self.solved();
        Ok(posterior::marginals(fit, features.as_ref(), problem.jitter.given).variances)
    }

    fn means(&mut self, problem: Problem<'_>) -> Result<Mat<f64>, GpError> {
        self.evaluate(problem)?;
        let (features, fit) = self.solved();
        Ok(gp_linalg::Threads::all().product(features.as_ref(), fit.weights.as_ref()))
    }

    fn pull_back(&mut self, problem: Problem<'_>, mut out: Cotangents<'_>) -> Result<(), GpError> {
        let (features, fit) = self.solved();
        let by_features;
        (by_features, *out.noise) = fit.derivatives(features.as_ref(), &problem.diagonal(0.0))?;
        out.set_solution(fit.solution.as_ref());
        self.points.factor_pullback(by_features.as_ref(), &mut self.adjoint)?;
        self.points.decode(problem.kernel, problem.x, self.adjoint.part(0), out.kernel, None);
        Ok(())
    }

    fn condition(
        &mut self,
        problem: Problem<'_>,
    ) -> Result<(Box<dyn Conditioned>, Estimate), GpError> {
        let estimate = self.evaluate(problem)?;
        let points = Arc::new(self.points.select(&[]));
        let posterior =
            Weights { points, fit: self.solved().1.clone(), jitter: problem.jitter.given };
        Ok((Box::new(posterior), estimate))
    }
}
