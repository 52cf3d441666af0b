use faer::{Mat, MatRef};
use gp_kernels::KernelError;
use rayon::prelude::*;

use crate::data::AsMatrix;
use crate::error::{GpError, checked_level};
use crate::likelihood::{LEAST_VARIANCE, Latent, Likelihood, quantile};
use crate::model::{AsLikelihood, GaussianNoise};
use crate::normal;

const MOMENTS: GpError = GpError::NotOffered(
    "a mean and a variance, which need one latent function and `conditional_moments`; for classes, use `probabilities`",
);
const INTERVALS: GpError = GpError::NotOffered(
    "intervals, which need one latent function, `conditional_moments` and `cdf`",
);
const CLASSES: GpError = GpError::NotOffered("classes");

/// The predictive distribution at some points, each on its own, in the target's own terms.
///
/// Each vector has an entry for each point. Several Gaussian targets follow one another. A
/// likelihood's several latent functions lie side by side, point after point.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction<L = GaussianNoise> {
    /// The mean of a new target: a level, a rate, or the probability of class 1. It is empty if
    /// the likelihood gives none, where [`Self::mean`] says why.
    pub mean: Vec<f64>,
    /// The variance of a new target, likewise. With Gaussian noise it is the latent one plus the noise.
    pub variance: Vec<f64>,
    /// The mean of the function's value. With Gaussian noise it equals `mean`.
    pub latent_mean: Vec<f64>,
    /// The variance of the function's value.
    pub latent_variance: Vec<f64>,
    pub(super) functions: usize,
    pub(super) observed: L,
}

/// A [`Prediction`] under a likelihood.
pub type VariationalPrediction<'a> = Prediction<&'a dyn Likelihood>;

impl Prediction {
    /// The part that belongs to one target column, if there is such a column.
    pub fn target(&self, column: usize) -> Option<Self> {
        let points = self.mean.len() / self.functions;
        let part = |values: &[f64]| values[column * points..][..points].to_vec();
        (column < self.functions).then(|| Self {
            mean: part(&self.mean),
            variance: part(&self.variance),
            latent_mean: part(&self.latent_mean),
            latent_variance: part(&self.latent_variance),
            functions: 1,
            observed: GaussianNoise,
        })
    }

    /// The standard deviation of a new target.
    pub fn std(&self) -> Vec<f64> {
        self.variance.iter().map(|variance| variance.sqrt()).collect()
    }

    /// The same function's prediction, for targets that depend on it as `observed` says.
    pub(super) fn under<L: AsLikelihood>(self, observed: L) -> Prediction<L> {
        let Self { mean, variance, latent_mean, latent_variance, functions, .. } = self;
        let mut this =
            Prediction { mean, variance, latent_mean, latent_variance, functions, observed };
        if let Some(likelihood) = this.observed.as_likelihood() {
            let points = this.mean.len() / functions;
            let by_point = |k: usize| k % functions * points + k / functions;
            this.latent_mean =
                (0..this.mean.len()).map(|k| this.latent_mean[by_point(k)]).collect();
            this.latent_variance = (0..this.mean.len())
                .map(|k| this.latent_variance[by_point(k)].max(LEAST_VARIANCE))
                .collect();
            (this.mean, this.variance) =
                this.each(|_, f| likelihood.moments(f)).unwrap_or_default().into_iter().unzip();
        }
        this
    }
}

impl VariationalPrediction<'_> {
    /// The standard deviation of a new target.
    pub fn std(&self) -> Result<Vec<f64>, GpError> {
        Ok(self.variance()?.into_iter().map(f64::sqrt).collect())
    }

    /// A row for each point, with each class's probability.
    pub fn probabilities(&self) -> Result<Mat<f64>, GpError> {
        let classes = self.observed.classes().ok_or(CLASSES)?;
        let rows = self.each(|_, f| self.observed.probabilities(f)).ok_or(CLASSES)?;
        Ok(Mat::from_fn(rows.len(), classes, |i, class| rows[i][class]))
    }

    /// The likeliest class at each point.
    pub fn classes(&self) -> Result<Vec<usize>, GpError> {
        let likeliest = |row: faer::RowRef<'_, f64>| {
            (0..row.ncols())
                .fold(0, |best, class| if row[class] > row[best] { class } else { best })
        };
        Ok(self.probabilities()?.row_iter().map(likeliest).collect())
    }

    /// The share of `y` that is the likeliest class.
    pub fn accuracy(&self, y: impl AsMatrix) -> Result<f64, GpError> {
        let classes = self.classes()?;
        self.average(y.as_matrix(), true, |i, y, _| Some(f64::from(classes[i] as f64 == y)))
    }
}

impl<L: AsLikelihood> Prediction<L> {
    /// The mean of a new target.
    pub fn mean(&self) -> Result<Vec<f64>, GpError> {
        self.offered(&self.mean).cloned()
    }

    /// The variance of a new target.
    pub fn variance(&self) -> Result<Vec<f64>, GpError> {
        self.offered(&self.variance).cloned()
    }

