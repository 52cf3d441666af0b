use std::sync::OnceLock;

use faer::{Mat, MatRef};
use gp_kernels::Parameters;

use super::Report;
use super::noise::KnownNoise;
use super::part::Part;

use crate::data::{Data, check_columns};
use crate::error::{GpError, require};
use crate::inference::sparse::Distribution;
use crate::inference::{Estimate, Problem, Queries, Regression, Solver, Task};
use crate::model::Model;
use crate::objective::Evaluator;
use crate::sites::Sites;
use crate::watch::{UNWATCHED, Watch};

/// The nats for each row that a posterior's sites may leave to gain. Its means are then within about
/// a ten-thousandth of a standard deviation of their limit.
const SITE_TOLERANCE: f64 = 1e-7;

/// Trained networks differ from each other by far more than this leaves, and there are several to solve.
const SITE_TOLERANCE_WITH_NETWORK: f64 = 1e-4;

/// Everything that conditioning leaves, whatever the model's type.
#[derive(Clone, Debug)]
pub(crate) struct State {
    pub data: Data,
    pub report: Report,
    /// After training on batches, this stands in for the data.
    pub distribution: Option<Distribution>,
    /// Empty if the fit was stopped before a long solve. The first use then does it.
    pub solved: OnceLock<Solved>,
    /// If the noise is known by row, from the first prediction after the rows last changed.
    pub known_noise: OnceLock<KnownNoise>,
}

#[derive(Clone, Debug)]
pub(crate) struct Solved {
    /// The posterior of each of the regression's problems.
    pub parts: Vec<Part>,
    pub regression: Regression,
    pub sites: Option<Sites>,
    /// What the log-density of the targets has over that of the residuals.
    pub log_jacobian: f64,
}

impl Solved {
    /// Conditions on the data. Under a likelihood, `sites` may hold a good start.
    pub fn new(
        model: &Model<'_>,
        solver: Solver,
        data: &Data,
        jitter: f64,
        mut sites: Option<Sites>,
        watch: &Watch,
    ) -> Result<(Self, Estimate), GpError> {
        let task = model.task(data);
        let mut bound = None;
        if model.likelihood().is_some() {
            let mut evaluator = Evaluator::new(model, solver, task)?;
            evaluator.sites = sites;
            let has_network = model.decay_mask().contains(&true);
            evaluator.site_tolerance =
                if has_network { SITE_TOLERANCE_WITH_NETWORK } else { SITE_TOLERANCE };
            evaluator.evidence.jitter = jitter;
            bound = Some(evaluator.value(model, data, watch)?.value);
            sites = evaluator.sites;
        }
        let (solved, mut total) = Self::at_sites(model, solver, task, data, jitter, sites, watch)?;
        total.value = bound.unwrap_or(total.value + solved.log_jacobian);
        Ok((solved, total))
    }

    /// The same at these very sites. The estimate is that of the regression alone.
    pub fn at_sites(
        model: &Model<'_>,
        solver: Solver,
        task: Task<'_>,
        data: &Data,
        jitter: f64,
        sites: Option<Sites>,
        watch: &Watch,
    ) -> Result<(Self, Estimate), GpError> {
        let regression = model.regression(data, sites.as_ref())?;
        let common = model.common(data.x.as_ref(), jitter, watch);
        let mut parts = Vec::new();
        let mut total = Estimate::default();
        for index in 0..task.solvers() {
            let problem = regression.problem(common, index);
            let solve = |problem: Problem<'_>| solver.build(task)?.condition(problem);
            let (part, estimate) = Part::new(problem, model.basis(index), solve)?;
            parts.push(part);
            total.add(estimate);
        }
        Ok((
            Self { parts, regression, sites, log_jacobian: model.observation.log_jacobian(data) },
            total,
        ))
    }

