//! Natural-gradient steps for the distribution (Salimbeni, Eleftheriadis and Hensman, 2018), and Adam
//! for everything else. The schedules are heuristics.

use faer::Mat;
use gp_kernels::{Parameters, Role};
use gp_linalg::work;
use gp_optim::{Adam, Schedule, Stop, Update};

use super::{Bound, Pass};
use crate::data::Data;
use crate::error::{GpError, require};
use crate::inference::sparse::{Distribution, NaturalParameters, Projector};
use crate::model::Model;
use crate::objective::Evidence;
use crate::posterior::{Report, State};
use crate::training::policy::BRIEF_WORK;
use crate::training::{Batches, Run};
use crate::watch::{UNWATCHED, Watch, in_pool};

/// The most rows that the first distribution is fitted to.
const START_ROWS: usize = 20_000;

/// A new distribution is only a guess, so it takes these steps before the parameters learn from it.
const WARM_UP_STEPS: usize = 5;

/// The natural-gradient step where every row is at hand, and there is no noise to average.
const FULL_STEP: f64 = 0.7;

/// Weights and inducing points are many and move together, so they get this share of Adam's rate.
const SLOW_SHARE: f64 = 0.05;

/// The gradient falls by orders of magnitude early on, which a long memory would lag behind.
const BETAS: (f64, f64) = (0.9, 0.98);

/// A slope of a fraction of a nat is not worth a full step, so Adam's ε is large.
const EPSILON: f64 = 0.3;

/// It acts on a network's weights, which have no held-out rows to stop them.
const WEIGHT_DECAY: f64 = 0.05;

/// By default training takes this many passes, within these numbers of steps.
const PASSES: usize = 30;
const STEPS: [usize; 2] = [400, 4000];

/// The state of training.
pub(super) struct Steps {
    pub distribution: Distribution,
    pub bound: Bound,
    free: Vec<f64>,
    /// Each free value's share of the rate.
    shares: Vec<f64>,
    adam: Adam,
    rows: usize,
    steps: usize,
    pub taken: usize,
}

impl Steps {
    /// Prepares a model that has started for `steps` steps over `rows` rows, of which `data` are some.
    pub fn new(
        model: &mut Model<'_>,
        data: &Data,
        rows: usize,
        steps: usize,
    ) -> Result<Self, GpError> {
        model.settle_solver(data, &UNWATCHED)?;
        let points = model.inducing.as_ref().expect("a model on batches has the sparse solver");
        let jitter = points.training_jitter(model.kernel(), model.jitter)?;
        let latents = model.observation.targets();
        model.budget.check(
            "the variational distribution",
            work([5, latents, points.len(), points.len() + 1024]),
        )?;
        let distribution = model
            .distribution
            .take()
            .map_or_else(|| guessed_distribution(model, data, jitter), Ok)?;

        let schedule = Schedule::WarmupCosine {
            peak: model.batches.unwrap_or_default().rate,
            warmup: steps / 20,
            steps,
        };
        let adam = Adam::new(schedule)
            .with_betas(BETAS.0, BETAS.1)
            .with_epsilon(EPSILON)
            .with_weight_decay(WEIGHT_DECAY)
            .with_decay_mask(model.decay_mask());
        let free = model.free_values();
        adam.check(free.len()).map_err(GpError::Setting)?;
        let share =
            |role| if matches!(role, Role::Weight | Role::Inducing) { SLOW_SHARE } else { 1.0 };
        let shares = model.free_roles().into_iter().map(share).collect();
        Ok(Self {
            distribution,
            bound: Bound::new(model, jitter),
            free,
            shares,
            adam,
            rows,
            steps,
            taken: 0,
        })
    }

    /// Takes one step, and returns the batch's estimate of the loss before it.
    pub fn advance(&mut self, model: &mut Model<'_>, batch: &Data) -> Result<f64, GpError> {
        let step = self.taken;
        let diverged = |error: GpError| error.at_step(step);
        // With every row at hand, a second step lets the distribution keep up with the parameters.
        // On batches, its steps shrink until they average the last tenth of the run.
        let share = if batch.rows() >= self.rows {
            self.natural_step(model, batch, false, FULL_STEP, &UNWATCHED).map_err(diverged)?;
            FULL_STEP
        } else {
            Schedule::Cosine { start: 0.4, steps: self.steps }
                .rate(step)
                .max((10.0 / self.steps as f64).min(0.1))
        };
        let mut evidence =
            self.natural_step(model, batch, true, share, &UNWATCHED).map_err(diverged)?;
        let mut direction = self.free.clone();
        let loss = evidence.as_loss(model, &self.free, &mut direction);
        self.adam.update(step, &self.free, &mut direction);
        for ((value, change), share) in self.free.iter_mut().zip(direction).zip(&self.shares) {
            *value -= share * change;
        }
        model.set_free_values(&self.free);
        self.taken += 1;
        Ok(loss)
    }

