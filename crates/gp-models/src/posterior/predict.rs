//! Each point on its own, a bounded batch of points at a time.

use faer::{Mat, MatMut, MatRef};
use gp_kernels::{Kernel, KernelError, Points};

use super::mixture::average;

use super::{Posterior, Prediction, State};
use crate::data::{AsMatrix, Data};
use crate::error::GpError;
use crate::inference::Marginals;
use crate::model::{GaussianNoise, Gp, Model, Observed};
use crate::watch::UNWATCHED;

impl<K: Kernel, L: Observed> Posterior<K, L> {
    /// The predictive distribution at each row of `x`.
    ///
    /// With a matrix-free solver, the variances are upper bounds, usually within a few percent of
    /// the noisy variance. [`Self::covariance`] gives exact ones to check a few against.
    pub fn predict(&self, x: impl AsMatrix) -> Result<Prediction<L::Borrowed<'_>>, GpError> {
        self.predict_with_noise(x.as_matrix(), None)
    }

    /// The same, for points whose noise may have known standard deviations.
    pub(crate) fn predict_with_noise(
        &self,
        x: MatRef<'_, f64>,
        stds: Option<&[f64]>,
    ) -> Result<Prediction<L::Borrowed<'_>>, GpError> {
        self.averaged(x.nrows(), |model, state| match stds {
            Some(stds) => {
                assemble(model, &state.marginals(model, x, None)?, |i| stds[i] * stds[i])?
                    .shifted(model, x)
            }
            None => state.predict(model, x),
        })
    }

    /// The mean of a new target alone, laid out as in a [`Prediction`]. With Gaussian noise it costs
    /// O(n) a point, and not O(n²).
    pub fn predict_mean(&self, x: impl AsMatrix) -> Result<Vec<f64>, GpError> {
        match self.model.0.likelihood() {
            Some(_) => self.predict(x)?.mean(),
            None => self.latent_means(x.as_matrix()),
        }
    }

    /// The posterior of each term of a kernel that is a sum, in order. Their means and the model's
    /// mean function add up to the function's mean, for which the first term takes up any difference
    /// between the posterior's mean function and the model's. A term has no noise.
    pub fn predict_terms(&self, x: impl AsMatrix) -> Result<Vec<Prediction>, GpError> {
        let model = self.model.0.erased();
        let known = self.state.known_inputs(model, 1)?;
        let count = |model: &Gp<K, L>| {
            Ok::<_, GpError>(Points::new(model.kernel(), known.as_ref())?.terms().len())
        };
        let most =
            self.each(0, |model, _| count(model))?.iter().fold(0, |most, (_, own)| most.max(*own));
        let x = x.as_matrix();
        let term = |index: usize| {
            // Beside networks, the plain model lacks the first term.
            let of_member = |model: &Gp<K, L>, state: &State| {
                let marginals = match (index + count(model)?).checked_sub(most) {
                    Some(own) => state.marginals(&model.0, x, Some(own))?,
                    None => {
                        let means = Mat::zeros(x.nrows(), model.0.observation.targets());
                        vec![Marginals { means, variances: vec![0.0; x.nrows()] }]
                    }
                };
                assemble(&model.0, &marginals, |_| 0.0)
            };
            Ok(Prediction::mixture(self.each(x.nrows(), of_member)?, GaussianNoise))
        };
        let mut terms = (0..most).map(term).collect::<Result<Vec<_>, GpError>>()?;
        if model.integrates_mean || !self.members.is_empty() {
            let mut rest = self.latent_means(x)?;
            model.observation.mean.add_to(
                x,
                -1.0,
                MatMut::from_column_major_slice_mut(&mut rest, x.nrows(), terms[0].functions),
            );
            for term in &terms {
                rest.iter_mut().zip(&term.mean).for_each(|(rest, mean)| *rest -= mean);
            }
            terms[0].shift(&rest);
        }
        Ok(terms)
    }

    /// The prediction of each training row from all the others, in closed form and at the same
    /// parameters. A row's copies are left out with it. Under a likelihood the other rows keep their
    /// sites, so it is approximate (Vehtari et al., 2016).
    pub fn leave_one_out(&self) -> Result<Prediction<L::Borrowed<'_>>, GpError> {
        self.averaged(self.state.data.rows(), |model, state| {
            let counted = state.leave_one_out(model)?;
            Ok(if let Some(copies) = &self.copies {
                counted.select(&copies.sources)
            } else {
                counted
            })
        })
    }

    /// The mixture of what `predict` gives for each component at this many points.
    fn averaged(
        &self,
        points: usize,
        predict: impl Fn(&Model<'_>, &State) -> Result<Prediction, GpError> + Sync,
    ) -> Result<Prediction<L::Borrowed<'_>>, GpError> {
        let members = self.each(points, |model, state| {
            Ok(predict(&model.0, state)?.under(model.0.components.1.borrowed()))
        })?;
        Ok(Prediction::mixture(members, self.model.0.components.1.borrowed()))
    }

    fn latent_means(&self, x: MatRef<'_, f64>) -> Result<Vec<f64>, GpError> {
        if self.members.is_empty() {
            return self.state.latent_means(&self.model.0, x);
        }
        let members = self.each(x.nrows(), |model, state| state.latent_means(&model.0, x))?;
        let at = |i: usize| average(members.iter().map(|(weight, means)| (*weight, means[i])));
        Ok((0..members[0].1.len()).map(at).collect())
    }
}

