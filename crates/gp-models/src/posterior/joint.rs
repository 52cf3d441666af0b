//! Many points together: their full covariance, and samples of the function.

use faer::{Accum, Mat, MatRef};
use gp_kernels::{Kernel, Points};
use gp_linalg::{Cholesky, Iterative, Noisy, Probes, Threads};
use rand::Rng;

use super::state::{EXACT, Inverse};
use super::{Backend, Posterior, State};
use crate::data::Data;
use crate::model::Model;
use crate::solver::{Gram, iterative_jitter, with_jitter};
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
        if let Backend::MatrixFree(_, settings) = self.state.backend {
            return self.state.pathwise(&self.model, settings, x.as_matrix(), count, rng);
        }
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
        model.check_memory("the joint covariance", 2.0 * (x.nrows() as f64).powi(2))?;
        let points = Points::new(&model.kernel, x)?;
        let mut mean = vec![0.0; x.nrows() * data.y.ncols()];
        model.add_mean(x, &mut mean)?;
        draw(model, &points, points.covariance_with(&points)?, &mean, count, rng)
    }
}

impl State {
    /// Matheron's rule: a prior draw at the training rows and the queries together, less what the
    /// posterior mean makes of that draw's own training part. Nothing is n × n or m × m.
    fn pathwise(
        &self,
        model: &Model<'_>,
        settings: Iterative,
        x: MatRef<'_, f64>,
        count: usize,
        rng: &mut dyn Rng,
    ) -> Result<Mat<f64>, GpError> {
        let n = self.data.rows();
        let m = x.nrows();
        let mean = self.predict_mean(model, x)?;
        model.check_memory("the samples", 8.0 * (n + m) as f64 * count as f64)?;
        let mut samples = around(model, &mean, count)?;
        let joint = Points::new(&model.kernel, faer::concat![[self.data.x], [x]].as_ref())?;
        // Close queries need a trace of noise of their own, far below the data's.
        let trace_of_noise = 1e-4 * self.noise.iter().copied().fold(f64::INFINITY, f64::min);
        let nugget = model.jitter + trace_of_noise + iterative_jitter(&joint, &[trace_of_noise]);
        let noise = [self.noise.clone(), vec![nugget; m]].concat();
        let inverse = self.inverse(model)?;
        let queries = self.points.others(&model.kernel, x)?;
        for j in 0..self.alpha.ncols() {
            let prior =
                settings.sample(Noisy { matrix: &Gram(&joint), noise: &noise }, count, rng)?;
            // A residual moves the sample by about its own size, which must be small beside the noise,
            // as far as rounding lets it be.
            let relative_noise = (self.noise.iter().sum::<f64>() * count as f64).sqrt()
                / prior.subrows(0, n).norm_l2();
            let weights = inverse.solve(
                prior.subrows(0, n),
                (5.0 * settings.tolerance * relative_noise)
                    .max(30.0 * f64::EPSILON * (n as f64).sqrt() / relative_noise)
                    .min(0.01),
            )?;
            let mut explained = Mat::zeros(m, count);
            self.points.cross_product(&queries, weights.as_ref(), explained.as_mut())?;
            let mut rows = samples.subrows_mut(j * m, m);
            rows += model.target_scale(j) * (prior.subrows(n, m) - explained);
        }
        Ok(samples)
    }

    fn latent_covariance(
        &self,
        model: &Model<'_>,
        x: MatRef<'_, f64>,
    ) -> Result<(Points, Mat<f64>), GpError> {
        model.check_memory(
            "the joint covariance",
            2.0 * x.nrows() as f64 * (x.nrows() + self.points.len()) as f64,
        )?;
        let queries = self.points.others(&model.kernel, x)?;
        let mut cross = self.points.covariance_with(&queries)?;
        let mut covariance = queries.covariance_with(&queries)?;
        let right = match self.inverse(model)? {
            Inverse::Dense(cholesky) => {
                cholesky.whiten(cross.as_mut(), Threads::all());
                None
            }
            inverse => Some(inverse.solve(cross.as_ref(), EXACT)?),
        };
        let right = right.as_ref().unwrap_or(&cross);
        Threads::all().add_lower(covariance.as_mut(), cross.transpose(), right.transpose(), -1.0);
        for j in 0..x.nrows() {
            covariance[(j, j)] = covariance[(j, j)].max(0.0) + self.latent_jitter(model);
            (0..j).for_each(|i| covariance[(i, j)] = covariance[(j, i)]);
        }
        Ok((queries, covariance))
    }
}

/// `count` copies of the mean, for deviations to be added to.
fn around(model: &Model<'_>, mean: &[f64], count: usize) -> Result<Mat<f64>, GpError> {
    model.check_memory("the samples", 2.0 * mean.len().max(1) as f64 * count as f64)?;
    Ok(Mat::from_fn(mean.len(), count, |i, _| mean[i]))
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
    let mut samples = around(model, mean, count)?;
    if covariance.norm_max() == 0.0 || m == 0 {
        return Ok(samples);
    }
    let factor = with_jitter(points, &mut 0.0, |jitter| {
        let mut matrix = covariance.clone();
        (0..m).for_each(|i| matrix[(i, i)] += jitter);
        Ok(Cholesky::new(matrix)?.factor())
    })?;
    for j in 0..mean.len() / m {
        let rows = samples.subrows_mut(j * m, m);
        let normals = Probes::Normal.draw(m, count, rng);
        Threads::all().multiply(
            rows,
            Accum::Add,
            factor.as_ref(),
            normals.as_ref(),
            model.target_scale(j),
        );
    }
    Ok(samples)
}
