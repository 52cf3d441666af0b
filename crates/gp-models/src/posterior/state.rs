use std::sync::OnceLock;

use faer::{Mat, MatRef};
use gp_linalg::Threads;

use super::Report;
use super::part::Part;
use super::trend::Trend;
use crate::data::{Data, check_columns};
use crate::error::{GpError, require};
use crate::inference::sparse::{self, Distribution, Projector};
use crate::inference::{Estimate, Jitter, Problem, Queries, Regression, Solver, Task};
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
    pub(super) parts: Vec<Part>,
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
            let problem = regression.problem(common, index);
            let solve = |problem: Problem<'_>| solver.build(task)?.condition(problem);
            let (part, estimate) = Part::new(problem, model.basis(problem.x, index), solve)?;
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
            let saved = solution.subcols(index * width, width);
            let solve =
                |problem: Problem<'_>| Ok((solver.restore(problem, saved)?, Estimate::default()));
            Ok(Part::new(regression.problem(common, index), model.basis(common.x, index), solve)?.0)
        };
        let parts = (0..task.solvers()).map(restore).collect::<Result<_, GpError>>()?;
        Ok(Self { parts, regression, sites })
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
        let z = model.inducing.as_ref().expect("the projector has begun").matrix()?;
        let part = |c: usize| {
            let precision = distribution.factors[c].clone();
            let means = distribution.means.subcols(c, 1);
            let Some(basis) = model.basis(z.as_ref(), c) else {
                return Ok(Part {
                    solved: projector.posterior(means.to_owned(), precision, model.jitter),
                    trend: None,
                });
            };
            // The rows saw the basis through the inducing points. Training has already put the
            // coefficients at their optimum, so they only gain a variance.
            let mut whitened = basis.at(z.as_ref());
            projector.root.whiten(whitened.as_mut(), Threads::ONE);
            let explained = &whitened - precision.solve(whitened.as_ref())?;
            let gram = Threads::ONE.product(whitened.transpose(), explained.as_ref());
            let no_pull = -&basis.offsets;
            let trend = Some(Trend::new(basis, gram.as_ref(), no_pull.as_ref())?);
            Ok(Part {
                solved: projector.posterior(
                    faer::concat![[means, explained]],
                    precision,
                    model.jitter,
                ),
                trend,
            })
        };
        let parts = (0..latents).map(part).collect::<Result<_, GpError>>()?;
        let regression =
            Regression { residuals: Mat::zeros(0, latents), noise: Mat::zeros(0, latents) };
        let solved = Solved { parts, regression, sites: None };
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