    /// About the multiply-adds of a pass over these rows.
    fn work(&self, rows: &Data) -> f64 {
        let (m, latents) = self.distribution.means.shape();
        work([rows.rows(), m, m, latents])
    }

    /// Returns the bound from before the step.
    fn natural_step(
        &mut self,
        model: &Model<'_>,
        rows: &Data,
        with_gradient: bool,
        share: f64,
        watch: &Watch,
    ) -> Result<Evidence, GpError> {
        let (m, latents) = self.distribution.means.shape();
        let mut natural = NaturalParameters {
            precisions: vec![Mat::zeros(m, m); latents],
            shifts: Mat::zeros(m, latents),
        };
        let scale = self.rows as f64 / rows.rows() as f64;
        in_pool(self.work(rows), || {
            let pass = Pass { scale, with_gradient, natural: Some(&mut natural), watch };
            let evidence = self.bound.pass(model, &self.distribution, rows, pass)?;
            self.distribution.step_toward(&natural, share).map(|()| evidence)
        })
    }

    /// Takes out the batches' noise by these steps on all the rows, and returns the bound.
    fn settle(
        &mut self,
        model: &Model<'_>,
        data: &Data,
        steps: usize,
        watch: &Watch,
    ) -> Result<f64, GpError> {
        for _ in 0..steps {
            self.natural_step(model, data, false, FULL_STEP, watch)?;
        }
        let pass = Pass { scale: 1.0, with_gradient: false, natural: None, watch };
        Ok(self.bound.pass(model, &self.distribution, data, pass)?.value)
    }

    /// The posterior as it now is.
    pub fn state(&self, model: &Model<'_>, report: Report) -> Result<State, GpError> {
        State::from_distribution(
            model,
            self.distribution.clone(),
            Report { jitter: self.bound.jitter, ..report },
        )
    }
}

/// The best distribution for the sites of the guesses.
fn guessed_distribution(
    model: &Model<'_>,
    data: &Data,
    jitter: f64,
) -> Result<Distribution, GpError> {
    let sample = data.sample(START_ROWS, model.seed);
    let regression = model.regression(&sample, model.guessed_sites(&sample).as_ref())?;
    let common = model.common(sample.x.as_ref(), jitter, &UNWATCHED);
    let mut projector = Projector::new(model.budget);
    projector.begin(common.kernel, common.inducing, common.jitter)?;
    let problems: Vec<_> =
        (0..regression.noise.ncols()).map(|c| regression.problem(common, c)).collect();
    Distribution::optimal(&problems, &mut projector)
}

/// Trains a model that has started on batches of `data`, and returns its posterior.
pub(crate) fn train(
    model: &mut Model<'_>,
    data: &Data,
    run: &mut Run<'_>,
) -> Result<State, GpError> {
    let settings = model.batches.unwrap_or_default();
    require(settings.batch_size > 0, "a batch needs at least 1 row")?;
    let pass = data.rows().div_ceil(settings.batch_size);
    // One row cannot tell the parameters anything, so it moves only the distribution.
    let automatic =
        if data.rows() == 1 { 0 } else { (PASSES * pass).clamp(STEPS[0], STEPS[1]).max(pass) };
    let count = settings.steps.unwrap_or(automatic).min(run.max_steps.unwrap_or(usize::MAX));
    let mut steps = Steps::new(model, data, data.rows(), count)?;

    run.begin("training");
    let mut batches = Batches::new(data, settings.batch_size, 1);
    for step in 0..WARM_UP_STEPS {
        steps.natural_step(model, &batches.at(model.seed, step)[0], false, 0.5, &UNWATCHED)?;
    }
    let mut history = Vec::new();
    while steps.taken < count && !run.interrupted {
        let batch = batches.at(model.seed, steps.taken).remove(0);
        let loss = steps.advance(model, &batch)?;
        history.push(loss);
        run.evaluations += 1;
        let _ = run.report(steps.taken, count, loss);
    }

    run.begin("conditioning");
    // Up to four, where they cost under a tenth of the training.
    let full_steps = (steps.taken / (10 * pass)).min(4);
    let work = steps.work(data) * (1 + full_steps) as f64;
    let bound = match run.interrupted {
        true if work > BRIEF_WORK => Ok(0.0),
        true => steps.settle(model, data, full_steps, &UNWATCHED),
        false => run.attend(work, false, |watch| steps.settle(model, data, full_steps, watch)),
    };
    let log_marginal_likelihood =
        bound.or_else(|error| if error.is_interruption() { Ok(0.0) } else { Err(error) })?;
    let stop = Some(if run.interrupted { Stop::Interrupted } else { Stop::StepLimit });
    steps.state(
        model,
        Report {
            stop,
            history,
            evaluations: run.evaluations,
            log_marginal_likelihood,
            ..Report::default()
        },
    )
}
