//! Many points together: their full covariance, and samples of the function.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef};
use gp_kernels::{Kernel, Points};
use gp_linalg::{Cholesky, Probes, parallelism};
use rand::Rng;

use super::predict::cross_covariance;
use super::{Posterior, State};
use crate::data::Data;
use crate::model::Model;
use crate::solver::with_jitter;
use crate::{AsMatrix, Gp, GpError};

impl<K: Kernel> Posterior<K> {
    /// The covariance of the function's values at the rows of `x`, without noise. With several
    /// targets it is the first one's; the others' are this times their `scale` squared.
    pub fn covariance(&self, x: impl AsMatrix) -> Result<Mat<f64>, GpError> {
        Ok(self.state.latent_covariance(&self.model, x.as_matrix())?.1)
    }

    /// Draws `count` functions at the rows of `x`, without noise. Each column is one draw, laid
    /// out like [`Prediction::mean`](crate::Prediction::mean).
    pub fn sample(
        &self,
        x: impl AsMatrix,
        count: usize,
        rng: &mut impl Rng,
    ) -> Result<Mat<f64>, GpError> {
        let (queries, covariance) = self.state.latent_covariance(&self.model, x.as_matrix())?;
        draw(&self.model, &queries, covariance, &self.predict_mean(x)?, count, rng)
    }
}

impl<K: Kernel + Clone> Gp<K> {
    /// Draws `count` functions from the prior, as [`Posterior::sample`] does from the posterior.
    /// Automatic lengthscales start from `x`, variances at 1 and means at 0.
    pub fn sample(
        &self,
        x: impl AsMatrix,
        count: usize,
        rng: &mut impl Rng,
    ) -> Result<Mat<f64>, GpError> {
        let x = x.as_matrix();
        let data = Data::new(x, Mat::zeros(x.nrows(), self.scale.len() + 1).as_ref(), None)?;
        let model: &Model<'_> = &self.started(&data, 0)?;
        let (points, mut mean) =
            (Points::new(&model.kernel, x)?, vec![0.0; x.nrows() * data.y.ncols()]);
        model.add_mean(x, &mut mean)?;
        draw(model, &points, cross_covariance(&points, &points)?, &mean, count, rng)
    }
}

impl State {
    fn latent_covariance(
        &self,
        model: &Model<'_>,
        x: MatRef<'_, f64>,
    ) -> Result<(Points, Mat<f64>), GpError> {
        self.check_queries(x)?;
        let queries = self.points.others(&model.kernel, x)?;
        let (mut cross, mut covariance) =
            (cross_covariance(&self.points, &queries)?, cross_covariance(&queries, &queries)?);
        let par = parallelism(cross.nrows() * x.nrows() * x.nrows().max(cross.nrows()));
        let right = match &self.cholesky {
            Some(cholesky) => {
                cholesky.whiten(cross.as_mut(), par);
                None
            }
            None => Some(self.solve(cross.as_ref())?),
        };
        matmul(
            covariance.as_mut(),
            Accum::Add,
            cross.transpose(),
            right.as_ref().unwrap_or(&cross),
            -1.0,
            par,
        );
        for j in 0..x.nrows() {
            covariance[(j, j)] = covariance[(j, j)].max(0.0) + model.jitter + self.report.jitter;
            (0..j).for_each(|i| covariance[(i, j)] = covariance[(j, i)]);
        }
        Ok((queries, covariance))
    }
}

/// Close points make a latent covariance singular, so its factor takes a trace of jitter.
fn draw(
    model: &Model<'_>,
    points: &Points,
    covariance: Mat<f64>,
    mean: &[f64],
    count: usize,
    rng: &mut dyn Rng,
) -> Result<Mat<f64>, GpError> {
    let m = points.len();
    let mut samples = Mat::from_fn(mean.len(), count, |i, _| mean[i]);
    if covariance.norm_max() == 0.0 || m == 0 {
        return Ok(samples);
    }
    let cholesky = with_jitter(points, &mut 0.0, |jitter| {
        let mut matrix = covariance.clone();
        (0..m).for_each(|i| matrix[(i, i)] += jitter);
        Ok(Cholesky::new(matrix)?)
    })?;
    for j in 0..mean.len() / m {
        let (rows, normals) = (samples.subrows_mut(j * m, m), Probes::Normal.draw(m, count, rng));
        matmul(
            rows,
            Accum::Add,
            cholesky.factor(),
            normals,
            model.target_scale(j),
            parallelism(m * m * count),
        );
    }
    Ok(samples)
}
