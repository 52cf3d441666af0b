//! How sure a fit is of its parameters.
//!
//! The loss's curvature at its optimum gives each parameter an interval (`curvature`). Where the rows
//! are few, it also guides the draws from their posterior that predictions are averaged over (`draws`).

mod curvature;
mod draws;

use curvature::Curvature;
use gp_kernels::{Parameters, mean_and_spread};

use crate::data::Data;
use crate::error::GpError;
use crate::model::{Components, Slot, Spec};
use crate::posterior::{Interval, central_interval};
use crate::training::Run;

#[derive(Default)]
pub(crate) struct Uncertainty {
    /// For each of the model's slots, or for none.
    pub intervals: Vec<Option<Interval>>,
    /// Free vectors to average over. With none, the optimum stands alone.
    pub draws: Vec<Vec<f64>>,
}

impl Run<'_> {
    /// For a model that the default search has trained on `data`, with this much added jitter.
    pub fn uncertainty<C: Components + Clone>(
        &mut self,
        model: &Spec<C>,
        data: &Data,
        jitter: f64,
    ) -> Result<Uncertainty, GpError> {
        self.begin("measuring the parameters' uncertainty");
        let slots = model.slots();
        let places: Vec<usize> = slots.iter().filter_map(|slot| slot.free).collect();
        let Some(curvature) = self.curvature(&mut model.clone(), data, &places)? else {
            return Ok(Uncertainty::default());
        };
        let mut moments = vec![(0.0, 0.0); model.free_values().len()];
        for ((&at, std), mode) in places
            .iter()
            .zip(curvature.stds()?)
            .zip(places.iter().map(|&at| model.free_values()[at]))
        {
            moments[at] = (mode, std);
        }

        let sampled = draws::sampled_places(&slots);
        let share = draws::share(model, data, sampled.len())?;
        let mut kept = Vec::new();
        if share > 0.0 {
            self.begin("drawing parameters");
            let trace = self.draw(model, data, jitter, &curvature.part(&sampled), share)?;
            for &at in sampled.iter().filter(|_| share == 1.0) {
                moments[at] =
                    mean_and_spread(faer::Col::from_fn(trace.len(), |k| trace[k][at]).as_ref());
            }
            kept = draws::thinned(trace, &model.free_values(), share);
        }
        Ok(Uncertainty { intervals: intervals(&mut model.clone(), &slots, &moments), draws: kept })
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
