//! The order of the stages.

use gp_kernels::{Parameters, Survey};
use rand::RngExt;

use super::blocks::{long_patches, patches};
use super::policy::{
    self, BLOCK_ROWS, MOST_SERIES_ROWS, MOST_SPARSE_ROWS, MOST_SPARSE_STEPS, MOST_STARTING_BLOCKS,
    ROUGH_GAIN,
};
use super::{Blocks, Run};
use crate::data::{Data, random_stream};
use crate::error::GpError;
use crate::inference::{Profile, Solver};
use crate::model::{Components, Model, Objective, Priors, Spec};
use crate::objective::Evaluator;
use crate::posterior::Report;
use crate::watch::Watch;

impl Run<'_> {
    /// The whole search, for a model that has not started.
    pub fn search<C: Components + Clone>(
        &mut self,
        unstarted: &Spec<C>,
        data: &Data,
    ) -> Result<(Spec<C>, Report), GpError> {
        let (mut model, report) = self.search_without_corrections(unstarted, data)?;
        self.finish_search(&mut model, data, report).map(|report| (model, report))
    }

    /// The search as far as its costliest stage, which [`Self::finish_search`] adds.
    pub fn search_without_corrections<C: Components + Clone>(
        &mut self,
        unstarted: &Spec<C>,
        data: &Data,
    ) -> Result<(Spec<C>, Report), GpError> {
        let mut model = self.find_shape(unstarted, data)?;
        self.vary_noise(&mut model, data)?;
        self.train_from_start(&mut model, data).map(|report| (model, report))
    }

    /// [`Self::find_start`], and then any further terms for correlated outputs.
    pub fn find_shape<C: Components + Clone>(
        &mut self,
        unstarted: &Spec<C>,
        data: &Data,
    ) -> Result<Spec<C>, GpError> {
        let mut unstarted = unstarted.clone();
        unstarted.observation.forget_rows();
        let single = self.find_start(&unstarted, data)?;
        self.try_copies(&unstarted, single, data)
    }

    /// What follows [`Self::find_start`], on the model's own solver, unless that is too costly.
    pub fn train_from_start(
        &mut self,
        model: &mut Model<'_>,
        data: &Data,
    ) -> Result<Report, GpError> {
        if is_uninformative(model, data) || self.interrupted {
            return Ok(Report::default());
        }
        self.weigh_neighbours(model, data)?;
        if self.interrupted {
            return Ok(Report::default());
        }
        let profile = model.profile(data)?;
        if profile.has_neighbours {
            self.train_on_neighbours(model, data)
        } else if profile.inducing.is_some() {
            self.train_on_bound(model, data)
        } else if policy::is_direct(model, profile) {
            self.begin("training");
            let most = if profile.is_quick_by_row { MOST_SERIES_ROWS } else { usize::MAX };
            let rows = long_patches(model, data, most)?;
            let evaluator = Evaluator::own(model, &rows)?;
            self.refine(
                model,
                &rows,
                evaluator,
                policy::final_gain(profile, rows.rows()),
                usize::MAX,
            )
        } else {
            Ok(Report::default())
        }
    }

    /// Corrects a model that has so far been trained only on blocks, and gave this report.
    pub fn finish_search(
        &mut self,
        model: &mut Model<'_>,
        data: &Data,
        so_far: Report,
    ) -> Result<Report, GpError> {
        if so_far.stop.is_some() || is_uninformative(model, data) || self.interrupted {
            Ok(so_far)
        } else {
            self.correct(model, data)
        }
    }

    /// Screening, the shortlist and, unless the objective is cheap, the blocks. Every objective here
    /// is exact, so that too few inducing points cannot hide fine detail.
    pub fn find_start<C: Components + Clone>(
        &mut self,
        unstarted: &Spec<C>,
        data: &Data,
    ) -> Result<Spec<C>, GpError> {
        self.begin("starting from the data");
        let mut fresh = unstarted.forgotten(data);
        let is_warm = fresh.values() != unstarted.values();
        let mut first = fresh.started(data, 0)?;
        if !self.is_plain && fresh.objective == Objective::MarginalLikelihood {
            fresh.priors = Some(Priors::around(&first, data));
            first.priors = fresh.priors.clone();
        }
        if is_uninformative(&first, data) {
            return Ok(without_training(first, data));
        }
        if is_warm {
            first = Spec { priors: first.priors, ..unstarted.started(data, 0)? };
        }
        let default =
            if fresh.likelihood().is_some() { policy::STARTS_WITH_SITES } else { policy::STARTS };
        let count = self.starts.unwrap_or(default + usize::from(is_warm)).max(1);
        let attempts = attempts(count, is_warm, data.rows());
        let job = |watch: &Watch| distinct_starts(&fresh, &first, data, &attempts, watch);
        let starts = match self.attend(policy::starting_work(data), false, job) {
            Err(_) if self.interrupted => return Ok(first),
            starts => starts?,
        };
        let model = self.most_promising(&starts, data, is_warm);
        let profile = model.erased().profile(data)?;
        let patches = patches(&model, data, MOST_STARTING_BLOCKS * BLOCK_ROWS)?;
        let from_samples = model.clone();
        let mut model = self.take_to_blocks(model, starts, profile, &patches)?;
        if count > 1 {
            model = self.seek_detail(&fresh, model, &patches)?;
            model = self.lift_noise(model, &patches);
        }
        Ok(self.better_on_all_rows([from_samples, model], data))
    }

    /// Where the objective is costly, trains the best of `model` and the `starts` on blocks.
    fn take_to_blocks<C: Components + Clone>(
        &mut self,
        model: Spec<C>,
        starts: Vec<Spec<C>>,
        profile: Profile,
        data: &Data,
    ) -> Result<Spec<C>, GpError> {
        let is_approximate = profile.inducing.is_some() || profile.has_neighbours;
        let needs_blocks = if profile.is_quick_by_row {
            data.rows() > policy::affordable_rows(&model, policy::MOST_DIRECT_ROWS)
        } else if is_approximate {
            data.rows() > policy::affordable_rows(&model, policy::SHORTLIST_ROWS)
        } else {
            !policy::is_direct(&model, profile)
        };
        let most_blocks = if is_approximate { MOST_STARTING_BLOCKS } else { usize::MAX };
        if !needs_blocks || self.interrupted {
            return Ok(model);
        }
        self.begin("comparing the starts on blocks of neighbours");
        let candidates = [vec![model.clone()], starts].concat();
        let (mut best, mut blocks) = match self.attend(f64::INFINITY, false, |watch| {
            best_on_blocks(candidates, data, most_blocks, watch)
        }) {
            Err(_) if self.interrupted => return Ok(model),
            best => best?,
        };
        self.begin("training on blocks of neighbours");
        self.train_on_blocks(&mut best, &mut blocks).map(|()| best)
    }

    /// Places inducing points, and lets the automatic choice take neighbours instead. Returns whether more
    /// points would have helped.
    pub fn choose_inducing(&mut self, model: &mut Model<'_>, data: &Data) -> Result<bool, GpError> {
        self.begin("choosing inducing points");
        let work = model.profile(data)?.work;
        let outcome = self.attend(work, false, |watch| {
            let falls_short = model.place_inducing(data, watch)?;
            model.weigh_neighbours_against_inducing(data, falls_short, watch).map(|()| falls_short)
        });
        if self.interrupted { Ok(false) } else { outcome }
    }

    /// The best inducing points depend on the lengthscales, and those on the points, so the two take
    /// turns. Moving the points comes last, since it adds many parameters and gains little.
    fn train_on_bound(&mut self, model: &mut Model<'_>, data: &Data) -> Result<Report, GpError> {
        let sample = data.sample(MOST_SPARSE_ROWS, model.seed);
        let mut report = Report::default();
        for is_first in [true, false] {
            let falls_short = self.choose_inducing(model, data)?;
            if self.interrupted {
                break;
            }
            if model.takes_neighbours {
                return self.train_on_neighbours(model, data);
            }
            // The automatic choice took inducing points to save time, not to lose detail.
            if is_first
                && falls_short
                && model.solver == Solver::default()
                && let Some(exact) = Solver::exact_if_affordable(model.task(data))
            {
                model.solver = exact;
                model.inducing = None;
                break;
            }
            model.inducing.iter_mut().for_each(|points| points.learn &= !is_first);
            self.begin("training");
            let mut evaluator = Evaluator::own(model, &sample)?;
            evaluator.sites = self.sites.take();
            report = self.refine(model, &sample, evaluator, ROUGH_GAIN, MOST_SPARSE_STEPS)?;
            if self.interrupted {
                break;
            }
        }
        Ok(report)
    }
}

