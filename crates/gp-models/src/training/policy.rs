//! The sizes and tolerances of the default search. All are heuristics.

use gp_kernels::Parameters;
use gp_linalg::work;

use crate::data::Data;
use crate::inference::Profile;
use crate::model::{Model, Objective};

/// How many starts are screened. Under a likelihood each costs several times more, and the first
/// four are those that move all the lengthscales together.
pub const STARTS: usize = 10;
pub const STARTS_WITH_SITES: usize = 4;

/// A refit tries its earlier optimum and so many starts in all.
pub const REFIT_STARTS: usize = 4;

/// The search for detail takes up to this many rounds. In each, this many of the kernels on the same
/// inputs may take the detail, and each such start is trained on this many blocks.
pub const DETAIL_ROUNDS: usize = 2;
pub const DETAIL_KERNELS: usize = 3;
pub const DETAIL_BLOCKS: usize = 3;

/// The detail's lengthscale is also tried at these multiples, with the best model's other parameters.
pub const DETAIL_STRETCHES: [f64; 3] = [3.0, 10.0, 30.0];

/// A lengthscale is new detail if it is below this share of the one that was found.
pub const FINER: f64 = 0.5;

/// The most L-BFGS steps in a stage. A stage that needs more has met a ridge that is all but level.
pub const MOST_STEPS: usize = 500;

/// A Gaussian step on this many rows takes about half a millisecond, and on the shortlist's about
/// thirty.
pub const SCREENING_ROWS: usize = 300;
pub const SHORTLIST_ROWS: usize = 1500;

/// How many results of the screening reach the shortlist.
pub const SHORTLISTED: usize = 2;

/// How far above its start the logarithm of a lengthscale may stay after training on a sample. A few
/// rows can dismiss a column that all of them need, and far out no gradient brings it back.
pub const MOST_LENGTHENING: [f64; 3] = [3.0, 4.5, 6.0];

/// Up to this many columns are held to the first of those limits. More than that act as noise together.
pub const FREELY_RECALLED: usize = 16;

/// They take the first limit that costs less than this, in nats a row, or else the last.
pub const RECALL_COST: f64 = 0.1;

/// Losses closer than this, in nats, are the same optimum, and the earlier start keeps it.
pub const TIE: f64 = 0.3;

/// Up to here a step takes about a tenth of a second, and L-BFGS can afford its hundred.
pub const MOST_DIRECT_ROWS: usize = 2500;

/// Under a likelihood it can afford the work of this many Gaussian rows, which is that of 4,000 with
/// one latent function. It takes fewer steps, and a block of neighbours often holds one class alone.
const MOST_DIRECT_ROWS_WITH_SITES: usize = 6400;

/// A label carries little information, so a sample with fewer rows than this for each parameter
/// misleads training.
const ROWS_A_PARAMETER: usize = 4;

/// A block is large enough to hold several lengthscales, and small enough to stay in cache.
pub const BLOCK_ROWS: usize = 600;

/// Where blocks only find a start, this many are enough to see the data's scales.
pub const MOST_STARTING_BLOCKS: usize = 16;

/// Models of different shapes are compared on all the rows up to this many, or up to so many of a series. Past that, a
/// table is stood for by a sample and this many blocks. A map needs more, since its regions differ.
pub const TRIAL_ROWS: usize = 800;
pub const TRIAL_SERIES_ROWS: usize = 8000;
pub const TRIAL_BLOCKS: usize = 3;
pub const TRIAL_MAP_BLOCKS: usize = 7;

/// Up to this many columns may be the axes of one space.
pub const MOST_AXES: usize = 3;

/// Each is trained until five steps gain less than this, in nats a row, or for so many steps.
pub const TRIAL_GAIN: f64 = 1e-3;
pub const TRIAL_STEPS: usize = 50;

/// Neighbours learn their few parameters from patches with this many rows in all.
pub const MOST_NEIGHBOUR_ROWS: usize = 40_000;

/// They are chosen again, up to this many times in all, if training has stretched the space by this factor
/// more along one coordinate than along another.
pub const NEIGHBOUR_ROUNDS: usize = 3;
pub const MOST_DISTORTION: f64 = 3.0;

/// A series learns its few parameters from this many rows, in this many stretches. With ten times more rows, that
/// loses about 4 nats a parameter, which no prediction shows.
pub const MOST_SERIES_ROWS: usize = 1_000_000;
pub const LONG_PATCHES: usize = 10;

/// A bound learns its few parameters from this many rows, and is conditioned on them all.
pub const MOST_SPARSE_ROWS: usize = 100_000;

/// Its steps are costly, and start near their end.
pub const MOST_SPARSE_STEPS: usize = 100;

/// Past this many rows, batches reach a likelihood's bound sooner than passes over all of them.
pub const MOST_ROWS_WITH_SITES: usize = 50_000;

/// A stage ends when five steps gain less than this, in nats a row: one that another stage follows
/// or that has only a bound to go by, and a last one.
pub const ROUGH_GAIN: f64 = 2e-4;
pub const FINAL_GAIN: f64 = 2e-5;

