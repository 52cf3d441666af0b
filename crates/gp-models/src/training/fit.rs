use std::ops::ControlFlow;

use gp_kernels::Kernel;
use gp_optim::Stop;

use super::run::Run;
use super::{Training, corrections, restarts};
use crate::data::Data;
use crate::error::require;
use crate::solver::{Method, unwatched};
use crate::{AsMatrix, Gp, GpError, Objective, Posterior, Report};

/// Up to here a step takes about a tenth of a second, and L-BFGS can afford its hundred.
const MOST_DIRECT_ROWS: usize = 2500;

impl<K: Kernel + Clone> Gp<K> {
    /// Trains the parameters, and conditions on the data. `x` and `y` have a row for each point.
    ///
    /// Several starts are tried on samples of the rows, and the best is refined on all of them.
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
        let method = model.erased().method(data.rows())?;
        let Training { minimiser, observer, starts, max_steps } = training.into();
        let mut run = Run::new(observer, max_steps);
        let report = if let Some(mut minimiser) = minimiser {
            require(
                !(minimiser.avoids_failures() && matches!(method, Method::Iterative(_))),
                "a line search cannot use the iterative solver's noisy gradient; use the default training, Adam or Cholesky",
            )?;
            run.train(&mut model, &data, method, &mut *minimiser)?
        } else {
            let distinct = if model.noise.std.is_fixed() { None } else { data.without_copies() };
            let rows = distinct.as_ref().unwrap_or(&data);
            let others = (1..starts)
                .map(|attempt| self.started(&data, attempt))
                .collect::<Result<_, _>>()?;
            Report {
                copies: data.rows() - rows.rows(),
                ..search(&mut model, others, rows, method, &mut run)?
            }
        };
        run.stage = "conditioning";
        Posterior::new(
            model,
            data,
            Report { evaluations: run.evaluations, ..report },
            &mut |iteration, residual| {
                // There is nothing to return until this solve ends, so it is not interrupted.
                let _ = run.report_solve(iteration, residual);
                ControlFlow::Continue(())
            },
        )
    }

    /// Conditions on the data at the current parameters, without training. Automatic parameters
    /// take their starting values.
    pub fn condition(&self, x: impl AsMatrix, y: impl AsMatrix) -> Result<Posterior<K>, GpError> {
        let (model, data) = self.prepare(x, y)?;
        Posterior::new(model, data, Report::default(), &mut unwatched)
    }
}

/// The default training, from `model` and the `others` starts.
fn search<K: Kernel + Clone>(
    model: &mut Gp<K>,
    others: Vec<Gp<K>>,
    data: &Data,
    method: Method,
    run: &mut Run<'_>,
) -> Result<Report, GpError> {
    // One row cannot tell signal from noise, and training would only shrink both to nothing.
    if data.rows() == 1 {
        return Ok(Report::default());
    }
    let starts = restarts::distinct(model.clone(), others);
    *model = restarts::most_promising(&starts, data, run);
    if run.interrupted {
        return Ok(Report { stop: Some(Stop::Interrupted), ..Report::default() });
    }
    let direct = match method {
        Method::Cholesky => {
            data.rows() <= MOST_DIRECT_ROWS || model.objective == Objective::LeaveOneOut
        }
        Method::Iterative(_) => false,
        Method::Lanczos { .. } => true,
    };
    if direct {
        run.stage = "training";
        return run.train(model, data, method, &mut run.lbfgs(2e-5 * data.rows() as f64));
    }
    *model = corrections::best_on_blocks([vec![model.clone()], starts].concat(), data)?;
    corrections::train(model, data, method, run)
}
