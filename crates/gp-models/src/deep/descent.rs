//! AdamW on the exact likelihood of random batches. The networks step together, and all are kept as
//! they were when their held-out rows, taken together, were predicted best.

use gp_kernels::{Parameters, Role, VectorWidth};
use gp_optim::{Stop, Update};
use rayon::prelude::*;

use super::folds::{Fold, Miss, blunder_limit, mean_of, without_blunders};
use super::settings::BATCHES;
use super::{Checkpoint, NetworkState, Plan};
use crate::error::GpError;
use crate::model::Model;
use crate::posterior::Report;
use crate::training::{Batches, Blocks, Run};
use crate::watch::{UNWATCHED, Watch};

/// How often the held-out rows are scored in a run. Each check costs about as much as ten steps.
const CHECKS: usize = 50;

/// The most training rows that a check conditions on, which keeps it to about ten milliseconds.
pub(super) const CONTEXT_ROWS: usize = 1000;

/// The weights change little in this many steps, so a costly constraint is applied no more often.
const CONSTRAINT_PERIOD: usize = 8;

/// The noise may not fall below this share of the held-out error. Where many targets are equal, a
/// network can otherwise win unbounded density on those rows by giving up on the rest.
const LEAST_NOISE: f64 = 0.7;

/// The weights are averaged over about this share of the run, which takes out the batches' noise.
const AVERAGED_SHARE: f64 = 0.03;

/// A network can take this many steps to find a jump, after it has found the rest.
const LEAST_PATIENCE: usize = 300;

/// It may change a free vector, knowing the latest held-out RMSE.
pub(crate) type Constraint<'a> = dyn Fn(&mut [f64], Option<f64>) + Sync + 'a;

/// One network at work.
struct Learner<'a, 'm> {
    model: &'a mut Model<'m>,
    fold: &'a Fold,
    batches: Batches<'a>,
    blocks: Blocks,
    direction: Vec<f64>,
}

impl Learner<'_, '_> {
    /// Leaves the gradient in `direction`.
    fn loss(&mut self, step: usize, free: &[f64], watch: &Watch) -> Result<f64, GpError> {
        self.blocks.replace(self.batches.at(self.model.seed, step));
        self.blocks.loss(self.model, free, &mut self.direction, watch)
    }

    fn advance(
        &mut self,
        step: usize,
        state: &mut NetworkState,
        error: Option<f64>,
        plan: Plan,
        constrain: &Constraint<'_>,
    ) {
        state.rule.update(step, &state.free, &mut self.direction);
        state.free.iter_mut().zip(&self.direction).for_each(|(value, change)| *value -= change);
        if let Some(error) = error {
            raise_noise(self.model, LEAST_NOISE * error, &mut state.free);
        }
        if step.is_multiple_of(CONSTRAINT_PERIOD) {
            constrain(&mut state.free, error);
        }
        let memory = (AVERAGED_SHARE * plan.steps as f64).clamp(1.0, (step + 1) as f64);
        for (average, value) in state.average.iter_mut().zip(&state.free) {
            *average += (value - *average) / memory;
        }
    }

    fn check(&mut self, state: &NetworkState) -> Result<Vec<Miss>, GpError> {
        self.model.set_free_values(state.current());
        self.fold.misses_given(self.model, &self.fold.context(self.model, CONTEXT_ROWS), &UNWATCHED)
    }
}

/// Runs `job` on each learner with its state, side by side.
fn each<'a, 'm, T: Send>(
    learners: &mut [Learner<'a, 'm>],
    states: &mut [NetworkState],
    job: impl Fn(&mut Learner<'a, 'm>, &mut NetworkState) -> T + Sync,
) -> Vec<T> {
    let width = VectorWidth::default();
    learners
        .par_iter_mut()
        .zip(states)
        .map(|(learner, state)| width.install(|| job(learner, state)))
        .collect()
}

