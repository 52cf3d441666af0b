use gp_kernels::params::Entry;
use gp_kernels::{Kernel, Parameters};
use gp_optim::{Adam, Schedule, Stop, Update};

use super::belief::Sites;
use super::bound::Bound;
use super::{VariationalGp, VariationalPosterior};
use crate::data::Data;
use crate::error::require;
use crate::likelihood::Likelihood;
use crate::solver::in_pool;
use crate::sparse::Projector;
use crate::training::{Batches, Run, check_weights, free_weights, has_network};
use crate::{AsMatrix, GpError, Report, Sparse, Training};

/// Starts are compared after this many steps, on this many rows and inducing points.
const TRIAL: (usize, usize, usize) = (80, 500, 100);

/// A variational model in training, a batch at a time, for data that arrives in pieces or a loop
/// of your own. Made by [`VariationalGp::trainer`].
pub struct Trainer<K, L> {
    model: VariationalGp<K, L>,
    bound: Bound,
    free: Vec<f64>,
    /// Each free value's share of the rate.
    paces: Vec<f64>,
    adam: Adam,
    rows: usize,
    steps: usize,
    taken: usize,
}

impl<K: Kernel + Clone, L: Likelihood + Clone> Trainer<K, L> {
    fn new(model: VariationalGp<K, L>, rows: usize, steps: usize) -> Result<Self, GpError> {
        let pace = |(_, entry): (String, Entry<'_>)| {
            vec![if matches!(entry, Entry::Param(_)) { 1.0 } else { 0.05 }; entry.free_len()]
        };
        let schedule =
            Schedule::WarmupCosine { peak: model.training.rate, warmup: steps / 20, steps };
        // The gradient falls by orders of magnitude early on, which a long memory would lag behind.
        // A slope of a fraction of a nat is not worth a full step, so ε is large.
        let adam = Adam::new(schedule)
            .with_betas(0.9, 0.98)
            .with_epsilon(0.3)
            .with_weight_decay(0.05)
            .with_decay_mask(model.decay_mask());
        let free = model.free_values();
        let paces = model.parameters().into_iter().flat_map(pace).collect();
        adam.check(free.len()).map_err(GpError::Setting)?;
        Ok(Self {
            bound: Bound::new(Projector::training_jitter(&model.prior)?),
            model,
            free,
            paces,
            adam,
            rows,
            steps,
            taken: 0,
        })
    }

    /// Takes one step on a random batch of the rows, and returns its estimate of the negative bound.
    pub fn step(&mut self, x: impl AsMatrix, y: impl AsMatrix) -> Result<f64, GpError> {
        self.advance(&self.model.data(x.as_matrix(), y.as_matrix())?)
    }

    /// The model as it now is. Its report has no bound, since that would take a pass over the rows.
    pub fn posterior(&self) -> Result<VariationalPosterior<K, L>, GpError> {
        VariationalPosterior::new(
            self.model.clone(),
            Report { jitter: self.bound.jitter, evaluations: self.taken, ..Report::default() },
        )
    }

    fn advance(&mut self, batch: &Data) -> Result<f64, GpError> {
        let step = self.taken;
        let scale = self.rows as f64 / batch.rows() as f64;
        // With every row at hand there is no noise to average, and the distribution can keep up
        // with the parameters. On batches, its steps shrink until they average the last tenth.
        let share = if scale <= 1.0 {
            self.natural_step(batch, 1.0, false, 0.7).map_err(|error| error.at_step(step))?;
            0.7
        } else {
            Schedule::Cosine { start: 0.4, steps: self.steps }
                .rate(step)
                .max((10.0 / self.steps as f64).min(0.1))
        };
        let mut evidence =
            self.natural_step(batch, scale, true, share).map_err(|error| error.at_step(step))?;
        let mut direction = self.free.clone();
        let loss = evidence.as_loss(&self.model, &self.free, &mut direction);
        self.adam.update(step, &self.free, &mut direction);
        self.free
            .iter_mut()
            .zip(direction.iter().zip(&self.paces))
            .for_each(|(value, (change, pace))| *value -= pace * change);
        self.model.set_free_values(&self.free);
        self.taken += 1;
        Ok(loss)
    }

    /// Returns the bound from before the step.
    fn natural_step(
        &mut self,
        rows: &Data,
        scale: f64,
        with_gradient: bool,
        share: f64,
    ) -> Result<crate::Evidence, GpError> {
        let parts = self.model.parts()?;
        let mut sites = Sites::none(parts.belief.means.nrows(), parts.belief.means.ncols());
        let work = rows.rows() * sites.shifts.nrows().pow(2);
        let evidence =
            in_pool(work, || self.bound.pass(parts, rows, scale, with_gradient, Some(&mut sites)))?;
        self.model
            .belief
            .iter_mut()
            .try_for_each(|belief| in_pool(work, || belief.step_toward(&sites, share)))?;
        Ok(evidence)
    }

