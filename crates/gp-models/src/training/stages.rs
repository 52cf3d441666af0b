//! The stages that a fit is put together from.

use std::ops::ControlFlow;

use gp_kernels::Kernel;
use gp_optim::Stop;

use super::held_out::HeldOut;
use super::run::Run;
use super::settings::AnyMinimiser;
use super::{Checkpoint, NetworkTraining, Training, corrections, restarts};
use crate::data::Data;
use crate::error::require;
use crate::model::Model;
use crate::solver::Method;
use crate::{Gp, GpError, Objective, Posterior, Report, Solver, Sparse};

/// Up to here a step takes about a tenth of a second, and L-BFGS can afford its hundred.
const MOST_DIRECT_ROWS: usize = 2500;

/// The sparse solver learns its few parameters from this many rows, and conditions on them all.
const MOST_SPARSE_ROWS: usize = 100_000;

/// How far a search goes on many rows.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Depth {
    /// To the optimum of the blocks of neighbours.
    Blocks,
    /// To the true optimum.
    Full,
}

/// One fit in progress.
pub(crate) struct Stages<'a> {
    run: Run<'a>,
    minimiser: Option<Box<dyn AnyMinimiser + 'a>>,
    starts: usize,
    pub network: NetworkTraining,
    checkpoint: Option<&'a mut Checkpoint>,
}

impl<'a> Stages<'a> {
    pub fn new(training: Training<'a>) -> Self {
        let Training { minimiser, observer, starts, max_steps, network, checkpoint } = training;
        Self { run: Run::new(observer, max_steps), minimiser, starts, network, checkpoint }
    }

    pub fn is_interrupted(&self) -> bool {
        self.run.interrupted
    }

    /// Runs the user's own minimiser, if they gave one.
    pub fn run_own_minimiser(
        &mut self,
        model: &mut Model<'_>,
        data: &Data,
    ) -> Option<Result<Report, GpError>> {
        let mut minimiser = self.minimiser.take()?;
        Some(model.method(data.rows()).and_then(|method| {
            require(
                !(minimiser.avoids_failures() && matches!(method, Method::Iterative(_))),
                "a line search cannot use the iterative solver's noisy gradient; use the default training, Adam or Cholesky",
            )?;
            model.ensure_inducing(data)?;
self.run.train(model, data, method, &mut *minimiser)
        }))
    }

    /// The default training of a model that has not started.
    pub fn search<K: Kernel + Clone>(
        &mut self,
        unstarted: &Gp<K>,
        data: &Data,
        depth: Depth,
    ) -> Result<(Gp<K>, Report), GpError> {
        let starts = (0..self.starts.max(1))
            .map(|attempt| unstarted.started(data, attempt))
            .collect::<Result<_, _>>()?;
        let starts = restarts::distinct(starts);
        // One row cannot tell signal from noise, and training would only shrink both to nothing.
        if data.rows() == 1 {
            return Ok((starts[0].clone(), Report::default()));
        }
        let mut model = restarts::most_promising(&starts, data, &mut self.run);
        let method = model.erased().method(data.rows())?;
        if self.run.interrupted {
            return Ok((model, Report { stop: Some(Stop::Interrupted), ..Report::default() }));
        } else if let Solver::Sparse(settings) = model.solver {
            return self.refine_sparse(&mut model, data, settings).map(|report| (model, report));
        } else if is_direct(&model, data, method) {
            self.run.stage = "training";
            let mut lbfgs = self.run.lbfgs(2e-5 * data.rows() as f64);
            return self
                .run
                .train(&mut model, data, method, &mut lbfgs)
                .map(|report| (model, report));
        }
        model = corrections::best_on_blocks([vec![model], starts].concat(), data)?;
        corrections::train_on_blocks(&mut model, data, &mut self.run)?;
        let report = if depth == Depth::Full {
            self.finish_search(&mut model, data, Report::default())?
        } else {
            Report::default()
        };
        Ok((model, report))
    }

    /// The best inducing points depend on the lengthscales, and those on the points, so the two take
    /// turns. Moving the points comes last, since it adds many parameters and gains little.
    fn refine_sparse(
        &mut self,
        model: &mut Model<'_>,
        data: &Data,
        settings: Sparse,
    ) -> Result<Report, GpError> {
        let sample = data.sample(MOST_SPARSE_ROWS, model.seed);
        let mut report = Report::default();
        self.run.stage = "training";
        for learn in [false, settings.learn] {
            if !self.run.interrupted {
                let mut lbfgs = self.run.lbfgs(2e-4 * sample.rows() as f64);
                lbfgs.max_steps = lbfgs.max_steps.min(100);
                model.place_inducing(data, Sparse { learn, ..settings })?;
                report = self.run.train(model, &sample, Method::Sparse, &mut lbfgs)?;
            }
        }
        Ok(report)
    }

    /// Takes a search from [`Depth::Blocks`], where it gave `so_far`, to the true optimum.
    pub fn finish_search(
        &mut self,
        model: &mut Model<'_>,
        data: &Data,
        so_far: Report,
    ) -> Result<Report, GpError> {
        let method = model.method(data.rows())?;
        if is_direct(model, data, method) {
            Ok(so_far)
        } else {
            corrections::correct(model, data, method, &mut self.run)
        }
    }

    /// `constrain` may move the free vector every few steps.
    pub fn train_network(
        &mut self,
        model: &mut Model<'_>,
        rows: &HeldOut<'_>,
        constrain: &mut dyn FnMut(&mut [f64], Option<f64>),
    ) -> Result<Report, GpError> {
        require(
            self.minimiser.is_none(),
            "the recipe has its own optimiser; set it up with `Training::with_network`",
        )?;
        self.network.train(
            model,
            rows,
            self.checkpoint.as_deref_mut().unwrap_or(&mut Checkpoint::default()),
            constrain,
            &mut self.run,
        )
    }

    pub fn calibrate(&mut self, model: &mut Model<'_>, rows: &HeldOut<'_>) -> Result<(), GpError> {
        if self.network.calibrate && !self.run.interrupted {
            rows.calibrate(model, &mut self.run)
        } else {
            Ok(())
        }
    }

    pub fn condition<K: Kernel>(
        mut self,
        mut model: Gp<K>,
        data: Data,
        mut report: Report,
    ) -> Result<Posterior<K>, GpError> {
        self.run.stage = "conditioning";
        report.evaluations = self.run.evaluations;
        Model::ensure_inducing(&mut model, &data)?;
        if self.run.interrupted {
            report.stop = Some(Stop::Interrupted);
        }
        Posterior::new(model, data, report, &mut |iteration, residual| {
            // There is nothing to return until this solve ends, so it is not interrupted.
            let _ = self.run.report_solve(iteration, residual);
            ControlFlow::Continue(())
        })
    }
}

/// Whether L-BFGS runs on the objective itself.
fn is_direct(model: &Model<'_>, data: &Data, method: Method) -> bool {
    match method {
        Method::Cholesky => {
            data.rows() <= MOST_DIRECT_ROWS || model.objective == Objective::LeaveOneOut
        }
        Method::Iterative(_) => false,
        Method::Lanczos(_) | Method::Sparse => true,
    }
}