/// Trains from `state`, which has been resumed, and leaves each model at its best.
pub(super) fn descend(
    models: Vec<&mut Model<'_>>,
    folds: &[Fold],
    plan: Plan,
    state: &mut Checkpoint,
    constrain: &Constraint<'_>,
    run: &mut Run<'_>,
) -> Result<Report, GpError> {
    run.begin("training the network");
    let mut learners = Vec::new();
    for (model, fold) in models.into_iter().zip(folds) {
        let mut batches = Batches::new(&fold.kept, plan.batch_size, BATCHES);
        let blocks = Blocks::new(model, batches.at(model.seed, 0))?;
        learners.push(Learner { direction: model.free_values(), model, fold, batches, blocks });
    }
    let work = learners.iter().map(|learner| learner.blocks.work()).sum();
    let steps = plan.steps;
    let stop = loop {
        let step = state.history.len();

        match state.best {
            _ if step >= steps => break Stop::StepLimit,
            Some((_, best_step)) if step - best_step > patience(best_step, steps) => {
                break Stop::Converged;
            }
            _ if run.interrupted => break Stop::Interrupted,
            _ => {}
        }
        let states = &mut state.networks;
        let losses = run.attend(work, false, |watch| {
            each(&mut learners, states, |learner, own| learner.loss(step, &own.free, watch))
                .into_iter()
                .sum()
        });
        let loss: f64 = match losses {
            Err(_) if run.interrupted => continue,
            losses => losses.map_err(|error| error.at_step(step))?,
        };
        let error = state.error;
        each(&mut learners, states, |learner, own| {
            learner.advance(step, own, error, plan, constrain)
        });
        let loss = loss / learners.len() as f64;
        state.history.push(loss);
        run.evaluations += 1;
        if (step + 1) * CHECKS / steps > step * CHECKS / steps {
            check(&mut learners, state, step);
        }
        let _ = run.report(step + 1, steps, loss);
    };
    for (learner, own) in learners.iter_mut().zip(&state.networks) {
        learner.model.set_free_values(if state.best.is_some() { &own.best } else { &own.free });
    }
    Ok(Report { stop: Some(stop), history: state.history.clone(), ..Report::default() })
}

/// How many steps to go on for after the best. A late best may be bettered as the rate decays.
fn patience(best_step: usize, steps: usize) -> usize {
    best_step.max(steps / 5).max(LEAST_PATIENCE).min(steps / 2)
}

/// Scores the held-out rows, and keeps the networks if they are the best so far.
///
/// The score is the mean negative log-density, with the variances scaled to the errors and pulled
/// halfway to their average. Calibration comes later, so overconfidence is no fault yet.
fn check(learners: &mut [Learner<'_, '_>], state: &mut Checkpoint, step: usize) {
    let misses = each(learners, &mut state.networks, |learner, own| learner.check(own));
    let Ok(misses) = misses.into_iter().collect::<Result<Vec<_>, _>>() else { return };
    let misses = misses.concat();
    let limit = blunder_limit(&misses);
    let usual = without_blunders(misses.clone());
    let mse = mean_of(&usual, |miss| miss.squared);
    let factor = mean_of(&usual, |miss| miss.variance).recip();
    let score = mean_of(&misses, |miss| {
        let variance = 0.5 * mse * (1.0 + factor * miss.variance) + f64::MIN_POSITIVE;
        0.5 * (variance.ln() + miss.squared.min(limit) / variance)
    });
    if !score.is_finite() {
        return;
    }
    state.error = Some(mse.sqrt());
    if state.best.is_none_or(|(best, _)| score < best) {
        state.best = Some((score, step));
        for (own, learner) in state.networks.iter_mut().zip(learners) {
            own.best = own.current().to_vec();
            // The average lags behind the floor.
            if !own.average.is_empty() {
                raise_noise(learner.model, LEAST_NOISE * mse.sqrt(), &mut own.best);
            }
        }
    }
}

/// Raises the noise in `free` to `least`, if it is learned, through whichever transform it has.
pub(super) fn raise_noise(model: &Model<'_>, least: f64, free: &mut [f64]) {
    for slot in model.slots().iter().filter(|slot| slot.role == Role::Noise) {
        slot.free.into_iter().for_each(|at| free[at] = free[at].max(slot.param.free_at(least)));
    }
}
