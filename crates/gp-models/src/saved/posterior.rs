//! Posteriors, to and from their records.

use gp_kernels::{Kernel, KernelError};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::records::{self, POSTERIOR_FIELDS, Status, VARIATIONAL_FIELDS};
use super::seal::{Seal, from_rows, to_rows};
use super::version::{self, Version};
use crate::error::GpError;
use crate::likelihood::Likelihood;
use crate::model::{Gp, Model};
use crate::posterior::{Posterior, Report, Solved, State};
use crate::sites::Sites;

impl<K: Kernel + Serialize> Serialize for Posterior<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (data, status) = contents(&self.model.0, &self.state);
        let report = self.state.report.clone();
        let seal =
            Seal::of_rows(&self.model.0, &data, report.jitter).map_err(ser::Error::custom)?;
        let records::Data { x, y, solution, .. } = data;
        records::Posterior {
            format_version: Version::CURRENT,
            model: &self.model,
            x,
            y,
            solution,
            report,
            seal,
            status,
        }
        .serialize(serializer)
    }
}

impl<'de, K: Kernel + Deserialize<'de>> Deserialize<'de> for Posterior<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let records::Posterior::<Gp<K>> { model, x, y, solution, report, seal, status, .. } =
            version::read(deserializer, POSTERIOR_FIELDS)?;
        let data = records::Data { x, y, solution, ..Default::default() };
        Ok(Self {
            state: restore(&model.0, &data, report, &seal, &status).map_err(refusal)?,
            model,
        })
    }
}

impl<K: Kernel + Serialize, L: Likelihood + Serialize> Serialize for Posterior<K, L> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (data, status) = contents(&self.model.0, &self.state);
        let report = self.state.report.clone();
        let distribution = self.state.distribution.as_ref();
        let seal = match distribution {
            Some(distribution) => Seal::of_distribution(&self.model.0, distribution, report.jitter),
            None => Seal::of_rows(&self.model.0, &data, report.jitter),
        };
        let seal = seal.map_err(ser::Error::custom)?;
        let model = super::model::variational(&self.model.0, distribution);
        let data = distribution.is_none().then_some(data);
        records::VariationalPosterior {
            format_version: Version::CURRENT,
            model,
            report,
            seal,
            data,
            status,
        }
        .serialize(serializer)
    }
}

impl<'de, K: Kernel + Deserialize<'de>, L: Likelihood + Deserialize<'de>> Deserialize<'de>
    for Posterior<K, L>
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let records::VariationalPosterior::<Gp<K, L>> {
            mut model, report, seal, data, status, ..
        } = version::read(deserializer, VARIATIONAL_FIELDS)?;
        let name = model.likelihood().name();
        if let Some(saved) = status.likelihood.as_ref().filter(|saved| *saved != name) {
            return Err(de::Error::custom(format_args!(
                "the model was saved with the likelihood `{saved}`, and cannot be loaded with `{name}`"
            )));
        }
        let state = match (model.0.distribution.take(), data) {
            (None, Some(data)) => restore(&model.0, &data, report, &seal, &status),
            (Some(distribution), None) => {
                State::from_distribution(&model.0, distribution.clone(), report).and_then(|state| {
                    seal.check(&Seal::of_distribution(
                        &model.0,
                        &distribution,
                        state.report.jitter,
                    )?)
                    .map(|()| state)
                })
            }
            _ => {
                Err(GpError::Altered("it must hold either its data or a variational distribution"))
            }
        };
        Ok(Self { state: state.map_err(refusal)?, model })
    }
}

fn refusal<E: de::Error>(error: GpError) -> E {
    E::custom(format_args!("the saved model is damaged or inconsistent: {error}"))
}

fn contents(model: &Model<'_>, state: &State) -> (records::Data, Status) {
    let solved = state.solved.get();
    let sites = solved.and_then(|solved| solved.sites.as_ref());
    let data = records::Data {
        x: to_rows(state.data.x.as_ref()),
        y: to_rows(state.data.y.as_ref()),
        solution: solved.map(|solved| to_rows(solved.solution().as_ref())).unwrap_or_default(),
        site_targets: sites.map(|sites| to_rows(sites.targets.as_ref())).unwrap_or_default(),
        site_precisions: sites.map(|sites| to_rows(sites.precisions.as_ref())).unwrap_or_default(),
    };
    let likelihood = model.likelihood().map(|likelihood| likelihood.name().to_owned());
    (data, Status { deferred: solved.is_none(), unexplained: state.report.unexplained, likelihood })
}

fn restore(
    model: &Model<'_>,
    saved: &records::Data,
    report: Report,
    seal: &Seal,
    status: &Status,
) -> Result<State, GpError> {
    let mut data = model.data(from_rows(&saved.x)?.as_ref(), from_rows(&saved.y)?.as_ref())?;
    let functions = model.likelihood().map_or(data.y.ncols(), |likelihood| likelihood.latents());
    model.observation.check_shape(data.x.ncols(), functions)?;
    model.check()?;
    seal.check(&Seal::of_rows(model, saved, report.jitter)?)?;
    let report = Report { unexplained: status.unexplained, ..report };
    if status.deferred {
        model.guess(&mut data);
        return Ok(State::deferred(data, report));
    }
    let site_matrix = |rows| {
        let matrix = from_rows(rows)?;
        KernelError::check_size("rows of the sites", data.rows(), matrix.nrows())?;
        KernelError::check_size("columns of the sites", functions, matrix.ncols()).map(|()| matrix)
    };
    let sites = match model.likelihood() {
        Some(_) => Some(Sites {
            targets: site_matrix(&saved.site_targets)?,
            precisions: site_matrix(&saved.site_precisions)?,
        }),
        None => None,
    };
    let solved =
        Solved::restore(model, &data, &report, sites, from_rows(&saved.solution)?.as_ref())?;
    Ok(State { solved: solved.into(), ..State::deferred(data, report) })
}