    /// Takes every step, and returns each one's loss.
    fn run(&mut self, data: &Data, run: &mut Run<'_>) -> Result<Vec<f64>, GpError> {
        let mut batches = Batches::new(data, self.model.training.batch_size, 1);
        let mut history = Vec::new();
        // A new distribution is only a guess, and the parameters should not learn from that.
        for step in 0..5 {
            let batch = batches.at(&self.model.prior, step).remove(0);
            self.natural_step(&batch, data.rows() as f64 / batch.rows() as f64, false, 0.5)?;
        }
        while self.taken < self.steps && !run.interrupted {
            history.push(self.advance(&batches.at(&self.model.prior, self.taken)[0])?);
            run.evaluations += 1;
            let _ = run.report(self.taken, self.steps, history[history.len() - 1]);
        }
        Ok(history)
    }
}

impl<K: Kernel + Clone, L: Likelihood + Clone> VariationalGp<K, L> {
    /// Trains the model. `y` is one column, of whatever the likelihood takes.
    pub fn fit(
        &self,
        x: impl AsMatrix,
        y: impl AsMatrix,
    ) -> Result<VariationalPosterior<K, L>, GpError> {
        self.fit_with(x, y, Training::default())
    }

    /// [`Self::fit`], with a progress callback or another number of starts, of which at most four
    /// are tried.
    pub fn fit_with(
        &self,
        x: impl AsMatrix,
        y: impl AsMatrix,
        training: Training<'_>,
    ) -> Result<VariationalPosterior<K, L>, GpError> {
        check_weights(&self.prior, free_weights(&self.prior) as f64)?;
        require(self.training.batch_size > 0, "a batch needs at least 1 row")?;
        let data = self.data(x.as_matrix(), y.as_matrix())?;
        let (mut run, starts) = training.into_run()?;
        let mut model = self.ready(&data)?;
        if self.belief.is_none() && starts > 1 && !has_network(&model.prior) {
            model = self.best_start(&data, starts.min(4), &mut run)?.unwrap_or(model);
            model.renew(&data, model.sparse())?;
        }
        let pass = data.rows().div_ceil(self.training.batch_size);
        // One row cannot tell the parameters anything, so it moves only the distribution.
        let steps = self.training.steps.unwrap_or(if data.rows() == 1 {
            0
        } else {
            (30 * pass).clamp(400, 4000).max(pass)
        });
        let mut trainer = Trainer::new(model, data.rows(), steps)?;
        run.stage = "training";
        let history = trainer.run(&data, &mut run)?;

        // Steps on all the rows take out the batches' noise, where they cost little beside the rest.
        run.stage = "conditioning";
        for _ in 0..(steps / (10 * pass)).min(4) {
            trainer.natural_step(&data, 1.0, false, 0.7)?;
        }
        let Trainer { model, mut bound, .. } = trainer;
        let evidence = bound.pass(model.parts()?, &data, 1.0, false, None)?;
        let stop = Some(if run.interrupted { Stop::Interrupted } else { Stop::StepLimit });
        let log_marginal_likelihood = evidence.value;
        let jitter = evidence.jitter;
        let evaluations = run.evaluations;
        VariationalPosterior::new(
            model,
            Report {
                stop,
                history,
                evaluations,
                log_marginal_likelihood,
                jitter,
                ..Report::default()
            },
        )
    }

    /// Prepares for `steps` steps over `rows` rows in all. `x` and `y` are a sample of those, which
    /// the parameters and the inducing points start from.
    pub fn trainer(
        &self,
        x: impl AsMatrix,
        y: impl AsMatrix,
        rows: usize,
        steps: usize,
    ) -> Result<Trainer<K, L>, GpError> {
        require(rows > 0 && steps > 0, "there must be some rows and some steps")?;
        Trainer::new(self.ready(&self.data(x.as_matrix(), y.as_matrix())?)?, rows, steps)
    }

    /// The start with the best bound after a short trial.
    fn best_start(
        &self,
        data: &Data,
        starts: usize,
        run: &mut Run<'_>,
    ) -> Result<Option<Self>, GpError> {
        run.stage = "trying starts";
        let (steps, rows, inducing) = TRIAL;
        let mut best = None::<(f64, Self)>;
        let sample = data.sample(rows, self.prior.seed);
        for attempt in (0..starts).filter(|_| data.rows() > 1) {
            let mut model = self.started(data, attempt)?;
            model.renew(
                &sample,
                Sparse { inducing: inducing.min(self.sparse().inducing), learn: false },
            )?;
            let mut trainer = Trainer::new(model, sample.rows(), steps)?;
            // A start that diverges just loses. Ties go to the earlier one, whatever the rounding.
            if let Some(&loss) = trainer.run(&sample, run).unwrap_or_default().last()
                && best.as_ref().is_none_or(|(best, _)| loss < best - 0.3)
            {
                // What a small share of the rows taught may be wrong for all of them, such as that a rare
                // class never occurs. Then only the choice of start is kept.
                best = Some((
                    loss,
                    if data.rows() > 2 * rows {
                        self.started(data, attempt)?
                    } else {
                        trainer.model
                    },
                ));
            }
        }
        Ok(best.map(|(_, model)| model))
    }
}
