use faer::{Mat, MatRef};
use gp_kernels::{Adjoint, Kernel, KernelError, Points, Weights};

use super::state::{EXACT, Inverse};
use super::{Posterior, State};
use crate::model::Model;
use crate::{AsMatrix, GpError};

/// How a prediction changes with the point at which it is made.
///
/// Each matrix has a row for each entry of the [`Prediction`](crate::Prediction), and a column for
/// each input.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct InputGradients {
    /// Of the mean.
    pub mean: Mat<f64>,
    /// Of the variance, latent and noisy alike.
    pub variance: Mat<f64>,
}

impl<K: Kernel> Posterior<K> {
    /// The gradients of the mean and of the variance, by the input, at each row of `x`.
    pub fn input_gradients(&self, x: impl AsMatrix) -> Result<InputGradients, GpError> {
        self.state.input_gradients(&self.model, x.as_matrix())
    }
}

impl State {
    fn input_gradients(
        &self,
        model: &Model<'_>,
        x: MatRef<'_, f64>,
    ) -> Result<InputGradients, GpError> {
        let inverse = self.inverse(model)?;
        let batches = super::in_batches(&self.points, &model.kernel, x, |x, queries, _| {
            self.batch_gradients(model, &inverse, x, queries)
        })?;
        let zeros = Mat::zeros(x.nrows() * self.alpha.ncols(), x.ncols());
        let mut mean = zeros.clone();
        let mut variance = zeros;
        let mut row = 0;
        for j in 0..self.alpha.ncols() {
            let scale = model.target_scale(j);
            for (of_means, of_variance) in &batches {
                let rows = of_variance.nrows();
                let of_mean = Mat::from_fn(rows, x.ncols(), |i, k| {
                    scale * of_means[j][(i, k)] + model.mean.slope(j, k)
                });
                mean.subrows_mut(row, rows).copy_from(of_mean);
                variance.subrows_mut(row, rows).copy_from(scale * scale * of_variance);
                row += rows;
            }
        }
        KernelError::check_finite("the mean's gradient", mean.as_ref())?;
        KernelError::check_finite("the variance's gradient", variance.as_ref())?;
        Ok(InputGradients { mean, variance })
    }

    /// Each query touches only its own column of the cross-covariance, so one pullback of a sum
    /// over the queries gives every query's own gradient.
    fn batch_gradients(
        &self,
        model: &Model<'_>,
        inverse: &Inverse<'_>,
        x: MatRef<'_, f64>,
        mut queries: Points,
    ) -> Result<(Vec<Mat<f64>>, Mat<f64>), GpError> {
        let mut unused = Adjoint::default();
        let mut adjoint = Adjoint::default();
        let mut by_parameters = vec![0.0; model.kernel.parameter_count()];
        let mut decode = |queries: &mut Points, adjoint: &Adjoint| {
            let mut by_inputs = Mat::zeros(x.nrows(), x.ncols());
            queries.decode(
                &model.kernel,
                x,
                adjoint.part(0),
                &mut by_parameters,
                Some(by_inputs.as_mut()),
            );
            by_inputs
        };
        let ones = vec![1.0; x.nrows()];
        let mut of_means = Vec::new();
        for alpha in self.alpha.col_iter() {
            self.points.cross_pullback(
                &queries,
                Weights::LowRank(alpha.as_mat(), ones.as_matrix()),
                &mut unused,
                &mut adjoint,
            )?;
            of_means.push(decode(&mut queries, &adjoint));
        }
        let solved = inverse.solve(self.points.covariance_with(&queries)?.as_ref(), EXACT)?;
        self.points.cross_pullback(
            &queries,
            Weights::Dense(solved.as_ref()),
            &mut unused,
            &mut adjoint,
        )?;
        let explained = decode(&mut queries, &adjoint);
        queries.gram_pullback(&[Weights::Diagonal(&ones)], &mut adjoint)?;
        Ok((of_means, decode(&mut queries, &adjoint) - 2.0 * explained))
    }
}
