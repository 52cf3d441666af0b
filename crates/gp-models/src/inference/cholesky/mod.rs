//! The exact solver, on a stored matrix (Rasmussen and Williams, 2006, algorithm 2.1).

mod posterior;

use faer::{Mat, MatMut, MatRef};
use gp_kernels::{Adjoint, Points, Weights};
use gp_linalg::dense::Workspace;
use gp_linalg::{Cholesky, work};

use super::lazy::Lazy;
use super::representer::{Representer, check_solution, encode};
use super::{
    Conditioned, Cotangents, Estimate, Inference, Jitter, Problem, Profile, Solver, SolverKind,
    Task,
};
use crate::error::GpError;
use crate::watch::Watch;

pub(super) const SOLVER: Solver = Solver::Cholesky;

struct Dense {
    rows: usize,
    leave_one_out: bool,
    points: Points,
    adjoint: Adjoint,
    workspace: Workspace,
    alpha: Mat<f64>,
}

/// About the multiply-adds of a value and its gradient.
pub(super) fn cost(rows: usize) -> f64 {
    work([rows; 3]) / 2.0
}

pub(super) fn new(task: Task<'_>) -> Result<Box<dyn Inference>, GpError> {
    let rows = task.x.nrows();
    let numbers = work([2, rows, rows, task.solvers()]);
    task.budget.check_or(
        "the Cholesky solver",
        numbers,
        "use the iterative or the sparse solver",
    )?;
    Ok(Box::new(Dense {
        rows,
        leave_one_out: task.leave_one_out,
        points: Points::default(),
        adjoint: Adjoint::default(),
        workspace: Workspace::default(),
        alpha: Mat::new(),
    }))
}

/// The lower triangle of the points' covariance, with `diagonal` added.
pub(super) fn fill<'a>(
    workspace: &'a mut Workspace,
    points: &Points,
    diagonal: &[f64],
) -> Result<MatMut<'a, f64>, GpError> {
    let mut matrix = workspace.matrix(points.len());
    points.gram_lower(matrix.as_mut())?;
    diagonal.iter().enumerate().for_each(|(i, added)| matrix[(i, i)] += added);
    Ok(matrix)
}

impl Inference for Dense {
    fn profile(&self) -> Profile {
        Profile::plain(SolverKind::Cholesky, cost(self.rows))
    }

    fn evaluate(&mut self, problem: Problem<'_>) -> Result<Estimate, GpError> {
        self.points.encode(problem.kernel, problem.x)?;
        let objective =
            if self.leave_one_out { Workspace::leave_one_out } else { Workspace::log_density };
        let (value, jitter) = problem.jitter.retry(&self.points, |added| {
            problem.watch.check()?;
            fill(&mut self.workspace, &self.points, &problem.diagonal(added))?;
            self.alpha
                .resize_with(problem.residuals.nrows(), problem.residuals.ncols(), |_, _| 0.0);
            self.alpha.copy_from(problem.residuals);
            Ok(objective(&mut self.workspace, self.alpha.as_mut())?)
        })?;
        Ok(Estimate { value, jitter, ..Estimate::default() })
    }

    fn variances(&mut self, problem: Problem<'_>) -> Result<Vec<f64>, GpError> {
        problem.watch.check()?;
        Ok(problem.own_variances(&self.workspace.inverse_diagonal()))
    }

    fn means(&mut self, problem: Problem<'_>) -> Result<Mat<f64>, GpError> {
        self.alpha = self.workspace.solve(problem.residuals);
        Ok(problem.own_means(self.alpha.as_ref()))
    }

    fn pull_back(&mut self, problem: Problem<'_>, mut out: Cotangents<'_>) -> Result<(), GpError> {
        problem.watch.check()?;
        self.workspace.invert_factor();
        problem.watch.check()?;
        let by_matrix = self.workspace.derivative(self.alpha.as_ref())?;
        self.points.gram_pullback(&[Weights::Symmetric(by_matrix)], &mut self.adjoint)?;
        self.points.decode(problem.kernel, problem.x, self.adjoint.part(0), out.kernel, None);
        out.set_solution(self.alpha.as_ref());
        out.noise.clear();
        out.noise.extend(by_matrix.diagonal().column_vector().iter());
        Ok(())
    }

    fn condition(
        &mut self,
        problem: Problem<'_>,
    ) -> Result<(Box<dyn Conditioned>, Estimate), GpError> {
        let points = encode(problem)?;
        let (cholesky, added) = factorise(&points, problem.noise, problem.jitter, problem.watch)?;
        let value = cholesky.log_density(problem.residuals)?;
        let alpha = cholesky.solve(problem.residuals)?;
        let jitter = problem.jitter.given + added;
        let posterior = Representer { points, alpha, inverse: Lazy::Ready(cholesky), jitter };
        Ok((Box::new(posterior), Estimate { value, jitter: added, ..Estimate::default() }))
    }

    /// Means need only α, so the factor waits for the first variance.
    fn restore(
        &mut self,
        problem: Problem<'_>,
        solution: MatRef<'_, f64>,
    ) -> Result<Box<dyn Conditioned>, GpError> {
        // The first format did not keep α.
        if solution.nrows() == 0 {
            return Ok(self.condition(problem)?.0);
        }
        check_solution(problem, solution)?;
        let points = encode(problem)?;
        let rows = points.clone();
        let noise = problem.noise.to_vec();
        let jitter = problem.jitter;
        Ok(Box::new(Representer {
            points,
            alpha: solution.to_owned(),
            inverse: Lazy::deferred(move |watch| Ok(factorise(&rows, &noise, jitter, watch)?.0)),
            jitter: jitter.given + jitter.added,
        }))
    }
}

/// The factor of the points' covariance with this noise, and the jitter that had to be added.
fn factorise(
    points: &Points,
    noise: &[f64],
    jitter: Jitter,
    watch: &Watch,
) -> Result<(Cholesky, f64), GpError> {
    jitter.retry(points, |added| {
        watch.check()?;
        let mut workspace = Workspace::default();
        Ok(Cholesky::new(fill(&mut workspace, points, &jitter.diagonal(noise, added))?)?)
    })
}
