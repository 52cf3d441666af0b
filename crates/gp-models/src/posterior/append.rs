use gp_kernels::Kernel;

use super::{Posterior, Report, State};
use crate::data::{AsMatrix, Data};
use crate::error::{GpError, require};
use crate::model::{Model, Observed};
use crate::watch::UNWATCHED;

impl<K: Kernel, L: Observed> Posterior<K, L> {
    /// Conditions on more rows, at the same parameters. By Cholesky and with Gaussian noise it costs
    /// O(n²) a row. Otherwise it solves again, and chooses inducing points again unless they were
    /// given or learned. After an error, the posterior is as it was.
    pub fn append(&mut self, x: impl AsMatrix, y: impl AsMatrix) -> Result<(), GpError> {
        require(
            self.model.0.observation.noise.known.is_none(),
            "this model's noise is known by row; use `append_with_noise`",
        )?;
        let more = self.model.0.erased().data(x.as_matrix(), y.as_matrix())?;
        self.state.append(&mut self.model.0, &more)
    }
}

impl<K: Kernel> Posterior<K> {
    /// [`Self::append`] for a model with [`Noise::per_row`](crate::Noise::per_row), given the new
    /// rows' standard deviations.
    pub fn append_with_noise(
        &mut self,
        x: impl AsMatrix,
        y: impl AsMatrix,
        stds: &[f64],
    ) -> Result<(), GpError> {
        require(
            self.model.0.observation.noise.known.is_some(),
            "this model's noise is the same for every row; use `append`",
        )?;
        let more = Data::new(x.as_matrix(), y.as_matrix(), Some(stds))?;
        self.state.append(&mut self.model.0, &more)?;
        self.model.0.observation.noise.known.get_or_insert_default().extend(stds);
        Ok(())
    }
}

impl State {
    fn append(&mut self, model: &mut Model<'_>, more: &Data) -> Result<(), GpError> {
        self.require_rows()?;
        let mut data = self.data.followed_by(more)?;
        model.guess(&mut data);
        let profile = model.profile(&data)?;
        if let Some(solved) = self
            .solved
            .get_mut()
            .filter(|solved| solved.sites.is_none() && profile.kind == self.report.solver)
        {
            let regression = model.regression(&data, None)?;
            let problem = regression
                .problem(model.common(data.x.as_ref(), self.report.jitter, &UNWATCHED), 0);
            if let Some(mut estimate) = solved.parts[0].extend(problem)? {
                estimate.value += model.observation.log_jacobian(data.rows());
                self.report.record(estimate);
                solved.regression = regression;
                self.data = data;
                return Ok(());
            }
        }
        let known = self.solved.get().and_then(|solved| solved.sites.as_ref());
        let sites = known.zip(model.guessed_sites(&data)).map(|(known, all)| known.extended(all));
        let mut grown =
            Self::deferred(data, Report { solver: profile.kind, ..self.report.clone() });
        // The old inducing points may not cover the new rows.
        let before = model.inducing.clone();
        model.inducing.take_if(|points| !(points.given || points.learn));
        let outcome = model
            .ensure_inducing(&grown.data, &UNWATCHED)
            .and_then(|_| grown.solve(model, model.solver, sites, &UNWATCHED));
        outcome.inspect_err(|_| model.inducing = before).map(|()| *self = grown)
    }
}
