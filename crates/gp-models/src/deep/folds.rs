//! The rows that each network does not train on, and a model's predictions of them.

use rand::seq::SliceRandom;

use super::Plan;
use crate::data::{Data, random_stream};
use crate::error::GpError;
use crate::inference::{Solver, Task};
use crate::model::{Components, Model, Spec};
use crate::objective::Evaluator;
use crate::posterior::{Report, Solved, State};
use crate::sites::Sites;
use crate::training::policy::{ROUGH_GAIN, affordable_rows};
use crate::training::{Blocks, neighbourhoods};
use crate::watch::Watch;

/// Neighbours may stand in for an iterative solve if they lose at most this many nats a row. That is less than
/// the standard error of a score on a thousand held-out rows.
const MOST_SCORING_ERROR: f64 = 0.02;

/// One split of the rows.
pub(super) struct Fold {
    is_held: Vec<bool>,
    /// The rows left for training.
    pub kept: Data,
    pub held: Data,
}

/// A held-out target's squared error and predicted variance. They are in the first target's units,
/// which are the noise's.
#[derive(Clone, Copy)]
pub(super) struct Miss {
    pub squared: f64,
    pub variance: f64,
}

impl Fold {
    /// One for each network. No two hold out the same row.
    pub fn all(data: &Data, plan: Plan, seed: u64) -> Vec<Self> {
        let mut owners: Vec<usize> = (0..data.rows()).map(|row| row / plan.held_rows).collect();
        owners.shuffle(&mut random_stream(seed, 0));
        let fold =
            |network| Self::new(data, owners.iter().map(|&owner| owner == network).collect());
        (0..plan.networks).map(fold).collect()
    }

    fn new(data: &Data, is_held: Vec<bool>) -> Self {
        let side = |held: bool| {
            data.select(&(0..data.rows()).filter(|&row| is_held[row] == held).collect::<Vec<_>>())
        };
        Self { kept: side(false), held: side(true), is_held }
    }

    /// The same split of the same rows, with other targets.
    pub fn of(&self, data: &Data) -> Self {
        Self::new(data, self.is_held.clone())
    }

    /// A sample of the kept rows, which costs this model what so many Gaussian `rows` would.
    pub fn context(&self, model: &Model<'_>, rows: usize) -> Data {
        self.kept.sample(affordable_rows(model, rows), model.seed)
    }

    /// How a model with Gaussian noise does, given `context` and solved exactly.
    pub fn misses_given(
        &self,
        model: &Model<'_>,
        context: &Data,
        watch: &Watch,
    ) -> Result<Vec<Miss>, GpError> {
        let solver = Solver::exact(model.task(context));
        self.misses_of(model, &conditioned(model, solver, context, None, watch)?)
    }

    /// The same given all the kept rows, with the model's own solver, or neighbours that are near enough.
    pub fn misses<C: Components + Clone>(
        &self,
        model: &Spec<C>,
        watch: &Watch,
    ) -> Result<Vec<Miss>, GpError> {
        let mut model = model.clone();
        let profile = Model::settle_solver(&mut model, &self.kept, watch)?;
        let by = |solver| conditioned(&model, solver, &self.kept, None, watch);
        if profile.iterates && model.erased().may_take_neighbours(&self.kept) {
            let approximate = by(Solver::neighbours())?;
            if approximate.report.approximation.is_some_and(|own| own.error <= MOST_SCORING_ERROR) {
                return self.misses_of(&model, &approximate);
            }
        }
        self.misses_of(&model, &by(model.solver)?)
    }

    fn misses_of(&self, model: &Model<'_>, state: &State) -> Result<Vec<Miss>, GpError> {
        let prediction = state.predict(model, self.held.x.as_ref())?;
        let y = model.observation.transformed(self.held.x.as_ref(), self.held.y.as_ref());
        let miss = |(entry, y): (usize, &f64)| {
            let noise = model.observation.noise.std.value().powi(2)
                + self.held.known_noise[entry % self.held.rows()];
            let unit = model.observation.scale(entry / self.held.rows()).powi(2);
            Miss {
                squared: (y - prediction.latent_mean[entry]).powi(2) / unit,
                variance: prediction.latent_variance[entry] / unit + noise,
            }
        };
        Ok(y.col_iter().flat_map(|column| column.iter()).enumerate().map(miss).collect())
    }

