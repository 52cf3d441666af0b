//! The matrix-free solver for large problems: preconditioned conjugate gradients, whose coefficients
//! also estimate the log-determinant (Gardner, Pleiss, Bindel, Weinberger and Wilson, 2018).

use faer::{Mat, MatRef};
use gp_kernels::{Adjoint, Points};
use gp_linalg::{Iterative, Noisy, WeightsEstimate, work};

use super::matrix_free::{Covariance, Gram, MatrixFree, estimate, rounding_jitter};
use super::representer::{Representer, encode};
use super::{
    Conditioned, Cotangents, Estimate, Inference, Problem, Profile, Solver, SolverKind, Task,
};
use crate::data::random_stream;
use crate::error::GpError;
use crate::memory::Budget;

/// The multiply-adds of a solve for each pair of rows: about 15 products, of 30 each.
const WORK_A_PAIR: usize = 450;

/// How much looser the tolerance is where only the gradient matters, which needs no more probes
/// than the first batch.
const ROUGH: f64 = 3.0;

/// Past this many, the pivots for labels cost more than the iterations that they save.
const MOST_LABEL_PIVOTS: usize = 1000;

impl Solver {
    /// [`Solver::Iterative`] with its default tolerance.
    pub fn iterative() -> Self {
        Self::Iterative(Iterative::default())
    }
}

struct ConjugateGradients {
    settings: Iterative,
    /// How many pivots the preconditioner may add to those of the settings.
    spare_pivots: usize,
    rows: usize,
    seed: u64,
    /// Whether the noise is that of sites, whose huge range can make the value's estimate rough.
    of_sites: bool,
    /// Counts the evaluations, each of which draws its own probes.
    evaluations: u64,
    points: Points,
    adjoint: Adjoint,
    /// α and the derivative by K, from the last evaluation.
    solved: Option<(Mat<f64>, WeightsEstimate)>,
    /// For the means, once variances have been asked for. The residuals may then change.
    posterior: Option<Representer<MatrixFree>>,
}

pub(super) fn new(task: Task<'_>, mut settings: Iterative) -> Result<Box<dyn Inference>, GpError> {
    let rows = task.x.nrows();
    settings.tolerance *= if task.is_rough { ROUGH } else { 1.0 };
    // This is the solver that a small budget leads to, so the budget shrinks it and never refuses it.
    let is_automatic = settings.rank.is_none();
    let settings = settings.within(rows, task.budget.0 as f64);
    let each_pivot = Iterative::PIVOT_BYTES * rows;
    let affordable = (task.budget.0 as f64 - settings.memory(rows)) as usize / each_pivot;
    let spare_pivots = if is_automatic { affordable.min(MOST_LABEL_PIVOTS) } else { 0 };
    Budget::UNLIMITED.check("the iterative solver", settings.memory(rows) / 8.0)?;
    Ok(Box::new(ConjugateGradients {
        settings,
        spare_pivots,
        rows,
        seed: task.seed,
        of_sites: task.latents.is_some(),
        evaluations: 0,
        points: Points::default(),
        adjoint: Adjoint::default(),
        solved: None,
        posterior: None,
    }))
}

impl ConjugateGradients {
    /// Each label's offset is a large eigenvalue, which costs iterations unless it has a pivot.
    fn settings(&self, points: &Points) -> Iterative {
        let extra = points.label_count().min(self.spare_pivots);
        Iterative { rank: self.settings.rank.map(|rank| rank + extra), ..self.settings }
    }

    fn solve(&self, problem: Problem<'_>) -> Result<(Representer<MatrixFree>, Estimate), GpError> {
        let points = encode(problem)?;
        let jitter = rounding_jitter(&points, problem);
        let covariance =
            Noisy { matrix: &Gram::new(&points, problem.watch), noise: &problem.diagonal(jitter) };
        let progress = &mut |iteration, residual| problem.watch.iteration(iteration, residual);
        let settings = self.settings(&points);
        let density = settings.solve_with(
            covariance,
            problem.residuals,
            &mut random_stream(self.seed, 0),
            progress,
        )?;
        let posterior =
            Representer::matrix_free(problem, density.solution.as_ref(), settings, self.seed)?;
        Ok((posterior.prepared(problem.watch)?, estimate(&density, jitter)))
    }
}

impl Inference for ConjugateGradients {
    fn profile(&self) -> Profile {
        let work = work([WORK_A_PAIR, self.rows, self.rows]);
        Profile { iterates: true, is_noisy: true, ..Profile::plain(SolverKind::Iterative, work) }
    }

    fn evaluate(&mut self, problem: Problem<'_>) -> Result<Estimate, GpError> {
        self.points.encode(problem.kernel, problem.x)?;
        let jitter = rounding_jitter(&self.points, problem);
        let covariance = Noisy {
            matrix: &Gram::new(&self.points, problem.watch),
            noise: &problem.diagonal(jitter),
        };
        let mut rng = random_stream(self.seed, self.evaluations);
        self.evaluations += 1;
        let progress = &mut |iteration, residual| problem.watch.iteration(iteration, residual);
        let log_density = if self.of_sites {
            Iterative::rough_log_density_with
        } else {
            Iterative::log_density_with
        };
        let (density, weights) = log_density(
            &self.settings(&self.points),
            covariance,
            problem.residuals,
            &mut rng,
            progress,
        )?;
        self.solved = Some((density.solution.clone(), weights));
        Ok(estimate(&density, jitter))
    }

    fn variances(&mut self, problem: Problem<'_>) -> Result<Vec<f64>, GpError> {
        let (alpha, _) = self.solved.take().expect("an evaluation comes first");
        let posterior =
            Representer::matrix_free(problem, alpha.as_ref(), self.settings, self.seed)?;
        self.posterior.insert(posterior).own_variances(problem.watch)
    }

    fn means(&mut self, problem: Problem<'_>) -> Result<Mat<f64>, GpError> {
        self.posterior.as_ref().expect("the variances come first").own_means(problem)
    }

    fn pull_back(&mut self, problem: Problem<'_>, mut out: Cotangents<'_>) -> Result<(), GpError> {
        if self.posterior.take().is_some() {
            self.evaluate(problem)?;
        }
        let (alpha, weights) = self.solved.as_ref().expect("an evaluation comes first");
        let jitter = rounding_jitter(&self.points, problem);
        let mut covariance =
            Covariance::new(problem, &mut self.points, &mut self.adjoint, jitter, None);
        let gradient = if let Some(errors) = &mut out.standard_errors {
            let estimates = weights.gradient_with_errors(&mut covariance);
            **errors =
                estimates[..=out.kernel.len()].iter().map(|entry| entry.standard_error).collect();
            estimates.iter().map(|entry| entry.value).collect()
        } else {
            weights.gradient(&mut covariance)
        };
        covariance.finish(&gradient, alpha.as_ref(), out)
    }

    fn condition(
        &mut self,
        problem: Problem<'_>,
    ) -> Result<(Box<dyn Conditioned>, Estimate), GpError> {
        let (posterior, estimate) = self.solve(problem)?;
        Ok((Box::new(posterior), estimate))
    }

    fn restore(
        &mut self,
        problem: Problem<'_>,
        solution: MatRef<'_, f64>,
    ) -> Result<Box<dyn Conditioned>, GpError> {
        Ok(Box::new(Representer::matrix_free(problem, solution, self.settings, self.seed)?))
    }
}
