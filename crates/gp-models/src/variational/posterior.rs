use std::fmt;
use std::sync::Arc;

use faer::{Accum, Mat, MatRef, Par};
use gp_kernels::{Kernel, KernelError, Parameters, Points};
use gp_linalg::Cholesky;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::bound::Parts;
use super::{VariationalGp, VariationalPrediction};
use crate::likelihood::Likelihood;
use crate::model::FormatVersion;
use crate::posterior::{Seal, in_batches, write_parameters};
use crate::sparse::{Projector, explained};
use crate::{AsMatrix, GpError, Report, SolverKind};

/// A trained [`VariationalGp`]. It holds no training rows, so its size does not grow with them.
///
/// Printing it gives a summary, and serde saves it.
#[derive(Clone, Debug)]
pub struct VariationalPosterior<K, L> {
    model: VariationalGp<K, L>,
    points: Arc<Points>,
    root: Cholesky,
    report: Report,
}

impl<K: Kernel, L: Likelihood> VariationalPosterior<K, L> {
    pub(super) fn new(model: VariationalGp<K, L>, mut report: Report) -> Result<Self, GpError> {
        let Parts { prior, likelihood, belief } = model.parts()?;
        let mut projector = Projector::new();
        model.validate()?;
        prior.check_shape(prior.inducing_matrix()?.ncols(), likelihood.latents())?;
        projector.begin(prior, &mut report.jitter)?;
        KernelError::check_size(
            "rows of the variational mean",
            projector.points.len(),
            belief.means.nrows(),
        )?;
        report.solver = SolverKind::Sparse;
        Ok(Self { model, points: Arc::new(projector.points), root: projector.root, report })
    }

    /// The model, with its fitted parameters.
    pub fn model(&self) -> &VariationalGp<K, L> {
        &self.model
    }

    /// How training went. Its `log_marginal_likelihood` is the lower bound.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// The predictive distribution at each row of `x`.
    pub fn predict(&self, x: impl AsMatrix) -> Result<VariationalPrediction<'_>, GpError> {
        predict(self.model.parts()?, &self.points, &self.root, x.as_matrix())
    }

    fn seal(&self) -> Result<Seal, GpError> {
        let Parts { prior, belief, .. } = self.model.parts()?;
        let z = prior.inducing_matrix()?;
        let numbers = self
            .model
            .values()
            .into_iter()
            .chain([prior.jitter, self.report.jitter])
            .chain(belief.numbers());
        Seal::new(
            numbers.chain(z.col_iter().flat_map(|column| column.iter().copied())),
            prior,
            z.as_ref(),
        )
    }
}

impl<K: Kernel + Clone, L: Likelihood + Clone> VariationalGp<K, L> {
    /// The posterior at the current parameters and distribution, without training. Whatever is
    /// still automatic starts from the data.
    pub fn condition(
        &self,
        x: impl AsMatrix,
        y: impl AsMatrix,
    ) -> Result<VariationalPosterior<K, L>, GpError> {
        let data = self.data(x.as_matrix(), y.as_matrix())?;
        let model = self.ready(&data)?;
        let bound = super::bound::Bound::new(0.0).pass(model.parts()?, &data, 1.0, false, None)?;
        VariationalPosterior::new(
            model,
            Report { log_marginal_likelihood: bound.value, ..Report::default() },
        )
    }
}

fn predict<'a>(
    parts: Parts<'a>,
    points: &Points,
    root: &Cholesky,
    x: MatRef<'_, f64>,
) -> Result<VariationalPrediction<'a>, GpError> {
    let Parts { prior, likelihood, belief } = parts;
    let batches = in_batches(points, &prior.kernel, x, |x, queries, threads| {
        let mut whitened = points.covariance_with(&queries)?;
        let mut means = Mat::zeros(x.nrows(), belief.means.ncols());
        root.whiten(whitened.as_mut(), threads);
        faer::linalg::matmul::matmul(
            means.as_mut(),
            Accum::Replace,
            whitened.transpose(),
            &belief.means,
            1.0,
            Par::Seq,
        );
        prior.mean.add_to(x, 1.0, means.as_mut());
        let priors = queries.diagonal();
        let explained: Vec<_> = belief
            .factors
            .iter()
            .map(|factor| explained(whitened.as_ref(), factor, threads))
            .collect();
        let variances = Mat::from_fn(x.nrows(), means.ncols(), |i, c| {
            (priors[i] - explained[c][i]).max(1e-200) + prior.jitter
        });
        Ok([means, variances])
    })?;
    let [latent_mean, latent_variance] = [0, 1].map(|part| {
        let rows = batches.iter().flat_map(|batch| batch[part].row_iter());
        rows.flat_map(|row| row.iter().copied()).collect::<Vec<f64>>()
    });
    KernelError::check_finite("the predicted mean", latent_mean.as_matrix())?;
    Ok(VariationalPrediction { latent_mean, latent_variance, likelihood })
}

impl<K: Kernel, L: Likelihood> fmt::Display for VariationalPosterior<K, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "kernel    {}", self.model.prior.kernel)?;
        writeln!(f, "targets   {}", self.model.likelihood.name())?;
        writeln!(
            f,
            "solver    sparse and variational, with {} inducing points",
            self.points.len()
        )?;
        if let Some(stop) = self.report.stop {
            writeln!(f, "training  {stop} after {} steps", self.report.history.len())?;
            writeln!(f, "ln p(y)   at least {:.2}", self.report.log_marginal_likelihood)?;
        }
        write_parameters(f, &self.model)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Saved<M> {
    format_version: FormatVersion,
    model: M,
    report: Report,
    seal: Seal,
}

impl<K: Kernel + Serialize, L: Likelihood + Serialize> Serialize for VariationalPosterior<K, L> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let seal = self.seal().map_err(serde::ser::Error::custom)?;
        Saved {
            format_version: FormatVersion,
            model: &self.model,
            report: self.report.clone(),
            seal,
        }
        .serialize(serializer)
    }
}

impl<'de, K: Kernel + Deserialize<'de>, L: Likelihood + Deserialize<'de>> Deserialize<'de>
    for VariationalPosterior<K, L>
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Saved { model, report, seal, .. } = Saved::deserialize(deserializer)?;
        Self::new(model, report)
            .and_then(|posterior| seal.check(&posterior.seal()?).map(|()| posterior))
            .map_err(Seal::refusal)
    }
}