    /// Each held-out target's log-density under a model with a likelihood, given `context`. The sites
    /// start from `sites`, and are left there.
    pub fn log_densities(
        &self,
        model: &Model<'_>,
        context: &Data,
        sites: &mut Option<Sites>,
        watch: &Watch,
    ) -> Result<Vec<f64>, GpError> {
        let mut evaluator = Evaluator::exact(model, context)?;
        evaluator.site_tolerance = ROUGH_GAIN;
        evaluator.sites = sites.take();
        evaluator.value(model, context, watch)?;
        *sites = evaluator.sites;
        let solver = Solver::exact(model.task(context));
        conditioned(model, solver, context, sites.clone(), watch)?.log_densities(model, &self.held)
    }

    /// The neighbourhoods among `all` that have both kinds of row, with their held-out rows and without.
    pub fn blocks(&self, model: &Model<'_>, all: &Data) -> Result<[Blocks; 2], GpError> {
        let mut groups = neighbourhoods(model, all)?;

        groups.retain(|rows| {
            rows.iter().any(|&row| self.is_held[row]) && !rows.iter().all(|&row| self.is_held[row])
        });
        let kept = |rows: &Vec<usize>| {
            rows.iter().copied().filter(|&row| !self.is_held[row]).collect::<Vec<_>>()
        };
        let with = groups.iter().map(|rows| all.select(rows));
        let without = groups.iter().map(|rows| all.select(&kept(rows)));
        Ok([Blocks::new(model, with.collect())?, Blocks::new(model, without.collect())?])
    }
}

/// A posterior for scoring alone, for which an iterative solve may be rough.
fn conditioned(
    model: &Model<'_>,
    solver: Solver,
    context: &Data,
    sites: Option<Sites>,
    watch: &Watch,
) -> Result<State, GpError> {
    // A rough iteration still predicts well, and rough neighbours do not.
    let task = model.task(context);
    let task = Task { is_rough: !solver.build(task)?.profile().has_neighbours, ..task };
    let (solved, estimate) = Solved::at_sites(model, solver, task, context, 0.0, sites, watch)?;
    let report = Report { approximation: estimate.approximation, ..Report::default() };
    Ok(State { solved: solved.into(), ..State::deferred(context.clone(), report) })
}

/// A network that has put a jump on the wrong side of a held-out row misses it by the jump's whole
/// height, which says nothing of the noise. Up to one row in this many, and at most so many in all, are
/// taken for such a row if their squared error is this many times the others' mean.
const ROWS_A_BLUNDER: usize = 50;
const MOST_BLUNDERS: usize = 10;
const BLUNDER: f64 = 25.0;

/// The squared error past which a miss is such a blunder.
pub(super) fn blunder_limit(misses: &[Miss]) -> f64 {
    let mut squares: Vec<f64> = misses.iter().map(|miss| miss.squared).collect();
    squares.sort_by(f64::total_cmp);
    squares.truncate(squares.len() - (squares.len() / ROWS_A_BLUNDER).min(MOST_BLUNDERS));
    let mean = squares.iter().sum::<f64>() / squares.len() as f64;
    squares[squares.len() - 1].max(BLUNDER * mean)
}

pub(super) fn without_blunders(mut misses: Vec<Miss>) -> Vec<Miss> {
    let limit = blunder_limit(&misses);
    misses.retain(|miss| miss.squared <= limit);
    misses
}

pub(super) fn mean_of(misses: &[Miss], term: impl Fn(&Miss) -> f64) -> f64 {
    misses.iter().map(term).sum::<f64>() / misses.len() as f64
}
