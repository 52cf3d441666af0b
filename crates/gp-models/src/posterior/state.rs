use std::sync::OnceLock;

use faer::{Mat, MatRef};

use super::Report;
use crate::data::{Data, check_columns};
use crate::error::{GpError, require};
use crate::inference::sparse::{self, Distribution, Projector};
use crate::inference::{Conditioned, Estimate, Jitter, Queries, Regression, Solver, Task};
use crate::model::Model;
use crate::objective::Evaluator;
use crate::sites::Sites;
use crate::watch::{UNWATCHED, Watch};

/// The nats for each row that a posterior's sites may leave to gain. Its means are then within about
/// a ten-thousandth of a standard deviation of their limit.
const SITE_TOLERANCE: f64 = 1e-7;

/// Everything that conditioning leaves, whatever the model's type.
#[derive(Clone, Debug)]
pub(crate) struct State {
    pub data: Data,
    pub report: Report,
    /// After training on batches, this stands in for the data.
    pub distribution: Option<Distribution>,
    /// Empty if the fit was stopped before a long solve. The first use then does it.
    pub solved: OnceLock<Solved>,
}

#[derive(Clone, Debug)]
pub(crate) struct Solved {
    /// The posterior of each of the regression's problems.
    pub parts: Vec<Box<dyn Conditioned>>,
    pub regression: Regression,
    pub sites: Option<Sites>,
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
            evaluator.site_tolerance = SITE_TOLERANCE;
            evaluator.evidence.jitter = jitter;
            bound = Some(evaluator.value(model, data, watch)?.value);
            sites = evaluator.sites;
        }
        let regression = model.regression(data, sites.as_ref())?;
        let common = model.common(data.x.as_ref(), jitter, watch);
        let mut parts = Vec::new();
        let mut total = Estimate::default();
        for index in 0..task.solvers() {
            let (part, estimate) =
                solver.build(task)?.condition(regression.problem(common, index))?;
            parts.push(part);
            total.add(estimate);
        }
        total.value = bound.unwrap_or(total.value + model.observation.log_jacobian(data.rows()));
        Ok((Self { parts, regression, sites }, total))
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
            solver
                .restore(regression.problem(common, index), solution.subcols(index * width, width))
        };
        let parts = (0..task.solvers()).map(restore).collect::<Result<_, _>>()?;
        Ok(Self { parts, regression, sites })
    }

    /// What a saved model holds, so that loading needs no long solve. It may have no rows.
    pub fn solution(&self) -> Mat<f64> {
        let columns: Vec<_> =
            self.parts.iter().flat_map(|part| part.solution()).flat_map(MatRef::col_iter).collect();
        Mat::from_fn(columns.first().map_or(0, |column| column.nrows()), columns.len(), |i, j| {
            columns[j][i]
        })
    }
}

impl State {
    /// A posterior that has yet to solve.
    pub fn deferred(data: Data, report: Report) -> Self {
        Self { data, report, distribution: None, solved: OnceLock::new() }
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

    /// The posterior under which the model's inducing values have this distribution.
    pub fn from_distribution(
        model: &Model<'_>,
        distribution: Distribution,
        mut report: Report,
    ) -> Result<Self, GpError> {
        model.check()?;
        let mut projector = Projector::new(model.budget);
        report.jitter = projector.begin(
            model.kernel(),
            model.inducing.as_ref(),
            Jitter::new(model.jitter, report.jitter),
        )?;
        report.solver = sparse::KIND;
        let latents = model.likelihood().map_or(0, |likelihood| likelihood.latents());
        let columns = projector.points.columns();
        distribution.check_shape(projector.points.len(), latents)?;
        model.observation.check_shape(columns, latents)?;
        let part = |c: usize| {
            projector.posterior(
                distribution.means.subcols(c, 1).to_owned(),
                distribution.factors[c].clone(),
                model.jitter,
            )
        };
        let regression =
            Regression { residuals: Mat::zeros(0, latents), noise: Mat::zeros(0, latents) };
        let solved = Solved { parts: (0..latents).map(part).collect(), regression, sites: None };
        Ok(Self {
            data: Data::none(columns),
            report,
            distribution: Some(distribution),
            solved: solved.into(),
        })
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

    pub fn require_rows(&self) -> Result<(), GpError> {
        require(
            self.distribution.is_none(),
            "a posterior that was trained on batches holds no rows; `condition` its model on some",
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
