//! Refitting what is not a weight on the held-out rows. Every network makes the same moves, so all
//! their folds decide those together.

use faer::MatRef;
use gp_kernels::{Parameters, Role};

use super::FEW_ROWS;
use super::descent::{CONTEXT_ROWS, raise_noise};
use super::folds::{Fold, Miss, mean_of, without_blunders};
use crate::data::Data;
use crate::error::GpError;
use crate::model::{Components, Model, Spec};
use crate::normal;
use crate::training::Run;
use crate::watch::UNWATCHED;

/// Calibration keeps the noise above this share of the held-out error. That is lower than in
/// training, since it has rows of its own to go by.
const LEAST_CALIBRATED_NOISE: f64 = 0.3;

/// The standard deviations of its priors on the free values. Lengthscales are many and were learned
/// well enough; variances and the noise were not.
const LENGTHSCALE_PRIOR: f64 = 0.2;
const OTHER_PRIOR: f64 = 3.0;

/// On few rows, a variance that rises has this prior instead. One miss at a jump could otherwise raise it
/// a hundredfold.
const RISING_VARIANCE_PRIOR: f64 = 0.5;

/// So few rows support no more steps than these, nor a smaller gain, in nats a row.
const MOST_STEPS: usize = 60;
const LEAST_GAIN: f64 = 2e-3;

/// The factor on one model's lengthscales. It is a heuristic, from generated jumps.
const SHORTENING: f64 = 0.33;

/// Narrowing keeps at least this share of the variance, so that a large error stays possible.
const LEAST_NARROWING: f64 = 0.1;

/// For Gaussian noise, minimises −ln p(held-out rows | their neighbours among the others).
///
/// Targets that are only guesses of latent functions are too rough to change a lengthscale, or to
/// raise a variance.
pub(super) fn refit<C: Components>(
    models: &mut [Spec<C>],
    folds: &[Fold],
    data: &Data,
    is_of_guesses: bool,
    run: &mut Run<'_>,
) -> Result<(), GpError> {
    run.begin("calibrating on held-out rows");
    let check = |(model, fold): (&Spec<C>, &Fold)| {
        fold.misses_given(model, &fold.context(model, CONTEXT_ROWS), &UNWATCHED)
    };
    let misses = models.iter().zip(folds).map(check).collect::<Result<Vec<_>, _>>()?;

    let least_noise = LEAST_CALIBRATED_NOISE
        * mean_of(&without_blunders(misses.concat()), |miss| miss.squared).sqrt();
    let blocks = models.iter().zip(folds).map(|(model, fold)| fold.blocks(model, data));
    let mut blocks = blocks.collect::<Result<Vec<_>, _>>()?;

    let starts: Vec<Vec<f64>> = models.iter().map(Parameters::free_values).collect();
    let movable = movable(&models[0], is_of_guesses);
    let moved = |start: &Vec<f64>, moves: &[f64]| {
        let mut free = start.clone();
        movable.iter().zip(moves).for_each(|(&(at, _), moved)| free[at] += moved);
        free
    };
    let roles = models[0].free_roles();
    let held_rows = folds[0].held.rows() as f64;
    let mut lbfgs = run.lbfgs(LEAST_GAIN * held_rows * folds.len() as f64);
    lbfgs.max_steps = lbfgs.max_steps.min(MOST_STEPS);
    let mut moves = vec![0.0; movable.len()];
    run.minimise(&mut lbfgs, &mut moves, |run, moves, gradient| {
        let mut loss = 0.0;
        for ((&(at, std), moved), slope) in movable.iter().zip(moves).zip(&mut *gradient) {
            let is_held_back =
                roles[at] == Role::Variance && *moved > 0.0 && data.rows() <= FEW_ROWS;
            let std = if is_held_back { RISING_VARIANCE_PRIOR } else { std };
            loss += 0.5 * (moved / std).powi(2);
            *slope = moved / (std * std);
        }
        for ((model, start), [with, without]) in models.iter_mut().zip(&starts).zip(&mut blocks) {
            let free = moved(start, moves);
            model.set_free_values(&free);
            let model = model.erased();
            let mut evidence = run.attend(2.0 * with.work(), false, |watch| {
                let mut evidence = with.evidence(model, watch)?;
                evidence.add(-1.0, &without.evidence(model, watch)?);
                Ok(evidence)
            })?;
            let noise = &model.observation.noise.std;
            let shortfall = (least_noise / noise.value()).ln();
            if shortfall > 0.0 && !noise.is_fixed() {
                let stiffness = 10.0 * held_rows;
                evidence.value -= 0.5 * stiffness * shortfall * shortfall;
                model.layout(&mut evidence.gradient).observation.noise[0] +=
                    stiffness * shortfall / noise.value();
            }
            let mut by_free = free.clone();
            loss += evidence.as_loss(model, &free, &mut by_free);
            movable.iter().zip(&mut *gradient).for_each(|(&(at, _), slope)| *slope += by_free[at]);
        }
        Ok(loss)
    })?;

    for (&(at, _), moved) in movable.iter().zip(&mut moves) {
        if is_of_guesses && roles[at] == Role::Variance {
            *moved = moved.min(0.0);
        }
    }
    models
        .iter_mut()
        .zip(&starts)
        .for_each(|(model, start)| model.set_free_values(&moved(start, &moves)));
    Ok(())
}

