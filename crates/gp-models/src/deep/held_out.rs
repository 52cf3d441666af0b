//! Rows that a network does not train on, and what they are used for.
//!
//! A network fits its own training rows too well, so the likelihood there says that there is
//! almost no noise (Ober, Rasmussen and van der Wilk, 2021). Only other rows can tell.

use gp_kernels::{Parameters, Role};
use rand::seq::SliceRandom;

use crate::data::{Data, random_stream};
use crate::error::GpError;
use crate::inference::Solver;
use crate::model::Model;
use crate::posterior::{Prediction, Report, State};
use crate::training::policy::affordable_rows;
use crate::training::{Blocks, Run, neighbourhoods};
use crate::watch::{UNWATCHED, Watch};

/// The most training rows that a check conditions on, which keeps it to about ten milliseconds.
const CONTEXT_ROWS: usize = 1000;

/// Calibration keeps the noise above this share of the held-out error. That is lower than in
/// training, since it has rows of its own to go by.
const LEAST_NOISE: f64 = 0.3;

/// The standard deviations of calibration's priors on the free values. Lengthscales are many and
/// were learned well enough; variances and the noise were not.
const LENGTHSCALE_PRIOR: f64 = 0.5;
const OTHER_PRIOR: f64 = 3.0;

/// So few rows support no more steps than these, nor a smaller gain, in nats a row.
const MOST_STEPS: usize = 60;
const LEAST_GAIN: f64 = 2e-3;

pub(crate) struct Check {
    /// The mean negative log-density, up to a constant, with the variances scaled to the errors and
    /// pulled halfway to their average. Calibration comes later, so overconfidence is no fault yet.
    pub score: f64,
    pub rmse: f64,
}

/// Raises the noise in `free` to `least`, if it is learned, through whichever transform it has.
pub(super) fn raise_noise(model: &Model<'_>, least: f64, free: &mut [f64]) {
    let noise = &model.observation.noise.std;
    if !noise.is_fixed() {
        let at = model
            .free_roles()
            .iter()
            .rposition(|role| *role == Role::Noise)
            .expect("the noise is free");
        free[at] = free[at].max(noise.free_at(least));
    }
}

pub(crate) struct HeldOut<'a> {
    all: &'a Data,
    is_held: Vec<bool>,
    /// The rows left for training.
    pub kept: Data,
    held: Data,
    context: Data,
}

impl<'a> HeldOut<'a> {
    /// Holds out `count` random rows, which must leave some of each kind.
    pub fn new(model: &Model<'_>, all: &'a Data, count: usize) -> Self {
        let mut is_held: Vec<bool> = (0..all.rows()).map(|row| row < count).collect();
        is_held.shuffle(&mut random_stream(model.seed, 0));
        let side = |held: bool| {
            all.select(&(0..all.rows()).filter(|&row| is_held[row] == held).collect::<Vec<_>>())
        };
        let kept = side(false);
        let held = side(true);
        Self {
            all,
            context: kept.sample(affordable_rows(model, CONTEXT_ROWS), model.seed),
            is_held,
            kept,
            held,
        }
    }

    pub fn count(&self) -> usize {
        self.held.rows()
    }

    /// Each held-out target's squared error and variance, given `context`. They are in the first
    /// target's units, which are the noise's.
    fn errors(
        &self,
        model: &Model<'_>,
        context: &Data,
        solver: Solver,
        watch: &Watch,
    ) -> Result<Vec<(f64, f64)>, GpError> {
        let mut state = State::deferred(context.clone(), Report::default());
        state.solve(model, solver, None, watch)?;
        let Prediction { mean, variance, .. } = state.predict(model, self.held.x.as_ref())?;
        let scale = |entry: usize| model.observation.scale(entry / self.count()).powi(2);
        let truths = self.held.y.col_iter().flat_map(|column| column.iter());
        Ok(truths
            .enumerate()
            .map(|(k, y)| ((y - mean[k]).powi(2) / scale(k), variance[k] / scale(k)))
            .collect())
    }

    /// How well the model predicts the held-out rows from a sample of the others.
    pub fn check(&self, model: &Model<'_>) -> Result<Check, GpError> {
        let rows = self.errors(
            model,
            &self.context,
            Solver::exact(model.task(&self.context)),
            &UNWATCHED,
        )?;
        let average = |term: &dyn Fn(f64, f64) -> f64| {
            rows.iter().map(|&(squared, variance)| term(squared, variance)).sum::<f64>()
                / rows.len() as f64
        };
        let mse = average(&|squared, _| squared);
        let factor = average(&|_, variance| variance).recip();
        let score = average(&|squared, variance| {
            let variance = 0.5 * mse * (1.0 + factor * variance) + f64::MIN_POSITIVE;
            0.5 * (variance.ln() + squared / variance)
        });
        Ok(Check { score, rmse: mse.sqrt() })
    }

