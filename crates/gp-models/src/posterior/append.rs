use std::sync::Arc;

use faer::Mat;
use gp_kernels::Kernel;

use super::{Backend, Posterior, State};
use crate::data::Data;
use crate::error::require;
use crate::model::Model;
use crate::solver::{Method, unwatched};
use crate::{AsMatrix, GpError};

impl<K: Kernel> Posterior<K> {
    /// Conditions on more rows, at the same parameters. By Cholesky it costs O(n²) a row, and
    /// otherwise a new solve, for which inducing points are chosen again unless they were given or
    /// learned. After an error, the posterior is as it was.
    pub fn append(&mut self, x: impl AsMatrix, y: impl AsMatrix) -> Result<(), GpError> {
        require(
            self.model.noise.known().is_none(),
            "this model's noise is known by row; use `append_with_noise`",
        )?;
        self.state.append(&mut self.model, &Data::new(x.as_matrix(), y.as_matrix(), None)?)
    }

    /// [`Self::append`] for a model with [`Noise::per_row`](crate::Noise::per_row), given the new
    /// rows' standard deviations.
    pub fn append_with_noise(
        &mut self,
        x: impl AsMatrix,
        y: impl AsMatrix,
        stds: &[f64],
    ) -> Result<(), GpError> {
        require(
            self.model.noise.known().is_some(),
            "this model's noise is the same for every row; use `append`",
        )?;
        self.state
            .append(&mut self.model, &Data::new(x.as_matrix(), y.as_matrix(), Some(stds))?)?;
        self.model.noise.append(stds);
        Ok(())
    }
}

impl State {
    fn append(&mut self, model: &mut Model<'_>, more: &Data) -> Result<(), GpError> {
        let old = self.data.rows();
        let data = self.data.followed_by(more)?;
        let method = model.method(data.rows())?;
        if let (Backend::Dense(cholesky), Method::Cholesky) = (&mut self.backend, method) {
            let points = super::state::encode(model, &data)?;
            let mut residuals = Mat::new();
            let noise = model.diagonal_noise(&data, self.report.jitter);
            model.residuals(data.x.as_ref(), data.y.as_ref(), &mut residuals)?;
            let added = points.select(&(old..data.rows()).collect::<Vec<_>>());
            let mut columns = points.covariance_with(&added)?;
            (old..data.rows()).for_each(|i| columns[(i, i - old)] += noise[i]);
            if cholesky.extend(columns.as_ref()).is_ok() {
                let solved = cholesky
                    .log_density(residuals.as_ref())
                    .and_then(|value| Ok((value, cholesky.solve(residuals.as_ref())?)));
                let (value, alpha) = solved.inspect_err(|_| cholesky.truncate(old))?;
                self.report.log_marginal_likelihood = value + model.log_jacobian(data.rows());
                self.data = data;
                self.points = Arc::new(points);
                self.noise = noise;
                self.alpha = alpha;
                return Ok(());
            }
        }
        // The new rows need more jitter than the factor has, or there is no factor.
        let before = model.inducing.clone();
        let renewed = model
            .renew_inducing(&data)
            .and_then(|()| Self::new(model, data, method, self.report.clone(), &mut unwatched));
        *self = renewed.inspect_err(|_| model.inducing = before)?;
        Ok(())
    }
}
