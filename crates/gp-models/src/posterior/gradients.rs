//! How predictions change with their inputs.

use faer::{Mat, MatRef};
use gp_kernels::{Kernel, KernelError};
use gp_linalg::rows::stacked;

use super::mixture::average;
use super::{Posterior, State};
use crate::data::AsMatrix;
use crate::error::GpError;
use crate::model::{Model, Observed};

/// How the function's posterior changes with the point at which it is taken.
///
/// Each matrix has a column for each input, and a row for each point. With several targets or
/// latent functions, they follow one another.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct InputGradients {
    /// Of the mean.
    pub mean: Mat<f64>,
    /// Of the variance, with or without Gaussian noise.
    pub variance: Mat<f64>,
}

impl<K: Kernel, L: Observed> Posterior<K, L> {
    /// The gradients of the function's mean and variance, by the input, at each row of `x`.
    pub fn input_gradients(&self, x: impl AsMatrix) -> Result<InputGradients, GpError> {
        let x = x.as_matrix();
        if self.members.is_empty() {
            return Ok(self.state.input_gradients(&self.model.0, x, false)?.1);
        }
        let members =
            self.each(x.nrows(), |model, state| state.input_gradients(&model.0, x, true))?;
        let (rows, columns) = members[0].1.1.mean.shape();
        let mut sums =
            InputGradients { mean: Mat::zeros(rows, columns), variance: Mat::zeros(rows, columns) };
        for i in 0..rows {
            let centre = average(members.iter().map(|(weight, (means, _))| (*weight, means[i])));
            for (weight, (means, own)) in &members {
                for k in 0..columns {
                    sums.mean[(i, k)] += weight * own.mean[(i, k)];
                    // The members' disagreement is part of the variance.
                    let of_disagreement = 2.0 * (means[i] - centre) * own.mean[(i, k)];
                    sums.variance[(i, k)] += weight * (own.variance[(i, k)] + of_disagreement);
                }
            }
        }
        KernelError::check_finite("the variance's gradient", sums.variance.as_ref())?;
        Ok(sums)
    }
}

impl State {
    /// If asked, it first gives the means, in the order of the gradients' rows.
    fn input_gradients(
        &self,
        model: &Model<'_>,
        x: MatRef<'_, f64>,
        with_means: bool,
    ) -> Result<(Vec<f64>, InputGradients), GpError> {
        let mut values = Vec::new();
        let queries = self.queries(model, x)?;
        let mut means = Vec::new();
        let mut variances = Vec::new();
        for part in &self.solved(model)?.parts {
            let (mut slopes, own_means) = part.slopes(queries, with_means)?;
            let of_variance = slopes.pop().expect("the variance's slopes come last");
            for (column, of_mean) in slopes.into_iter().enumerate() {
                let target = means.len();
                let scale = model.observation.scale(target);
                let slope = |i: usize, k: usize| {
                    scale * of_mean[(i, k)] + model.observation.mean.slope(target, k)
                };
                means.push(Mat::from_fn(x.nrows(), x.ncols(), slope));
                variances.push(scale * scale * &of_variance);
                if let Some(own) = own_means.as_ref().filter(|_| with_means) {
                    values.extend(own.col(column).iter().map(|mean| scale * mean));
                }
            }
        }
        let [mean, variance] = [means, variances].map(|parts| stacked(parts.iter(), x.ncols()));
        KernelError::check_finite("the mean's gradient", mean.as_ref())?;
        KernelError::check_finite("the variance's gradient", variance.as_ref())?;
        if with_means {
            let targets = model.observation.targets();
            model.observation.mean.add_to(
                x,
                1.0,
                faer::MatMut::from_column_major_slice_mut(&mut values, x.nrows(), targets),
            );
        }
        Ok((values, InputGradients { mean, variance }))
    }
}
