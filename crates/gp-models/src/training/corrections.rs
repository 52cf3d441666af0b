//! Training where a step on all the rows is costly, and may be noisy.
//!
//! The [`Blocks`] loss is minimised first. Each round then takes one gradient of the true loss,
//! tilts the blocks' loss to have that gradient, and minimises it again. The blocks supply the
//! curvature, so a few rounds do the work of a hundred steps, and a fixed point is a true optimum.
//! No line search ever sees the noise, which costs about one nat in all. It is a heuristic, akin to
//! the first-order corrections of surrogate-based optimisation.

use gp_kernels::Parameters;
use gp_optim::Stop;

use super::{Blocks, Run, policy};
use crate::data::Data;
use crate::error::GpError;
use crate::inference::Task;
use crate::model::Model;
use crate::objective::Evaluator;
use crate::posterior::Report;

/// Rounds converge about geometrically, so any after these would gain next to nothing.
const MOST_ROUNDS: usize = 8;

/// Training ends when a round promises less than this, in nats a row.
const NEGLIGIBLE: f64 = 5e-4;

/// Noise in the gradient promises a little under this many nats for each parameter, which are not there.
const PHANTOM_GAIN: f64 = 1.0 / 30.0;

/// A point, with the true loss and gradient there.
#[derive(Clone)]
struct Measured {
    free: Vec<f64>,
    loss: f64,
    gradient: Vec<f64>,
}

impl Run<'_> {
    /// Takes the model to the optimum of `blocks`.
    pub(super) fn train_on_blocks(
        &mut self,
        model: &mut Model<'_>,
        blocks: &mut Blocks,
    ) -> Result<(), GpError> {
        self.begin("training on blocks of neighbours");
        let mut free = model.free_values();
        let mut lbfgs = self.lbfgs(policy::gain(model, 0.2 * NEGLIGIBLE) * blocks.rows() as f64);
        self.minimise(&mut lbfgs, &mut free, |run, free, gradient| {
            run.attend(blocks.work(), false, |watch| blocks.loss(model, free, gradient, watch))
        })?;
        model.set_free_values(&free);
        Ok(())
    }

    /// The rounds that take the model from the blocks' optimum to the true one.
    pub(super) fn correct(
        &mut self,
        model: &mut Model<'_>,
        data: &Data,
    ) -> Result<Report, GpError> {
        let mut free = model.free_values();
        let mut blocks = Blocks::of_neighbours(model, data, usize::MAX)?;
        // The value is only a guard here.
        let mut evaluator =
            Evaluator::new(model, model.solver, Task { is_rough: true, ..model.task(data) })?;
        evaluator.site_tolerance = policy::site_tolerance(NEGLIGIBLE);
        let negligible = NEGLIGIBLE * data.rows() as f64 + PHANTOM_GAIN * free.len() as f64;
        let mut history = Vec::new();
        let mut last: Option<Measured> = None;
        let mut damping = 1.0;
        let mut stop = Stop::StepLimit;
        let rounds = MOST_ROUNDS.min(self.max_steps.unwrap_or(MOST_ROUNDS)).max(1);
        for round in 1..=rounds {
            if self.interrupted {
                break;
            }
            let measured = self.measure(&mut evaluator, model, data, &free);
            history.extend(measured.as_ref().map(|here| here.loss));
            let slack = 1.0 + 6.0 * evaluator.evidence.standard_error;
            let retreat = match (&measured, &last) {
                _ if self.interrupted => break,
                (_, None) => None,
                (Ok(here), Some(last)) => overshoot(last, here, slack),
                (Err(_), Some(last)) => Some(last.clone()),
            };
            damping = if retreat.is_some() { 4.0 * damping } else { f64::max(1.0, 0.5 * damping) };
            let here = retreat.map_or(measured, Ok)?;
            free.clone_from(&here.free);
            if round == rounds {
                break;
            }
            let promised = self.minimise_tilted(&mut blocks, model, &mut free, &here, damping)?;
            last = Some(here);
            if promised < negligible {
                // Damping shrinks what a round can promise by up to its own factor.
                stop =
                    if promised * damping < negligible { Stop::Converged } else { Stop::Stalled };
                break;
            }
        }
        model.set_free_values(&free);
        self.sites = evaluator.sites;
        Ok(Report { stop: Some(stop), history, ..Report::default() })
    }

    fn measure(
        &mut self,
        evaluator: &mut Evaluator,
        model: &mut Model<'_>,
        data: &Data,
        free: &[f64],
    ) -> Result<Measured, GpError> {
        self.begin("a gradient on all the rows");
        self.evaluations += 1;
        let profile = evaluator.profile;
        let mut gradient = free.to_vec();
        let loss = self.attend(profile.work, profile.iterates, |watch| {
            evaluator.loss(model, data, free, &mut gradient, watch)
        })?;
        Ok(Measured { free: free.to_vec(), loss, gradient })
    }

    /// Minimises the blocks' loss from `truth`, tilted to have its gradient, and returns the gain.
    /// Where the blocks are flat, damping holds each coordinate within a step of 1.
    fn minimise_tilted(
        &mut self,
        blocks: &mut Blocks,
        model: &mut Model<'_>,
        free: &mut [f64],
        truth: &Measured,
        damping: f64,
    ) -> Result<f64, GpError> {
        self.begin("correcting the blocks");
        let mut lbfgs = self.lbfgs(policy::gain(model, 0.2 * NEGLIGIBLE) * blocks.rows() as f64);
        // The first evaluation is at `truth`, and shows what to add to the value and the gradient.
        let mut tilt: Option<(f64, Vec<f64>)> = None;
        let mut reached = truth.loss;
        self.minimise(&mut lbfgs, free, |run, free, gradient| {
            let mut loss = run
                .attend(blocks.work(), false, |watch| blocks.loss(model, free, gradient, watch))?;
            let differences =
                || truth.gradient.iter().zip(&*gradient).map(|(truth, own)| truth - own).collect();
            let (offset, slopes) = tilt.get_or_insert_with(|| (truth.loss - loss, differences()));
            loss += *offset;
            for (k, slope) in slopes.iter().enumerate() {
                let moved = free[k] - truth.free[k];
                let stiffness = damping * (1.0 + slope.abs());
                loss += (slope + 0.5 * stiffness * moved) * moved;
                gradient[k] += slope + stiffness * moved;
            }
            reached = reached.min(loss);
            Ok(loss)
        })?;
        Ok(truth.loss - reached)
    }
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
