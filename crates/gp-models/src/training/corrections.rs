//! Training where a step on all the rows is costly, and may be noisy. The [`Blocks`] loss is minimised
//! first, and then serves as the surrogate of [`Corrections`]. The noise costs about one nat in all.

use gp_kernels::Parameters;
use gp_optim::{Corrections, Lbfgs, Surrogate, Tilt};

use super::{Blocks, Run, policy};
use crate::data::Data;
use crate::error::GpError;
use crate::inference::Task;
use crate::model::Model;
use crate::objective::Evaluator;
use crate::posterior::Report;

/// Two or three rounds are usual. Where blocks are too small to resolve a smooth function, it takes ten or more.
const MOST_ROUNDS: usize = 30;

/// Training ends when a round promises less than this, in nats a row. That is the iterative solver's own tolerance, and
/// the round is still taken.
const NEGLIGIBLE: f64 = 2e-3;

/// The blocks only stand in for the objective, so they are trained until five steps gain less than this.
const BLOCK_GAIN: f64 = 5e-4;

/// A start is far off if the blocks can gain this many nats a row from it. What is slower than a block costs each only
/// a few nats.
const FAR_OFF: f64 = 0.05;

/// Noise in the gradient looks like a gain of a little under this many nats for each parameter.
const NOISE_GAIN: f64 = 1.0 / 30.0;

impl Run<'_> {
    /// Takes the model to the optimum of `blocks`.
    pub(super) fn train_on_blocks(
        &mut self,
        model: &mut Model<'_>,
        blocks: &mut Blocks,
    ) -> Result<(), GpError> {
        let lbfgs = self.lbfgs_for(model, BLOCK_GAIN, blocks.rows());
        let mut free = model.free_values();
        self.descend(model, blocks, lbfgs, &mut free, &mut |_, loss, _| loss).map(drop)
    }

    /// Takes the model close to the optimum of `blocks`, and returns its loss there.
    pub fn optimum_on(
        &mut self,
        model: &mut Model<'_>,
        blocks: &mut Blocks,
    ) -> Result<f64, GpError> {
        let mut lbfgs = self.lbfgs_for(model, policy::TRIAL_GAIN, blocks.rows());
        lbfgs.max_steps = lbfgs.max_steps.min(policy::TRIAL_STEPS);
        let mut free = model.free_values();
        self.descend(model, blocks, lbfgs, &mut free, &mut |_, loss, _| loss)
    }

    /// Lowers the tilted loss of `blocks` from `free`, leaves the model there, and returns the least value.
    fn descend(
        &mut self,
        model: &mut Model<'_>,
        blocks: &mut Blocks,
        mut lbfgs: Lbfgs,
        free: &mut [f64],
        tilt: &mut Tilt<'_>,
    ) -> Result<f64, GpError> {
        let work = blocks.work();
        let mut least = f64::INFINITY;
        self.minimise(&mut lbfgs, free, |run, free, gradient| {
            let job = |watch: &_| blocks.loss(model, free, gradient, watch);
            let loss = run.attend(work, false, job)?;
            let tilted = tilt(free, loss, gradient);
            least = least.min(tilted);
            Ok(tilted)
        })?;
        model.set_free_values(free);
        Ok(least)
    }

    /// A start that was found on some of the blocks can fit the others very badly, and a true gradient is a costly way
    /// to learn that. Any other start stays, since it may hold slow structure that no block shows.
    fn rescue(&mut self, model: &mut Model<'_>, blocks: &mut Blocks) -> Result<(), GpError> {
        self.begin("checking the start on all the blocks");
        let start = model.free_values();
        let far_off = FAR_OFF * blocks.rows() as f64;
        // A smaller gradient cannot gain that much in a long step, so a good start costs one evaluation.
        let lbfgs = Lbfgs {
            gradient_tolerance: far_off,
            ..self.lbfgs_for(model, NEGLIGIBLE, blocks.rows())
        };
        let mut first = None;
        let least = self.descend(model, blocks, lbfgs, &mut start.clone(), &mut |_, loss, _| {
            first.get_or_insert(loss);
            loss
        })?;
        if first.is_some_and(|first| first - least >= far_off) {
            return self.train_on_blocks(model, blocks);
        }
        model.set_free_values(&start);
        Ok(())
    }

    /// The rounds that take the model from near the blocks' optimum to the true one.
    pub(super) fn correct(
        &mut self,
        model: &mut Model<'_>,
        data: &Data,
    ) -> Result<Report, GpError> {
        let mut blocks = Blocks::of_neighbours(model, data, usize::MAX)?;
        self.rescue(model, &mut blocks)?;
        let mut free = model.free_values();
        // The value is only a guard here.
        let mut evaluator =
            Evaluator::new(model, model.solver, Task { is_rough: true, ..model.task(data) })?;
        evaluator.site_tolerance = policy::site_tolerance(model, BLOCK_GAIN);
        let negligible = NEGLIGIBLE * data.rows() as f64 + NOISE_GAIN * free.len() as f64;
        let rounds = MOST_ROUNDS.min(self.max_steps.unwrap_or(MOST_ROUNDS));
        let mut problem = Corrected { run: self, model, data, evaluator, blocks };
        let outcome = Corrections::new(rounds, negligible).minimise(&mut free, &mut problem)?;
        self.sites = problem.evaluator.sites;
        self.evaluations += outcome.evaluations;
        model.set_free_values(&free);
        Ok(Report { stop: Some(outcome.stop), history: outcome.history, ..Report::default() })
    }
}

