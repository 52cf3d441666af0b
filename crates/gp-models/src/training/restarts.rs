//! Screening and the shortlist: many starts on a few rows, and a few on many.

use gp_kernels::{Parameters, Role, VectorWidth};
use rayon::prelude::*;

use super::Run;
use super::blocks::long_patches;
use super::policy::{self, MOST_LENGTHENING, ROUGH_GAIN, SCREENING_ROWS, SHORTLISTED, TIE};
use crate::data::Data;
use crate::error::GpError;
use crate::model::{Components, Model, Spec};
use crate::objective::Evaluator;
use crate::watch::{UNWATCHED, Watch};

/// About how many evaluations a candidate takes.
const EVALUATIONS: f64 = 50.0;

#[derive(Clone)]
struct Candidate<C> {
    start: Spec<C>,
    model: Spec<C>,
    loss: f64,
}

impl<C: Components + Clone> Candidate<C> {
    fn new(start: Spec<C>) -> Self {
        Self { model: start.clone(), start, loss: f64::INFINITY }
    }

    /// Trains on `sample`, and is then judged on `wider`, which may be the same rows.
    fn trained(mut self, sample: &Data, wider: &Data, run: &mut Run<'_>) -> Self {
        if !policy::can_learn_from(&self.model, sample.rows(), wider.rows()) {
            self.loss = loss(&self.model, wider, run).unwrap_or(f64::INFINITY);
            return self;
        }
        let evaluator = Evaluator::exact(&self.model, sample);
        let outcome = evaluator.and_then(|evaluator| {
            run.refine(&mut self.model, sample, evaluator, ROUGH_GAIN, usize::MAX)
        });
        self.loss = outcome.and_then(|_| loss(&self.model, wider, run)).unwrap_or(f64::INFINITY);
        if sample.rows() == wider.rows() {
            return self;
        }
        // Detail too fine for the sample to resolve shows only in a start that was not trained on it.
        let untrained = loss(&self.start, wider, run).unwrap_or(f64::INFINITY);
        if untrained < self.loss {
            return Self { loss: untrained, ..Self::new(self.start) };
        }
        self.recall_columns(wider, run);
        self
    }

    /// Shortens the lengthscales of the columns that the sample has dismissed, as far as costs little on `wider`.
    fn recall_columns(&mut self, wider: &Data, run: &mut Run<'_>) {
        let trained = self.model.free_values();
        let starts = self.start.free_values();
        let roles = self.start.free_roles();
        let affordable = self.loss + policy::RECALL_COST * wider.rows() as f64;
        for most in MOST_LENGTHENING {
            let held = |(k, &value): (usize, &f64)| match roles[k] {
                Role::Lengthscale => value.min(starts[k] + most),
                _ => value,
            };
            let free: Vec<f64> = trained.iter().enumerate().map(held).collect();
            self.model.set_free_values(&free);
            let count = free.iter().zip(&trained).filter(|(held, own)| held != own).count();
            if count <= policy::FREELY_RECALLED
                || MOST_LENGTHENING.last() == Some(&most)
                || loss(&self.model, wider, run).is_ok_and(|loss| loss <= affordable)
            {
                return;
            }
        }
    }
}

/// The loss at the model's parameters, without a gradient. Sites need only rank it.
fn loss(model: &Model<'_>, data: &Data, run: &mut Run<'_>) -> Result<f64, GpError> {
    run.evaluations += 1;
    loss_of(Evaluator::exact(model, data)?, model, data, &UNWATCHED)
}

fn loss_of(
    mut evaluator: Evaluator,
    model: &Model<'_>,
    data: &Data,
    watch: &Watch,
) -> Result<f64, GpError> {
    evaluator.site_tolerance = ROUGH_GAIN;
    evaluator.value(model, data, watch)?;
    Ok(evaluator.evidence.loss_alone(model))
}