    /// −ln p(held-out rows | their neighbours among the others)
    pub fn loss(&self, model: &Model<'_>) -> Result<f64, GpError> {
        let [mut with, mut without] = self.blocks(model)?;
        Ok(without.evidence(model, &UNWATCHED)?.value - with.evidence(model, &UNWATCHED)?.value)
    }

    /// Refits everything but the network's weights to [`Self::loss`].
    pub fn calibrate(&self, model: &mut Model<'_>, run: &mut Run<'_>) -> Result<(), GpError> {
        run.begin("calibrating on held-out rows");
        let [mut with, mut without] = self.blocks(model)?;
        let start = model.free_values();
        let movable = movable(model);
        let moved = |moves: &[f64]| {
            let mut free = start.clone();
            movable.iter().zip(moves).for_each(|(&(at, _), moved)| free[at] += moved);
            free
        };
        let least_noise = LEAST_NOISE * self.check(model)?.rmse;
        let stiffness = 10.0 * self.count() as f64;
        let mut lbfgs = run.lbfgs(LEAST_GAIN * self.count() as f64);
        lbfgs.max_steps = lbfgs.max_steps.min(MOST_STEPS);
        let mut moves = vec![0.0; movable.len()];
        run.minimise(&mut lbfgs, &mut moves, |run, moves, gradient| {
            let free = moved(moves);
            model.set_free_values(&free);
            let mut evidence = run.attend(2.0 * with.work(), false, |watch| {
                let mut evidence = with.evidence(model, watch)?;
                evidence.add(-1.0, &without.evidence(model, watch)?);
                Ok(evidence)
            })?;
            let noise = &model.observation.noise.std;
            let shortfall = (least_noise / noise.value()).ln();
            if shortfall > 0.0 && !noise.is_fixed() {
                evidence.value -= 0.5 * stiffness * shortfall * shortfall;
                model.layout(&mut evidence.gradient).noise[0] +=
                    stiffness * shortfall / noise.value();
            }
            let mut by_free = free.clone();
            let mut loss = evidence.as_loss(model, &free, &mut by_free);
            for ((&(at, std), moved), slope) in movable.iter().zip(moves).zip(gradient) {
                loss += 0.5 * (moved / std).powi(2);
                *slope = by_free[at] + moved / (std * std);
            }
            Ok(loss)
        })?;
        let mut free = moved(&moves);
        model.set_free_values(&free);
        if let Some(needed) = self.needed_noise(model, run)? {
            raise_noise(model, needed, &mut free);
            model.set_free_values(&free);
        }
        Ok(())
    }

    /// The noise that suits the held-out rows once all the others are conditioned on. Many rows leave
    /// less latent variance than a neighbourhood does, but the network's own error stays.
    fn needed_noise(&self, model: &Model<'_>, run: &mut Run<'_>) -> Result<Option<f64>, GpError> {
        let noise = model.observation.noise.std.value();
        let profile = model.profile(&self.kept)?;
        if profile.inducing.is_some() || model.observation.noise.std.is_fixed() || run.interrupted {
            return Ok(None);
        }
        let rows = match run.attend(profile.work, false, |watch| {
            self.errors(model, &self.kept, model.solver, watch)
        }) {
            Err(_) if run.interrupted => return Ok(None),
            rows => rows?,
        };
        let loss = |std: f64| {
            let extra = std * std - noise * noise;
            rows.iter()
                .map(|(squared, variance)| (variance + extra).ln() + squared / (variance + extra))
                .sum::<f64>()
        };
        // Up to four times as much, in steps of 2%.
        let candidates = (0..70).map(|step| noise * 1.02f64.powi(step));
        Ok(candidates.min_by(|&a, &b| loss(a).total_cmp(&loss(b))))
    }

    /// The neighbourhoods that have both kinds of row, with their held-out rows and without.
    fn blocks(&self, model: &Model<'_>) -> Result<[Blocks; 2], GpError> {
        let mut groups = neighbourhoods(model, self.all)?;
        groups.retain(|rows| {
            rows.iter().any(|&row| self.is_held[row]) && !rows.iter().all(|&row| self.is_held[row])
        });
        let kept = |rows: &Vec<usize>| {
            rows.iter().copied().filter(|&row| !self.is_held[row]).collect::<Vec<_>>()
        };
        let with = groups.iter().map(|rows| self.all.select(rows));
        let without = groups.iter().map(|rows| self.all.select(&kept(rows)));
        Ok([Blocks::new(model, with.collect())?, Blocks::new(model, without.collect())?])
    }
}

/// The place of each free value that calibration moves, with its prior's standard deviation.
fn movable(model: &Model<'_>) -> Vec<(usize, f64)> {
    let prior = |(at, role)| match role {
        Role::Weight | Role::Inducing => None,
        Role::Lengthscale => Some((at, LENGTHSCALE_PRIOR)),
        _ => Some((at, OTHER_PRIOR)),
    };
    model.free_roles().into_iter().enumerate().filter_map(prior).collect()
}
