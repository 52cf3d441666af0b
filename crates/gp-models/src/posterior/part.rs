//! The posterior of one Gaussian problem: its solver's, with the mean's uncertainty if it has any.

use faer::{Mat, MatRef};
use gp_linalg::rows::push_rows;
use gp_linalg::{Threads, inner};
use rand::Rng;

use super::trend::Trend;
use crate::error::GpError;
use crate::inference::{Conditioned, Estimate, Marginals, Problem, Queries, Slopes};
use crate::observation::Basis;

#[derive(Clone, Debug)]
pub(crate) struct Part {
    /// With a trend, it has a column for each function of the basis after those of the targets.
    pub solved: Box<dyn Conditioned>,
    pub trend: Option<Trend>,
    /// The residuals and then the basis, which are kept once rows have been appended.
    columns: Option<Mat<f64>>,
}

/// The problem's residuals, and then the basis at its rows.
fn with_basis(problem: Problem<'_>, basis: &Basis) -> Mat<f64> {
    faer::concat![[problem.residuals, basis.at(problem.x)]]
}

/// The trend of a `problem` that includes its basis. `estimate` is cut down to that of the targets.
fn find_trend(
    solved: &dyn Conditioned,
    problem: Problem<'_>,
    basis: Basis,
    estimate: &mut Estimate,
) -> Result<Trend, GpError> {
    let targets = basis.offsets.ncols();
    let [columns, alpha] = solved.quadratic_forms(problem)?;
    // Every column has the same share of what is not its own quadratic form.
    let share = targets as f64 / columns.ncols() as f64;
    let common = estimate.value + 0.5 * inner(columns.as_ref(), alpha.as_ref());
    estimate.value =
        share * common - 0.5 * inner(columns.subcols(0, targets), alpha.subcols(0, targets));
    estimate.standard_error *= share;
    estimate.unexplained *= share;
    let products = Threads::ONE.product(columns.get(.., targets..).transpose(), alpha.as_ref());
    Trend::new(basis, products.get(.., targets..), products.subcols(0, targets))
}

impl Part {
    pub fn of(solved: Box<dyn Conditioned>, trend: Option<Trend>) -> Self {
        Self { solved, trend, columns: None }
    }

    /// `solve` conditions a solver on whichever problem it is given.
    pub fn new(
        problem: Problem<'_>,
        basis: Option<Basis>,
        solve: impl FnOnce(Problem<'_>) -> Result<(Box<dyn Conditioned>, Estimate), GpError>,
    ) -> Result<(Self, Estimate), GpError> {
        let Some(basis) = basis else {
            return solve(problem).map(|(solved, estimate)| (Self::of(solved, None), estimate));
        };
        let columns = with_basis(problem, &basis);
        let problem = Problem { residuals: columns.as_ref(), ..problem };
        let (solved, mut estimate) = solve(problem)?;
        let trend = find_trend(&*solved, problem, basis, &mut estimate)?;
        Ok((Self::of(solved, Some(trend)), estimate))
    }

    /// As [`Conditioned::extend`].
    pub fn extend(&mut self, problem: Problem<'_>) -> Result<Option<Estimate>, GpError> {
        let Some(Trend { basis, .. }) = &self.trend else { return self.solved.extend(problem) };
        let empty = || Mat::zeros(0, problem.residuals.ncols() + basis.functions.len());
        let mut columns = self.columns.take().unwrap_or_else(empty);
        let old = columns.nrows();
        let more = Problem {
            x: problem.x.get(old.., ..),
            residuals: problem.residuals.get(old.., ..),
            ..problem
        };
        push_rows(&mut columns, with_basis(more, basis).as_ref());
        let problem = Problem { residuals: columns.as_ref(), ..problem };
        let Some(mut estimate) = self.solved.extend(problem)? else { return Ok(None) };
        self.trend = Some(find_trend(&*self.solved, problem, basis.clone(), &mut estimate)?);
        self.columns = Some(columns);
        Ok(Some(estimate))
    }

    fn remainders(&self, trend: &Trend, queries: Queries<'_>) -> Result<Mat<f64>, GpError> {
        Ok(trend.remainders(Some(queries.x), self.solved.means(queries)?.as_ref()))
    }

    pub fn means(&self, queries: Queries<'_>) -> Result<Mat<f64>, GpError> {
        let means = self.solved.means(queries)?;
        let Some(trend) = &self.trend else { return Ok(means) };
        Ok(trend.means(trend.remainders(Some(queries.x), means.as_ref()).as_ref(), means.as_ref()))
    }

    pub fn marginals(
        &self,
        queries: Queries<'_>,
        term: Option<usize>,
    ) -> Result<Marginals, GpError> {
        let marginals = self.solved.marginals(queries, term)?;
        let Some(trend) = &self.trend else { return Ok(marginals) };
        let x: Option<MatRef<'_, f64>> = term.is_none().then_some(queries.x);
        Ok(trend.marginals(trend.remainders(x, marginals.means.as_ref()).as_ref(), marginals))
    }

    pub fn covariance(&self, queries: Queries<'_>) -> Result<Mat<f64>, GpError> {
        let mut covariance = self.solved.covariance(queries)?;
        if let Some(trend) = &self.trend {
            let root = trend.whitened(self.remainders(trend, queries)?.as_ref());
            Threads::all().multiply(
                covariance.as_mut(),
                faer::Accum::Add,
                root.transpose(),
                root.as_ref(),
                1.0,
            );
        }
        Ok(covariance)
    }

    /// The means come with them if they are asked for, or had to be found anyway.
    pub fn slopes(
        &self,
        queries: Queries<'_>,
        with_means: bool,
    ) -> Result<(Slopes, Option<Mat<f64>>), GpError> {
        let slopes = self.solved.slopes(queries)?;
        let Some(trend) = &self.trend else {
            return Ok((slopes, with_means.then(|| self.means(queries)).transpose()?));
        };
        let means = self.solved.means(queries)?;
        let remainders = trend.remainders(Some(queries.x), means.as_ref());
        Ok((
            trend.slopes(queries.x, remainders.as_ref(), slopes)?,
            Some(trend.means(remainders.as_ref(), means.as_ref())),
        ))
    }

    pub fn deviations(
        &self,
        problem: Problem<'_>,
        queries: Queries<'_>,
        count: usize,
        rng: &mut dyn Rng,
    ) -> Result<Vec<Mat<f64>>, GpError> {
        let mut deviations = self.solved.deviations(problem, queries, count, rng)?;
        if let Some(trend) = &self.trend {
            let remainders = self.remainders(trend, queries)?;
            deviations
                .iter_mut()
                .for_each(|draws| *draws += trend.deviations(remainders.as_ref(), count, rng));
        }
        Ok(deviations)
    }

    pub fn leave_one_out(&self, problem: Problem<'_>) -> Result<Marginals, GpError> {
        let Some(trend) = &self.trend else { return self.solved.leave_one_out(problem) };
        let columns = with_basis(problem, &trend.basis);
        let without =
            self.solved.leave_one_out(Problem { residuals: columns.as_ref(), ..problem })?;
        Ok(trend.leaving_out(problem.x, problem.residuals, problem.noise, &without))
    }
}
