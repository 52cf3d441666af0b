//! The solver for maps, and for any rows too many for the others: low rank plus nearest neighbours.

mod joint;
mod posterior;

use faer::{Mat, MatRef};
use gp_kernels::{Adjoint, Points, Weights};
use gp_linalg::{Limits, Neighbours, Noisy, Vecchia, VecchiaDensity, work};
use posterior::Kriged;

use super::matrix_free::{Gram, infallibly};
use super::representer::encode;
use super::{
    Conditioned, Cotangents, Estimate, Inference, Problem, Profile, Solver, SolverKind, Task,
};
use crate::data::random_stream;
use crate::error::{GpError, require};

/// The multiply-adds that one value may take at the default tolerance: about 4 µs a row on two cores, or
/// a second or two if that is more. A tighter tolerance raises both in proportion.
const MOST_WORK_A_ROW: f64 = 2e5;
const MOST_BRIEF_WORK: f64 = 1e11;

/// However few the rows, more work than this for each would make every prediction take milliseconds.
const MOST_BRIEF_WORK_A_ROW: f64 = 2.5e6;

/// The low-rank part may take this many bytes for each row, or this many in all if that is more.
const MOST_BYTES_A_ROW: f64 = 800.0;
const MOST_BRIEF_BYTES: f64 = 8e8;

/// Where only the gradient matters, the tolerance is this many times looser, and the work this many times
/// less. With any number of neighbours, the gradient is zero on average at the true parameters. That does not
/// hold for sites.
const ROUGH: f64 = 20.0;

/// Sites take several values, which share the work that is allowed in all.
const VALUES_WITH_SITES: f64 = 8.0;

/// The marginals that sites are fitted to carry their errors into the next round, so they get this share of
/// the tolerance where the work allows.
const SHARE_WITH_SITES: f64 = 0.25;

/// A value and its gradient take about this many times the work of a value.
const WITH_GRADIENT: f64 = 3.0;

/// A solver that is exact is given up only for one that is this many times cheaper.
const LEAST_SAVING: f64 = 3.0;

impl Solver {
    /// [`Solver::Neighbours`] with its default tolerance.
    pub fn neighbours() -> Self {
        Self::Neighbours(Neighbours::default())
    }
}

/// How the pivots and the neighbours are chosen.
#[derive(Clone, Copy)]
struct Planner {
    settings: Neighbours,
    limits: Limits,
    seed: u64,
}

impl Planner {
    fn new(task: Task<'_>, mut settings: Neighbours) -> Self {
        let rows = task.x.nrows() as f64;
        let effort = (Neighbours::default().tolerance / settings.tolerance).max(1.0);
        let mut brief_work = MOST_BRIEF_WORK;
        let mut work_a_row = MOST_WORK_A_ROW;
        if let Some(latents) = task.latents {
            brief_work /= VALUES_WITH_SITES * latents as f64;
            settings.tolerance *= SHARE_WITH_SITES;
        } else if task.is_rough {
            settings.tolerance *= ROUGH;
            brief_work /= ROUGH;
            work_a_row /= ROUGH;
        }
        let bytes = (MOST_BYTES_A_ROW * rows).max(MOST_BRIEF_BYTES);
        let limits = Limits {
            work: (work_a_row * rows).max(brief_work).min(MOST_BRIEF_WORK_A_ROW * rows) * effort,
            bytes: (bytes * effort).min(task.budget.0 as f64) / task.solvers() as f64,
            // Only sites solve for other targets.
            weight_bytes: task
                .latents
                .map_or(f64::INFINITY, |count| task.budget.0 as f64 / count as f64),
            ..Limits::NONE
        };
        Self { settings, limits, seed: task.seed }
    }

    fn plan(self, points: &Points, covariance: Noisy<'_>) -> Result<Vecchia, GpError> {
        let rng = &mut random_stream(self.seed, 0);
        Ok(self.settings.plan(covariance, points.coordinates().as_ref(), self.limits, rng)?)
    }
}

/// Whether it meets the default tolerance on this problem, for clearly less than a rival's work.
pub(crate) fn beats(rival: f64, task: Task<'_>, problem: Problem<'_>) -> Result<bool, GpError> {
    let mut planner = Planner::new(task, Neighbours::default());
    let most_work = rival / (LEAST_SAVING * WITH_GRADIENT);
    planner.limits.work = planner.limits.work.min(most_work);
    let points = Points::new(problem.kernel, problem.x)?;
    let noise = problem.diagonal(problem.jitter.added);
    let covariance = Noisy { matrix: &Gram::new(&points, problem.watch), noise: &noise };
    let suits = |plan: Vecchia| {
        plan.work() <= most_work && plan.approximation().error <= Neighbours::default().tolerance
    };
    // Whatever else fails here is left to the rival.
    let outcome = planner.plan(&points, covariance).is_ok_and(suits);
    problem.watch.check().map(|()| outcome)
}

struct NearestNeighbours {
    planner: Planner,
    rows: usize,
    /// It is made at the first evaluation and then kept, so that the value is smooth in the parameters.
    plan: Option<Vecchia>,
    points: Points,
    /// The last evaluation's density, and what it added to the kernel's diagonal.
    solved: Option<(VecchiaDensity, Vec<f64>)>,
}