    /// The central intervals that hold a new target with probability `level`, such as 0.95. For
    /// whole numbers, the probability is at least that.
    pub fn interval(&self, level: f64) -> Result<Vec<(f64, f64)>, GpError> {
        let tail = 0.5 * (1.0 - checked_level(level)?);
        let Some(likelihood) = self.observed.as_likelihood() else {
            return Ok(central(level, &self.mean, &self.variance));
        };
        self.each(|_, f| {
            Some((quantile(likelihood, tail, f)?, quantile(likelihood, 1.0 - tail, f)?))
        })
        .ok_or(INTERVALS)
    }

    /// The central intervals that hold the true level, rate or probability with probability `level`.
    pub fn latent_interval(&self, level: f64) -> Result<Vec<(f64, f64)>, GpError> {
        let intervals = central(checked_level(level)?, &self.latent_mean, &self.latent_variance);
        let Some(likelihood) = self.observed.as_likelihood() else { return Ok(intervals) };
        let respond = |(low, high)| {
            let ends = [likelihood.response(low)?, likelihood.response(high)?];
            Some((ends[0].min(ends[1]), ends[0].max(ends[1])))
        };
        intervals.into_iter().map(respond).collect::<Option<_>>().ok_or(INTERVALS)
    }

    /// The root mean squared error of the mean, against targets or against their true means.
    pub fn rmse(&self, y: impl AsMatrix) -> Result<f64, GpError> {
        let means = self.offered(&self.mean)?;
        Ok(self.average(y.as_matrix(), false, |i, y, _| Some((y - means[i]).powi(2)))?.sqrt())
    }

    /// The negative log predictive density or probability of `y`, averaged, in nats.
    pub fn nlpd(&self, y: impl AsMatrix) -> Result<f64, GpError> {
        self.average(y.as_matrix(), true, |i, y, f| match self.observed.as_likelihood() {
            Some(likelihood) => Some(-likelihood.log_predictive(y, f)),
            None => {
                let std = self.variance[i].max(f64::MIN_POSITIVE).sqrt();
                Some(std.ln() - normal::log_pdf((y - self.mean[i]) / std))
            }
        })
    }

    /// The share of `y` that lies in [`Self::interval`].
    pub fn coverage(&self, y: impl AsMatrix, level: f64) -> Result<f64, GpError> {
        let tail = 0.5 * (1.0 - checked_level(level)?);
        let z = normal::half_width(level);
        self.average(y.as_matrix(), true, |i, y, f| {
            let Some(likelihood) = self.observed.as_likelihood() else {
                return Some(f64::from((y - self.mean[i]).abs() <= z * self.variance[i].sqrt()));
            };
            let at_most = likelihood.predictive_cdf(y, f)?;
            let below = if likelihood.is_discrete() {
                likelihood.predictive_cdf(y - 1.0, f)?
            } else {
                at_most
            };
            Some(f64::from(at_most >= tail && below < 1.0 - tail))
        })
    }

    fn offered<'a>(&self, moments: &'a Vec<f64>) -> Result<&'a Vec<f64>, GpError> {
        if moments.is_empty() && !self.latent_mean.is_empty() { Err(MOMENTS) } else { Ok(moments) }
    }

    /// How many latent values each target depends on.
    fn latents(&self) -> usize {
        self.observed.as_likelihood().map_or(1, |_| self.functions)
    }

    /// What `value` makes of each target's number and latent values, if it has an answer for all.
    fn each<T: Send>(
        &self,
        value: impl Fn(usize, Latent<'_>) -> Option<T> + Sync,
    ) -> Option<Vec<T>> {
        let [means, variances] = [&self.latent_mean, &self.latent_variance]
            .map(|values| values.par_chunks_exact(self.latents()));
        let targets = means.zip(variances).enumerate().with_min_len(64);
        targets.map(|(i, (mean, variance))| value(i, Latent { mean, variance })).collect()
    }

    /// The average of `score` over `y`, which is checked against the likelihood if it `is_targets`.
    fn average(
        &self,
        y: MatRef<'_, f64>,
        is_targets: bool,
        score: impl Fn(usize, f64, Latent<'_>) -> Option<f64> + Sync,
    ) -> Result<f64, GpError> {
        KernelError::check_size("columns of y", self.functions / self.latents(), y.ncols())?;
        KernelError::check_size("rows of y", self.latent_mean.len() / self.functions, y.nrows())?;
        KernelError::check_finite("y", y)?;
        if y.nrows() == 0 {
            return Err(GpError::Empty { what: "y", rows: 0, columns: y.ncols() });
        }
        self.observed
            .as_likelihood()
            .filter(|_| is_targets)
            .map_or(Ok(()), |likelihood| likelihood.check_targets(y))?;
        let scores =
            self.each(|i, f| score(i, y[(i % y.nrows(), i / y.nrows())], f)).ok_or(INTERVALS)?;
        Ok(scores.iter().sum::<f64>() / scores.len() as f64)
    }
}

/// The central intervals of some normal distributions.
fn central(level: f64, means: &[f64], variances: &[f64]) -> Vec<(f64, f64)> {
    let z = normal::half_width(level);
    means
        .iter()
        .zip(variances)
        .map(|(mean, variance)| (mean - z * variance.sqrt(), mean + z * variance.sqrt()))
        .collect()
}
