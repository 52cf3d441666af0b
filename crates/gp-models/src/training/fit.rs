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
        let report = match minimiser {
            Some(mut minimiser) => run.train(&mut model, &data, &mut *minimiser)?,
            // One row cannot tell signal from noise, and training would only shrink both to nothing.
            None if data.rows() == 1 => Report::default(),
            None => {
                let others = (1..starts)
                    .map(|attempt| self.started(&data, attempt))
                    .collect::<Result<_, _>>()?;
                model = restarts::most_promising(model, others, &data, &mut run);
                run.refine(&mut model, &data)?
            }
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
