//! From a trained model to its posterior.

use gp_kernels::{Kernel, Parameters, VectorWidth};
use gp_optim::Stop;
use rayon::prelude::*;

use crate::copies::Copies;
use crate::data::Data;
use crate::deep::Ensemble;
use crate::error::GpError;
use crate::model::{Components, Gp, Model, Observed, Spec};
use crate::posterior::{Member, Posterior, Report, State};
use crate::training::Run;
use crate::training::policy::BRIEF_WORK;
use crate::uncertainty::Uncertainty;
use crate::watch::UNWATCHED;

pub(crate) fn conclude<K: Kernel + Clone, L: Observed + Clone>(
    mut model: Spec<(K, L)>,
    data: Data,
    report: Report,
    run: &mut Run<'_>,
) -> Result<Posterior<K, L>, GpError> {
    let is_trained = report.stop.is_some();
    let Uncertainty { intervals, draws } = measure_uncertainty(&mut model, &data, &report, run);
    let state = condition(&mut model, data, report, run)?;
    let members = members(&model, &state, &draws);
    let mut fit = Posterior { members, intervals, ..Posterior::new(Gp(model), state) };
    if is_trained {
        fit.record_mean_intervals()?;
    }
    Ok(fit)
}

/// The average of an ensemble's models. A stop leaves the first alone.
pub(crate) fn conclude_ensemble<K: Kernel + Clone, L: Observed + Clone>(
    ensemble: Ensemble<(K, L)>,
    data: &Data,
    run: &mut Run<'_>,
) -> Result<Posterior<K, L>, GpError> {
    let weight = (ensemble.models.len() as f64).recip();
    let mut members: Vec<Member<K, L>> = Vec::new();
    for mut model in ensemble.models {
        let report = if members.is_empty() { ensemble.report.clone() } else { Report::default() };
        // The networks' sites are much alike.
        run.sites = members.last().and_then(|last| last.state.solved.get()?.sites.clone());
        let state = condition(&mut model, data.clone(), report, run)?;
        members.push(Member { weight, model: Gp(model), state });
        if run.interrupted {
            members.truncate(1);
            members[0].state.report.stop = Some(Stop::Interrupted);
            break;
        }
    }
    let first = if members.len() == 1 { members.remove(0) } else { members[0].clone() };
    let mut fit = Posterior { members, ..Posterior::new(first.model, first.state) };
    fit.record_mean_intervals().map(|()| fit)
}

/// It ends the default search, and takes that search's priors off the model.
pub(super) fn measure_uncertainty<C: Components + Clone>(
    model: &mut Spec<C>,
    data: &Data,
    report: &Report,
    run: &mut Run<'_>,
) -> Uncertainty {
    let is_wanted = model.priors.is_some() && report.stop.is_some() && !run.interrupted;
    // After a stop, or where a step from the optimum cannot be factorised, the optimum stands alone.
    let uncertainty = is_wanted.then(|| run.uncertainty(model, data, report.jitter).ok()).flatten();
    model.priors = None;
    uncertainty.unwrap_or_default()
}

/// The model at each of these free vectors, conditioned as it was for `state`.
fn members<K: Kernel + Clone, L: Observed + Clone>(
    model: &Spec<(K, L)>,
    state: &State,
    draws: &[Vec<f64>],
) -> Vec<Member<K, L>> {
    let width = VectorWidth::default();
    let sites = state.solved.get().and_then(|solved| solved.sites.as_ref());
    let member = |free: &Vec<f64>| {
        let mut model = model.clone();
        model.set_free_values(free);
        let report = Report {
            solver: state.report.solver,
            jitter: state.report.jitter,
            ..Report::default()
        };
        let mut state = State::deferred(state.data.clone(), report);
        width.install(|| state.solve(&model, model.solver, sites.cloned(), &UNWATCHED)).ok()?;
        Some(Member { weight: 1.0, model: Gp(model), state })
    };
    let mut members: Vec<_> = draws.par_iter().filter_map(member).collect();
    let weight = (members.len() as f64).recip();
    members.iter_mut().for_each(|member| member.weight = weight);
    members
}

impl<K, L> Posterior<K, L> {
    pub(super) fn with_copies(mut self, copies: Option<Copies>) -> Self {
        self.state.report.copies =
            copies.as_ref().map_or(0, |copies| copies.all.rows() - self.state.data.rows());
        Self { copies, ..self }
    }
}

/// The last stage. A stop leaves a long solve to the posterior's first use.
fn condition(
    model: &mut Model<'_>,
    data: Data,
    report: Report,
    run: &mut Run<'_>,
) -> Result<State, GpError> {
    run.weigh_neighbours(model, &data)?;
    run.begin("conditioning");
    let profile = model.settle_inducing(&data, &UNWATCHED)?;
    let sites = run.sites.take().filter(|sites| sites.targets.nrows() == data.rows());
    let mut state = State::deferred(
        data,
        Report { solver: profile.kind, evaluations: run.evaluations, ..report },
    );
    if !run.interrupted {
        let outcome = run.attend(profile.work, profile.iterates, |watch| {
            state.solve(model, model.solver, sites.clone(), watch)
        });
        outcome.or_else(|error| if run.interrupted { Ok(()) } else { Err(error) })?;
    }
    if run.interrupted {
        state.report.stop = Some(Stop::Interrupted);
        if profile.work <= BRIEF_WORK && state.solved.get().is_none() {
            state.solve(model, model.solver, sites, &UNWATCHED)?;
        }
    }
    Ok(state)
}
