//! Adding seasons, one at a time, at the periods that are left in the residuals.

use gp_kernels::Cycle;
use gp_linalg::rows::replicates;

use super::design::{Design, Part, season};
use super::moves::{best_of, keep};
use super::span;
use super::trials::Trials;
use crate::error::GpError;
use crate::model::Model;
use crate::objective::Evaluator;
use crate::training::Blocks;
use crate::watch::UNWATCHED;

/// A series may have this many seasons. In each round, so many periods are tried from each block that shows any.
const MOST_SEASONS: usize = 4;
const PERIODS_A_ROUND: usize = 2;

/// A step costs the square of the state, so a further season must gain this many nats a row for each earlier one.
const SEASON_GAIN: f64 = 0.01;

/// A season that gains this many times what it must is taken without trying the other periods.
const CLEAR_MARGINS: f64 = 3.0;

/// A period that training moves by more than this share was no season.
const MOST_WANDER: f64 = 0.1;

/// No season is added past this many multiply-adds for a step, which is a state of about 45 on 8,000 rows.
const MOST_SERIES_WORK: f64 = 3.2e9;

/// In a table, a column needs this many evenly spaced values to be searched for seasons.
const FEWEST_TIMES: usize = 48;

impl Trials<'_, '_> {
    pub fn add_seasons(&mut self, best: &mut Design) {
        // Among as many periods as rows, noise alone gains about the logarithm of their number.
        let by_chance = (self.blocks[0].rows() as f64).ln();
        while best.seasons().len() < MOST_SEASONS && !self.is_over() {
            let by_cost = SEASON_GAIN * best.seasons().len() as f64 * self.scored_rows();
            let margin = self.margin_for_term(best) + by_chance + by_cost;
            let mut rivals = Vec::new();
            let mut cycles = self.cycles(&best.model).unwrap_or_default();
            if best.seasons().is_empty() {
                cycles.extend(self.customary_cycles());
            }
            for (column, cycle) in cycles {
                let kernel =
                    season(cycle, column, self.data.x.ncols(), span(self.data.x.col(column)));
                let design = best.edited(|terms| terms.push((Part::Season { column }, kernel)));
                // Before the first season, the main term may have shrunk to follow it, and would stay so.
                let afresh = best.seasons().is_empty().then(|| design.with_fresh_main());
                let keeps_period = |rival: &Design| {
                    let newest = rival.seasons().into_iter().rfind(|own| own.column == column);
                    newest.is_some_and(|own| (own.period / cycle.period - 1.0).abs() < MOST_WANDER)
                };
                for design in afresh.into_iter().chain([design]) {
                    let design = self.started(design, 0).filter(|own| self.is_affordable(own));
                    rivals.push(design.and_then(|own| self.trained(own)).filter(keeps_period));
                }
                let clear_lead = best.score - CLEAR_MARGINS * margin;
                if rivals.iter().flatten().any(|rival| rival.score < clear_lead) {
                    break;
                }
            }
            if !keep(best, best_of(rivals), margin) {
                break;
            }
        }
    }

    fn is_affordable(&self, design: &Design) -> bool {
        !self.is_series
            || Blocks::new(&design.model, self.blocks.clone())
                .is_ok_and(|own| own.work() < MOST_SERIES_WORK)
    }

    /// The cycles that are left in the model's residuals, each after its column.
    fn cycles(&self, model: &Model<'_>) -> Result<Vec<(usize, Cycle)>, GpError> {
        let is_time = |&column: &usize| {
            self.is_series
                || self.steps[column].is_some()
                    && replicates(self.blocks[0].x.subcols(column, 1)).len() >= FEWEST_TIMES
        };
        let columns: Vec<usize> = (0..self.data.x.ncols()).filter(is_time).collect();
        let mut cycles = Vec::new();
        let blocks = if columns.is_empty() {
            0
        } else if self.is_series {
            2
        } else {
            1
        };
        for block in self.blocks.iter().take(blocks) {
            let mut evaluator = Evaluator::exact(model, block)?;
            evaluator.evaluate(model, block, &UNWATCHED)?;
            let residuals = evaluator.by_residuals.col(0);
            for &column in &columns {
                let found = Cycle::find(
                    block.x.col(column),
                    residuals,
                    self.steps[column],
                    PERIODS_A_ROUND,
                );
                cycles.extend(found.into_iter().map(|cycle| (column, cycle)));
            }
        }
        Ok(cycles)
    }

    /// The calendar's cycles that repeat too seldom to show in a periodogram, each after its column.
    fn customary_cycles(&self) -> Vec<(usize, Cycle)> {
        let Some((column, step)) = self.time.and_then(|time| Some((time, self.steps[time]?)))
        else {
            return Vec::new();
        };
        let cycles = Cycle::customary(step, span(self.data.x.col(column)));
        cycles.into_iter().map(|cycle| (column, cycle)).collect()
    }
}