impl State {
    fn marginals(
        &self,
        model: &Model<'_>,
        x: MatRef<'_, f64>,
        term: Option<usize>,
    ) -> Result<Vec<Marginals>, GpError> {
        let queries = self.queries(model, x)?;
        self.solved(model)?.parts.iter().map(|part| part.marginals(queries, term)).collect()
    }

    /// Of the function, and of the function plus any Gaussian noise.
    pub fn predict(&self, model: &Model<'_>, x: MatRef<'_, f64>) -> Result<Prediction, GpError> {
        let noise = model.observation.noise.std().powi(2);
        assemble(model, &self.marginals(model, x, None)?, |_| noise)?.shifted(model, x)
    }

    /// The log-density of each of these rows' targets, under the model's likelihood.
    pub fn log_densities(&self, model: &Model<'_>, rows: &Data) -> Result<Vec<f64>, GpError> {
        let likelihood = model.likelihood().ok_or(GpError::NotOffered("a density for each row"))?;
        let prediction = self.predict(model, rows.x.as_ref())?.under(likelihood);
        Ok(prediction
            .each(|i| Some(prediction.own_log_density(i, rows.y[(i, 0)])))
            .unwrap_or_default())
    }

    /// The function's means, target after target.
    pub(super) fn latent_means(
        &self,
        model: &Model<'_>,
        x: MatRef<'_, f64>,
    ) -> Result<Vec<f64>, GpError> {
        let queries = self.queries(model, x)?;
        let targets = model.observation.targets();
        let mut means = Vec::with_capacity(x.nrows() * targets);
        let parts = self.solved(model)?.parts.iter().map(|part| part.means(queries));
        let parts = parts.collect::<Result<Vec<_>, GpError>>()?;
        let columns = parts.iter().flat_map(|part| (0..part.ncols()).map(|j| part.col_as_slice(j)));
        for (target, column) in columns.enumerate() {
            let scale = model.observation.scale(target);
            means.extend(column.iter().map(|mean| scale * mean));
        }
        add_mean_function(model, x, &mut means).map(|()| means)
    }

    fn leave_one_out(&self, model: &Model<'_>) -> Result<Prediction, GpError> {
        self.require_rows()?;
        let solved = self.solved(model)?;
        let common = model.common(self.data.x.as_ref(), self.report.jitter, &UNWATCHED);
        let parts = solved
            .parts
            .iter()
            .enumerate()
            .map(|(index, part)| part.leave_one_out(solved.regression.problem(common, index)));
        let noise = |row: usize| solved.regression.noise[(row, 0)];
        assemble(model, &parts.collect::<Result<Vec<_>, _>>()?, noise)?.shifted(model, common.x)
    }
}

/// Takes the parts' marginals to each target's units, without the mean function.
fn assemble(
    model: &Model<'_>,
    parts: &[Marginals],
    noise: impl Fn(usize) -> f64,
) -> Result<Prediction, GpError> {
    let count = parts.iter().map(|part| part.means.nrows() * part.means.ncols()).sum();
    let [mut mean, mut latent_variance, mut variance] = [(); 3].map(|()| Vec::with_capacity(count));
    let columns =
        parts.iter().flat_map(|part| part.means.col_iter().map(|means| (means, &part.variances)));
    for (target, (means, variances)) in columns.enumerate() {
        let scale = model.observation.scale(target);
        mean.extend(means.iter().map(|mean| scale * mean));
        latent_variance.extend(variances.iter().map(|latent| scale * scale * latent));
        variance.extend(
            variances.iter().enumerate().map(|(i, latent)| scale * scale * (latent + noise(i))),
        );
    }
    KernelError::check_finite("the predicted variance", variance.as_matrix())?;
    KernelError::check_finite("the predicted mean", mean.as_matrix())?;
    let functions = model.observation.targets();
    Ok(Prediction {
        latent_mean: mean.clone(),
        mean,
        latent_variance,
        variance,
        functions,
        observed: GaussianNoise,
        members: Vec::new(),
    })
}

/// `means` are those at `x`, target after target.
fn add_mean_function(
    model: &Model<'_>,
    x: MatRef<'_, f64>,
    means: &mut [f64],
) -> Result<(), GpError> {
    let mut means =
        MatMut::from_column_major_slice_mut(means, x.nrows(), model.observation.targets());
    model.observation.mean.add_to(x, 1.0, means.as_mut());
    Ok(KernelError::check_finite("the predicted mean", means.as_ref())?)
}

impl Prediction {
    /// Adds the mean function at `x`.
    pub(super) fn shifted(
        mut self,
        model: &Model<'_>,
        x: MatRef<'_, f64>,
    ) -> Result<Self, GpError> {
        add_mean_function(model, x, &mut self.mean)?;
        self.latent_mean.copy_from_slice(&self.mean);
        Ok(self)
    }
}
