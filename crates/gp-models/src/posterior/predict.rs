//! Means and variances, a bounded batch of points at a time.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par};
use gp_kernels::{Kernel, KernelError, ensure_finite};
use gp_linalg::Cg;
use rayon::prelude::*;

use super::{Posterior, Prediction, State};
use crate::model::Model;
use crate::{AsMatrix, GpError};

/// Points in one batch: enough for matrix products to reach full speed.
const BATCH: usize = 256;

impl<K: Kernel> Posterior<K> {
    /// The mean, the latent variance and the noisy variance at each row of `x`.
    pub fn predict(&self, x: impl AsMatrix) -> Result<Prediction, GpError> {
        self.state.predict(&self.model, x.as_matrix())
    }
}

impl State {
    fn predict(&self, model: &Model<'_>, x: MatRef<'_, f64>) -> Result<Prediction, GpError> {
        KernelError::check_size(
            "columns of x, to match the training data",
            self.data.x.ncols(),
            x.ncols(),
        )?;
        ensure_finite("x", x)?;
        let (m, targets) = (x.nrows(), self.alpha.ncols());
        let batch = |b: usize| self.moments(model, x.subrows(b * BATCH, BATCH.min(m - b * BATCH)));
        let batches: Vec<(Mat<f64>, Vec<f64>)> =
            (0..m.div_ceil(BATCH)).into_par_iter().map(batch).collect::<Result<_, _>>()?;

        let mut prediction = Prediction {
            mean: Vec::new(),
            latent_variance: Vec::new(),
            variance: Vec::new(),
            targets,
        };
        let noise = model.noise.std().powi(2);
        for j in 0..targets {
            let scale = model.target_scale(j);
            for (means, variances) in &batches {
                prediction.mean.extend(means.col(j).iter().map(|mean| scale * mean));
                prediction
                    .latent_variance
                    .extend(variances.iter().map(|variance| scale * scale * variance));
                prediction
                    .variance
                    .extend(variances.iter().map(|variance| scale * scale * (variance + noise)));
            }
        }
        model.mean.add_to(
            x,
            1.0,
            faer::MatMut::from_column_major_slice_mut(&mut prediction.mean, m, targets),
        );
        Ok(prediction)
    }

    /// The shared process's means and latent variances at a batch of points.
    fn moments(
        &self,
        model: &Model<'_>,
        x: MatRef<'_, f64>,
    ) -> Result<(Mat<f64>, Vec<f64>), GpError> {
        let queries = self.points.others(&model.kernel, x)?;
        let (mut cross, mut means) =
            (Mat::zeros(self.data.rows(), x.nrows()), Mat::zeros(x.nrows(), self.alpha.ncols()));
        self.points.cross_covariance(&queries, cross.as_mut())?;
        matmul(means.as_mut(), Accum::Replace, cross.transpose(), &self.alpha, 1.0, Par::Seq);
        let explained: Vec<f64> = if let Some(cholesky) = &self.cholesky {
            cholesky.whiten(cross.as_mut(), Par::Seq);
            cross.col_iter().map(|column| column.squared_norm_l2()).collect()
        } else {
            let solved = Cg::default().solve(&self.covariance(), cross.as_ref())?.x;
            cross.col_iter().zip(solved.col_iter()).map(|(k, v)| k.transpose() * v).collect()
        };
        let jitter = model.jitter + self.report.jitter;
        Ok((
            means,
            queries
                .diagonal()
                .iter()
                .zip(explained)
                .map(|(prior, explained)| (prior - explained).max(0.0) + jitter)
                .collect(),
        ))
    }
}
