use gp_kernels::{KernelError, ensure_finite};

use crate::{AsMatrix, GpError};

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
    /// The root mean squared error of the mean, against the true values `y`.
    pub fn rmse(&self, y: impl AsMatrix) -> Result<f64, GpError> {
        Ok(self.average(y, |error, _| error * error)?.sqrt())
    }

    /// The average of `score(error, variance)` over the points and targets.
    fn average(&self, y: impl AsMatrix, score: impl Fn(f64, f64) -> f64) -> Result<f64, GpError> {
        let y = y.as_matrix();
        KernelError::check_size("columns of y", self.targets, y.ncols())?;
        KernelError::check_size("rows of y", self.mean.len() / self.targets, y.nrows())?;
        ensure_finite("y", y)?;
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
