//! The saved form of a posterior. `docs/saving.md` describes it.

use gp_kernels::{Kernel, Parameters};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Backend, Posterior, Report, Seal, State, from_rows, to_rows};
use crate::data::Data;
use crate::model::{FormatVersion, Model};
use crate::solver::{Method, unwatched};
use crate::{Gp, GpError, SolverKind};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Saved<M> {
    format_version: FormatVersion,
    model: M,
    x: Vec<Vec<f64>>,
    y: Vec<Vec<f64>>,
    /// A matrix-free posterior's K⁻¹(y − m), so that loading needs no solve. Otherwise empty.
    solution: Vec<Vec<f64>>,
    report: Report,
    seal: Seal,
}

impl<K: Kernel + Serialize> Serialize for Posterior<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let State { data, report, alpha, backend, .. } = &self.state;
        let solution = if let Backend::MatrixFree(..) = backend {
            to_rows(alpha.as_ref())
        } else {
            Vec::new()
        };
        let x = to_rows(data.x.as_ref());
        let y = to_rows(data.y.as_ref());
        let report = report.clone();
        let saved = Saved {
            format_version: FormatVersion,
            model: &self.model,
            x,
            y,
            solution,
            report,
            seal: Seal::default(),
        };
        Saved { seal: saved.seal(&self.model, data).map_err(serde::ser::Error::custom)?, ..saved }
            .serialize(serializer)
    }
}

impl<'de, K: Kernel + Deserialize<'de>> Deserialize<'de> for Posterior<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let saved = Saved::<Gp<K>>::deserialize(deserializer)?;
        Ok(Self { state: saved.restore(&saved.model).map_err(Seal::refusal)?, model: saved.model })
    }
}

impl<M> Saved<M> {
    fn restore(&self, model: &Model<'_>) -> Result<State, GpError> {
        let data = Data::new(
            from_rows(&self.x)?.as_ref(),
            from_rows(&self.y)?.as_ref(),
            model.noise.known(),
        )?;
        model.check_shape(data.x.ncols(), data.y.ncols())?;
        self.seal.check(&self.seal(model, &data)?)?;
        let method = match self.report.solver {
            SolverKind::Cholesky => model
                .check_memory("the Cholesky factor", (data.rows() as f64).powi(2))
                .map(|()| Method::Cholesky)?,
            SolverKind::Sparse => Method::Sparse,
            SolverKind::Iterative | SolverKind::Lanczos => {
                let points = super::state::encode(model, &data)?;
                return State::from_solution(
                    model,
                    data,
                    points,
                    from_rows(&self.solution)?,
                    self.report.clone(),
                );
            }
        };
        State::new(model, data, method, self.report.clone(), &mut unwatched)
    }

    fn seal(&self, model: &Model<'_>, data: &Data) -> Result<Seal, GpError> {
        let inducing = model
            .inducing
            .as_ref()
            .map_or(Ok(Vec::new()), |points| points.matrix().map(|z| to_rows(z.as_ref())))?;
        let rows = [&self.x, &self.y, &self.solution, &inducing].into_iter().flatten().flatten();
        let numbers = model.values().into_iter().chain([model.jitter, self.report.jitter]);
        Seal::new(
            numbers.chain(rows.chain(model.noise.known().unwrap_or_default()).copied()),
            model,
            data.x.as_ref(),
        )
    }
}
