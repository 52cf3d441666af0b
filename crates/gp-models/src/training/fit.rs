use gp_kernels::Kernel;

use super::run::Run;
use super::{Training, restarts};
use crate::{AsMatrix, Gp, GpError, Posterior, Report};

impl<K: Kernel + Clone> Gp<K> {
    /// Trains the parameters, and conditions on the data. `x` and `y` have a row for each point.
    ///
    /// Several starts are tried on a few hundred rows, and the best is refined on all of them by
    /// L-BFGS.
    pub fn fit(&self, x: impl AsMatrix, y: impl AsMatrix) -> Result<Posterior<K>, GpError> {
        self.fit_with(x, y, Training::default())
    }

    /// [`Self::fit`], with other settings, an optimiser of your choice or a progress callback.
    pub fn fit_with<'a>(
        &self,
        x: impl AsMatrix,
        y: impl AsMatrix,
        training: impl Into<Training<'a>>,
    ) -> Result<Posterior<K>, GpError> {
        let (mut model, data) = self.prepare(x, y)?;
        let Training { minimiser, observer, starts, max_steps } = training.into();
        let mut run = Run::new(observer, max_steps);
        let report = if let Some(mut minimiser) = minimiser {
            run.train(&mut model, &data, &mut *minimiser)?
        } else {
            let distinct = if model.noise.std.is_fixed() { None } else { data.without_copies() };
            let rows = distinct.as_ref().unwrap_or(&data);
            let mut report = Report::default();
            // One row cannot tell signal from noise, and training would only shrink both to nothing.
            if rows.rows() > 1 {
                let others = (1..starts)
                    .map(|attempt| self.started(&data, attempt))
                    .collect::<Result<_, _>>()?;
                model = restarts::most_promising(model, others, rows, &mut run);
                report = run.refine(&mut model, rows)?;
            }
            Report { copies: data.rows() - rows.rows(), ..report }
        };
        Posterior::new(model, data, Report { evaluations: run.evaluations, ..report })
    }

    /// Conditions on the data at the current parameters, without training. Automatic parameters
    /// take their starting values.
    pub fn condition(&self, x: impl AsMatrix, y: impl AsMatrix) -> Result<Posterior<K>, GpError> {
        let (model, data) = self.prepare(x, y)?;
        Posterior::new(model, data, Report::default())
    }
}
