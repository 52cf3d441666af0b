//! A stand-in for the likelihood that costs O(n): the rows are cut into blocks, which are taken to
//! be independent. Blocks of near neighbours see the data at its true density, which no random
//! sample does.

use std::borrow::Cow;

use gp_kernels::{Parameters, Points, VectorWidth};
use gp_linalg::rows::partition;
use rayon::prelude::*;

use super::policy::{self, BLOCK_ROWS};
use crate::data::Data;
use crate::error::GpError;
use crate::model::Model;
use crate::objective::{Evaluator, Evidence};
use crate::sites::Sites;
use crate::watch::Watch;

pub(crate) struct Blocks {
    /// Each with its sites, once it has been evaluated under a likelihood.
    blocks: Vec<(Data, Option<Sites>)>,
    /// One for each block that is worked on at a time.
    evaluators: Vec<Evaluator>,
}

impl Blocks {
    pub fn new(model: &Model<'_>, blocks: Vec<Data>) -> Result<Self, GpError> {
        let mut evaluators = Vec::new();
        if let Some(largest) = blocks.iter().max_by_key(|block| block.rows()) {
            for _ in 0..policy::side_by_side(model, largest.rows(), rayon::current_num_threads()) {
                let mut evaluator = Evaluator::exact(model, largest)?;
                evaluator.site_tolerance = policy::site_tolerance(model, policy::ROUGH_GAIN);
                evaluators.push(evaluator);
            }
        }
        let mut this = Self { blocks: Vec::new(), evaluators };
        this.replace(blocks);
        Ok(this)
    }

    /// At most `most` blocks of neighbours, evenly spaced among all of them.
    pub fn of_neighbours(model: &Model<'_>, data: &Data, most: usize) -> Result<Self, GpError> {
        let groups = neighbourhoods(model, data)?;
        let kept = groups.iter().step_by(groups.len().div_ceil(most));
        Self::new(model, kept.map(|rows| data.select(rows)).collect())
    }

    /// The [`trial_blocks`] for this model and others like it.
    pub fn for_trials(model: &Model<'_>, data: &Data) -> Result<Self, GpError> {
        Self::new(model, trial_blocks(model, data, model.profile(data)?.is_quick_by_row)?)
    }

    /// Takes other blocks of the same size, and keeps its buffers.
    pub fn replace(&mut self, blocks: Vec<Data>) {
        self.blocks = blocks.into_iter().map(|block| (block, None)).collect();
    }

    /// Sets the nats for each row that sites may leave to gain.
    pub fn set_site_tolerance(&mut self, tolerance: f64) {
        self.evaluators.iter_mut().for_each(|evaluator| evaluator.site_tolerance = tolerance);
    }

    /// For a model so unlike the last that its sites would be a poor start.
    pub fn forget_sites(&mut self) {
        self.blocks.iter_mut().for_each(|(_, sites)| *sites = None);
    }

    pub fn rows(&self) -> usize {
        self.blocks.iter().map(|(block, _)| block.rows()).sum()
    }

    /// About the multiply-adds of [`Self::evidence`].
    pub fn work(&self) -> f64 {
        self.evaluators
            .first()
            .map_or(0.0, |evaluator| evaluator.profile.work * self.blocks.len() as f64)
    }

    /// The sum of the blocks' objectives, without priors.
    pub fn evidence(&mut self, model: &Model<'_>, watch: &Watch) -> Result<Evidence, GpError> {
        let mut total = self.sum(|evaluator, block| evaluator.evaluate(model, block, watch))?;
        total.gradient.resize(model.parameter_count(), 0.0);
        Ok(total)
    }

    /// The loss where the model is, without the cost of a gradient.
    pub fn loss_alone(&mut self, model: &Model<'_>, watch: &Watch) -> Result<f64, GpError> {
        let total = self.sum(|evaluator, block| evaluator.value(model, block, watch).map(drop))?;
        Ok(total.loss_alone(model))
    }

    /// The sum of the evidence that `evaluate` leaves for each block.
    fn sum(
        &mut self,
        evaluate: impl Fn(&mut Evaluator, &Data) -> Result<(), GpError> + Sync,
    ) -> Result<Evidence, GpError> {
        let width = VectorWidth::default();
        let share = self.blocks.len().div_ceil(self.evaluators.len().max(1)).max(1);
        let sum = |(blocks, evaluator): (&mut [(Data, Option<Sites>)], &mut Evaluator)| {
            let mut total = Evidence::default();
            for (block, sites) in blocks {
                evaluator.evidence.jitter = 0.0;
                evaluator.sites = sites.take();
                width.install(|| evaluate(evaluator, block))?;
                *sites = evaluator.sites.take();
                total.add(1.0, &evaluator.evidence);
            }
            Ok(total)
        };
        let shares = self.blocks.par_chunks_mut(share).zip(&mut self.evaluators);
        let mut parts: Vec<Evidence> = shares.map(sum).collect::<Result<_, GpError>>()?;
        let mut total = parts.pop().unwrap_or_default();
        parts.iter().for_each(|part| total.add(1.0, part));
        Ok(total)
    }

