use gp_kernels::KernelError;

use crate::error::checked_level;
use crate::{AsMatrix, GpError, normal};

/// The predictive distribution at some points, each on its own.
///
/// Each vector has an entry for each point. With several targets, they follow one another.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Prediction {
    /// The mean, of the function and of an observation alike.
    pub mean: Vec<f64>,
    /// The variance of the function's value.
    pub latent_variance: Vec<f64>,
    /// The variance of a new observation: the latent variance plus the noise.
    pub variance: Vec<f64>,
    pub(crate) targets: usize,
}

impl Prediction {
    /// The part that belongs to one target column, if there is such a column.
    pub fn target(&self, column: usize) -> Option<Self> {
        let points = self.mean.len() / self.targets;
        let part = |values: &[f64]| values[column * points..][..points].to_vec();
        (column < self.targets).then(|| Self {
            mean: part(&self.mean),
            latent_variance: part(&self.latent_variance),
            variance: part(&self.variance),
            targets: 1,
        })
    }

    /// The standard deviation of a new observation.
    pub fn std(&self) -> Vec<f64> {
        self.variance.iter().map(|variance| variance.sqrt()).collect()
    }

    /// The central intervals that hold a new observation with probability `level`, such as 0.95.
    pub fn interval(&self, level: f64) -> Result<Vec<(f64, f64)>, GpError> {
        self.around_mean(level, &self.variance)
    }

    /// The central intervals that hold the function's value with probability `level`.
    pub fn latent_interval(&self, level: f64) -> Result<Vec<(f64, f64)>, GpError> {
        self.around_mean(level, &self.latent_variance)
    }

    fn around_mean(&self, level: f64, variances: &[f64]) -> Result<Vec<(f64, f64)>, GpError> {
        let z = normal::half_width(checked_level(level)?);
        Ok(self
            .mean
            .iter()
            .zip(variances)
            .map(|(mean, variance)| (mean - z * variance.sqrt(), mean + z * variance.sqrt()))
            .collect())
    }

    /// The negative log predictive density of the true values `y`, averaged, in nats.
    pub fn nlpd(&self, y: impl AsMatrix) -> Result<f64, GpError> {
        self.average(y, |error, variance| {
            let std = variance.max(f64::MIN_POSITIVE).sqrt();
            std.ln() - normal::log_pdf(error / std)
        })
    }

    /// The share of the true values `y` that lie in [`Self::interval`].
    pub fn coverage(&self, y: impl AsMatrix, level: f64) -> Result<f64, GpError> {
        let z = normal::half_width(checked_level(level)?);
        self.average(y, |error, variance| f64::from(error.abs() <= z * variance.sqrt()))
    }

    /// The root mean squared error of the mean, against the true values `y`.
    pub fn rmse(&self, y: impl AsMatrix) -> Result<f64, GpError> {
        Ok(self.average(y, |error, _| error * error)?.sqrt())
    }

    /// The average of `score(error, variance)` over the points and targets.
    fn average(&self, y: impl AsMatrix, score: impl Fn(f64, f64) -> f64) -> Result<f64, GpError> {
        let y = y.as_matrix();
        KernelError::check_size("columns of y", self.targets, y.ncols())?;
        KernelError::check_size("rows of y", self.mean.len() / self.targets, y.nrows())?;
        KernelError::check_finite("y", y)?;
        if y.nrows() == 0 {
            return Err(GpError::Empty { what: "y", rows: 0, columns: y.ncols() });
        }
        let truths = y.col_iter().flat_map(|column| column.iter());
        let scores = truths
            .zip(&self.mean)
            .zip(&self.variance)
            .map(|((y, mean), &variance)| score(y - mean, variance));
        Ok(scores.sum::<f64>() / self.mean.len() as f64)
    }
}
