//! The posterior keeps the rows, and the filter's state after each segment. A prediction smooths the
//! segments that it needs, so it takes little memory, and one past the last row needs none of them.

use std::sync::Arc;

use faer::{Mat, MatRef};

use gp_linalg::rows::push_rows;
use gp_linalg::state_space::{Past, Segment};
use rand::Rng;

use super::Evaluation;
use super::dynamics::Dynamics;
use super::queries::{Futures, Smoother};
use super::series::{Series, Wanted, sort};
use crate::error::GpError;
use crate::inference::{
    Conditioned, Estimate, Expansion, Jitter, Marginals, Predictor, Problem, Queries, Slopes,
};
use crate::watch::UNWATCHED;

#[derive(Clone, Debug)]
pub(super) struct SeriesPosterior {
    dynamics: Dynamics,
    x: Mat<f64>,
    residuals: Mat<f64>,
    noise: Vec<f64>,
    order: Vec<usize>,
    jitter: Jitter,
    pasts: Vec<Past>,
    /// For each of what may be [`Wanted`]. Clones share them, until one gains rows.
    futures: Arc<[Futures; 2]>,
    totals: Totals,
}

/// ln |K| and rᵀK⁻¹r, or some rows' shares of them.
#[derive(Clone, Debug)]
pub(super) struct Totals {
    log_determinant: f64,
    quadratic_forms: Mat<f64>,
}

impl Totals {
    pub fn of(segment: &Segment) -> Self {
        Self {
            log_determinant: segment.log_determinant(),
            quadratic_forms: segment.quadratic_forms(),
        }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            log_determinant: self.log_determinant + other.log_determinant,
            quadratic_forms: self.quadratic_forms + other.quadratic_forms,
        }
    }

    fn log_density(&self, series: Series<'_>) -> Result<f64, GpError> {
        let trace = self.quadratic_forms.diagonal().column_vector().sum();
        series.log_density(self.log_determinant, trace)
    }
}

impl SeriesPosterior {
    pub fn new(
        problem: Problem<'_>,
        filtered: Evaluation,
        order: Vec<usize>,
        totals: Vec<Totals>,
    ) -> Self {
        Self {
            dynamics: filtered.dynamics,
            x: problem.x.to_owned(),
            residuals: problem.residuals.to_owned(),
            noise: problem.noise.to_vec(),
            order,
            jitter: Jitter::new(problem.jitter.given, filtered.jitter),
            pasts: filtered.pasts,
            futures: Arc::default(),
            totals: totals.into_iter().reduce(Totals::plus).expect("there is a row"),
        }
    }

    pub fn series(&self) -> Series<'_> {
        Series {
            dynamics: &self.dynamics,
            x: self.x.as_ref(),
            residuals: self.residuals.as_ref(),
            noise: &self.noise,
            jitter: self.jitter.given + self.jitter.added,
            order: &self.order,
            watch: &UNWATCHED,
        }
    }

    pub fn estimate(&self) -> Result<Estimate, GpError> {
        let value = self.totals.log_density(self.series())?;
        Ok(Estimate { value, jitter: self.jitter.added, ..Estimate::default() })
    }

    fn smoother(&self, wanted: Wanted) -> Smoother<'_> {
        let futures = &self.futures[wanted as usize];
        Smoother { series: self.series(), pasts: &self.pasts, futures, wanted }
    }

    /// Runs `work` on the posterior that other residuals would give.
    fn given<T>(
        &self,
        residuals: MatRef<'_, f64>,
        wanted: Wanted,
        work: impl FnOnce(Smoother<'_>) -> Result<T, GpError>,
    ) -> Result<T, GpError> {
        let series = Series { residuals, ..self.series() };
        let (pasts, _) = series.filter(0, series.start(), |_| ())?;
        work(Smoother { series, pasts: &pasts, futures: &Futures::default(), wanted })
    }
}

impl Predictor for SeriesPosterior {
    fn means(&self, queries: Queries<'_>) -> Result<Mat<f64>, GpError> {
        Ok(self.smoother(Wanted::Means).marginals(queries.x, None)?.means)
    }

