//! The exact solver for a time series, by the Kalman filter, in O(n) time and memory.

mod dynamics;
mod joint;
mod posterior;
mod queries;
mod relay;
mod series;

use dynamics::Dynamics;
use faer::{Mat, MatRef};
use gp_kernels::{Kernel, Points};
use gp_linalg::state_space::{Past, Segment};
use gp_linalg::work;
use posterior::SeriesPosterior;
use series::{Piece, Series, Wanted, scatter, sort};

use super::{
    Conditioned, Cotangents, Estimate, Inference, Problem, Profile, SolverKind, Task, cholesky,
};
use crate::error::GpError;

/// What a value and its gradient were measured to take, in the dense solver's multiply-adds: to set out, and in
/// each row for each coordinate of the state and for each pair of them.
const WORK_TO_START: f64 = 4e5;
const WORK_A_COORDINATE: f64 = 2000.0;
const WORK_A_PAIR: f64 = 150.0;

/// With a larger state than this, a row costs several times what it does in a dense block, or by neighbours.
const MOST_QUICK_STATES: usize = 64;

/// The dense solver also evaluates the kernel, which on few rows is most of its work.
const DENSE_WORK_AN_ENTRY: f64 = 300.0;

struct Kalman {
    profile: Profile,
    order: Vec<usize>,
    /// From the last evaluation.
    filtered: Option<Evaluation>,
}

struct Evaluation {
    dynamics: Dynamics,
    jitter: f64,
    pasts: Vec<Past>,
}

/// About the multiply-adds of a value and its gradient.
fn cost(dynamics: &Dynamics, rows: usize) -> f64 {
    let size = dynamics.layout.size() as f64;
    WORK_TO_START + rows as f64 * size * (WORK_A_COORDINATE + WORK_A_PAIR * size)
}

/// Whether it can serve this kernel on these rows, for less than the dense solver.
pub(super) fn pays(kernel: &dyn Kernel, x: MatRef<'_, f64>) -> bool {
    let rows = x.nrows();
    let dense = cholesky::cost(rows) + DENSE_WORK_AN_ENTRY * work([rows, rows]);
    dense > WORK_TO_START && Dynamics::new(kernel, x).is_ok_and(|own| cost(&own, rows) < dense)
}

fn is_small(dynamics: &Dynamics) -> bool {
    dynamics.layout.size() <= MOST_QUICK_STATES
}

/// Whether it can serve, with a state so small that no approximation is worth trying.
pub(super) fn is_quick(kernel: &dyn Kernel, x: MatRef<'_, f64>) -> bool {
    x.nrows() > 0 && Dynamics::new(kernel, x).is_ok_and(|own| is_small(&own))
}

pub(super) fn new(task: Task<'_>) -> Result<Box<dyn Inference>, GpError> {
    let dynamics = Dynamics::checked(task.kernel, task.x)?;
    let rows = task.x.nrows();
    // A covariance and its adjoint for each segment, and for each row of the few that are being worked on.
    let kept = rows.div_ceil(dynamics.segment_rows()) + 2 * dynamics.segment_rows().min(rows);
    let size = dynamics.layout.size();
    task.budget.check_or(
        "the state-space solver",
        work([2, kept, size, size, task.solvers()]),
        "use a kernel with fewer states",
    )?;
    let profile = Profile {
        is_quick_by_row: is_small(&dynamics),
        ..Profile::plain(SolverKind::StateSpace, cost(&dynamics, rows))
    };
    Ok(Box::new(Kalman { profile, order: Vec::new(), filtered: None }))
}

fn series<'a>(
    problem: Problem<'a>,
    dynamics: &'a Dynamics,
    order: &'a [usize],
    added_jitter: f64,
) -> Series<'a> {
    let Problem { x, residuals, noise, watch, .. } = problem;
    Series {
        dynamics,
        x,
        residuals,
        noise,
        jitter: problem.jitter.given + added_jitter,
        order,
        watch,
    }
}

