//! The default search: every start on a sample of the rows, and the best on all of them.

use gp_kernels::{Kernel, Parameters};

use super::run::Run;
use crate::data::Data;
use crate::{Gp, GpError, Report};

/// A step on this many rows takes under a millisecond.
const SAMPLE_ROWS: usize = 400;

/// How far from its start a free value may stay after training on the sample. A few rows can
/// dismiss a column that all of them need, and far out on a logarithm no gradient brings it back.
const TETHER: f64 = 3.0;

pub(super) fn best_of<K: Kernel + Clone>(
    starts: Vec<Gp<K>>,
    data: &Data,
    run: &mut Run<'_>,
) -> Result<(Gp<K>, Report), GpError> {
    let mut distinct: Vec<Gp<K>> = Vec::new();
    for start in starts {
        if distinct.iter().all(|other| other.values() != start.values()) {
            distinct.push(start);
        }
    }
    let mut best =
        if distinct.len() == 1 { distinct.remove(0) } else { screen(distinct, data, run) };
    if run.interrupted {
        return Ok((best, Report { stop: Some(gp_optim::Stop::Interrupted), ..Report::default() }));
    }
    run.stage = "training";
    let report = run.train(&mut best, data, &mut run.lbfgs(1e-5 * data.y.nrows() as f64))?;
    Ok((best, report))
}

/// The most promising point to refine. If every start fails, it is the first, whose error the
/// caller then meets.
fn screen<K: Kernel + Clone>(starts: Vec<Gp<K>>, data: &Data, run: &mut Run<'_>) -> Gp<K> {
    run.stage = "trying starts";
    let sample = data.sample(SAMPLE_ROWS, starts[0].seed);
    let mut best = (f64::INFINITY, starts[0].clone());
    for start in starts {
        let mut trained = start.clone();
        let mut candidates = Vec::new();
        if run.train(&mut trained, &sample, &mut run.lbfgs(3e-4 * sample.rows() as f64)).is_ok() {
            candidates.push(trained);
        }
        if sample.rows() < data.rows() {
            for trained in &mut candidates {
                let tethered = trained
                    .free_values()
                    .into_iter()
                    .zip(start.free_values())
                    .map(|(to, from)| to.min(from + TETHER));
                trained.set_free_values(&tethered.collect::<Vec<_>>());
            }
            // Detail too fine for the sample to resolve shows only here, in an untrained start.
            candidates.push(start);
        }
        for mut candidate in candidates {
            let loss = run.loss(&mut candidate, data);
            if loss < best.0 {
                best = (loss, candidate);
            }
        }
        if run.interrupted {
            break;
        }
    }
    best.1
}