    /// The posterior that was saved with this report, these sites and this [`Self::solution`].
    pub fn restore(
        model: &Model<'_>,
        data: &Data,
        report: &Report,
        sites: Option<Sites>,
        solution: MatRef<'_, f64>,
    ) -> Result<Self, GpError> {
        let task = Task { leave_one_out: false, ..model.task(data) };
        let regression = model.regression(data, sites.as_ref())?;
        let common = model.common(data.x.as_ref(), report.jitter, &UNWATCHED);
        let width = solution.ncols() / task.solvers();
        let restore = |index: usize| {
            let mut solver = model.solver.rebuild(report.solver, task)?;
            let saved = solution.subcols(index * width, width);
            let solve =
                |problem: Problem<'_>| Ok((solver.restore(problem, saved)?, Estimate::default()));
            Ok(Part::new(regression.problem(common, index), model.basis(index), solve)?.0)
        };
        let parts = (0..task.solvers()).map(restore).collect::<Result<_, GpError>>()?;
        Ok(Self { parts, regression, sites, log_jacobian: model.observation.log_jacobian(data) })
    }

    /// What a saved model holds, so that loading needs no long solve. It may have no rows.
    pub fn solution(&self) -> Mat<f64> {
        let columns: Vec<_> = self
            .parts
            .iter()
            .flat_map(|part| part.solved.solution())
            .flat_map(MatRef::col_iter)
            .collect();
        Mat::from_fn(columns.first().map_or(0, |column| column.nrows()), columns.len(), |i, j| {
            columns[j][i]
        })
    }
}

impl State {
    /// A posterior that has yet to solve.
    pub fn deferred(data: Data, report: Report) -> Self {
        Self {
            data,
            report,
            distribution: None,
            solved: OnceLock::new(),
            known_noise: OnceLock::new(),
        }
    }

    pub fn solve(
        &mut self,
        model: &Model<'_>,
        solver: Solver,
        sites: Option<Sites>,
        watch: &Watch,
    ) -> Result<(), GpError> {
        let (solved, estimate) =
            Solved::new(model, solver, &self.data, self.report.jitter, sites, watch)?;
        self.report.record(estimate);
        self.solved = solved.into();
        Ok(())
    }

    pub fn solved(&self, model: &Model<'_>) -> Result<&Solved, GpError> {
        if let Some(solved) = self.solved.get() {
            return Ok(solved);
        }
        // Solved outside the lock: a thread that waits in the pool may take up a job that comes here.
        let (solved, _) =
            Solved::new(model, model.solver, &self.data, self.report.jitter, None, &UNWATCHED)?;
        Ok(self.solved.get_or_init(|| solved))
    }

    /// ln p(y | x), with the mean's coefficients integrated out.
    pub(super) fn log_evidence(&self) -> f64 {
        let trends = self
            .solved
            .get()
            .into_iter()
            .flat_map(|solved| &solved.parts)
            .flat_map(|part| &part.trend);
        self.report.log_marginal_likelihood + trends.map(|trend| trend.log_factor).sum::<f64>()
    }

    pub fn require_rows(&self) -> Result<(), GpError> {
        require(
            self.data.rows() > 0,
            "after training on batches or `without_rows`, a posterior holds no rows; `condition` its model on some",
        )
    }

    /// Inputs that the kernel is known to accept: the rows, or else the inducing points.
    pub fn known_inputs(&self, model: &Model<'_>, count: usize) -> Result<Mat<f64>, GpError> {
        let inducing = model
            .inducing
            .as_ref()
            .filter(|_| self.data.rows() == 0)
            .map(|points| points.matrix())
            .transpose()?;
        let x = inducing.as_ref().unwrap_or(&self.data.x);
        Ok(x.subrows(0, count.min(x.nrows())).to_owned())
    }

    pub fn queries<'a>(
        &self,
        model: &'a Model<'_>,
        x: MatRef<'a, f64>,
    ) -> Result<Queries<'a>, GpError> {
        check_columns(self.data.x.ncols(), x)?;
        Ok(Queries { kernel: model.kernel(), x, budget: model.budget })
    }
}