/// One row cannot tell signal from noise, and equal targets give no scale to either. Training would
/// only shrink both to nothing, and leave no room for doubt.
pub(super) fn is_uninformative(model: &Model<'_>, data: &Data) -> bool {
    data.rows() == 1 || data.is_constant() && model.likelihood().is_none() && model.priors.is_some()
}

/// The first start, except that equal targets show that there is no noise.
fn without_training<C>(mut model: Spec<C>, data: &Data) -> Spec<C> {
    let noise = &mut model.observation.noise.std;
    if data.is_constant() && noise.is_left_to_data() {
        let least = noise.free_at(0.0);
        noise.set_free_values(&[least]);
    }
    model
}

/// The attempts that join the first start, to make `count`. After an earlier optimum they begin with
/// the usual start and a short one, and the rest change with the rows, so that a loop tries them all.
fn attempts(count: usize, is_warm: bool, rows: usize) -> Vec<usize> {
    if !is_warm {
        return (1..count).collect();
    }
    let others = (policy::STARTS - 2).max(count.saturating_sub(3));
    let turn = if count > policy::REFIT_STARTS {
        0
    } else {
        random_stream(rows as u64, 0).random_range(0..others)
    };
    [0, 1].into_iter().chain((0..others).map(|k| 2 + (turn + k) % others)).take(count - 1).collect()
}

/// `first` and the starts after it, less any that equals an earlier one.
fn distinct_starts<C: Components + Clone>(
    unstarted: &Spec<C>,
    first: &Spec<C>,
    data: &Data,
    attempts: &[usize],
    watch: &Watch,
) -> Result<Vec<Spec<C>>, GpError> {
    let mut starts = vec![first.clone()];
    let survey = Survey::default();
    for &attempt in attempts {
        watch.check()?;
        let start = unstarted.surveyed(data, attempt, &survey)?;
        if starts.iter().all(|known| known.values() != start.values()) {
            starts.push(start);
        }
    }
    Ok(starts)
}

/// Whichever model has the least loss on the blocks of the first, with its own blocks. Detail that no
/// random sample resolves shows only now.
pub(super) fn best_on_blocks<C: Components>(
    models: Vec<Spec<C>>,
    data: &Data,
    most_blocks: usize,
    watch: &Watch,
) -> Result<(Spec<C>, Blocks), GpError> {
    let mut blocks = Blocks::of_neighbours(&models[0], data, most_blocks)?;
    let scored = models.into_iter().map(|model| {
        blocks.forget_sites();
        (blocks.loss_alone(&model, watch).unwrap_or(f64::INFINITY), model)
    });
    let (_, best) = scored.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a first model");
    watch.check()?;
    Blocks::of_neighbours(&best, data, most_blocks).map(|blocks| (best, blocks))
}
