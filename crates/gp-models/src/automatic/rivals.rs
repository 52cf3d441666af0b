//! Designs that explain the rows about equally well and differ far from them. Held-out spans or regions judge them.

use super::design::{Design, Part, Smoothness};
use super::moves::best_of;
use super::trials::Trials;
use crate::data::Data;
use crate::error::GpError;
use crate::training::policy::{self, MOST_AXES};
use crate::validation::{Fold, Folds};

/// A series is forecast from this many origins, each over a sixth of its span.
const ORIGINS: usize = 4;

/// A trend is dropped if its score is behind the best by this many nats, and so many a row.
const MOST_NATS: f64 = 10.0;
const MOST_LOSS: f64 = 0.01;

/// Within that, a weight falls by this share of the score that a trend is behind, for up to `MOST_NATS` of it. No
/// design is the truth, so the whole evidence would be too sure.
const TEMPERING: f64 = 0.3;

/// A trend with less of the weight than this is not worth its training.
const LEAST_WEIGHT: f64 = 0.05;

/// Each trend of an average is trained on all the rows, so they may have this many rows between them. A table's
/// rows cost more than a series' do.
const AVERAGED_ROWS: usize = 16_000;
const AVERAGED_TABLE_ROWS: usize = 3200;

/// The kinds of trend, besides none.
const TRENDS: [&[Part]; 3] = [&[Part::BendingLine], &[Part::Line, Part::Walk], &[Part::Walk]];

/// Steadier seasons keep their shape for so many times as long.
const STEADYING: [f64; 2] = [10.0, 100.0];

/// On fewer rows than this, the prior holds the drift back, and forecasts are too few to judge it. A drift that gains
/// over this many nats a row is real, and is needed to fill gaps.
const FEWEST_ROWS_TO_STEADY: usize = 1000;
const MOST_STEADYING_LOSS: f64 = 0.06;

/// Each block of a map is cut into this many regions.
const REGIONS: usize = 5;

/// A rival must forecast or fill the gaps better by this many nats, summed over all the rows.
const LEAST_LEAD: f64 = 6.0;

impl Trials<'_, '_> {
    /// The designs to average, after their weights. The likeliest comes first.
    pub fn rivals(&mut self, best: Design) -> Vec<(f64, Design)> {
        if self.time.is_some() { self.weigh_trends(best) } else { vec![(1.0, best)] }
    }

    /// A season that drifts freely can take up odd days, which raises the evidence and spoils a forecast. So this tries
    /// steadier ones. Forecasts and evidence count equally here.
    pub fn best_ahead(&mut self, mut best: Design) -> Design {
        if self.data.rows() < FEWEST_ROWS_TO_STEADY {
            return best;
        }
        let loss = |trials: &Self, design: &Design| {
            trials.scored_rows() * trials.forecast_loss(design) / ORIGINS as f64 + design.score
        };
        let worst_score = best.score + MOST_STEADYING_LOSS * self.scored_rows();
        let mut least = None;
        for rival in STEADYING.map(|factor| best.with_steadier_seasons(factor)) {
            let rival = rival.and_then(|rival| self.tried(rival, 0));
            let rival = rival.filter(|rival| rival.score < worst_score);
            keep_leader(&mut best, &mut least, rival, |design| loss(self, design));
        }
        best
    }

    /// The sum of each forecast's mean log-loss. Its errors go together, so it counts as one observation.
    fn forecast_loss(&self, design: &Design) -> f64 {
        let folds = Folds::Time { folds: ORIGINS + 1, column: self.time.unwrap_or(0) };
        // The first has too short a past.
        held_out_losses(design, &self.blocks[0], folds)
            .map_or(f64::MAX, |each| each[1..].iter().sum())
    }

