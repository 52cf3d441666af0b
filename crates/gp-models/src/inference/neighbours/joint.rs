//! Many queries together. A few share one neighbourhood, and a whole map is simulated point by point.

use std::collections::BTreeSet;

use faer::Mat;
use gp_linalg::{Noisy, Probes, Sequence, Threads, rounding_level, work};
use rand::Rng;

use super::posterior::Kriged;
use crate::error::GpError;
use crate::inference::matrix_free::Gram;
use crate::inference::{Predictor, Queries, draw};
use crate::watch::UNWATCHED;

/// Up to this many queries share a neighbourhood, if it has at most this many rows. Each factorisation then
/// takes a few hundredths of a second.
const MOST_SHARING: usize = 1500;

/// In a simulation, each query has this share of its variance as noise of its own. Without any, close
/// queries would be regressed on each other with huge weights, which magnify the approximation's error.
const NUGGET: f64 = 1e-4;

impl Kriged {
    /// Its diagonal is what each query gets on its own.
    pub(super) fn joint_covariance(&self, queries: Queries<'_>) -> Result<Mat<f64>, GpError> {
        self.covariance_from(self.shared_neighbours(queries)?, queries)
    }

    fn covariance_from(
        &self,
        shared: Option<Vec<usize>>,
        queries: Queries<'_>,
    ) -> Result<Mat<f64>, GpError> {
        let m = queries.x.nrows();
        queries.budget.check("the joint covariance", work([4, m, m]))?;
        let variances = self.marginals(queries, None)?.variances;
        let covariance = if let Some(rows) = shared {
            self.rows.local(rows, self.coefficients.subcols(0, 0))?.covariance(queries)?
        } else {
            let sequence = self.sequence(queries, &variances)?;
            let root =
                sequence.times(Mat::identity(sequence.sources(), sequence.sources()).as_ref())?;
            Threads::all().product(root.as_ref(), root.transpose())
        };
        let scale = |i: usize| (variances[i] / covariance[(i, i)]).sqrt();
        let scales: Vec<f64> =
            (0..m).map(|i| if covariance[(i, i)] > 0.0 { scale(i) } else { 0.0 }).collect();
        let entry = |i: usize, j: usize| scales[i] * scales[j] * covariance[(i.max(j), i.min(j))];
        Ok(Mat::from_fn(m, m, |i, j| if i == j { variances[i] } else { entry(i, j) }))
    }

    pub(super) fn joint_deviations(
        &self,
        queries: Queries<'_>,
        functions: usize,
        count: usize,
        rng: &mut dyn Rng,
    ) -> Result<Vec<Mat<f64>>, GpError> {
        if let shared @ Some(_) = self.shared_neighbours(queries)? {
            return draw(queries, self.covariance_from(shared, queries)?, functions, count, rng);
        }
        let m = queries.x.nrows();
        let numbers = self.rows.kriging.sequence_numbers(m) + work([2 + functions, m, count]);
        queries.budget.check("the samples", numbers)?;
        let sequence = self.sequence(queries, &self.marginals(queries, None)?.variances)?;
        let draw =
            |_| Ok(sequence.times(Probes::Normal.draw(sequence.sources(), count, rng).as_ref())?);
        (0..functions).map(draw).collect()
    }

    /// The neighbours of all the queries, if they are few.
    fn shared_neighbours(&self, queries: Queries<'_>) -> Result<Option<Vec<usize>>, GpError> {
        if queries.x.nrows() > MOST_SHARING {
            return Ok(None);
        }
        let encoded = self.rows.points.others(queries.kernel, queries.x)?;
        let rows: BTreeSet<usize> = self.rows.neighbours(&encoded).flatten().collect();
        // A tolerance so tight that every row is a neighbour has paid for them already.
        let most = self.rows.neighbours(&encoded).take(1).flatten().count().max(MOST_SHARING);
        Ok((rows.len() <= most).then(|| rows.into_iter().collect()))
    }

    fn sequence(&self, queries: Queries<'_>, variances: &[f64]) -> Result<Sequence, GpError> {
        let encoded = self.rows.points.others(queries.kernel, queries.x)?;
        let joint = self.rows.points.followed_by(&encoded)?;
        let least = self.rows.jitter + rounding_level(&encoded.diagonal()).max(f64::MIN_POSITIVE);
        let nuggets = variances.iter().map(|variance| least + NUGGET * variance);
        let noise: Vec<f64> = self.rows.diagonal.iter().copied().chain(nuggets).collect();
        let covariance = Noisy { matrix: &Gram::new(&joint, &UNWATCHED), noise: &noise };
        Ok(self.rows.kriging.sequence(covariance, encoded.coordinates().as_ref())?)
    }
}
