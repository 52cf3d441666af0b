use std::cell::RefCell;
use std::ops::ControlFlow;

use gp_kernels::Parameters;
use gp_linalg::LinalgError;
use gp_optim::{Lbfgs, Minimiser, OptimError, Stop, ValueAndGradient};

use super::policy::{self, LONG_WORK, LONGEST_STEP, MOST_STEPS};
use crate::data::Data;
use crate::error::GpError;
use crate::model::Model;
use crate::objective::Evaluator;
use crate::posterior::Report;
use crate::sites::Sites;
use crate::watch::{UNWATCHED, Watch};

/// Where a fit has got to.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Progress {
    /// What the fit is doing, in a few words.
    pub stage: &'static str,
    /// The steps taken so far in this stage.
    pub step: usize,
    /// The most that will be taken.
    pub most_steps: usize,
    /// The latest loss.
    pub loss: f64,
    /// During an iterative solve, its iteration and its largest relative residual.
    pub solve: Option<(usize, f64)>,
}

pub(crate) type Observer<'a> = dyn FnMut(Progress) -> ControlFlow<()> + 'a;

/// What the stages of one fit share.
#[derive(Default)]
pub(crate) struct Run<'a> {
    pub observer: Option<Box<Observer<'a>>>,
    /// The user's numbers of starts and of steps, if they gave any.
    pub starts: Option<usize>,
    pub max_steps: Option<usize>,
    /// Whether the user asked for plain maximum likelihood.
    pub is_plain: bool,
    pub evaluations: usize,
    pub interrupted: bool,
    /// The sites that training ended on, for conditioning to start from.
    pub sites: Option<Sites>,
    pub latest: Progress,
}