    fn marginals(&self, queries: Queries<'_>, term: Option<usize>) -> Result<Marginals, GpError> {
        let mut marginals = self.smoother(Wanted::Everything).marginals(queries.x, term)?;
        let jitter = if term.is_none() { self.series().jitter } else { 0.0 };
        marginals.variances.iter_mut().for_each(|variance| *variance += jitter);
        Ok(marginals)
    }

    fn covariance(&self, queries: Queries<'_>) -> Result<Mat<f64>, GpError> {
        self.joint_covariance(queries)
    }

    fn slopes(&self, queries: Queries<'_>) -> Result<Slopes, GpError> {
        self.smoother(Wanted::Everything).slopes(queries.x)
    }

    fn expansion(&self, _: Problem<'_>) -> Result<(Arc<dyn Expansion>, Mat<f64>), GpError> {
        Ok((Arc::new(self.clone()), self.residuals.clone()))
    }
}

/// Its weights are residuals, and each use smooths them.
impl Expansion for SeriesPosterior {
    fn values(&self, queries: Queries<'_>, weights: MatRef<'_, f64>) -> Result<Mat<f64>, GpError> {
        self.given(weights, Wanted::Means, |smoother| {
            Ok(smoother.marginals(queries.x, None)?.means)
        })
    }

    fn gradients(
        &self,
        queries: Queries<'_>,
        weights: MatRef<'_, f64>,
    ) -> Result<Mat<f64>, GpError> {
        self.given(weights, Wanted::Everything, |smoother| {
            Ok(smoother.slopes(queries.x)?.swap_remove(0))
        })
    }
}

impl Conditioned for SeriesPosterior {
    fn deviations(
        &self,
        problem: Problem<'_>,
        queries: Queries<'_>,
        count: usize,
        rng: &mut dyn Rng,
    ) -> Result<Vec<Mat<f64>>, GpError> {
        (0..problem.residuals.ncols()).map(|_| self.draws(queries, count, rng)).collect()
    }

    fn quadratic_forms(&self, _: Problem<'_>) -> Result<[Mat<f64>; 2], GpError> {
        let columns = self.residuals.ncols();
        Ok([Mat::identity(columns, columns), self.totals.quadratic_forms.clone()])
    }

    fn leave_one_out(&self, problem: Problem<'_>) -> Result<Marginals, GpError> {
        let (alpha, precisions) = self.series().solve(&self.pasts, Wanted::Everything)?;
        Ok(Marginals::leaving_out(problem, alpha.as_ref(), &precisions))
    }

    /// The filter carries on from its last state, if no new row is earlier than the old ones.
    fn extend(&mut self, problem: Problem<'_>) -> Result<Option<Estimate>, GpError> {
        let old = self.order.len();
        let times = self.dynamics.times(problem.x);
        let mut new = Vec::new();
        sort(times.get(old..), &mut new);
        if times[old + new[0]] < self.series().time(old - 1) {
            return Ok(None);
        }
        self.order.extend(new.iter().map(|row| old + row));
        let series = super::series(problem, &self.dynamics, &self.order, self.jitter.added);
        let last = self.pasts.last().expect("there is a row").clone();
        let grown = series.filter(old, last, Totals::of).and_then(|(pasts, totals)| {
            let totals = totals.into_iter().fold(self.totals.clone(), Totals::plus);
            totals.log_density(series).map(|_| (pasts, totals))
        });
        let Ok((pasts, totals)) = grown else {
            // Solving afresh adds the jitter that the new rows need, or reports what is wrong.
            self.order.truncate(old);
            return Ok(None);
        };
        self.pasts.truncate(old / self.dynamics.segment_rows());
        self.pasts.extend(pasts);
        self.futures = Arc::default();
        self.totals = totals;
        push_rows(&mut self.x, problem.x.get(old.., ..));
        push_rows(&mut self.residuals, problem.residuals.get(old.., ..));
        self.noise.extend(&problem.noise[old..]);
        self.estimate().map(Some)
    }
}