struct Corrected<'a, 'r, 'm> {
    run: &'a mut Run<'r>,
    model: &'a mut Model<'m>,
    data: &'a Data,
    evaluator: Evaluator,
    blocks: Blocks,
}

impl Surrogate for Corrected<'_, '_, '_> {
    type Error = GpError;

    fn measure(&mut self, free: &[f64], gradient: &mut [f64]) -> Result<(f64, f64), GpError> {
        let Self { run, model, data, evaluator, .. } = self;
        run.begin("a gradient on all the rows");
        let profile = evaluator.profile;
        let job = |watch: &_| evaluator.loss(model, data, free, gradient, watch);
        let loss = run.attend(profile.work, profile.iterates, job)?;
        Ok((loss, evaluator.evidence.standard_error))
    }

    fn minimise(&mut self, free: &mut [f64], tilt: &mut Tilt<'_>) -> Result<(), GpError> {
        self.run.begin("correcting the blocks");
        let lbfgs = self.run.lbfgs_for(self.model, BLOCK_GAIN, self.blocks.rows());
        self.run.descend(self.model, &mut self.blocks, lbfgs, free, tilt).map(drop)
    }

    fn is_interrupted(&self) -> bool {
        self.run.interrupted
    }
}

#[cfg(test)]
mod tests {
    use gp_kernels::{Matern52, Param};

    use super::*;
    use crate::data::AsMatrix;
    use crate::model::Gp;

    #[test]
    fn what_the_blocks_can_show_costs_no_true_gradient() {
        let x: Vec<f64> = (0..900).map(f64::from).collect();
        let y: Vec<f64> = x.iter().map(|x| (x / 30.0).sin() + 0.3 * (x * x).sin()).collect();
        let kernel = Matern52::isotropic().with_lengthscale(Param::fixed(60.0));
        let far_too_sure = Gp::new(kernel).with_noise(1e-3);
        let (mut model, data) = far_too_sure.0.prepare(x.as_matrix(), y.as_matrix()).unwrap();
        let report = Run::default().correct(&mut model, &data).unwrap();
        let noise = model.observation.noise.std.value();
        assert!((0.18..0.25).contains(&noise) && report.history.len() == 1, "{noise} {report:?}");
    }
}