/// Labels pin parameters down loosely, and their bound creeps along ridges where predictions hardly
/// change. This is for one latent function, and grows with the root of their number.
const GAIN_WITH_SITES: f64 = 5e-4;

/// Sites may leave this share of a stage's gain, which is too little to mislead its line search.
pub const SITE_SHARE: f64 = 0.03;

/// A longer step would throw a logarithm onto the plateau where its gradient vanishes.
pub const LONGEST_STEP: f64 = 3.0;

/// Work past this many multiply-adds takes a good part of a second, and reports as it goes.
pub const LONG_WORK: f64 = 2e10;

/// Conditioning that takes less than this, a second or two, is done even after a stop.
pub const BRIEF_WORK: f64 = 2e11;

/// However small the budget, a sample keeps this many rows, whose matrix is 8 kB.
const FEWEST_ROWS: usize = 32;

/// About the multiply-adds of starting from the data, or of cutting it into blocks.
pub fn starting_work(data: &Data) -> f64 {
    2e4 * work([data.rows(), data.x.ncols()])
}

/// The rows of the shortlist. In a few columns a denser sample can show finer detail. In many it hardly does, and the
/// stages that follow see more rows anyway.
pub fn shortlist_rows(data: &Data) -> usize {
    let is_halved = data.rows() > SHORTLIST_ROWS && data.x.ncols() > MOST_AXES;
    if is_halved { SHORTLIST_ROWS / 2 } else { SHORTLIST_ROWS }
}

/// Whether L-BFGS runs on the objective itself. Blocks cannot stand in for leave-one-out.
pub fn is_direct(model: &Model<'_>, profile: Profile) -> bool {
    let most_rows =
        if model.likelihood().is_some() { MOST_DIRECT_ROWS_WITH_SITES } else { MOST_DIRECT_ROWS };
    let is_cheap = profile.is_quick_by_row || profile.work <= work([most_rows; 3]) / 2.0;
    !profile.is_noisy && (is_cheap || model.objective == Objective::LeaveOneOut)
}

/// The gain that ends training on the objective itself. Many rows make its ridges so narrow that the usual gain
/// would stop far from the top, and in linear time the further steps are cheap.
pub fn final_gain(profile: Profile, rows: usize) -> f64 {
    if profile.is_quick_by_row { FINAL_GAIN.min(TIE / rows as f64) } else { FINAL_GAIN }
}

/// Whether training on a sample of this many rows is likely to suit `wider` of them.
pub fn can_learn_from(model: &Model<'_>, rows: usize, wider: usize) -> bool {
    model.likelihood().is_none()
        || rows == wider
        || rows >= ROWS_A_PARAMETER * model.free_values().len()
}

/// The rows on which a dense step of this model costs what a Gaussian one does on `rows`, or as
/// many as its memory budget holds.
pub fn affordable_rows(model: &Model<'_>, rows: usize) -> usize {
    let by_time = (rows as f64 / (model.regressions() as f64).cbrt()).round() as usize;
    let by_memory = (model.budget.numbers() / dense_numbers(model, 1)).sqrt() as usize;
    by_time.min(by_memory).max(FEWEST_ROWS)
}

/// How many dense problems of this many rows fit the budget side by side, up to `most`.
pub fn side_by_side(model: &Model<'_>, rows: usize, most: usize) -> usize {
    ((model.budget.numbers() / dense_numbers(model, rows)) as usize).clamp(1, most)
}

fn dense_numbers(model: &Model<'_>, rows: usize) -> f64 {
    work([2, rows, rows, model.likelihood().map_or(1, |likelihood| likelihood.latents())])
}

/// What sites may leave to gain, in nats a row, in a stage that ends at `gain` under Gaussian noise.
pub fn site_tolerance(model: &Model<'_>, gain: f64) -> f64 {
    SITE_SHARE * self::gain(model, gain)
}

/// The gain that ends a stage of this model, where one with Gaussian noise ends at `gain`.
pub fn gain(model: &Model<'_>, gain: f64) -> f64 {
    let with_sites = |latents: usize| GAIN_WITH_SITES * (latents as f64).sqrt();
    model.likelihood().map_or(gain, |likelihood| gain.max(with_sites(likelihood.latents())))
}

/// The gradient that ends a stage at once, as a share of the gain that does. Sites that stop short
/// leave more than the usual share in it.
pub fn gradient_share(model: &Model<'_>) -> f64 {
    if model.likelihood().is_some() { 1.0 } else { 0.1 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn restarts_keep_to_the_memory_budget() {
        for bytes in [100_000, 3_000_000, 100_000_000] {
            let model = crate::model::Gp::default().with_memory_budget(bytes);
            let rows = affordable_rows(&model.0, 2 * SHORTLIST_ROWS);
            let at_once = side_by_side(&model.0, rows, 32);
            assert!((at_once * 2 * rows * rows * size_of::<f64>()) as u64 <= bytes);
        }
    }
}
