use gp_kernels::{Kernel, Parameters};
use gp_optim::Lbfgs;

use super::evaluator::Evaluator;
use super::settings::{AnyMinimiser, Observer};
use super::{Progress, Training};
use crate::data::Data;
use crate::model::Model;
use crate::{AsMatrix, Gp, GpError, Posterior, Report};

impl<K: Kernel + Clone> Gp<K> {
    /// Trains the parameters by L-BFGS, and conditions on the data.
    pub fn fit(&self, x: impl AsMatrix, y: impl AsMatrix) -> Result<Posterior<K>, GpError> {
        self.fit_with(x, y, Training::default())
    }

    /// [`Self::fit`], with an optimiser of your choice or a progress callback.
    pub fn fit_with<'a>(
        &self,
        x: impl AsMatrix,
        y: impl AsMatrix,
        training: impl Into<Training<'a>>,
    ) -> Result<Posterior<K>, GpError> {
        let (mut model, data) = self.prepare(x, y)?;
        let Training { minimiser, mut observer } = training.into();
        let default = Lbfgs {
            gradient_tolerance: 1e-4,
            value_tolerance: 1e-3,
            longest_step: 3.0,
            ..Lbfgs::default()
        };
        let report =
            train(&mut model, &data, &mut *minimiser.unwrap_or(Box::new(default)), &mut observer)?;
        Posterior::new(model, data, report)
    }

    /// Conditions on the data at the current parameters, without training.
    pub fn condition(&self, x: impl AsMatrix, y: impl AsMatrix) -> Result<Posterior<K>, GpError> {
        let (model, data) = self.prepare(x, y)?;
        Posterior::new(model, data, Report::default())
    }
}

fn train(
    model: &mut Model<'_>,
    data: &Data,
    minimiser: &mut dyn AnyMinimiser,
    observer: &mut Observer<'_>,
) -> Result<Report, GpError> {
    let (mut evaluator, mut free, backs_off) =
        (Evaluator::new(), model.free_values(), minimiser.avoids_failures());
    let mut objective = |free: &[f64], gradient: &mut [f64]| {
        let loss = evaluator.loss(model, data, free, gradient);
        evaluator.may_add_jitter = !backs_off;
        loss
    };
    let run = minimiser.run(&mut free, &mut objective, &mut |progress| {
        observer(Progress {
            step: progress.step,
            most_steps: progress.most_steps,
            loss: progress.value,
        })
    })?;
    model.set_free_values(&free);
    Ok(Report {
        stop: Some(run.stop),
        history: run.history,
        evaluations: run.evaluations,
        jitter: evaluator.jitter,
        ..Report::default()
    })
}
