//! Posteriors, to and from their records.

use gp_kernels::{Kernel, KernelError};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::matrix::Matrix;
use super::model::variational;
use super::records::{self, POSTERIOR_FIELDS, Solution, Status, VARIATIONAL_FIELDS};
use super::seal::Seal;
use super::version::{self, Version};
use crate::copies::Copies;
use crate::error::GpError;
use crate::likelihood::Likelihood;
use crate::model::{Gp, Model, Observed};
use crate::posterior::{Member, Posterior, Report, Solved, State};
use crate::sites::Sites;

/// What both kinds of record hold, unless it was trained on batches.
struct Contents<M> {
    data: records::Data,
    report: Report,
    seal: Seal,
    status: Status,
    members: Vec<records::Member<M>>,
}

impl<K: Kernel + Serialize> Serialize for Posterior<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Contents { data, report, seal, status, members } =
            self.contents(|model| model).map_err(ser::Error::custom)?;
        let records::Data { x, y, solution } = data;
        let Solution { weights: solution, summaries, .. } = solution;
        records::Posterior {
            format_version: Version::CURRENT,
            model: &self.model,
            x,
            y,
            solution,
            report,
            seal,
            status,
            members,
            summaries,
        }
        .serialize(serializer)
    }
}

impl<'de, K: Kernel + Deserialize<'de>> Deserialize<'de> for Posterior<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let records::Posterior::<Gp<K>> {
            model,
            x,
            y,
            solution,
            report,
            seal,
            status,
            members,
            summaries,
            ..
        } = version::read(deserializer, POSTERIOR_FIELDS)?;
        let data = records::Data {
            x,
            y,
            solution: Solution { weights: solution, summaries, ..Solution::default() },
        };
        Self::restore(model, Contents { data, report, seal, status, members }).map_err(refusal)
    }
}

impl<K: Kernel + Serialize, L: Likelihood + Serialize> Serialize for Posterior<K, L> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let format_version = Version::CURRENT;
        let model = variational(&self.model.0, self.state.distribution.as_ref());
        let record = if let Some(distribution) = &self.state.distribution {
            let report = self.state.report.clone();
            let seal = Seal::of_distribution(&self.model.0, distribution, report.jitter)
                .map_err(ser::Error::custom)?;
            records::VariationalPosterior {
                format_version,
                model,
                report,
                seal,
                data: None,
                status: self.status(),
                members: Vec::new(),
            }
        } else {
            let Contents { data, report, seal, status, members } =
                self.contents(|model| variational(&model.0, None)).map_err(ser::Error::custom)?;
            records::VariationalPosterior {
                format_version,
                model,
                report,
                seal,
                data: Some(data),
                status,
                members,
            }
        };
        record.serialize(serializer)
    }
}

impl<'de, K: Kernel + Deserialize<'de>, L: Likelihood + Deserialize<'de>> Deserialize<'de>
    for Posterior<K, L>
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let records::VariationalPosterior::<Gp<K, L>> {
            mut model,
            report,
            seal,
            data,
            status,
            members,
            ..
        } = version::read(deserializer, VARIATIONAL_FIELDS)?;
        let name = model.likelihood().name();
        if let Some(saved) = status.likelihood.as_ref().filter(|saved| *saved != name) {
            return Err(de::Error::custom(format_args!(
                "the model was saved with the likelihood `{saved}`, and cannot be loaded with `{name}`"
            )));
        }
        match (model.0.distribution.take(), data) {
            (None, Some(data)) => {
                Self::restore(model, Contents { data, report, seal, status, members })
                    .map_err(refusal)
            }
            (Some(distribution), None) => {
                let state = State::from_distribution(&model.0, distribution.clone(), report)
                    .map_err(refusal)?;
                let loaded = Seal::of_distribution(&model.0, &distribution, state.report.jitter);
                loaded.and_then(|loaded| seal.check(&loaded)).map_err(refusal)?;
                Ok(Self {
                    intervals: status.intervals,
                    findings: status.findings,
                    ..Self::new(model, state)
                })
            }
            _ => Err(refusal(GpError::Altered(
                "it must hold either its data or a variational distribution",
            ))),
        }
    }
}

fn refusal<E: de::Error>(error: GpError) -> E {
    E::custom(format_args!("the saved model is damaged or inconsistent: {error}"))
}

/// What a posterior's own seal covers besides its model and its rows. In version 1 there is nothing.
fn further_numbers<M>(status: &Status, members: &[records::Member<M>]) -> Vec<f64> {
    let sources = status.sources.iter().map(|&row| row as f64);
    sources.chain(members.iter().map(|member| member.weight)).collect()
}

impl<K: Kernel, L: Observed> Posterior<K, L> {
    fn status(&self) -> Status {
        Status {
            deferred: self.state.solved.get().is_none(),
            unexplained: self.state.report.unexplained,
            approximation: self.state.report.approximation,
            likelihood: self.model.0.likelihood().map(|likelihood| likelihood.name().to_owned()),
            sources: self.copies.as_ref().map(|copies| copies.sources.clone()).unwrap_or_default(),
            intervals: self.intervals.clone(),
            findings: self.findings.clone(),
        }
    }

