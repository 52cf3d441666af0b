//! Means and variances, a bounded batch of points at a time.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par};
use gp_kernels::{Kernel, KernelError, Points};
use gp_linalg::Threads;
use rayon::prelude::*;

use super::{Backend, Posterior, Prediction, State};
use crate::model::Model;
use crate::{AsMatrix, GpError};

/// Of the shared process at some points: a mean for each target, and a latent variance.
type Moments = (Mat<f64>, Vec<f64>);

impl<K: Kernel> Posterior<K> {
    /// The mean, the latent variance and the noisy variance at each row of `x`.
    ///
    /// With a matrix-free solver, the variances are upper bounds, usually within a few percent of
    /// the noisy variance. [`Self::covariance`] gives exact ones to check a few against.
    pub fn predict(&self, x: impl AsMatrix) -> Result<Prediction, GpError> {
        self.state.predict(&self.model, x.as_matrix())
    }

    /// The mean alone, laid out as in a [`Prediction`]. It costs O(n) a point, and not O(n²).
    pub fn predict_mean(&self, x: impl AsMatrix) -> Result<Vec<f64>, GpError> {
        self.state.predict_mean(&self.model, x.as_matrix())
    }

    /// The posterior of each term of a kernel that is a sum, in order. Their means and the model's
    /// mean function add up to [`Self::predict_mean`]. A term has no noise.
    pub fn predict_terms(&self, x: impl AsMatrix) -> Result<Vec<Prediction>, GpError> {
        self.state.predict_terms(&self.model, x.as_matrix())
    }

    /// The prediction of each training row from all the others, in closed form.
    pub fn leave_one_out(&self) -> Result<Prediction, GpError> {
        self.state.leave_one_out(&self.model)
    }
}

impl State {
    pub(super) fn predict(
        &self,
        model: &Model<'_>,
        x: MatRef<'_, f64>,
    ) -> Result<Prediction, GpError> {
        let batches = in_batches(&self.points, &model.kernel, x, |_, queries, threads| {
            self.moments(&self.points, &queries, threads)
        })?;
        let jitter = self.latent_jitter(model);
        let noise = model.noise.std().powi(2);
        let mut prediction = self.assemble(model, batches.iter(), jitter, |_| noise)?;
        model.add_mean(x, &mut prediction.mean)?;
        Ok(prediction)
    }

    pub(super) fn predict_mean(
        &self,
        model: &Model<'_>,
        x: MatRef<'_, f64>,
    ) -> Result<Vec<f64>, GpError> {
        let batches = in_batches(&self.points, &model.kernel, x, |x, queries, _| {
            let mut means = Mat::zeros(x.nrows(), self.alpha.ncols());
            self.points.cross_product(&queries, self.alpha.as_ref(), means.as_mut())?;
            Ok((means, Vec::new()))
        })?;
        let mut mean = self.assemble(model, batches.iter(), 0.0, |_| 0.0)?.mean;
        model.add_mean(x, &mut mean)?;
        Ok(mean)
    }

    fn predict_terms(
        &self,
        model: &Model<'_>,
        x: MatRef<'_, f64>,
    ) -> Result<Vec<Prediction>, GpError> {
        let terms = self.points.terms();
        let batches = in_batches(&self.points, &model.kernel, x, |_, queries, threads| {
            terms
                .iter()
                .zip(queries.terms())
                .map(|(term, queries)| self.moments(term, &queries, threads))
                .collect::<Result<Vec<_>, _>>()
        })?;
        (0..terms.len())
            .map(|term| {
                self.assemble(model, batches.iter().map(|batch| &batch[term]), 0.0, |_| 0.0)
            })
            .collect()
    }