    /// Moves the model to `free`, and returns the loss there, with its gradient by `free`.
    pub fn loss(
        &mut self,
        model: &mut Model<'_>,
        free: &[f64],
        gradient: &mut [f64],
        watch: &Watch,
    ) -> Result<f64, GpError> {
        model.set_free_values(free);
        Ok(self.evidence(model, watch)?.as_loss(model, free, gradient))
    }
}

/// A few blocks on which to compare models: all the rows if they are cheap, and otherwise a random sample, which shows
/// what is slow, and then some rows at their true density.
pub(crate) fn trial_blocks(
    model: &Model<'_>,
    data: &Data,
    is_series: bool,
) -> Result<Vec<Data>, GpError> {
    let (most, size, count) = match is_series {
        true => (policy::TRIAL_SERIES_ROWS, policy::TRIAL_SERIES_ROWS / 2, 1),
        false => (
            policy::affordable_rows(model, policy::TRIAL_ROWS),
            policy::affordable_rows(model, BLOCK_ROWS),
            if data.x.ncols() <= policy::MOST_AXES {
                policy::TRIAL_MAP_BLOCKS
            } else {
                policy::TRIAL_BLOCKS
            },
        ),
    };
    if data.rows() <= most {
        return Ok(vec![data.clone()]);
    }
    let dense = evenly(groups(model, data, size)?, count).map(|rows| data.select(&rows));
    Ok([data.sample(size, model.seed)].into_iter().chain(dense).collect())
}

/// At most `count` of the groups, evenly spread.
fn evenly(mut groups: Vec<Vec<usize>>, count: usize) -> impl Iterator<Item = Vec<usize>> {
    let all = groups.len();
    let count = count.min(all);
    (0..count).map(move |k| std::mem::take(&mut groups[(2 * k + 1) * all / (2 * count)]))
}

/// The rows, cut into blocks by what the model's kernel takes to be near.
pub(crate) fn neighbourhoods(model: &Model<'_>, data: &Data) -> Result<Vec<Vec<usize>>, GpError> {
    groups(model, data, policy::affordable_rows(model, BLOCK_ROWS))
}

/// All the rows as one group if they are cheap to solve for exactly, and otherwise the [`neighbourhoods`].
pub(super) fn exact_groups(model: &Model<'_>, data: &Data) -> Result<Vec<Vec<usize>>, GpError> {
    let is_cheap = data.rows() <= policy::affordable_rows(model, policy::SHORTLIST_ROWS);
    if is_cheap { Ok(vec![(0..data.rows()).collect()]) } else { neighbourhoods(model, data) }
}

fn groups(model: &Model<'_>, data: &Data, size: usize) -> Result<Vec<Vec<usize>>, GpError> {
    let coordinates = Points::new(model.kernel(), data.x.as_ref())?.coordinates();
    Ok(partition(coordinates.as_ref(), data.rows().div_ceil(size)))
}

/// About `most` of the rows, in evenly spaced blocks of neighbours. Unlike a random sample, they are as
/// dense as the data.
pub(super) fn patches<'d>(
    model: &Model<'_>,
    data: &'d Data,
    most: usize,
) -> Result<Cow<'d, Data>, GpError> {
    some_groups(model, data, most, policy::affordable_rows(model, BLOCK_ROWS))
}

/// The same in a few long stretches, which also show what is slow. Only a solver in linear time gains by that.
pub(crate) fn long_patches<'d>(
    model: &Model<'_>,
    data: &'d Data,
    most: usize,
) -> Result<Cow<'d, Data>, GpError> {
    some_groups(model, data, most, most / policy::LONG_PATCHES)
}

fn some_groups<'d>(
    model: &Model<'_>,
    data: &'d Data,
    most: usize,
    size: usize,
) -> Result<Cow<'d, Data>, GpError> {
    if data.rows() <= most {
        return Ok(Cow::Borrowed(data));
    }
    let groups = groups(model, data, size)?;
    let count = (groups.len() as f64 * most as f64 / data.rows() as f64).ceil() as usize;
    let kept = evenly(groups, count).flatten();
    Ok(Cow::Owned(data.select(&kept.collect::<Vec<_>>())))
}
