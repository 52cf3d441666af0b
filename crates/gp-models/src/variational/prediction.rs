use faer::Mat;
use gp_kernels::KernelError;
use rayon::prelude::*;

use super::model::check_targets;
use crate::error::checked_level;
use crate::likelihood::{Latent, Likelihood, quantile};
use crate::{AsMatrix, GpError, normal};

const MOMENTS: &str =
    "a mean and a variance, which need one latent function and `conditional_moments`";
const INTERVALS: &str =
    "intervals, which need one latent function, `conditional_moments` and `cdf`";

/// The predictive distribution of a [`VariationalPosterior`](crate::VariationalPosterior), in the
/// target's own terms: probabilities for classes, rates for counts, and intervals.
#[derive(Clone)]
pub struct VariationalPrediction<'a> {
    /// Point after point, the mean of each latent function.
    pub latent_mean: Vec<f64>,
    /// The variances, laid out alike.
    pub latent_variance: Vec<f64>,
    pub(super) likelihood: &'a dyn Likelihood,
}

impl std::fmt::Debug for VariationalPrediction<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("VariationalPrediction")
            .field("latent_mean", &self.latent_mean)
            .field("latent_variance", &self.latent_variance)
            .finish()
    }
}

impl VariationalPrediction<'_> {
    /// The mean of a new target: the probability of class 1, the rate of a count, or a level.
    pub fn mean(&self) -> Result<Vec<f64>, GpError> {
        self.each(MOMENTS, |_, f| Some(self.likelihood.moments(f)?.0))
    }

    /// The variance of a new target.
    pub fn variance(&self) -> Result<Vec<f64>, GpError> {
        self.each(MOMENTS, |_, f| Some(self.likelihood.moments(f)?.1))
    }

    /// Its standard deviation.
    pub fn std(&self) -> Result<Vec<f64>, GpError> {
        Ok(self.variance()?.into_iter().map(f64::sqrt).collect())
    }

    /// A row for each point, with each class's probability.
    pub fn probabilities(&self) -> Result<Mat<f64>, GpError> {
        let classes = self.likelihood.classes().ok_or(GpError::NotOffered("classes"))?;
        let rows = self.each("classes", |_, f| self.likelihood.probabilities(f))?;
        Ok(Mat::from_fn(rows.len(), classes, |i, class| rows[i][class]))
    }

    /// The likeliest class at each point.
    pub fn classes(&self) -> Result<Vec<usize>, GpError> {
        let probabilities = self.probabilities()?;
        Ok(probabilities
            .row_iter()
            .map(|row| {
                (0..row.ncols())
                    .fold(0, |best, class| if row[class] > row[best] { class } else { best })
            })
            .collect())
    }

    /// The central intervals that hold the true probability, rate or level with probability `level`.
    pub fn latent_interval(&self, level: f64) -> Result<Vec<(f64, f64)>, GpError> {
        let z = normal::half_width(checked_level(level)?);
        self.each(INTERVALS, |_, f| {
            let [low, high] =
                [-z, z].map(|z| self.likelihood.response(f.mean[0] + z * f.variance[0].sqrt()));
            Some((low?.min(high?), low?.max(high?)))
        })
    }

    /// The central intervals that hold a new target with a probability of at least `level`.
    pub fn interval(&self, level: f64) -> Result<Vec<(f64, f64)>, GpError> {
        let tail = 0.5 * (1.0 - checked_level(level)?);
        self.each(INTERVALS, |_, f| {
            Some((quantile(self.likelihood, tail, f)?, quantile(self.likelihood, 1.0 - tail, f)?))
        })
    }

    /// The root mean squared error of [`Self::mean`], against targets or against the true means.
    pub fn rmse(&self, y: impl AsMatrix) -> Result<f64, GpError> {
        let y = self.column(&y)?;
        Ok((self.mean()?.iter().zip(&y).map(|(mean, y)| (y - mean).powi(2)).sum::<f64>()
            / y.len() as f64)
            .sqrt())
    }

    /// The negative log predictive density or probability of `y`, averaged, in nats.
    pub fn nlpd(&self, y: impl AsMatrix) -> Result<f64, GpError> {
        self.average("a density", y, |y, f| Some(-self.likelihood.log_predictive(y, f)))
    }

    /// The share of `y` that lies in [`Self::interval`].
    pub fn coverage(&self, y: impl AsMatrix, level: f64) -> Result<f64, GpError> {
        let tail = 0.5 * (1.0 - checked_level(level)?);
        self.average(INTERVALS, y, |y, f| {
            let at_most = self.likelihood.predictive_cdf(y, f)?;
            let below = if self.likelihood.is_discrete() {
                self.likelihood.predictive_cdf(y - 1.0, f)?
            } else {
                at_most
            };
            Some(f64::from(at_most >= tail && below < 1.0 - tail))
        })
    }

    /// The share of `y` that is the likeliest class.
    pub fn accuracy(&self, y: impl AsMatrix) -> Result<f64, GpError> {
        let y = self.targets(&y)?;
        Ok(self.classes()?.iter().zip(&y).filter(|(class, y)| **class as f64 == **y).count() as f64
            / y.len() as f64)
    }

    fn each<T: Send>(
        &self,
        what: &'static str,
        value: impl Fn(usize, Latent<'_>) -> Option<T> + Sync,
    ) -> Result<Vec<T>, GpError> {
        let latents = self.likelihood.latents();
        let points = self
            .latent_mean
            .par_chunks_exact(latents)
            .zip(self.latent_variance.par_chunks_exact(latents))
            .enumerate();
        points
            .map(|(i, (mean, variance))| {
                value(i, Latent { mean, variance }).ok_or(GpError::NotOffered(what))
            })
            .collect()
    }

    fn targets(&self, y: &impl AsMatrix) -> Result<Vec<f64>, GpError> {
        let y = self.column(y)?;
        check_targets(self.likelihood, &y).map(|()| y)
    }

    fn column(&self, y: &impl AsMatrix) -> Result<Vec<f64>, GpError> {
        let y = y.as_matrix();
        KernelError::check_size("columns of y", 1, y.ncols())?;
        KernelError::check_size(
            "rows of y",
            self.latent_mean.len() / self.likelihood.latents(),
            y.nrows(),
        )?;
        KernelError::check_finite("y", y)?;
        if y.nrows() == 0 {
            return Err(GpError::Empty { what: "y", rows: 0, columns: 1 });
        }
        Ok(y.col(0).iter().copied().collect())
    }

    fn average(
        &self,
        what: &'static str,
        y: impl AsMatrix,
        score: impl Fn(f64, Latent<'_>) -> Option<f64> + Sync,
    ) -> Result<f64, GpError> {
        let y = self.targets(&y)?;
        Ok(self.each(what, |i, f| score(y[i], f))?.iter().sum::<f64>() / y.len() as f64)
    }
}