pub(super) fn new(task: Task<'_>, settings: Neighbours) -> Result<Box<dyn Inference>, GpError> {
    let rows = task.x.nrows();
    let is_usable = settings.tolerance > 0.0 && settings.tolerance.is_finite();
    require(is_usable, "the neighbours solver's tolerance must be positive and finite")?;
    let weights = task.latents.map_or(0.0, |_| settings.weight_memory(rows));
    let numbers = (settings.memory(rows) + weights) / 8.0 * task.solvers() as f64;
    task.budget.check_or("the neighbours solver", numbers, "ask for fewer neighbours or pivots")?;
    let planner = Planner::new(task, settings);
    Ok(Box::new(NearestNeighbours {
        planner,
        rows,
        plan: None,
        points: Points::default(),
        solved: None,
    }))
}

impl Inference for NearestNeighbours {
    fn profile(&self) -> Profile {
        let Planner { settings, limits, .. } = self.planner;
        // Sizes that the user gave know no limit.
        let given = [settings.rank, settings.neighbours]
            .iter()
            .flatten()
            .fold(0, |sum, size| sum + self.rows.min(*size));
        let work = WITH_GRADIENT * limits.work.max(work([self.rows, given, given]));
        Profile { has_neighbours: true, ..Profile::plain(SolverKind::Neighbours, work) }
    }

    fn evaluate(&mut self, problem: Problem<'_>) -> Result<Estimate, GpError> {
        self.solved = None;
        self.points.encode(problem.kernel, problem.x)?;
        let gram = Gram::new(&self.points, problem.watch);
        let is_first = self.plan.is_none();
        let (solved, jitter) = problem.jitter.retry(&self.points, |added| {
            // The plan is that of the jitter which worked, as it will be when a saved model is loaded.
            self.plan.take_if(|_| is_first);
            let diagonal = problem.diagonal(added);
            let covariance = Noisy { matrix: &gram, noise: &diagonal };
            let plan = match &mut self.plan {
                Some(plan) => plan,
                empty => empty.insert(self.planner.plan(&self.points, covariance)?),
            };
            Ok((VecchiaDensity::new(plan, covariance, problem.residuals)?, diagonal))
        })?;
        let value = self.solved.insert(solved).0.value();
        let approximation = self.plan.as_ref().map(Vecchia::approximation);
        Ok(Estimate { value, jitter, approximation, ..Estimate::default() })
    }

    fn variances(&mut self, problem: Problem<'_>) -> Result<Vec<f64>, GpError> {
        let (density, diagonal) = self.solved.as_ref().expect("an evaluation comes first");
        let covariance = Noisy { matrix: &Gram::new(&self.points, problem.watch), noise: diagonal };
        let (precisions, _) =
            density.kriging().leaving_out(covariance, density.coefficients().as_ref())?;
        Ok(problem.own_variances(&precisions))
    }

    fn means(&mut self, problem: Problem<'_>) -> Result<Mat<f64>, GpError> {
        let (density, diagonal) = self.solved.as_mut().expect("an evaluation comes first");
        let covariance = Noisy { matrix: &Gram::new(&self.points, problem.watch), noise: diagonal };
        Ok(problem.own_means(density.solve(covariance, problem.residuals)?.as_ref()))
    }

    fn pull_back(&mut self, problem: Problem<'_>, mut out: Cotangents<'_>) -> Result<(), GpError> {
        let (density, diagonal) = self.solved.take().expect("an evaluation comes first");
        let points = &self.points;
        let covariance = Noisy { matrix: &Gram::new(points, problem.watch), noise: &diagonal };
        let mut total = Adjoint::default();
        let of_group = |rows: &[usize], u: MatRef<'_, f64>, v: MatRef<'_, f64>| {
            let mut adjoint = Adjoint::default();
            infallibly(points.select(rows).gram_pullback(&[Weights::LowRank(u, v)], &mut adjoint));
            adjoint
        };
        let derivatives = density.derivatives(covariance, of_group, |rows, adjoint| {
            points.scatter(rows, &adjoint, &mut total);
        })?;

        let pivots = self.plan.as_ref().map_or(&[][..], Vecchia::pivots);
        let [mut of_rows, mut of_pivots] = [Adjoint::default(), Adjoint::default()];
        let weights = Weights::Dense(derivatives.by_pivots.as_ref());
        points.cross_pullback(&points.select(pivots), weights, &mut of_rows, &mut of_pivots)?;
        total += &of_rows;
        points.scatter(pivots, &of_pivots, &mut total);

        self.points.decode(problem.kernel, problem.x, total.part(0), out.kernel, None);
        out.set_solution(derivatives.solution.as_ref());
        *out.noise = derivatives.by_noise;
        Ok(())
    }

    fn condition(
        &mut self,
        problem: Problem<'_>,
    ) -> Result<(Box<dyn Conditioned>, Estimate), GpError> {
        let estimate = self.evaluate(problem)?;
        let (density, diagonal) = self.solved.take().expect("it has just been evaluated");
        let jitter = problem.jitter.given + estimate.jitter;
        Ok((Box::new(Kriged::new(encode(problem)?, diagonal, jitter, density)), estimate))
    }
}
