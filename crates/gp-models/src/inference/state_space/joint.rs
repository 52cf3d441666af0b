//! Many queries together. Both their covariance and their draws are a prior's, less the posterior mean that
//! the same prior's values at the rows would give.

use faer::Mat;
use gp_kernels::{KernelError, Points};
use gp_linalg::rows::select_rows;
use gp_linalg::state_space::Simulation;
use gp_linalg::{Probes, work};
use rand::Rng;

use super::posterior::SeriesPosterior;
use super::series::{scatter, sort};
use crate::error::GpError;
use crate::inference::posterior::finish_covariance;
use crate::inference::{Expansion, Queries};

/// Columns are smoothed together, up to this many and to this many numbers.
const MOST_COLUMNS: usize = 128;
const MOST_NUMBERS: usize = 1 << 24;

/// The first and the number of each group of this many columns.
fn groups(columns: usize, rows: usize) -> impl Iterator<Item = (usize, usize)> {
    let most = (MOST_NUMBERS / rows).clamp(1, MOST_COLUMNS);
    (0..columns).step_by(most).map(move |first| (first, most.min(columns - first)))
}

impl SeriesPosterior {
    pub(super) fn joint_covariance(&self, queries: Queries<'_>) -> Result<Mat<f64>, GpError> {
        let m = queries.x.nrows();
        queries.budget.check("the joint covariance", work([2, m, m]))?;
        let rows = Points::new(queries.kernel, self.series().x)?;
        let encoded = rows.others(queries.kernel, queries.x)?;
        let mut covariance = encoded.covariance_with(&encoded)?;
        for (first, count) in groups(m, rows.len()) {
            let group: Vec<usize> = (first..first + count).collect();
            let cross = rows.covariance_with(&encoded.select(&group))?;
            let mut columns = covariance.subcols_mut(first, count);
            columns -= self.values(queries, cross.as_ref())?;
        }
        Ok(finish_covariance(covariance, self.series().jitter))
    }

    /// Draws of f less its mean, by Matheron's rule.
    pub(super) fn draws(
        &self,
        queries: Queries<'_>,
        count: usize,
        rng: &mut dyn Rng,
    ) -> Result<Mat<f64>, GpError> {
        KernelError::check_finite("x", queries.x)?;
        let series = self.series();
        let dynamics = series.dynamics;
        let n = series.x.nrows();
        let x = faer::concat![[series.x], [queries.x]];
        let mut order = Vec::new();
        sort(dynamics.times(x.as_ref()), &mut order);
        let noise = |i: usize| (series.noise.get(i).unwrap_or(&0.0) + series.jitter).sqrt();

        let mut draws = Mat::zeros(queries.x.nrows(), count);
        for (first, count) in groups(count, x.nrows()) {
            let mut simulation = Simulation::new(&dynamics.layout, count);
            let mut prior = Mat::zeros(x.nrows(), count);
            let mut times = vec![f64::NEG_INFINITY];
            for rows in order.chunks(dynamics.segment_rows()) {
                let x = select_rows(x.as_ref(), rows);
                times.drain(..times.len() - 1);
                times.extend(dynamics.times(x.as_ref()).iter());
                let steps = dynamics.steps(&times[..rows.len()], &times[1..], x.as_ref());
                let values = simulation.advance(&steps, rng)?;
                let normals = Probes::Normal.draw(rows.len(), count, rng);
                let noisy = |i: usize, j: usize| values[(i, j)] + noise(rows[i]) * normals[(i, j)];
                scatter(rows, Mat::from_fn(rows.len(), count, noisy).as_ref(), 1.0, &mut prior);
            }
            let (at_rows, at_queries) = prior.as_ref().split_at_row(n);
            draws.subcols_mut(first, count).copy_from(at_queries - self.values(queries, at_rows)?);
        }
        Ok(draws)
    }
}