    fn leave_one_out(&self, model: &Model<'_>) -> Result<Prediction, GpError> {
        let Backend::Dense(cholesky) = &self.backend else {
            return Err(GpError::NeedsCholesky("leave-one-out prediction"));
        };
        let precisions = cholesky.inverse_diagonal();
        let mut means = Mat::new();
        model.residuals(self.data.x.as_ref(), self.data.y.as_ref(), &mut means)?;
        means -=
            Mat::from_fn(means.nrows(), means.ncols(), |i, j| self.alpha[(i, j)] / precisions[i]);
        let noise = |i: usize| self.data.known_noise[i] + model.noise.std.value().powi(2);
        let latent = precisions
            .iter()
            .enumerate()
            .map(|(i, precision)| (1.0 / precision - noise(i)).max(0.0))
            .collect();
        let mut prediction = self.assemble(model, [(means, latent)].iter(), 0.0, noise)?;
        model.add_mean(self.data.x.as_ref(), &mut prediction.mean)?;
        Ok(prediction)
    }

    /// `points` are the training points, under the whole kernel or under one of its terms.
    fn moments(
        &self,
        points: &Points,
        queries: &Points,
        threads: Threads,
    ) -> Result<Moments, GpError> {
        let mut cross = points.covariance_with(queries)?;
        let mut means = Mat::zeros(queries.len(), self.alpha.ncols());
        matmul(means.as_mut(), Accum::Replace, cross.transpose(), &self.alpha, 1.0, Par::Seq);
        let priors = queries.diagonal();
        let explained: Vec<f64> = match &self.backend {
            Backend::Dense(cholesky) => {
                cholesky.whiten(cross.as_mut(), threads);
                cross.col_iter().map(|column| column.squared_norm_l2()).collect()
            }
            Backend::Sparse { root, precision } => {
                root.whiten(cross.as_mut(), threads);
                crate::sparse::explained(cross.as_ref(), precision, threads)
            }
            Backend::MatrixFree(summary, _) => summary.explained(&cross, &priors)?,
        };
        Ok((
            means,
            priors
                .iter()
                .zip(explained)
                .map(|(prior, explained)| (prior - explained).max(0.0))
                .collect(),
        ))
    }

    /// Joins batches, and takes them to each target's units.
    fn assemble<'a>(
        &self,
        model: &Model<'_>,
        batches: impl Iterator<Item = &'a Moments> + Clone,
        jitter: f64,
        noise: impl Fn(usize) -> f64,
    ) -> Result<Prediction, GpError> {
        let mut mean = Vec::new();
        let mut latent_variance = Vec::new();
        let mut variance = Vec::new();
        let targets = self.alpha.ncols();
        for j in 0..targets {
            let scale = model.target_scale(j);
            mean.extend(
                batches.clone().flat_map(|(means, _)| means.col(j).iter()).map(|mean| scale * mean),
            );
            for (i, latent) in batches.clone().flat_map(|(_, variances)| variances).enumerate() {
                latent_variance.push(scale * scale * (latent + jitter));
                variance.push(scale * scale * (latent + jitter + noise(i)));
            }
        }
        KernelError::check_finite("the predicted variance", variance.as_matrix())?;
        Ok(Prediction { mean, latent_variance, variance, targets })
    }
}

/// Encodes `x` beside `points` a batch at a time, and collects what `work` makes of each.
pub(crate) fn in_batches<T: Send>(
    points: &Points,
    kernel: &(impl Kernel + ?Sized),
    x: MatRef<'_, f64>,
    work: impl Fn(MatRef<'_, f64>, Points, Threads) -> Result<T, GpError> + Sync,
) -> Result<Vec<T>, GpError> {
    KernelError::check_size(
        "columns of x, to match the training data",
        points.columns(),
        x.ncols(),
    )?;
    // Enough points for matrix products to reach full speed, and fewer where each is a long column.
    let size = if points.len() > 20_000 { 64 } else { 256 };
    let count = x.nrows().div_ceil(size);
    let batch = |index: usize| {
        let x = x.subrows(index * size, size.min(x.nrows() - index * size));
        let queries = points.others(kernel, x).map_err(|mut error| {
            if let KernelError::NotFinite { row, .. } = &mut error {
                *row += index * size;
            }
            error
        })?;
        work(x, queries, Threads::all().shared_by(count))
    };
    // In order, so that the error is always that of the first bad row.
    (0..count).into_par_iter().map(batch).collect::<Vec<_>>().into_iter().collect()
}