impl Kalman {
    /// Filters all the rows, with whatever jitter that takes, and returns what `read` makes of each segment.
    fn filter<T: Send>(
        &mut self,
        problem: Problem<'_>,
        read: impl Fn(&Segment) -> T + Sync,
    ) -> Result<Vec<T>, GpError> {
        self.filtered = None;
        let dynamics = Dynamics::checked(problem.kernel, problem.x)?;
        sort(dynamics.times(problem.x), &mut self.order);
        let variances = || Ok(Points::new(problem.kernel, problem.x)?.diagonal());
        let ((pasts, readings), jitter) = problem.jitter.retry_with(variances, |added| {
            let series = series(problem, &dynamics, &self.order, added);
            series.filter(0, series.start(), &read)
        })?;
        self.filtered = Some(Evaluation { dynamics, jitter, pasts });
        Ok(readings)
    }

    fn filtered<'a>(&'a self, problem: Problem<'a>) -> (Series<'a>, &'a Evaluation) {
        let filtered = self.filtered.as_ref().expect("an evaluation comes first");
        (series(problem, &filtered.dynamics, &self.order, filtered.jitter), filtered)
    }
}

impl Inference for Kalman {
    fn profile(&self) -> Profile {
        self.profile
    }

    fn evaluate(&mut self, problem: Problem<'_>) -> Result<Estimate, GpError> {
        let read = |segment: &Segment| (segment.log_determinant(), segment.quadratic_form());
        let (determinants, quadratics): (Vec<f64>, Vec<f64>) =
            self.filter(problem, read)?.into_iter().unzip();
        let (series, filtered) = self.filtered(problem);
        let value = series.log_density(determinants.iter().sum(), quadratics.iter().sum())?;
        Ok(Estimate { value, jitter: filtered.jitter, ..Estimate::default() })
    }

    fn variances(&mut self, problem: Problem<'_>) -> Result<Vec<f64>, GpError> {
        let (series, filtered) = self.filtered(problem);
        Ok(problem.own_variances(&series.solve(&filtered.pasts, Wanted::Everything)?.1))
    }

    fn means(&mut self, problem: Problem<'_>) -> Result<Mat<f64>, GpError> {
        self.filter(problem, |_| ())?;
        let (series, filtered) = self.filtered(problem);
        Ok(problem.own_means(series.solve(&filtered.pasts, Wanted::Means)?.0.as_ref()))
    }

    fn pull_back(&mut self, problem: Problem<'_>, out: Cotangents<'_>) -> Result<(), GpError> {
        let (series, filtered) = self.filtered(problem);
        let (rows, columns) = problem.residuals.shape();
        out.residuals.resize_with(rows, columns, |_, _| 0.0);
        out.noise.resize(rows, 0.0);
        let store = |piece: &Piece<'_>| {
            scatter(piece.rows, piece.segment.solution(), -1.0, out.residuals);
            let by_noise = piece.rows.iter().zip(piece.segment.noise_derivatives());
            by_noise.for_each(|(&row, slope)| out.noise[row] = slope);
        };
        let parameters = out.kernel.len();
        let gradient = |piece: &Piece<'_>| {
            let mut gradient = vec![0.0; parameters];
            let by_steps = piece.segment.derivatives();
            let form = &filtered.dynamics.form;
            form.pull_back(piece.ends(), piece.x.as_ref(), by_steps.matrices(), &mut gradient);
            gradient
        };
        for gradient in series.smooth(&filtered.pasts, Wanted::Everything, store, gradient)? {
            out.kernel.iter_mut().zip(gradient).for_each(|(sum, slope)| *sum += slope);
        }
        Ok(())
    }

    fn condition(
        &mut self,
        problem: Problem<'_>,
    ) -> Result<(Box<dyn Conditioned>, Estimate), GpError> {
        let totals = self.filter(problem, posterior::Totals::of)?;
        let filtered = self.filtered.take().expect("it has just been filtered");
        let posterior =
            SeriesPosterior::new(problem, filtered, std::mem::take(&mut self.order), totals);
        let estimate = posterior.estimate()?;
        Ok((Box::new(posterior), estimate))
    }
}
