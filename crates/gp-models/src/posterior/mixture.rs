//! A posterior as a weighted average of conditioned models, of which there is usually one.

use gp_kernels::{Kernel, Role};
use gp_linalg::work;
use rand::{Rng, RngExt};
use rayon::prelude::*;

use super::{Posterior, State, Trend};
use crate::error::GpError;
use crate::model::{Gp, Model, Observed};

/// Members share the threads once they compare this many pairs of points in all, which takes longer
/// than waking a thread does.
const PARALLEL_PAIRS: f64 = 4e3;

/// The lowest and the highest value of a parameter's 95% interval.
pub(crate) type Interval = [f64; 2];

pub(crate) fn central_interval(mean: f64, std: f64) -> Interval {
    let half_width = crate::normal::half_width(0.95) * std;
    [mean - half_width, mean + half_width]
}

/// One of the models that are averaged over. The weights add up to 1.
#[derive(Clone, Debug)]
pub(crate) struct Member<K, L> {
    pub weight: f64,
    pub model: Gp<K, L>,
    pub state: State,
}

/// The weighted average of some values, whose weights add up to 1.
pub(super) fn average(values: impl Iterator<Item = (f64, f64)> + Clone) -> f64 {
    // Measured from the first, equal values stay equal to the last digit.
    let first = values.clone().next().map_or(0.0, |(_, value)| value);
    first + values.map(|(weight, value)| weight * (value - first)).sum::<f64>()
}

/// The mean and the variance of a mixture, from each component's weight, mean and variance.
pub(super) fn moments(components: impl Iterator<Item = (f64, f64, f64)> + Clone) -> (f64, f64) {
    let mean = average(components.clone().map(|(weight, mean, _)| (weight, mean)));
    let variance =
        components.map(|(weight, own, variance)| weight * (variance + (own - mean).powi(2))).sum();
    (mean, variance)
}

impl<K: Kernel, L: Observed> Posterior<K, L> {
    /// Each model that it averages over, with its weight. Without members, that is its own.
    pub(super) fn components(&self) -> Vec<(f64, &Gp<K, L>, &State)> {
        if self.members.is_empty() {
            return vec![(1.0, &self.model, &self.state)];
        }
        self.members.iter().map(|member| (member.weight, &member.model, &member.state)).collect()
    }

    /// What `job` makes of each component at this many points, with the component's weight.
    pub(super) fn each<'a, T: Send>(
        &'a self,
        points: usize,
        job: impl Fn(&'a Gp<K, L>, &'a State) -> Result<T, GpError> + Sync,
    ) -> Result<Vec<(f64, T)>, GpError> {
        let weighted = |(weight, model, state)| Ok((weight, job(model, state)?));
        if work([self.members.len(), self.state.data.rows(), points]) < PARALLEL_PAIRS {
            return self.components().into_iter().map(weighted).collect();
        }
        self.components().into_par_iter().map(weighted).collect()
    }

    /// Keeps this share of the weight, and gives the rest to `other`, which has the same rows.
    pub(crate) fn mix_with(&mut self, other: Self, share: f64) -> Result<(), GpError>
    where
        K: Clone,
        L: Clone,
    {
        if self.members.is_empty() {
            self.members.push(Member {
                weight: 1.0,
                model: self.model.clone(),
                state: self.state.clone(),
            });
        }
        let Self { model, state, members: mut others, .. } = other;
        if others.is_empty() {
            others.push(Member { weight: 1.0, model, state });
        }
        self.members.iter_mut().for_each(|member| member.weight *= share);
        others.iter_mut().for_each(|member| member.weight *= 1.0 - share);
        self.members.extend(others);
        self.record_mean_intervals()
    }

    /// For each component, which of `count` draws come from it.
    pub(super) fn share_out(&self, count: usize, rng: &mut dyn Rng) -> Vec<Vec<usize>> {
        if self.members.is_empty() {
            return vec![(0..count).collect()];
        }
        let mut shares = vec![Vec::new(); self.members.len()];
        for draw in 0..count {
            let mut left = rng.random::<f64>();
            let chosen = self.members.iter().position(|member| {
                left -= member.weight;
                left < 0.0
            });
            shares[chosen.unwrap_or(0)].push(draw);
        }
        shares
    }

    /// Gives the mean's coefficients the intervals that the predictions use.
    pub(crate) fn record_mean_intervals(&mut self) -> Result<(), GpError> {
        let estimates = self.each(0, |model, state| Ok(coefficients(&model.0, state)))?;
        let slots = self.model.0.slots();
        self.intervals.resize(slots.len(), None);
        let of_mean = slots
            .iter()
            .zip(&mut self.intervals)
            .filter(|(slot, _)| matches!(slot.role, Role::Level | Role::Slope));
        for (index, (slot, interval)) in of_mean.enumerate() {
            if slot.param.is_left_to_data() && index < estimates[0].1.len() {
                let (mean, variance) = moments(
                    estimates.iter().map(|(weight, own)| (*weight, own[index].0, own[index].1)),
                );
                let [low, high] = central_interval(mean, variance.sqrt());
                let value = slot.param.value();
                *interval = (variance > 0.0).then(|| [low.min(value), high.max(value)]);
            }
        }
        Ok(())
    }
}

/// The posterior mean and variance of each level and then each slope, if they are integrated out.
fn coefficients(model: &Model<'_>, state: &State) -> Vec<(f64, f64)> {
    let observation = &model.observation;
    let mean = &observation.mean;
    let columns = mean.centre.len();
    let parts = state.solved.get().into_iter().flat_map(|solved| &solved.parts);
    let trends: Vec<&Trend> = parts.flat_map(|part| &part.trend).collect();
    let mut levels = Vec::new();
    let mut slopes = Vec::new();
    // Each correlated output asks the one trend in turn, by its number in the last column.
    let rounds = if observation.is_long { observation.targets() } else { 1 };
    for trend in trends.repeat(rounds) {
        let centre = [&mean.centre[..], &[levels.len() as f64]].concat();
        let errors = trend.coefficients(faer::RowRef::from_slice(&centre).as_mat(), columns);
        for shifts in errors.means.col_iter() {
            let target = levels.len();
            let scale = observation.scale(target);
            let estimate = |row: usize, value: f64| {
                (value + scale * shifts[row], scale * scale * errors.variances[row])
            };
            levels.push(estimate(0, mean.level[target].value()));
            slopes.extend((0..columns).map(|k| estimate(1 + k, mean.slope(target, k))));
        }
    }
    [levels, slopes].concat()
}
