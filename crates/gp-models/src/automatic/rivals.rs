//! Designs that explain the rows about equally well and differ far from them, and their weights.

use super::design::{Design, Part, Smoothness};
use super::moves::MOST_AXES;
use super::trials::{SERIES_ROWS, Trials};
use crate::error::GpError;
use crate::validation::{Fold, Folds};

/// A series is forecast from this many origins, each over a sixth of its span. A map has this many regions.
const ORIGINS: usize = 4;
const REGIONS: usize = 8;

/// A rival is dropped if its score is behind the best by this many nats, and so many a row.
const MOST_NATS: f64 = 10.0;
const MOST_LOSS: f64 = 0.01;

/// Within that, a weight falls by this share of the score that a rival is behind, for up to `MOST_NATS` of it. No
/// design is the truth, so the whole evidence would be too sure.
const TEMPERING: f64 = 0.3;

/// A rival with less of the weight than this is not worth its training.
const LEAST_WEIGHT: f64 = 0.05;

/// The kinds of trend, besides none.
const TRENDS: [&[Part]; 3] = [&[Part::BendingLine], &[Part::Line, Part::Walk], &[Part::Walk]];

impl Trials<'_, '_> {
    /// The designs to average, after their weights. The likeliest comes first.
    pub fn rivals(&mut self, best: Design) -> Result<Vec<(f64, Design)>, GpError> {
        let x = &self.data.x;
        let is_ordered =
            self.is_series && (self.steps[0].is_some() || x.col_as_slice(0).is_sorted());
        let (mut designs, folds, first_fold) = if is_ordered {
            // The first fold has too short a past to show a trend.
            (self.trends(&best), Folds::Time { folds: ORIGINS + 1, column: 0 }, 1)
        } else if self.open.mean && x.ncols() <= MOST_AXES {
            (Vec::from_iter(self.with_linear_mean(&best)), Folds::Blocks(REGIONS), 0)
        } else {
            return Ok(vec![(1.0, best)]);
        };
        designs.insert(0, best);
        let rows = &self.blocks[0];
        let Ok(folds) = folds.split(&rows.x, &rows.y, 0) else {
            return Ok(vec![(1.0, designs.remove(0))]);
        };

        let least = designs.iter().map(|own| own.score).fold(f64::INFINITY, f64::min);
        let counted: usize = self.blocks.iter().map(|block| block.rows()).sum();
        designs.retain(|own| own.score <= least + MOST_NATS + MOST_LOSS * counted as f64);
        let loss = |design: &Design| {
            let held_out = self.held_out_loss(design, &folds[first_fold..]).unwrap_or(f64::MAX);
            held_out + TEMPERING * (design.score - least).min(MOST_NATS)
        };
        let mut rivals: Vec<(f64, Design)> =
            designs.into_iter().map(|own| (loss(&own), own)).collect();
        rivals.sort_by(|a, b| a.0.total_cmp(&b.0));
        // Only a short series is cheap to train several times.
        rivals.truncate(if is_ordered && x.nrows() <= SERIES_ROWS { usize::MAX } else { 1 });
        let least = rivals[0].0;
        rivals
            .iter_mut()
            .for_each(|(loss, _)| *loss = if *loss > least { (least - *loss).exp() } else { 1.0 });
        let total: f64 = rivals.iter().map(|(weight, _)| weight).sum();
        rivals.retain(|(weight, _)| *weight >= LEAST_WEIGHT * total);
        Ok(rivals)
    }

    /// The design under each kind of trend, which takes over whatever is slow in it.
    fn trends(&mut self, best: &Design) -> Vec<Design> {
        let mut designs = Vec::new();
        for parts in TRENDS {
            let design = best.with(parts.iter().copied());
            let rough = design.without(Part::Second).with_main(Smoothness::Rough, false);
            let starts = [self.tried(design, 0), self.tried(rough, 3)];
            designs.extend(starts.into_iter().flatten().min_by(|a, b| a.score.total_cmp(&b.score)));
        }
        designs
    }

    /// The sum of the folds' mean log-losses, at the design's parameters. A fold's errors go together, so each counts
    /// as one observation.
    fn held_out_loss(&self, design: &Design, folds: &[Fold]) -> Result<f64, GpError> {
        let rows = &self.blocks[0];
        let loss = |Fold { train, test }: &Fold| {
            let test = rows.select(test);
            let state = Self::conditioned(&design.model, rows.select(train))?;
            state.predict(&design.model, test.x.as_ref())?.nlpd(&test.y)
        };
        folds.iter().map(loss).sum()
    }
}