    /// `record` gives a model's saved form.
    fn contents<'a, M>(
        &'a self,
        record: impl Fn(&'a Gp<K, L>) -> M,
    ) -> Result<Contents<M>, GpError> {
        let x = Matrix::new(self.state.data.x.as_ref());
        let y = Matrix::new(self.state.data.y.as_ref());
        let member = |Member { weight, model, state }: &'a Member<K, L>| {
            let solution = solution(state);
            let seal = Seal::of_rows(&model.0, [&x, &y], &solution, state.report.jitter, &[])?;
            Ok(records::Member {
                weight: *weight,
                model: record(model),
                report: state.report.clone(),
                solution,
                seal,
            })
        };
        let members = self.members.iter().map(member).collect::<Result<Vec<_>, GpError>>()?;
        let status = self.status();
        let report = self.state.report.clone();
        let solution = solution(&self.state);
        let seal = Seal::of_rows(
            &self.model.0,
            [&x, &y],
            &solution,
            report.jitter,
            &further_numbers(&status, &members),
        )?;
        Ok(Contents { data: records::Data { x, y, solution }, report, seal, status, members })
    }

    fn restore(model: Gp<K, L>, saved: Contents<Gp<K, L>>) -> Result<Self, GpError> {
        let Contents { data, report, seal, status, members } = saved;
        let rows = [&data.x, &data.y];
        let report = Report {
            unexplained: status.unexplained,
            approximation: status.approximation,
            ..report
        };
        let mut state = checked(
            &model.0,
            rows,
            &data.solution,
            report,
            &seal,
            &further_numbers(&status, &members),
        )?;
        if status.deferred {
            model.0.erased().guess(&mut state.data);
        } else {
            solve(&model.0, &mut state, &data.solution)?;
        }
        let member = |records::Member::<Gp<K, L>> { weight, model, report, solution, seal }| {
            let mut state = checked(&model.0, rows, &solution, report, &seal, &[])?;
            solve(&model.0, &mut state, &solution).map(|()| Member { weight, model, state })
        };
        let members = members.into_iter().map(member).collect::<Result<_, _>>()?;
        if status.sources.iter().any(|&row| row >= state.data.rows()) {
            return Err(GpError::Altered("one of its copies is of a row that it does not have"));
        }
        let copies = (!status.sources.is_empty()).then(|| Copies {
            all: crate::data::Data {
                guesses: faer::Mat::zeros(state.data.rows(), 0),
                ..state.data.clone()
            }
            .select(&status.sources),
            sources: status.sources,
        });
        Ok(Self {
            members,
            copies,
            intervals: status.intervals,
            findings: status.findings,
            ..Self::new(model, state)
        })
    }
}

fn solution(state: &State) -> Solution {
    let Some(solved) = state.solved.get() else { return Solution::default() };
    if state.data.rows() == 0 {
        let summaries = solved.parts.iter().flat_map(records::Summary::new).collect();
        return Solution { summaries, ..Solution::default() };
    }
    let of_sites = |field: fn(&Sites) -> &faer::Mat<f64>| {
        solved.sites.as_ref().map(|sites| Matrix::new(field(sites).as_ref())).unwrap_or_default()
    };
    Solution {
        weights: Matrix::new(solved.solution().as_ref()),
        site_targets: of_sites(|sites| &sites.targets),
        site_precisions: of_sites(|sites| &sites.precisions),
        summaries: Vec::new(),
    }
}

/// The state of a model that fits these rows and this seal. If it has rows, it has yet to be solved.
fn checked(
    model: &Model<'_>,
    rows: [&Matrix; 2],
    solution: &Solution,
    report: Report,
    seal: &Seal,
    more: &[f64],
) -> Result<State, GpError> {
    let jitter = report.jitter;
    let state = if solution.summaries.is_empty() {
        let data = model.stored_data(
            rows[0].as_ref(),
            rows[1].as_ref(),
            model.observation.noise.known.as_deref(),
        )?;
        model.check_shape(data.x.ncols(), data.y.ncols())?;
        model.check()?;
        State::deferred(data, report)
    } else {
        let summaries = solution.summaries.iter().map(records::Summary::restore);
        State::from_summaries(model, summaries.collect::<Result<_, _>>()?, report)?
    };
    seal.check(&Seal::of_rows(model, rows, solution, jitter, more)?)?;
    Ok(state)
}

fn solve(model: &Model<'_>, state: &mut State, saved: &Solution) -> Result<(), GpError> {
    if state.data.rows() == 0 {
        return Ok(());
    }
    let site_matrix = |saved: &Matrix| {
        let matrix = saved.as_ref().to_owned();
        KernelError::check_size("rows of the sites", state.data.rows(), matrix.nrows())?;
        KernelError::check_size("columns of the sites", model.observation.targets(), matrix.ncols())
            .map(|()| matrix)
    };
    let sites = match model.likelihood() {
        Some(_) => Some(Sites {
            targets: site_matrix(&saved.site_targets)?,
            precisions: site_matrix(&saved.site_precisions)?,
        }),
        None => None,
    };

    state.solved =
        Solved::restore(model, &state.data, &state.report, sites, saved.weights.as_ref())?.into();
    Ok(())
}
