//! The changes that are tried, in their order. Each is kept if it clearly raises the evidence.

use gp_kernels::{Parameters, Role};
use gp_linalg::rows::replicates;

use super::design::{Design, Part, Smoothness, strongest_power};
use super::trials::Trials;
use crate::error::GpError;
use crate::model::Slot;
use crate::observation::{Mean, Tails, TargetTransform};
use crate::training::policy::{self, MOST_AXES};

/// A change must lower the score by this many nats, so that chance seldom makes one.
const MARGIN: f64 = 3.0;

/// Where the solver iterates, a further term can double a fit of minutes. It must then gain this many nats a row.
const COSTLY_GAIN: f64 = 0.08;

/// Each additive part costs as much as the main term, so they are tried up to this many columns.
const MOST_ADDITIVE_COLUMNS: usize = 16;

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
pub(super) fn keep(best: &mut Design, rival: Option<Design>, margin: f64) -> bool {
    rival.filter(|rival| rival.score < best.score - margin).map(|rival| *best = rival).is_some()
}

pub(super) fn best_of(designs: impl IntoIterator<Item = Option<Design>>) -> Option<Design> {
    designs.into_iter().flatten().min_by(|a, b| a.score.total_cmp(&b.score))
}

impl Trials<'_, '_> {
    pub fn improve(&mut self, mut best: Design) -> Design {
        self.run.begin("choosing the model");
        if self.has_only_digits_to_gain(&best) {
            return best;
        }
        if self.open.kernel {
            self.add_walk(&mut best);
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
        if self.time.is_some() {
            best = self.best_ahead(best);
        }
        if self.time.is_none() && self.data.x.ncols() <= MOST_AXES {
            best = self.best_in_gaps(best);
        } else if self.open.mean && !self.is_series {
            let linear = self.with_linear_mean(&best);
            keep(&mut best, linear, MARGIN);
        }
        best
    }

    /// Whether its solver will iterate over all the pairs of rows. In a few columns it can take neighbours instead.
    fn is_costly(&self, design: &Design) -> bool {
        self.data.x.ncols() > MOST_AXES
            && design.model.erased().profile(self.data).is_ok_and(|own| own.iterates)
    }

    /// Without noise, a change gains only further digits, and each of those costs many iterations.
    fn has_only_digits_to_gain(&self, design: &Design) -> bool {
        self.is_costly(design) && design.is_noiseless()
    }

    /// What a further term must gain.
    pub fn margin_for_term(&self, best: &Design) -> f64 {
        MARGIN + if self.is_costly(best) { COSTLY_GAIN * self.scored_rows() } else { 0.0 }
    }

    /// One term cannot be rough in time and smooth in the other columns. What it leaves would pass for seasons.
    fn add_walk(&mut self, best: &mut Design) {
        if best.trend_column.is_some() {
            let design = best.with([Part::Walk]);
            let rivals = [self.tried(design.with_fresh_main(), 0), self.tried_gently(design, 0)];
            keep(best, best_of(rivals), self.margin_for_term(best));
        }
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
        let rival = self.tried(design, 0).filter(|rival| {
            rival.score < best.score - MARGIN && strongest_power(&rival.model.observation).is_some()
        });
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
        // The smoothest kernel has no solver in linear time, and can take an iterative one many times as long.
        let may_be_smoothest = !self.is_series && !self.is_costly(best);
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
            && !self.has_only_digits_to_gain(&best)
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