impl Run<'_> {
    /// Names the stage that progress reports are now of.
    pub fn begin(&mut self, stage: &'static str) {
        self.latest = Progress { stage, loss: self.latest.loss, ..Progress::default() };
    }

    /// Tells the observer of a step, and remembers if it asks to stop.
    pub fn report(&mut self, step: usize, most_steps: usize, loss: f64) -> ControlFlow<()> {
        self.latest = Progress { step, most_steps, loss, solve: None, ..self.latest };
        self.tell()
    }

    fn tell(&mut self) -> ControlFlow<()> {
        self.interrupted |=
            self.observer.as_mut().is_some_and(|observer| observer(self.latest).is_break());
        if self.interrupted { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// Runs a job of about this much work. If it is long or `iterates`, the observer hears from it
    /// meanwhile, and can end it with an interruption.
    pub fn attend<T: Send>(
        &mut self,
        work: f64,
        iterates: bool,
        job: impl FnOnce(&Watch) -> Result<T, GpError> + Send,
    ) -> Result<T, GpError> {
        if self.observer.is_none() || !(iterates || work > LONG_WORK) {
            return job(&UNWATCHED);
        }
        let listen = |iteration: Option<(usize, f64)>| {
            self.latest.solve = iteration.or(self.latest.solve);
            self.tell()
        };
        let outcome = Watch::run(listen, job);
        self.latest.solve = None;
        // Even a job that finished first is dropped, so that timing does not decide the result.
        if self.interrupted { Err(LinalgError::Interrupted.into()) } else { outcome }
    }

    /// L-BFGS for the free vector, stopping when five steps gain less than `nats`.
    pub fn lbfgs(&self, nats: f64) -> Lbfgs {
        Lbfgs {
            max_steps: self.max_steps.unwrap_or(MOST_STEPS),
            gradient_tolerance: 0.1 * nats,
            value_tolerance: nats,
            longest_step: LONGEST_STEP,
            ..Lbfgs::default()
        }
    }

    /// The same for a stage of this model on so many rows, which ends at `gain` nats a row under Gaussian noise.
    pub fn lbfgs_for(&self, model: &Model<'_>, gain: f64, rows: usize) -> Lbfgs {
        let nats = policy::gain(model, gain) * rows as f64;
        let error = model.likelihood().map_or(0.0, |_| policy::SITE_SHARE * nats);
        Lbfgs { value_error: error, ..self.lbfgs(nats) }
    }

    /// Lowers `objective` from `free`, reporting each step. An interruption is no error here.
    pub fn minimise(
        &mut self,
        minimiser: &mut dyn AnyMinimiser,
        free: &mut [f64],
        mut objective: impl FnMut(&mut Self, &[f64], &mut [f64]) -> Result<f64, GpError>,
    ) -> Result<Report, GpError> {
        let run = RefCell::new(self);
        let mut objective = |free: &[f64], gradient: &mut [f64]| match &mut **run.borrow_mut() {
            run if run.interrupted => Err(LinalgError::Interrupted.into()),
            run => objective(run, free, gradient),
        };
        let outcome = minimiser.run(free, &mut objective, &mut |at| {
            run.borrow_mut().report(at.step, at.most_steps, at.value)
        });
        let run = run.into_inner();
        match outcome {
            Err(_) if run.interrupted => {
                Ok(Report { stop: Some(Stop::Interrupted), ..Report::default() })
            }
            Err(error) => Err(error.into()),
            Ok(outcome) => {
                run.evaluations += outcome.evaluations;
                Ok(Report {
                    stop: Some(outcome.stop),
                    history: outcome.history,
                    ..Report::default()
                })
            }
        }
    }

    /// Trains `model` on `data`, and leaves it at the last point.
    pub fn train(
        &mut self,
        model: &mut Model<'_>,
        data: &Data,
        mut evaluator: Evaluator,
        minimiser: &mut dyn AnyMinimiser,
    ) -> Result<Report, GpError> {
        let profile = evaluator.profile;
        let backs_off = minimiser.avoids_failures();
        if let Some(points) = model.inducing.as_ref().filter(|_| profile.inducing.is_some()) {
            evaluator.evidence.jitter = points.training_jitter(model.kernel(), model.jitter)?;
        }
        let mut free = model.free_values();
        let report = self.minimise(minimiser, &mut free, |run, free, gradient| {
            let loss = run.attend(profile.work, profile.iterates, |watch| {
                evaluator.loss(model, data, free, gradient, watch)
            });
            evaluator.may_add_jitter = !backs_off;
            loss
        })?;
        model.set_free_values(&free);
        self.sites = evaluator.sites;
        Ok(Report { jitter: evaluator.evidence.jitter, ..report })
    }

    /// [`Self::train`] by L-BFGS, until it gains less than `gain` nats a row.
    pub fn refine(
        &mut self,
        model: &mut Model<'_>,
        data: &Data,
        mut evaluator: Evaluator,
        gain: f64,
        most_steps: usize,
    ) -> Result<Report, GpError> {
        let mut lbfgs = self.lbfgs_for(model, gain, data.rows());
        lbfgs.max_steps = lbfgs.max_steps.min(most_steps);
        lbfgs.gradient_tolerance = policy::gradient_share(model) * lbfgs.value_tolerance;
        evaluator.site_tolerance = policy::site_tolerance(model, gain);
        self.train(model, data, evaluator, &mut lbfgs)
    }
}

/// [`Minimiser`] with its error type settled, which lets it be boxed.
pub(crate) trait AnyMinimiser {
    fn run(
        &mut self,
        x: &mut [f64],
        objective: &mut ValueAndGradient<'_, GpError>,
        progress: &mut dyn FnMut(gp_optim::Progress<'_>) -> ControlFlow<()>,
    ) -> Result<gp_optim::Report, OptimError<GpError>>;

    fn avoids_failures(&self) -> bool;
}

impl<M: Minimiser> AnyMinimiser for M {
    fn run(
        &mut self,
        x: &mut [f64],
        objective: &mut ValueAndGradient<'_, GpError>,
        progress: &mut dyn FnMut(gp_optim::Progress<'_>) -> ControlFlow<()>,
    ) -> Result<gp_optim::Report, OptimError<GpError>> {
        self.minimise_with(x, objective, progress)
    }

    fn avoids_failures(&self) -> bool {
        self.backs_off()
    }
}
