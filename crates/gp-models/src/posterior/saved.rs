//! The saved form of a posterior. `docs/saving.md` describes it.

use faer::{Mat, MatRef};
use gp_kernels::{Kernel, KernelError, Parameters, Points};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::predict::cross_covariance;
use super::{Backend, Posterior, Report, State};
use crate::data::Data;
use crate::model::{FormatVersion, Model};
use crate::solver::{Method, unwatched};
use crate::{Gp, GpError};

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
    /// Of the numbers themselves, which catches a changed digit.
    checksum: u32,
    /// A few values that the model computes, which catch a change in what the numbers mean.
    fingerprint: Vec<f64>,
}

impl<K: Kernel + Serialize> Serialize for Posterior<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let State { data, report, alpha, backend, .. } = &self.state;
        let solution =
            if let Backend::Dense(_) = backend { Vec::new() } else { to_rows(alpha.as_ref()) };
        let (x, y, report) = (to_rows(data.x.as_ref()), to_rows(data.y.as_ref()), report.clone());
        let fingerprint = fingerprint(&self.model, data).map_err(serde::ser::Error::custom)?;
        let saved = Saved {
            format_version: FormatVersion,
            model: &self.model,
            x,
            y,
            solution,
            report,
            checksum: 0,
            fingerprint,
        };
        Saved { checksum: saved.checksum(&self.model), ..saved }.serialize(serializer)
    }
}

impl<'de, K: Kernel + Deserialize<'de>> Deserialize<'de> for Posterior<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let saved = Saved::<Gp<K>>::deserialize(deserializer)?;
        match saved.restore(&saved.model) {
            Ok(state) => Ok(Self { model: saved.model, state }),
            Err(error) => Err(serde::de::Error::custom(format_args!(
                "the saved model is damaged or inconsistent: {error}"
            ))),
        }
    }
}

impl<M> Saved<M> {
    fn restore(&self, model: &Model<'_>) -> Result<State, GpError> {
        let data = Data::new(
            from_rows(&self.x)?.as_ref(),
            from_rows(&self.y)?.as_ref(),
            model.noise.known(),
        )?;
        model.check(&data)?;
        if self.checksum(model) != self.checksum {
            return Err(GpError::Altered(
                "its numbers do not match their checksum; if you did not edit it, the reader must round-trip floats exactly",
            ));
        }
        let (ours, size) = (
            fingerprint(model, &data)?,
            self.fingerprint.iter().fold(0.0, |most: f64, value| most.max(value.abs())),
        );
        if ours.len() != self.fingerprint.len()
            || !ours
                .iter()
                .zip(&self.fingerprint)
                .all(|(ours, saved)| (ours - saved).abs() <= 1e-6 * size)
        {
            return Err(GpError::Altered(
                "its kernel or mean no longer computes what it did when it was saved",
            ));
        }
        if self.solution.is_empty() {
            model.check_memory("the Cholesky factor", (data.rows() as f64).powi(2))?;
            return State::new(model, data, Method::Cholesky, self.report.clone(), &mut unwatched);
        }
        let points = super::state::encode(model, &data)?;
        State::from_solution(model, data, points, from_rows(&self.solution)?, self.report.clone())
    }

    /// Part of the format: a later version must compute it as here before it migrates anything.
    fn checksum(&self, model: &Model<'_>) -> u32 {
        let rows = [&self.x, &self.y, &self.solution].into_iter().flatten().flatten();
        let numbers = model.values().into_iter().chain([model.jitter, self.report.jitter]);
        let numbers = numbers.chain(rows.chain(model.noise.known().unwrap_or_default()).copied());
        crc32fast::hash(&numbers.flat_map(f64::to_le_bytes).collect::<Vec<u8>>())
    }
}

/// The covariances among the first three rows and the last, and their squared residuals.
fn fingerprint(model: &Model<'_>, data: &Data) -> Result<Vec<f64>, GpError> {
    let few = data.select(&[0, 1, 2, usize::MAX].map(|row| row.min(data.rows() - 1)));
    let (points, mut residuals) = (Points::new(&model.kernel, few.x.as_ref())?, Mat::new());
    model.residuals(few.x.as_ref(), few.y.as_ref(), &mut residuals)?;
    let squares =
        to_rows(residuals.as_ref()).concat().into_iter().map(|residual| residual * residual);
    Ok(to_rows(cross_covariance(&points, &points)?.as_ref())
        .concat()
        .into_iter()
        .chain(squares)
        .collect())
}

fn to_rows(matrix: MatRef<'_, f64>) -> Vec<Vec<f64>> {
    matrix.row_iter().map(|row| row.iter().copied().collect()).collect()
}

fn from_rows(rows: &[Vec<f64>]) -> Result<Mat<f64>, KernelError> {
    let width = rows.first().map_or(0, Vec::len);
    rows.iter().try_for_each(|row| KernelError::check_size("values in a row", width, row.len()))?;
    Ok(Mat::from_fn(rows.len(), width, |i, j| rows[i][j]))
}
