//! Rows that a network does not train on, and what they are used for.
//!
//! A network fits its own training rows too well, so the likelihood there says that there is
//! almost no noise (Ober, Rasmussen and van der Wilk, 2021). Only other rows can tell.

use gp_kernels::Parameters;
use gp_kernels::params::Entry;
use gp_optim::Minimiser;
use rand::seq::SliceRandom;

use super::blocks::{Blocks, neighbourhoods};
use super::run::Run;
use crate::data::Data;
use crate::model::Model;
use crate::posterior::predict_once;
use crate::solver::Method;
use crate::{GpError, Prediction};

/// The most training rows that a check conditions on.
const CONTEXT_ROWS: usize = 1000;

/// The noise may not fall below this share of the held-out error. Where many targets are equal, a
/// network can otherwise win unbounded density on those rows by giving up on the rest.
/// Training holds it higher than calibration, which has rows of its own to go by.
const LEAST_NOISE: f64 = 0.3;
pub(super) const LEAST_TRAINING_NOISE: f64 = 0.7;

pub(crate) struct Check {
    /// The mean negative log-density, up to a constant, with the variances scaled to the errors and
    /// pulled halfway to their average. Calibration comes later, so overconfidence is no fault yet.
    pub score: f64,
    pub rmse: f64,
}

/// How far from the end of the free vector the noise is, and by how much its logarithm falls short of `least`.
pub(super) fn noise_shortfall(model: &Model<'_>, least: f64) -> Option<(usize, f64)> {
    let shortfall = (least / model.noise.std.value()).ln();
    let after = model.inducing.free_values().len()
        + model.mean.free_values().len()
        + model.scale.free_values().len();
    (shortfall > 0.0 && !model.noise.std.is_fixed()).then_some((after + 1, shortfall))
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
        is_held.shuffle(&mut model.rng(0));
        let side = |held: bool| {
            all.select(&(0..all.rows()).filter(|&row| is_held[row] == held).collect::<Vec<_>>())
        };
        let kept = side(false);
        let held = side(true);
        Self { all, context: kept.sample(CONTEXT_ROWS, model.seed), is_held, kept, held }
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
        method: Method,
    ) -> Result<Vec<(f64, f64)>, GpError> {
        let Prediction { mean, variance, .. } =
            predict_once(model, context, method, self.held.x.as_ref())?;
        let scale = |entry: usize| model.target_scale(entry / self.count()).powi(2);
        let truths = self.held.y.col_iter().flat_map(|column| column.iter());
        Ok(truths
            .enumerate()
            .map(|(k, y)| ((y - mean[k]).powi(2) / scale(k), variance[k] / scale(k)))
            .collect())
    }

    /// How well the model predicts the held-out rows from a sample of the others.
    pub fn check(&self, model: &Model<'_>) -> Result<Check, GpError> {
        let rows = self.errors(model, &self.context, Method::Cholesky)?;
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
        Ok(without.evidence(model)?.value - with.evidence(model)?.value)
    }

    /// Refits everything but the network's weights to [`Self::loss`].
    pub fn calibrate(&self, model: &mut Model<'_>, run: &mut Run<'_>) -> Result<(), GpError> {
        run.stage = "calibrating on held-out rows";
        let [mut with, mut without] = self.blocks(model)?;
        let start = model.free_values();
        let mut free = start.clone();
        let mut full_gradient = start.clone();
        let movable = leeways(model);
        let place = |free: &mut [f64], moves: &[f64]| {
            movable.iter().zip(moves).for_each(|(&(at, _), moved)| free[at] = start[at] + moved)
        };
        let least_noise = LEAST_NOISE * self.check(model)?.rmse;
        let stiffness = 10.0 * self.count() as f64;
        let mut objective = |moves: &[f64], gradient: &mut [f64]| {
            place(&mut free, moves);
            model.set_free_values(&free);
            let mut evidence = with.evidence(model)?;
            evidence.add(-1.0, &without.evidence(model)?);
            let mut loss = evidence.as_loss(model, &free, &mut full_gradient);
            if let Some((from_end, shortfall)) = noise_shortfall(model, least_noise) {
                loss += 0.5 * stiffness * shortfall * shortfall;
                full_gradient[free.len() - from_end] -= stiffness * shortfall;
            }
            for ((&(at, leeway), moved), slope) in movable.iter().zip(moves).zip(gradient) {
                loss += 0.5 * (moved / leeway).powi(2);
                *slope = full_gradient[at] + moved / (leeway * leeway);
            }
            Ok::<_, GpError>(loss)
        };
        let mut moves = vec![0.0; movable.len()];
        let mut lbfgs = run.lbfgs(2e-3 * self.count() as f64);
        lbfgs.max_steps = lbfgs.max_steps.min(60);
        run.evaluations += lbfgs
            .minimise_with(&mut moves, &mut objective, &mut |at| {
                run.report(at.step, at.most_steps, at.value)
            })?
            .evaluations;
        place(&mut free, &moves);
        model.set_free_values(&free);
        if let Some((from_end, shortfall)) = noise_shortfall(model, self.needed_noise(model)?) {
            free[start.len() - from_end] += shortfall;
            model.set_free_values(&free);
        }
        Ok(())
    }

    /// The noise that suits the held-out rows once all the others are conditioned on. Many rows leave
    /// less latent variance than a neighbourhood does, but the network's own error stays.
    fn needed_noise(&self, model: &Model<'_>) -> Result<f64, GpError> {
        let noise = model.noise.std.value();
        let method = model.method(self.kept.rows())?;
        if method == Method::Sparse || model.noise.std.is_fixed() {
            return Ok(noise);
        }
        let rows = self.errors(model, &self.kept, method)?;
        let loss = |std: f64| {
            let extra = std * std - noise * noise;
            rows.iter()
                .map(|(squared, variance)| (variance + extra).ln() + squared / (variance + extra))
                .sum::<f64>()
        };
        let candidates = (0..70).map(|step| noise * 1.02f64.powi(step));
        Ok(candidates.min_by(|&a, &b| loss(a).total_cmp(&loss(b))).unwrap_or(noise))
    }

    /// The neighbourhoods that have both kinds of row, with their held-out rows and without.
    fn blocks(&self, model: &Model<'_>) -> Result<[Blocks; 2], GpError> {
        let mut groups = neighbourhoods(model, self.all)?;
        groups.retain(|rows| {
            rows.iter().any(|&row| self.is_held[row]) && !rows.iter().all(|&row| self.is_held[row])
        });
        Ok([true, false].map(|with_held| {
            let block = |rows: &Vec<usize>| {
                self.all.select(
                    &rows
                        .iter()
                        .copied()
                        .filter(|&row| with_held || !self.is_held[row])
                        .collect::<Vec<_>>(),
                )
            };
            Blocks::new(groups.iter().map(block).collect())
        }))
    }
}

/// Each free value that is no weight, with how far a few rows should be able to move it.
/// Lengthscales are many and were learned well enough; variances and the noise were not.
fn leeways(model: &Model<'_>) -> Vec<(usize, f64)> {
    let mut leeways = Vec::new();
    let mut at = 0;
    for (name, entry) in model.parameters() {
        if matches!(entry, Entry::Param(_)) && entry.free_len() == 1 {
            leeways.push((at, if name.contains("lengthscale") { 0.5 } else { 3.0 }));
        }
        at += entry.free_len();
    }
    leeways
}
