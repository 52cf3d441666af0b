//! The default search: many starts on a few rows, a few on many, and the best on all of them.

use std::ops::ControlFlow;

use gp_kernels::{Kernel, Parameters, VectorWidth};
use rayon::prelude::*;

use super::run::Run;
use crate::Gp;
use crate::data::Data;
use crate::solver::Method;

/// A step on this many rows takes about half a millisecond.
const HEAT_ROWS: usize = 300;
/// And on this many, about thirty.
const FINAL_ROWS: usize = 1500;
/// How many of the heats' results reach the final, where the first start joins them.
const FINALISTS: usize = 2;

/// How far above its start a lengthscale may stay after training on a sample. A few rows can
/// dismiss a column that all of them need, and far out on a logarithm no gradient brings it back.
const TETHER: f64 = 3.0;

/// Losses closer than this are the same optimum, and the earlier start keeps it.
const TIE: f64 = 0.3;

#[derive(Clone)]
struct Candidate<K> {
    start: Gp<K>,
    model: Gp<K>,
    loss: f64,
}

impl<K: Kernel + Clone> Candidate<K> {
    fn new(start: Gp<K>) -> Self {
        Self { model: start.clone(), start, loss: f64::INFINITY }
    }

    /// Trains on `sample`, and is then judged on `wider`, which may be the same rows.
    fn compete(mut self, sample: &Data, wider: &Data, run: &mut Run<'_>) -> Self {
        let trained = run
            .train(
                &mut self.model,
                sample,
                Method::Cholesky,
                &mut run.lbfgs(2e-4 * sample.rows() as f64),
            )
            .is_ok();
        self.loss = if trained { run.loss(&self.model, wider) } else { f64::INFINITY };
        if sample.rows() == wider.rows() {
            return self;
        }
        // Detail too fine for the sample to resolve shows only in a start that was not trained on it.
        let untrained = run.loss(&self.start, wider);
        if untrained < self.loss {
            return Self { loss: untrained, ..Self::new(self.start) };
        }
        let mut free = self.model.free_values();
        let start = self.start.free_values();
        let mut at = 0;
        for (name, entry) in self.start.parameters() {
            if name.contains("lengthscale") && entry.free_len() == 1 {
                free[at] = free[at].min(start[at] + TETHER);
            }
            at += entry.free_len();
        }
        self.model.set_free_values(&free);
        self
    }
}

/// The starts, less any that equals an earlier one.
pub(super) fn distinct<K: Kernel>(all: Vec<Gp<K>>) -> Vec<Gp<K>> {
    let mut starts: Vec<Gp<K>> = Vec::new();
    for other in all {
        if starts.iter().all(|known| known.values() != other.values()) {
            starts.push(other);
        }
    }
    starts
}

/// The most promising point to refine on all the rows. If every start fails, it is the first,
/// whose error the caller then meets.
pub(super) fn most_promising<K: Kernel + Clone>(
    starts: &[Gp<K>],
    data: &Data,
    run: &mut Run<'_>,
) -> Gp<K> {
    let first = starts[0].clone();
    let starts = starts.iter().cloned().map(Candidate::new).collect::<Vec<_>>();
    if starts.len() == 1 {
        return first;
    }
    let [few, many, more] =
        [HEAT_ROWS, FINAL_ROWS, 2 * FINAL_ROWS].map(|rows| data.sample(rows, first.seed));
    run.stage = "trying starts";
    let mut ranked = round(&starts, &few, &many, run);
    if few.rows() < many.rows() && !run.interrupted {
        run.stage = "comparing the best starts";
        ranked.truncate(FINALISTS);
        ranked.insert(0, Candidate::new(first.clone()));
        ranked = round(&ranked, &many, &more, run);
    }
    ranked.into_iter().next().map_or(first, |best| best.model)
}

/// The distinct optima that the entrants reach, best first.
fn round<K: Kernel + Clone>(
    entrants: &[Candidate<K>],
    sample: &Data,
    wider: &Data,
    run: &mut Run<'_>,
) -> Vec<Candidate<K>> {
    let width = VectorWidth::default();
    let max_steps = run.max_steps;
    let mut ranked = Vec::<Candidate<K>>::new();
    let mut done = 0;
    // Problems this small gain little from threads of their own, so they run side by side.
    for wave in entrants.chunks(2 * rayon::current_num_threads()) {
        let results = wave.par_iter().with_max_len(1).map(|entrant| {
            let mut quiet = Run::new(Box::new(|_| ControlFlow::Continue(())), max_steps);
            (
                width.install(|| entrant.clone().compete(sample, wider, &mut quiet)),
                quiet.evaluations,
            )
        });
        for (result, evaluations) in results.collect::<Vec<_>>() {
            run.evaluations += evaluations;
            if result.loss.is_finite()
                && ranked.iter().all(|other| (other.loss - result.loss).abs() > TIE)
            {
                ranked.insert(ranked.partition_point(|other| other.loss < result.loss), result);
            }
        }
        done += wave.len();
        if run
            .report(done, entrants.len(), ranked.first().map_or(f64::MAX, |best| best.loss))
            .is_break()
        {
            break;
        }
    }
    ranked
}