/// The place of each free value that calibration moves, with its prior's standard deviation.
fn movable(model: &Model<'_>, is_of_guesses: bool) -> Vec<(usize, f64)> {
    let prior = |(at, role)| match role {
        Role::Weight | Role::Inducing => None,
        Role::Lengthscale => (!is_of_guesses).then_some((at, LENGTHSCALE_PRIOR)),
        _ => Some((at, OTHER_PRIOR)),
    };
    model.free_roles().into_iter().enumerate().filter_map(prior).collect()
}

/// Smooth kernels all bridge a jump with much the same ramp, and are sure of it. With shorter lengthscales,
/// the last of several models is in doubt wherever its features leap between two rows.
pub(super) fn shorten_last<C: Components + Clone>(models: &mut [Spec<C>]) {
    if let [_, _, .., last] = models {
        let factor = |role| if role == Role::Lengthscale { SHORTENING } else { 1.0 };
        *last = last.moved(|slot| factor(slot.role) * slot.param.value());
    }
}

/// Raises the noise as far as these misses ask for, and their variances with it. Many rows leave less
/// latent variance than a neighbourhood does, but the network's own error stays.
pub(super) fn suit_noise<C: Components>(models: &mut [Spec<C>], misses: &mut [Miss]) {
    let noise = &models[0].observation.noise.std;
    if noise.is_fixed() {
        return;
    }
    let usual = without_blunders(misses.to_vec());
    let loss = |extra: f64| {
        mean_of(&usual, |miss| {
            (miss.variance + extra).ln() + miss.squared / (miss.variance + extra)
        })
    };
    // Up to four times as much, in steps of 2%.
    let candidates = (0..70).map(|step| noise.value().powi(2) * (1.02f64.powi(2 * step) - 1.0));
    let extra = candidates.min_by(|&a, &b| loss(a).total_cmp(&loss(b))).unwrap_or(0.0);
    misses.iter_mut().for_each(|miss| miss.variance += extra);
    for model in models {
        let mut free = model.free_values();
        raise_noise(model, model.observation.noise.std.value().hypot(extra.sqrt()), &mut free);
        model.set_free_values(&free);
    }
}

/// Where a few large errors set the variances, the 95% intervals hold far more than that. This scales
/// the whole covariance down until they do not clearly do so, which leaves the means as they are.
pub(super) fn suit_coverage<C: Components + Clone>(
    models: &mut [Spec<C>],
    misses: &[Miss],
    row: MatRef<'_, f64>,
) -> Result<(), GpError> {
    const LEVEL: f64 = 0.95;
    let count = misses.len() as f64;
    let most = LEVEL + 2.0 * (LEVEL * (1.0 - LEVEL) / count).sqrt();
    let mut ratios: Vec<f64> = misses.iter().map(|miss| miss.squared / miss.variance).collect();
    ratios.sort_by(f64::total_cmp);
    let Some(ratio) = ratios.get((most * count) as usize) else { return Ok(()) };
    let factor = (ratio / normal::half_width(LEVEL).powi(2)).max(LEAST_NARROWING);
    for model in
        models.iter_mut().filter(|model| factor < 1.0 && !model.observation.noise.std.is_fixed())
    {
        let narrowed = model.moved(|slot| match slot.role {
            Role::Variance => factor * slot.param.value(),
            Role::Noise => factor.sqrt() * slot.param.value(),
            _ => slot.param.value(),
        });
        // A fixed variance, or a product of two free ones, does not scale so.
        let reached = narrowed.kernel().diagonal(row)?[0] / model.kernel().diagonal(row)?[0];
        if (reached / factor - 1.0).abs() < 0.1 {
            *model = narrowed;
        }
    }
    Ok(())
}
