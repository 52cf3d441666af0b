//! How sure a fit is of its parameters.
//!
//! The loss's curvature at its optimum gives each parameter an interval (`curvature`). Where the rows
//! are few, it also guides the draws from their posterior that predictions are averaged over (`draws`).

mod curvature;
mod draws;

use curvature::Curvature;
use gp_kernels::{Parameters, Role, mean_and_spread};

use crate::data::Data;
use crate::error::GpError;
use crate::model::{Components, Model, Priors, Slot, Spec};
use crate::objective::Evaluator;
use crate::posterior::{Interval, central_interval};
use crate::training::Run;
use crate::training::policy::FINAL_GAIN;
use crate::watch::UNWATCHED;

#[derive(Default)]
pub(crate) struct Uncertainty {
    /// For each of the model's slots, or for none.
    pub intervals: Vec<Option<Interval>>,
    /// Free vectors to average over. With none, the optimum stands alone.
    pub draws: Vec<Vec<f64>>,
}

impl Run<'_> {
    /// For a model that the default search has trained on `data`, with this much added jitter. On a wide
    /// table, the model may move to the optimum of a rival prior.
    pub fn uncertainty<C: Components + Clone>(
        &mut self,
        model: &mut Spec<C>,
        data: &Data,
        jitter: f64,
    ) -> Result<Uncertainty, GpError> {
        self.begin("measuring the parameters' uncertainty");
        let places: Vec<usize> = model.slots().iter().filter_map(|slot| slot.free).collect();
        let Some(mut curvature) = self.curvature(&mut model.clone(), data, &places)? else {
            return Ok(Uncertainty::default());
        };
        let sampled = draws::sampled_places(&model.slots());
        let share = draws::share(model, data, sampled.len())?;
        if share > 0.0
            && let Ok(Some(better)) = self.better_rival(model, &curvature, data)
        {
            (*model, curvature) = better;
        }
        let model = &*model;
        let slots = model.slots();
        let mode = model.free_values();
        let mut moments = vec![(0.0, 0.0); mode.len()];
        places.iter().zip(curvature.stds()?).for_each(|(&at, std)| moments[at] = (mode[at], std));

        let mut kept = Vec::new();
        if share > 0.0 {
            self.begin("drawing parameters");
            let trace = self.draw(model, data, jitter, &curvature.part(&sampled), share)?;
            for &at in sampled.iter().filter(|_| share == 1.0) {
                moments[at] =
                    mean_and_spread(faer::Col::from_fn(trace.len(), |k| trace[k][at]).as_ref());
            }
            kept = draws::thinned(trace, &mode, share);
            // Each member integrates its own mean out, and sites do that best from near its optimum.
            let of_mean =
                slots.iter().filter(|slot| matches!(slot.role, Role::Level | Role::Slope));
            for at in of_mean.filter_map(|slot| slot.free) {
                kept.iter_mut().for_each(|draw| draw[at] = mode[at]);
            }
        }
        Ok(Uncertainty { intervals: intervals(&mut model.clone(), &slots, &moments), draws: kept })
    }

    /// The optimum under the narrower prior on lengthscales, if its evidence is the greater by Laplace's
    /// approximation. No one width suits both a few columns that matter and many that matter alike.
    fn better_rival<C: Components + Clone>(
        &mut self,
        model: &Spec<C>,
        curvature: &Curvature,
        data: &Data,
    ) -> Result<Option<(Spec<C>, Curvature)>, GpError> {
        let Some((priors, gain)) = model.priors.as_ref().and_then(Priors::narrowed) else {
            return Ok(None);
        };
        let mut rival = model.clone();
        rival.priors = Some(priors);
        let evaluator = Evaluator::exact(&rival, data)?;
        self.refine(&mut rival, data, evaluator, FINAL_GAIN, usize::MAX)?;
        let Some(narrow) = self.curvature(&mut rival.clone(), data, &curvature.places)? else {
            return Ok(None);
        };
        let evidence = |model: &Model<'_>, curvature: &Curvature| {
            let value = Evaluator::exact(model, data)?.value(model, data, &UNWATCHED)?.value;
            Ok::<_, GpError>(
                value + model.log_prior(&mut |_, _| {}) + curvature.log_volume(draws::WIDEST)?,
            )
        };
        let is_better = evidence(&rival, &narrow)? + gain > evidence(model, curvature)?;
        Ok(is_better.then_some((rival, narrow)))
    }
}

/// The intervals in the user's units, from the free values' means and standard deviations. A
/// parameter at one of its bounds has none, since its loss is level there.
fn intervals(
    scratch: &mut impl Parameters,
    slots: &[Slot<'_>],
    moments: &[(f64, f64)],
) -> Vec<Option<Interval>> {
    let ends: Vec<Interval> =
        moments.iter().map(|&(mean, std)| central_interval(mean, std)).collect();
    let [lows, highs] = [0, 1].map(|end| {
        scratch.set_free_values(&ends.iter().map(|interval| interval[end]).collect::<Vec<_>>());
        scratch.values()
    });
    let interval = |slot: &Slot<'_>| {
        let value = slot.param.value();
        let interval = [lows[slot.full].min(value), highs[slot.full].max(value)];
        let is_usable = slot.free.is_some() && !slot.param.is_at_a_bound();
        (is_usable && interval.iter().all(|end| end.is_finite())).then_some(interval)
    };
    slots.iter().map(interval).collect()
}
