//! The changes that are tried, in their order. Each is kept if it clearly raises the evidence.

use gp_kernels::{Cycle, Parameters, Role};
use gp_linalg::rows::replicates;

use super::design::{Design, Part, Smoothness, season};
use super::trials::Trials;
use crate::error::GpError;
use crate::model::{Model, Slot};
use crate::objective::Evaluator;
use crate::observation::{Mean, Tails, TargetTransform};
use crate::training::{Blocks, policy};
use crate::watch::UNWATCHED;

/// A change must lower the score by this many nats, so that chance seldom makes one.
const MARGIN: f64 = 3.0;

/// Where the solver iterates, a further term can double a fit of minutes. It must then gain this many nats a row.
const COSTLY_GAIN: f64 = 0.08;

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

/// Each additive part costs as much as the main term, so they are tried up to this many columns.
const MOST_ADDITIVE_COLUMNS: usize = 16;

/// Up to this many columns may be the axes of one space.
pub(super) const MOST_AXES: usize = 3;

/// Evidence rewards a transform for crowding tied targets together, and a pattern of noise for following their runs.
/// Neither is tried where too great a share of the targets have one value.
const MOST_TIES_FOR_TRANSFORM: f64 = 0.1;
const MOST_TIES_FOR_NOISE: f64 = 0.75;

/// A transform or varying noise may raise the mean squared leave-one-out error by this factor at most.
const MOST_HARM: f64 = 1.05;

/// A new term starts with this share of the usual variance, since the others explain most of it already.
const NEW_SHARE: f64 = 0.03;

/// The starts of a second term: a short one, and a long one.
const SECOND_STARTS: [usize; 2] = [3, 2];

/// Replaces `best` by the `rival`, if that is better by this margin.
fn keep(best: &mut Design, rival: Option<Design>, margin: f64) -> bool {
    rival.filter(|rival| rival.score < best.score - margin).map(|rival| *best = rival).is_some()
}

pub(super) fn best_of(designs: impl IntoIterator<Item = Option<Design>>) -> Option<Design> {
    designs.into_iter().flatten().min_by(|a, b| a.score.total_cmp(&b.score))
}

impl Trials<'_, '_> {
    pub fn improve(&mut self, mut best: Design) -> Design {
        self.run.begin("choosing the model");
        // Without noise, a change gains only further digits, and each of those costs many iterations.
        if self.is_costly(&best) && best.is_noiseless() {
            return best;
        }
        if self.open.kernel {
            self.add_seasons(&mut best);
        }
        self.transform(&mut best);
        if self.open.kernel {
            let before = best.parts.clone();
            self.change_smoothness(&mut best);
            self.add_additive_parts(&mut best);
            self.add_second_scale(&mut best);
            // A better model of the rest can bring a faint season to light.
            if best.parts != before {
                self.add_seasons(&mut best);
            }
            self.make_isotropic(&mut best);
        }
        if self.is_ordered() {
            best = self.best_ahead(best);
        } else if self.data.x.ncols() <= MOST_AXES {
            best = self.best_in_gaps(best);
        } else if self.open.mean {
            let linear = self.with_linear_mean(&best);
            keep(&mut best, linear, MARGIN);
        }
        best
    }

    /// Whether its solver will iterate over all the pairs of rows. A map can take neighbours instead.
    fn is_costly(&self, design: &Design) -> bool {
        !self.is_map() && design.model.erased().profile(self.data).is_ok_and(|own| own.iterates)
    }

    /// What a further term must gain.
    fn margin_for_term(&self, best: &Design) -> f64 {
        MARGIN + if self.is_costly(best) { COSTLY_GAIN * self.scored_rows() } else { 0.0 }
    }

