//! The matrix-free solver whose gradient is the exact derivative of its estimate: stochastic Lanczos
//! quadrature (Ubaru, Chen and Saad, 2017) and its adjoint (Krämer et al., 2024).

use faer::{Mat, MatRef};
use gp_kernels::{Adjoint, Points};
use gp_linalg::{Iterative, LanczosDensity, LogDensity, Probes, Steps, work};

use super::matrix_free::{Covariance, MatrixFree, estimate, rounding_jitter};
use super::representer::Representer;
use super::{
    Conditioned, Cotangents, Estimate, Inference, Problem, Profile, Solver, SolverKind, Task,
};
use crate::data::random_stream;
use crate::error::{GpError, require};

/// With room for fewer steps than this, an adaptive run could not test its own convergence.
const FEWEST_STEPS: usize = 8;

/// A stored matrix may take this share of the room that is left for further steps.
const STORED_SHARE: f64 = 0.1;

impl Solver {
    /// [`Solver::Lanczos`] with 64 probes, and as many steps as it needs.
    pub fn lanczos() -> Self {
        Self::Lanczos { probes: 64, steps: Steps::default() }
    }
}

struct Lanczos {
    estimator: LanczosDensity,
    rows: usize,
    probe_count: usize,
    seed: u64,
    /// Drawn on first use, and the same for training and for conditioning.
    probes: Option<Mat<f64>>,
    /// Whether the covariance is stored. That spares each product the kernel.
    stores_matrix: bool,
    points: Points,
    adjoint: Adjoint,
    /// The last evaluation, with the covariance if it was stored.
    solved: Option<(LogDensity, Option<Mat<f64>>)>,
    /// For the means, once variances have been asked for. The residuals may then change.
    posterior: Option<Representer<MatrixFree>>,
}

pub(super) fn new(
    task: Task<'_>,
    probes: usize,
    mut steps: Steps,
) -> Result<Box<dyn Inference>, GpError> {
    require(probes >= 2, "Lanczos needs at least 2 probes, to give a standard error")?;
    let rows = task.x.nrows();
    // Each step keeps a vector and its adjoint for every probe.
    let each_step = work([2, rows, probes, task.solvers()]);
    let least = each_step
        * if let Steps::Fixed(steps) = steps { steps.clamp(1, rows) } else { FEWEST_STEPS } as f64;
    task.budget.check("the Lanczos solver", least)?;
    let matrix = work([rows, rows, task.solvers()]);
    let stores_matrix = matrix <= least.min(STORED_SHARE * (task.budget.numbers() - least));
    if let Steps::Adaptive { most } = &mut steps {
        let room = task.budget.numbers() - if stores_matrix { matrix } else { 0.0 };
        *most = (*most).min((room / each_step) as usize);
    }
    Ok(Box::new(Lanczos {
        estimator: LanczosDensity::default().with_steps(steps),
        rows,
        probe_count: probes,
        seed: task.seed,
        probes: None,
        stores_matrix,
        points: Points::default(),
        adjoint: Adjoint::default(),
        solved: None,
        posterior: None,
    }))
}

impl Lanczos {
    fn estimate(&mut self, problem: Problem<'_>, jitter: f64) -> Result<Estimate, GpError> {
        let draw =
            || Probes::Signs.draw(self.rows, self.probe_count, &mut random_stream(self.seed, 0));
        let probes = self.probes.get_or_insert_with(draw);
        let mut covariance =
            Covariance::new(problem, &mut self.points, &mut self.adjoint, jitter, None);
        if self.stores_matrix {
            covariance.store()?;
        }
        let density = self.estimator.evaluate(&covariance, problem.residuals, probes.as_ref())?;
        let estimate = estimate(&density, jitter);
        self.solved = Some((density, covariance.stored));
        Ok(estimate)
    }

    fn solution(&self) -> MatRef<'_, f64> {
        self.solved.as_ref().expect("an evaluation comes first").0.solution.as_ref()
    }
}

impl Inference for Lanczos {
    fn profile(&self) -> Profile {
        // The recurrence's own work outweighs the products on few rows.
        let work = work([FEWEST_STEPS, self.probe_count, self.rows, self.rows + 64]);
        Profile::plain(SolverKind::Lanczos, work)
    }

    fn evaluate(&mut self, problem: Problem<'_>) -> Result<Estimate, GpError> {
        self.points.encode(problem.kernel, problem.x)?;
        self.estimate(problem, 0.0)
    }

    fn variances(&mut self, problem: Problem<'_>) -> Result<Vec<f64>, GpError> {
        let posterior =
            Representer::matrix_free(problem, self.solution(), Iterative::default(), self.seed)?;
        self.posterior.insert(posterior).own_variances(problem.watch)
    }

    fn means(&mut self, problem: Problem<'_>) -> Result<Mat<f64>, GpError> {
        self.posterior.as_ref().expect("the variances come first").own_means(problem)
    }

    fn pull_back(&mut self, problem: Problem<'_>, out: Cotangents<'_>) -> Result<(), GpError> {
        if self.posterior.take().is_some() {
            self.evaluate(problem)?;
        }
        let (density, stored) = self.solved.take().expect("an evaluation comes first");
        let mut covariance =
            Covariance::new(problem, &mut self.points, &mut self.adjoint, 0.0, stored);
        let gradient = self.estimator.gradient(&mut covariance, &density)?;
        covariance.finish(&gradient, density.solution.as_ref(), out)
    }

    fn condition(
        &mut self,
        problem: Problem<'_>,
    ) -> Result<(Box<dyn Conditioned>, Estimate), GpError> {
        self.points.encode(problem.kernel, problem.x)?;
        let estimate = self.estimate(problem, rounding_jitter(&self.points, problem))?;
        let solution = self.solution().to_owned();
        Ok((self.restore(problem, solution.as_ref())?, estimate))
    }

    fn restore(
        &mut self,
        problem: Problem<'_>,
        solution: MatRef<'_, f64>,
    ) -> Result<Box<dyn Conditioned>, GpError> {
        Ok(Box::new(Representer::matrix_free(problem, solution, Iterative::default(), self.seed)?))
    }
}
