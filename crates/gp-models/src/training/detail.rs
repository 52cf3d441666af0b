//! Looking for detail that the best model so far has taken for noise.
//!
//! A short cycle in one column, beside others that matter, is found from no usual start: at a long
//! lengthscale its gradient is zero. It does show in the residuals of rows that are close in that
//! column, and each kernel can start from the scale that it sees there.

use gp_kernels::{Parameters, Role, Survey};

use super::Run;
use super::blocks::exact_groups;
use super::policy::{
    self, DETAIL_BLOCKS, DETAIL_KERNELS, DETAIL_ROUNDS, DETAIL_STRETCHES, FINER, TIE,
};
use super::search::best_on_blocks;
use crate::data::Data;
use crate::error::GpError;
use crate::model::{Components, Model, Slot, Spec};
use crate::objective::{Evaluator, Evidence};
use crate::watch::Watch;

/// How a model does on all the rows.
struct Assessment {
    loss: f64,
    /// K⁻¹r, which is each row's leave-one-out error over its variance.
    residuals: Vec<f64>,
}

impl Run<'_> {
    /// The `best` model, or a better one with a shorter lengthscale. `fresh` has not started.
    pub(super) fn seek_detail<C: Components + Clone>(
        &mut self,
        fresh: &Spec<C>,
        mut best: Spec<C>,
        data: &Data,
    ) -> Result<Spec<C>, GpError> {
        let is_open =
            |slot: &Slot<'_>| slot.role == Role::Lengthscale && slot.param.is_left_to_data();
        if self.interrupted || !best.slots().iter().any(is_open) {
            return Ok(best);
        }
        self.begin("looking for finer detail");
        // Whatever fails here, the best model stands.
        let Ok(mut standard) = self.assess(&best, data) else { return Ok(best) };
        for _ in 0..DETAIL_ROUNDS {
            let job = |_: &Watch| finer_starts(fresh, &best, data, &standard.residuals);
            let starts = self.attend(policy::starting_work(data), false, job).unwrap_or_default();
            let before = standard.loss;
            for variants in starts {
                let trained = self.train_locally(variants, data);
                match trained.and_then(|candidate| Ok((self.assess(&candidate, data)?, candidate)))
                {
                    Ok((own, candidate)) if own.loss < standard.loss - TIE && !self.interrupted => {
                        best = candidate;
                        standard = own;
                    }
                    _ => {}
                }
            }
            if standard.loss == before {
                break;
            }
        }
        Ok(best)
    }

    /// A long step can throw the noise against its floor, where no gradient brings it back. This lifts
    /// it tenfold for as long as that lowers the loss.
    pub(super) fn lift_noise<C: Components + Clone>(
        &mut self,
        mut best: Spec<C>,
        data: &Data,
    ) -> Spec<C> {
        let is_stuck = |slot: &Slot<'_>| {
            slot.role == Role::Noise && slot.param.is_left_to_data() && slot.param.is_at_a_bound()
        };
        let stuck: Vec<usize> =
            best.slots().into_iter().filter(is_stuck).map(|slot| slot.full).collect();
        if stuck.is_empty() || best.likelihood().is_some() {
            return best;
        }
        let mut least = self.assess(&best, data).map_or(f64::NEG_INFINITY, |own| own.loss);
        loop {
            let lifted = best.moved(|slot| {
                slot.param.value() * if stuck.contains(&slot.full) { 10.0 } else { 1.0 }
            });
            match self.assess(&lifted, data) {
                Ok(own) if own.loss < least - TIE => least = own.loss,
                _ => return best,
            }
            best = lifted;
        }
    }

    /// Trains whichever variant starts best, on a few of the first one's blocks.
    fn train_locally<C: Components>(
        &mut self,
        variants: Vec<Spec<C>>,
        data: &Data,
    ) -> Result<Spec<C>, GpError> {
        let job = |watch: &Watch| best_on_blocks(variants, data, DETAIL_BLOCKS, watch);
        let (mut model, mut blocks) = self.attend(policy::starting_work(data), false, job)?;
        self.train_on_blocks(&mut model, &mut blocks).map(|()| model)
    }

    /// Exactly where that is cheap, and otherwise on the blocks of neighbours that suit the model.
    fn assess(&mut self, model: &Model<'_>, data: &Data) -> Result<Assessment, GpError> {
        self.evaluations += 1;
        let job = |watch: &Watch| {
            let mut total = Evidence::default();
            let mut residuals = vec![0.0; data.rows()];
            for rows in exact_groups(model, data)? {
                let block = data.select(&rows);
                let mut evaluator = Evaluator::exact(model, &block)?;
                evaluator.site_tolerance = policy::ROUGH_GAIN;
                evaluator.evaluate(model, &block, watch)?;
                total.add(1.0, &evaluator.evidence);
                rows.iter()
                    .zip(evaluator.by_residuals.col_as_slice(0))
                    .for_each(|(&row, slope)| residuals[row] = -slope);
            }
            Ok(Assessment { loss: total.loss_alone(model), residuals })
        };
        let work = gp_linalg::work([data.rows(), policy::BLOCK_ROWS, policy::BLOCK_ROWS]);
        self.attend(work, false, job)
    }
}

/// For each kernel in which the residuals suggest a lengthscale well below the `best` model's, some
/// variants of a start with it.
fn finer_starts<C: Components + Clone>(
    fresh: &Spec<C>,
    best: &Spec<C>,
    data: &Data,
    residuals: &[f64],
) -> Result<Vec<Vec<Spec<C>>>, GpError> {
    let survey = Survey::of_residuals(residuals);
    // No kernel comes this late on its inputs, so none takes any detail.
    let without_detail = fresh.surveyed(data, 1000, &survey)?.values();
    let known = best.values();
    let mut starts = Vec::new();
    for attempt in 0..DETAIL_KERNELS {
        let start = fresh.surveyed(data, attempt, &survey)?;
        let own = start.values();
        let is_finer = |slot: &Slot<'_>| {
            slot.role == Role::Lengthscale
                && own[slot.full] < FINER * known[slot.full].min(without_detail[slot.full])
        };
        if !start.slots().iter().any(is_finer) {
            continue;
        }
        // What was found before is kept: no lengthscale is longer, and the periods are the same.
        let afresh = start.moved(|slot| match slot.role {
            Role::Lengthscale => own[slot.full].min(known[slot.full]),
            Role::Other => known[slot.full],
            _ => own[slot.full],
        });
        // Under a variance that is far above the detail's, a longer lengthscale gives the same detail.
        let from_best = DETAIL_STRETCHES.map(|stretch| {
            start.moved(|slot| match slot.role {
                _ if is_finer(slot) => (stretch * own[slot.full]).min(FINER * known[slot.full]),
                Role::Noise if slot.param.is_left_to_data() => FINER * known[slot.full],
                _ => known[slot.full],
            })
        });
        starts.push([afresh].into_iter().chain(from_best).collect());
    }
    Ok(starts)
}