    fn weigh_trends(&mut self, mut best: Design) -> Vec<(f64, Design)> {
        if let Some(transform) = &mut best.model.observation.transform {
            transform.hold();
            best = self.trained(best.clone()).unwrap_or(best);
        }
        let mut designs = self.trends(&best);
        designs.insert(0, best);
        let least = designs.iter().map(|own| own.score).fold(f64::INFINITY, f64::min);
        designs.retain(|own| own.score <= least + MOST_NATS + MOST_LOSS * self.scored_rows());
        let loss = |design: &Design| {
            self.forecast_loss(design) + TEMPERING * (design.score - least).min(MOST_NATS)
        };
        let mut rivals: Vec<(f64, Design)> =
            designs.into_iter().map(|own| (loss(&own), own)).collect();
        rivals.sort_by(|a, b| a.0.total_cmp(&b.0));
        let most_rows = if self.is_series { AVERAGED_ROWS } else { AVERAGED_TABLE_ROWS };
        rivals.truncate((most_rows / self.data.rows()).max(1));
        let least = rivals[0].0;
        rivals
            .iter_mut()
            .for_each(|(loss, _)| *loss = if *loss > least { (least - *loss).exp() } else { 1.0 });
        let total: f64 = rivals.iter().map(|(weight, _)| weight).sum();
        rivals.retain(|(weight, _)| *weight >= LEAST_WEIGHT * total);
        rivals
    }

    /// The design under each kind of trend, which takes over whatever is slow in it.
    fn trends(&mut self, best: &Design) -> Vec<Design> {
        // A long series leaves little doubt about its short-term changes.
        let is_short = self.is_series && self.data.rows() <= policy::SHORTLIST_ROWS;
        let mut designs = Vec::new();
        let bare = best.without(Part::Walk);
        for parts in TRENDS {
            let design = bare.with(parts.iter().copied());
            if design.parts == best.parts {
                continue;
            }
            let rough = design.without(Part::Second).with_main(Smoothness::Rough, false);
            let starts = [self.tried(design, 0), is_short.then(|| self.tried(rough, 3)).flatten()];
            designs.extend(best_of(starts));
        }
        designs
    }

    /// Whether the columns may be the axes of one space.
    pub fn is_map(&self) -> bool {
        self.time.is_none() && (2..=MOST_AXES).contains(&self.data.x.ncols())
    }

    /// The log-loss of all the blocks' rows, where each region of a block is predicted from the rest of it.
    pub fn gap_loss(&self, design: &Design) -> f64 {
        let of_block = |rows: &Data| {
            let each = held_out_losses(design, rows, Folds::Blocks(REGIONS))?;
            Ok(rows.rows() as f64 * each.iter().sum::<f64>() / REGIONS as f64)
        };
        self.blocks.iter().map(of_block).sum::<Result<f64, GpError>>().unwrap_or(f64::INFINITY)
    }

    /// Evidence is mostly about each row's nearest neighbours. A wide gap is often filled better by a linear mean, or
    /// by a rough term, which has a part at every scale. Gaps and evidence count equally here.
    pub fn best_in_gaps(&mut self, mut best: Design) -> Design {
        let loss = |trials: &Self, design: &Design| trials.gap_loss(design) + design.score;
        let mut least = None;
        if self.open.mean {
            let linear = self.with_linear_mean(&best);
            keep_leader(&mut best, &mut least, linear, |design| loss(self, design));
        }
        if self.open.kernel && self.is_map() {
            let rougher = self.tried(best.with([Part::Background]), 0);
            keep_leader(&mut best, &mut least, rougher, |design| loss(self, design));
        }
        best
    }
}

/// Replaces `best` by the `rival`, if that has clearly the lower `loss`. `least` remembers the best one's.
fn keep_leader(
    best: &mut Design,
    least: &mut Option<f64>,
    rival: Option<Design>,
    loss: impl Fn(&Design) -> f64,
) {
    let Some(rival) = rival else { return };
    let least = least.get_or_insert_with(|| loss(best));
    let own = loss(&rival);
    if own < *least - LEAST_LEAD {
        *least = own;
        *best = rival;
    }
}

/// Each fold's mean log-loss, at the design's parameters.
fn held_out_losses(design: &Design, rows: &Data, folds: Folds) -> Result<Vec<f64>, GpError> {
    let loss = |Fold { train, test }| {
        let test = rows.select(&test);
        let state = Trials::conditioned(&design.model, rows.select(&train))?;
        state.predict(&design.model, test.x.as_ref())?.nlpd(&test.y)
    };
    folds.split(&rows.x, &rows.y, 0)?.into_iter().map(loss).collect()
}
