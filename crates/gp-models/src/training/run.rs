use std::ops::ControlFlow;

use gp_kernels::Parameters;
use gp_optim::Lbfgs;

use super::Progress;
use super::evaluator::Evaluator;
use super::settings::{AnyMinimiser, Observer};
use crate::data::Data;
use crate::model::Model;
use crate::posterior::log_marginal_likelihood;
use crate::solver::{Method, unwatched};
use crate::sparse::Projector;
use crate::{GpError, Objective, Report};

/// What the stages of one fit share.
pub(crate) struct Run<'a> {
    observer: Box<Observer<'a>>,
    pub max_steps: usize,
    /// What progress reports call the current stage.
    pub stage: &'static str,
    pub evaluations: usize,
    pub interrupted: bool,
    latest: Progress,
}

impl<'a> Run<'a> {
    pub(super) fn new(observer: Box<Observer<'a>>, max_steps: usize) -> Self {
        Self {
            observer,
            max_steps,
            stage: "training",
            evaluations: 0,
            interrupted: false,
            latest: Progress::default(),
        }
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
    pub(super) fn train(
        &mut self,
        model: &mut Model<'_>,
        data: &Data,
        method: Method,
        minimiser: &mut dyn AnyMinimiser,
    ) -> Result<Report, GpError> {
        let mut evaluator = Evaluator::new(method);
        let mut free = model.free_values();
        let backs_off = minimiser.avoids_failures();
        if method == Method::Sparse {
            evaluator.evidence.jitter = Projector::training_jitter(model)?;
        }
        let mut objective = |free: &[f64], gradient: &mut [f64]| {
            let loss = evaluator.loss(model, data, free, gradient);
            evaluator.may_add_jitter = !backs_off;
            loss
        };
        let run = minimiser.run(&mut free, &mut objective, &mut |at| {
            self.report(at.step, at.most_steps, at.value)
        })?;
        model.set_free_values(&free);
        self.evaluations += run.evaluations;
        Ok(Report {
            stop: Some(run.stop),
            history: run.history,
            jitter: evaluator.evidence.jitter,
            ..Report::default()
        })
    }

    /// Tells the observer, and remembers if it asks to stop.
    pub fn report(&mut self, step: usize, most_steps: usize, loss: f64) -> ControlFlow<()> {
        self.latest = Progress { stage: self.stage, step, most_steps, loss, solve: None };
        self.tell(self.latest)
    }

    /// The same, for an iteration within a step.
    pub fn report_solve(&mut self, iteration: usize, residual: f64) -> ControlFlow<()> {
        self.tell(Progress { stage: self.stage, solve: Some((iteration, residual)), ..self.latest })
    }

    fn tell(&mut self, progress: Progress) -> ControlFlow<()> {
        let flow = (self.observer)(progress);
        self.interrupted |= flow.is_break();
        flow
    }

    /// The loss at the model's parameters, without a gradient where that is cheaper. It is infinite
    /// where it cannot be evaluated.
    pub fn loss(&mut self, model: &Model<'_>, data: &Data) -> f64 {
        self.evaluations += 1;
        let density = match model.objective {
            Objective::MarginalLikelihood => log_marginal_likelihood(model, data),
            Objective::LeaveOneOut => {
                let mut evaluator = Evaluator::new(Method::Cholesky);
                evaluator.evaluate(model, data, &mut unwatched).map(|()| evaluator.evidence.value)
            }
        };
        density.map_or(f64::INFINITY, |density| -density - model.log_prior(&mut |_, _| {}))
    }
}
