//! Training where a step on all the rows is costly, and may be noisy.
//!
//! The [`Blocks`] loss is minimised first. Each round then takes one gradient of the true loss,
//! tilts the blocks' loss to have that gradient, and minimises it again. The blocks supply the
//! curvature, so a few rounds do the work of a hundred steps, and a fixed point is a true optimum.
//! No line search ever sees the noise, which costs about one nat in all.

use gp_kernels::{Kernel, Parameters};
use gp_linalg::{Iterative, LinalgError};
use gp_optim::{Minimiser, Stop};

use super::blocks::Blocks;
use super::evaluator::Evaluator;
use super::run::Run;
use crate::data::Data;
use crate::model::Model;
use crate::solver::Method;
use crate::{Gp, GpError, Report};

const MOST_ROUNDS: usize = 8;

/// Training ends when a round promises less than this, in nats a row.
const NEGLIGIBLE: f64 = 5e-4;

/// A point, with the true loss and gradient there.
#[derive(Clone)]
struct Measured {
    free: Vec<f64>,
    loss: f64,
    gradient: Vec<f64>,
}

/// Whichever of the models has the least loss on the blocks of the first. Detail that no random
/// sample resolves shows only now.
pub(super) fn best_on_blocks<K: Kernel>(models: Vec<Gp<K>>, data: &Data) -> Result<Gp<K>, GpError> {
    let mut blocks = Blocks::of_neighbours(&models[0], data)?;
    let scored = models.into_iter().map(|mut model| {
        let free = model.free_values();
        (blocks.loss(&mut model, &free, &mut free.clone()).unwrap_or(f64::INFINITY), model)
    });
    Ok(scored.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a first model").1)
}

pub(super) fn train_on_blocks(
    model: &mut Model<'_>,
    data: &Data,
    run: &mut Run<'_>,
) -> Result<(), GpError> {
    run.stage = "training on blocks of neighbours";
    let mut free = model.free_values();
    minimise(&mut Blocks::of_neighbours(model, data)?, model, &mut free, None, data.rows(), run)?;
    model.set_free_values(&free);
    Ok(())
}

/// The rounds that take the model from the blocks' optimum to the true one.
pub(super) fn correct(
    model: &mut Model<'_>,
    data: &Data,
    method: Method,
    run: &mut Run<'_>,
) -> Result<Report, GpError> {
    let mut free = model.free_values();
    // The value is only a guard here, and the gradient needs no more probes than the first batch.
    let method = match method {
        Method::Iterative(settings) => {
            Method::Iterative(Iterative { tolerance: 3.0 * settings.tolerance, ..settings })
        }
        exact => exact,
    };
    let mut blocks = Blocks::of_neighbours(model, data)?;
    let mut evaluator = Evaluator::new(method);
    let mut history = Vec::new();
    let mut last = None::<Measured>;
    let mut damping = 1.0;
    let mut rounds = 0;
    let stop = loop {
        if run.interrupted {
            break Stop::Interrupted;
        }
        let measured = measure(&mut evaluator, model, data, &free, run);
        history.extend(measured.as_ref().map(|here| here.loss));
        let (here, retreated) = match (measured, &last) {
            (Err(GpError::Linalg(LinalgError::Interrupted)), _) => break Stop::Interrupted,
            (Err(error), None) => return Err(error),
            (Err(_), Some(last)) => (last.clone(), true),
            (Ok(here), last) => {
                let slack = 1.0 + 6.0 * evaluator.evidence.standard_error;
                last.as_ref()
                    .and_then(|last| overshoot(last, &here, slack))
                    .map_or((here, false), |retreat| (retreat, true))
            }
        };
        damping = if retreated { 4.0 * damping } else { f64::max(1.0, 0.5 * damping) };
        free.clone_from(&here.free);
        rounds += 1;
        if rounds >= MOST_ROUNDS.min(run.max_steps) {
            break Stop::StepLimit;
        }
        run.stage = "correcting the blocks";
        let promised =
            minimise(&mut blocks, model, &mut free, Some((&here, damping)), data.rows(), run)?;
        last = Some(here);
        // Noise in the gradient promises about 1/50 nat for each parameter, which is not there.
        let negligible = NEGLIGIBLE * data.rows() as f64 + free.len() as f64 / 30.0;
        if promised < negligible && !run.interrupted {
            // Damping shrinks what a round can promise by up to its own factor.
            break if promised * damping < negligible { Stop::Converged } else { Stop::Stalled };
        }
    };
    model.set_free_values(&free);
    Ok(Report { stop: Some(stop), history, ..Report::default() })
}

fn measure(
    evaluator: &mut Evaluator,
    model: &mut Model<'_>,
    data: &Data,
    free: &[f64],
    run: &mut Run<'_>,
) -> Result<Measured, GpError> {
    model.set_free_values(free);
    run.stage = "a gradient on all the rows";
    run.evaluations = run.evaluations + 1;
    evaluator
        .evaluate(model, data, &mut |iteration, residual| run.report_solve(iteration, residual))?;
    let mut gradient = free.to_vec();
    Ok(Measured {
        loss: evaluator.evidence.as_loss(model, free, &mut gradient),
        free: free.to_vec(),
        gradient,
    })
}

/// If the step from `last` went well past the minimum along it, an estimate of that minimum.
fn overshoot(last: &Measured, here: &Measured, slack: f64) -> Option<Measured> {
    let slope = |gradient: &[f64]| {
        gradient
            .iter()
            .zip(&here.free)
            .zip(&last.free)
            .map(|((g, to), from)| g * (to - from))
            .sum::<f64>()
    };
    let before = slope(&last.gradient);
    let after = slope(&here.gradient);
    if before >= 0.0 || after <= -0.5 * before {
        return (here.loss > last.loss + slack).then(|| last.clone());
    }
    let share = before / (before - after);
    let between = |from: &[f64], to: &[f64]| {
        from.iter().zip(to).map(|(from, to)| from + share * (to - from)).collect()
    };
    let free = between(&last.free, &here.free);
    let gradient = between(&last.gradient, &here.gradient);
    Some(Measured { free, gradient, loss: last.loss.min(here.loss) })
}

/// Minimises the blocks' loss from `free`, tilted to match a true gradient if one is given, and
/// returns the gain. Where the blocks are flat, damping holds each coordinate within a step of 1.
fn minimise(
    blocks: &mut Blocks,
    model: &mut Model<'_>,
    free: &mut [f64],
    truth: Option<(&Measured, f64)>,
    rows: usize,
    run: &mut Run<'_>,
) -> Result<f64, GpError> {
    let start = free.to_vec();
    let mut tilt = vec![0.0; free.len()];
    let untilted = blocks.loss(model, free, &mut tilt)?;
    let (level, damping) = truth.map_or((untilted, 0.0), |(truth, damping)| (truth.loss, damping));
    (0..tilt.len())
        .for_each(|k| tilt[k] = truth.map_or(0.0, |(truth, _)| truth.gradient[k] - tilt[k]));

    let mut objective = |free: &[f64], gradient: &mut [f64]| {
        let mut loss = blocks.loss(model, free, gradient)? + level - untilted;
        for (k, tilt) in tilt.iter().enumerate() {
            let moved = free[k] - start[k];
            let stiffness = damping * (1.0 + tilt.abs());
            loss += (tilt + 0.5 * stiffness * moved) * moved;
            gradient[k] += tilt + stiffness * moved;
        }
        Ok::<_, GpError>(loss)
    };
    let mut reached = level;
    let outcome = run.lbfgs(0.2 * NEGLIGIBLE * rows as f64).minimise_with(
        free,
        &mut objective,
        &mut |at| {
            reached = at.value;
            run.report(at.step, at.most_steps, at.value)
        },
    )?;
    run.evaluations += outcome.evaluations;
    Ok(level - reached)
}
