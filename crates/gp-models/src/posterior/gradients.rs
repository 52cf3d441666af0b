//! How predictions change with their inputs.

use faer::{ColRef, Mat, MatRef};
use gp_kernels::{Kernel, KernelError};

use super::mixture::average;
use super::predict::to_targets;
use super::{Posterior, State};
use crate::data::AsMatrix;
use crate::error::GpError;
use crate::model::{Model, Observed};
use crate::observation::Observation;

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
    /// The gradients of the function's mean and variance, by the input, at each row of `x`. Under a
    /// transform, they are those of the transformed function.
    pub fn input_gradients(&self, x: impl AsMatrix) -> Result<InputGradients, GpError> {
        let x = self.inputs(x.as_matrix())?;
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
        let observation = &model.observation;
        let queries = self.queries(model, x)?;
        let mut values = Vec::new();
        let mut means = Vec::new();
        let mut variances = Vec::new();
        for part in &self.solved(model)?.parts {
            let (mut slopes, own_means) = part.slopes(queries, with_means)?;
            let of_variance = slopes.pop().expect("the variance's slopes come last");
            variances.resize(variances.len() + slopes.len(), of_variance);
            means.extend(slopes);
            let own_means = own_means.iter().filter(|_| with_means).flat_map(Mat::col_iter);
            values.extend(own_means.flat_map(ColRef::iter));
        }
        let mean = mean_gradients(observation, x, &means);
        let variance = by_cell(observation, x, &variances, |target, _, slope| {
            observation.scale(target).powi(2) * slope
        });
        KernelError::check_finite("the mean's gradient", mean.as_ref())?;
        KernelError::check_finite("the variance's gradient", variance.as_ref())?;
        if with_means {
            to_targets(model, x, &mut values)?;
        }
        Ok((values, InputGradients { mean, variance }))
    }
}

/// The gradients of the targets' means, from those of f for each column of the values.
pub(super) fn mean_gradients(
    observation: &Observation,
    x: MatRef<'_, f64>,
    of_f: &[Mat<f64>],
) -> Mat<f64> {
    by_cell(observation, x, of_f, |target, k, slope| {
        observation.scale(target) * slope + observation.mean.slope(target, k)
    })
}

/// Stacks gradients by the user's inputs, each changed as its target and its input column call for.
fn by_cell(
    observation: &Observation,
    x: MatRef<'_, f64>,
    gradients: &[Mat<f64>],
    change: impl Fn(usize, usize, f64) -> f64,
) -> Mat<f64> {
    let cells = observation.cells(x);
    Mat::from_fn(x.nrows() * gradients.len(), cells.x.ncols(), |entry, k| {
        let (row, column) = (entry % x.nrows(), entry / x.nrows());
        change(cells.target(row, column), k, gradients[column][(row, k)])
    })
}
