use gp_kernels::Parameters;
use gp_optim::{Lbfgs, Stop};

use super::Progress;
use super::evaluator::Evaluator;
use super::settings::{AnyMinimiser, Observer};
use crate::data::Data;
use crate::model::Model;
use crate::{GpError, Report};

/// What the stages of one fit share.
pub(super) struct Run<'a> {
    observer: Box<Observer<'a>>,
    max_steps: usize,
    /// What progress reports call the current stage.
    pub stage: &'static str,
    pub evaluations: usize,
    pub interrupted: bool,
}

impl<'a> Run<'a> {
    pub fn new(observer: Box<Observer<'a>>, max_steps: usize) -> Self {
        Self { observer, max_steps, stage: "training", evaluations: 0, interrupted: false }
    }

    /// L-BFGS for the free vector, stopping when five steps gain less than `nats`.
    pub fn lbfgs(&self, nats: f64) -> Lbfgs {
        // Longer steps would throw a logarithm onto the plateau where its gradient vanishes.
        Lbfgs {
            max_steps: self.max_steps,
            gradient_tolerance: 0.1 * nats,
            value_tolerance: nats,
            longest_step: 3.0,
            ..Lbfgs::default()
        }
    }

    /// Trains `model` on `data`, and leaves it at the last point.
    pub fn train(
        &mut self,
        model: &mut Model<'_>,
        data: &Data,
        minimiser: &mut dyn AnyMinimiser,
    ) -> Result<Report, GpError> {
        let (mut evaluator, mut free, backs_off) =
            (Evaluator::new(), model.free_values(), minimiser.avoids_failures());
        let mut objective = |free: &[f64], gradient: &mut [f64]| {
            let loss = evaluator.loss(model, data, free, gradient);
            evaluator.may_add_jitter = !backs_off;
            loss
        };
        let run = minimiser.run(&mut free, &mut objective, &mut |progress| {
            (self.observer)(Progress {
                stage: self.stage,
                step: progress.step,
                most_steps: progress.most_steps,
                loss: progress.value,
            })
        })?;
        model.set_free_values(&free);
        self.evaluations += run.evaluations;
        self.interrupted |= run.stop == Stop::Interrupted;
        Ok(Report {
            stop: Some(run.stop),
            history: run.history,
            jitter: evaluator.jitter,
            ..Report::default()
        })
    }

    /// The loss at the model's parameters; infinite where it cannot be evaluated.
    pub fn loss(&mut self, model: &mut Model<'_>, data: &Data) -> f64 {
        let free = model.free_values();
        self.evaluations += 1;
        Evaluator::new().loss(model, data, &free, &mut free.clone()).unwrap_or(f64::INFINITY)
    }
}