impl Run<'_> {
    /// The most promising point to refine on all the rows. If every start fails, it is the first,
    /// whose error the caller then meets.
    pub(super) fn most_promising<C: Components + Clone>(
        &mut self,
        starts: &[Spec<C>],
        data: &Data,
        is_warm: bool,
    ) -> Spec<C> {
        let first = &starts[0];
        if starts.len() == 1 {
            return first.clone();
        }
        let sample = |rows: usize| data.sample(policy::affordable_rows(first, rows), first.seed);
        let shortlist = policy::shortlist_rows(data);
        let [few, many, more] = [SCREENING_ROWS, shortlist, 2 * shortlist].map(sample);
        self.begin("trying starts");
        let mut ranked =
            self.rank(starts.iter().cloned().map(Candidate::new).collect(), &few, &many);
        // Under a likelihood, the shortlist would cost as much as all the other stages.
        if few.rows() < many.rows() && first.likelihood().is_none() && !self.interrupted {
            self.begin("comparing the best starts");
            ranked.truncate(SHORTLISTED);
            if is_warm {
                // An earlier optimum has seen all the rows, so only a result that beats it is worth more work.
                let earlier = loss(first, &many, self).unwrap_or(f64::INFINITY);
                ranked.retain(|candidate| candidate.loss < earlier - TIE);
            }
            if ranked.is_empty() {
                return first.clone();
            }
            ranked.extend(is_warm.then(|| Candidate::new(first.clone())));
            ranked = self.rank(ranked, &many, &more);
        }
        ranked.into_iter().next().map_or_else(|| first.clone(), |best| best.model)
    }

    /// Samples miss what is fine, and blocks what is slow. The model from blocks stands, unless both are quick to
    /// evaluate on all the rows, and it loses there.
    pub(super) fn better_on_all_rows<C: Components>(
        &mut self,
        [from_samples, from_blocks]: [Spec<C>; 2],
        data: &Data,
    ) -> Spec<C> {
        let is_quick = |model: &Model<'_>| model.profile(data).is_ok_and(|own| own.is_quick_by_row);
        let differ = from_samples.values() != from_blocks.values();
        if self.interrupted || !(differ && is_quick(&from_samples) && is_quick(&from_blocks)) {
            return from_blocks;
        }
        self.evaluations += 2;
        let job = |watch: &Watch| {
            let rows = long_patches(&from_blocks, data, policy::MOST_SERIES_ROWS)?;
            let own =
                |model: &Model<'_>| loss_of(Evaluator::own(model, &rows)?, model, &rows, watch);
            Ok(own(&from_samples)? < own(&from_blocks).unwrap_or(f64::INFINITY) - TIE)
        };
        if self.attend(policy::starting_work(data), false, job).unwrap_or(false) {
            from_samples
        } else {
            from_blocks
        }
    }

    /// The distinct optima that the candidates reach, best first.
    fn rank<C: Components + Clone>(
        &mut self,
        candidates: Vec<Candidate<C>>,
        sample: &Data,
        wider: &Data,
    ) -> Vec<Candidate<C>> {
        let first = candidates[0].model.erased();
        let width = VectorWidth::default();
        let max_steps = self.max_steps;
        let train = |candidate: &Candidate<C>, watch: &Watch| {
            let observer = Box::new(|_| watch.flow());
            let mut quiet = Run { observer: Some(observer), max_steps, ..Run::default() };
            let result = width.install(|| candidate.clone().trained(sample, wider, &mut quiet));
            (result, quiet.evaluations)
        };
        // Problems this small gain little from threads of their own, so they run side by side.
        let wave_size = policy::side_by_side(first, wider.rows(), 2 * rayon::current_num_threads());
        let work = EVALUATIONS
            * gp_linalg::work([
                wave_size,
                first.regressions(),
                sample.rows(),
                sample.rows(),
                sample.rows() + sample.x.ncols(),
            ]);
        let mut ranked: Vec<Candidate<C>> = Vec::new();
        let mut done = 0;
        for wave in candidates.chunks(wave_size) {
            let job = |watch: &Watch| {
                Ok(wave
                    .par_iter()
                    .with_max_len(1)
                    .map(|candidate| train(candidate, watch))
                    .collect::<Vec<_>>())
            };
            for (result, evaluations) in self.attend(work, false, job).unwrap_or_default() {
                self.evaluations += evaluations;
                if result.loss.is_finite()
                    && ranked.iter().all(|other| (other.loss - result.loss).abs() > TIE)
                {
                    ranked.insert(ranked.partition_point(|other| other.loss < result.loss), result);
                }
            }
            done += wave.len();
            if self.interrupted
                || self
                    .report(
                        done,
                        candidates.len(),
                        ranked.first().map_or(f64::MAX, |best| best.loss),
                    )
                    .is_break()
            {
                break;
            }
        }
        ranked
    }
}