    fn add_seasons(&mut self, best: &mut Design) {
        // Among as many periods as rows, noise alone gains about the logarithm of their number.
        let by_chance = (self.blocks[0].rows() as f64).ln();
        while best.seasons().len() < MOST_SEASONS && !self.is_over() {
            let by_cost = SEASON_GAIN * best.seasons().len() as f64 * self.scored_rows();
            let margin = self.margin_for_term(best) + by_chance + by_cost;
            let mut rivals = Vec::new();
            for (column, cycle) in self.cycles(&best.model).unwrap_or_default() {
                let values = self.data.x.col(column);
                let span = values.max().unwrap_or(1.0) - values.min().unwrap_or(0.0);
                let kernel = season(cycle, column, self.data.x.ncols(), span);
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

    /// The share of the rows that repeat the commonest target.
    fn tied_share(&self) -> f64 {
        let y = self.blocks[0].y.as_ref();
        replicates(y).iter().map(|rows| rows.len() - 1).max().unwrap_or(0) as f64 / y.nrows() as f64
    }

    fn transform(&mut self, best: &mut Design) {
        if !self.open.transform || self.tied_share() > MOST_TIES_FOR_TRANSFORM {
            return;
        }
        let mut design = best.clone();
        design.model.observation.transform = Some(TargetTransform::power());
        design.model.observation.mean.forget();
        let rival = self.tried(design, 0).filter(|rival| rival.score < best.score - MARGIN);
        keep(best, rival.filter(|rival| self.does_no_harm(best, rival)), MARGIN);
    }

    /// Evidence can grow while the mean gets worse, where the largest targets are given less weight. On a map it
    /// can also grow while gaps are filled worse.
    fn does_no_harm(&self, best: &Design, rival: &Design) -> bool {
        let error = |design: &Design| {
            let blocks = self.left_out(&design.model).ok()?;
            let pairs = blocks.iter().flat_map(|(y, prediction)| y.iter().zip(&prediction.mean));
            Some(pairs.map(|(y, mean)| (y - mean).powi(2)).sum::<f64>())
        };
        error(rival).zip(error(best)).is_some_and(|(rival, best)| rival <= MOST_HARM * best)
            && !(self.is_map() && self.gap_loss(rival) > self.gap_loss(best))
    }

    /// Goes rougher for as long as that gains, and otherwise tries smoother.
    fn change_smoothness(&mut self, best: &mut Design) {
        // On one column, the smoothest kernel would forgo the solver in linear time.
        let may_be_smoothest = !self.is_series;
        let mut with = |best: &Design, smoothness| {
            let mut design = self.started(best.with_main(smoothness, false), 0)?;
            let known = best.model.values();
            design.model = design.model.moved(|slot| known[slot.full]);
            self.trained(design)
        };
        let once = with(best, Smoothness::Once);
        if once.as_ref().is_some_and(|once| once.score < best.score) {
            let rough = once.as_ref().and_then(|once| with(once, Smoothness::Rough));
            keep(best, best_of([once, rough]), MARGIN);
        } else if may_be_smoothest {
            let smooth = with(best, Smoothness::Infinite);
            keep(best, smooth, MARGIN);
        }
    }

    /// Trains a design from a start at which its new terms are small.
    fn tried_gently(&mut self, design: Design, attempt: usize) -> Option<Design> {
        let is_variance = |slot: &Slot<'_>| slot.role == Role::Variance;
        // Starting gives a lengthscale to each column, which moves the slots but adds no variance.
        let unstarted = design.model.slots().into_iter().filter(is_variance);
        let are_new: Vec<bool> = unstarted.map(|slot| slot.param.is_automatic()).collect();
        let mut design = self.started(design, attempt)?;
        let variances = design.model.slots().into_iter().filter(is_variance).zip(are_new);
        let new: Vec<usize> =
            variances.filter_map(|(slot, is_new)| is_new.then_some(slot.full)).collect();
        let share = |slot: &Slot<'_>| if new.contains(&slot.full) { NEW_SHARE } else { 1.0 };
        design.model = design.model.moved(|slot| share(slot) * slot.param.value());
        self.trained(design)
    }

    fn add_additive_parts(&mut self, best: &mut Design) {
        let x = &self.data.x;
        if (2..=MOST_ADDITIVE_COLUMNS).contains(&x.ncols()) && x.nrows() <= policy::MOST_DIRECT_ROWS
        {
            let varies =
                |&column: &usize| x.col(column).iter().any(|value| *value != x[(0, column)]);
            let parts = (0..x.ncols()).filter(varies).map(|column| Part::Additive { column });
            let rival = self.tried_gently(best.with(parts), 0);
            keep(best, rival, MARGIN);
        }
    }

    fn add_second_scale(&mut self, best: &mut Design) {
        // In many columns, a long second term adds little that the first lacks.
        let starts =
            if self.data.x.ncols() <= MOST_AXES { &SECOND_STARTS[..] } else { &SECOND_STARTS[..1] };
        let rivals: Vec<_> = starts
            .iter()
            .map(|&attempt| self.tried_gently(best.with([Part::Second]), attempt))
            .collect();
        keep(best, best_of(rivals), self.margin_for_term(best));
    }

    fn make_isotropic(&mut self, best: &mut Design) {
        if let Some((smoothness, _)) = best.main().filter(|_| self.is_map()) {
            let rival = self.tried(best.with_main(smoothness, true), 0);
            keep(best, rival, 0.0);
        }
    }

    pub fn with_linear_mean(&mut self, best: &Design) -> Option<Design> {
        let mut design = best.clone();
        design.model.observation.mean = Mean::linear();
        self.tried(design, 0)
    }

    /// Lets the noise vary and the tails be heavy, where the rows show that they are.
    pub fn suit_noise(&mut self, mut best: Design) -> Result<Design, GpError> {
        if !self.open.noise || self.is_over() {
            self.run.vary_noise(&mut best.model, self.data)?;
            return Ok(best);
        }
        // What a series without noise leaves is rounding.
        if self.is_series && best.is_noiseless() {
            return Ok(best);
        }
        let mut rival = best.clone();
        rival.model.observation.noise.may_vary = true;
        if self.tied_share() <= MOST_TIES_FOR_NOISE
            && !(self.is_costly(&best) && best.is_noiseless())
            && rival.model.erased().profile(self.data).is_ok()
            && self.run.vary_noise(&mut rival.model, self.data).is_ok()
            && rival.model.observation.noise.pattern.is_some()
        {
            let rival = self.trained(rival).filter(|rival| self.does_no_harm(&best, rival));
            keep(&mut best, rival, MARGIN);
        }
        let blocks = self.left_out(&best.model).unwrap_or_default();
        let errors: Vec<f64> =
            blocks.iter().flat_map(|(y, own)| own.standardised_errors(y)).collect();
        let variances = blocks.iter().flat_map(|(_, own)| &own.latent_variance).copied().collect();
        best.model.observation.tails = Tails::of_errors(&errors, variances);
        Ok(best)
    }
}
