//! Each point on its own, a bounded batch of points at a time.

use faer::{ColRef, Mat, MatMut, MatRef};
use gp_kernels::{Kernel, KernelError, Points};

use super::mixture::average;

use super::{Finding, Posterior, Prediction, State};
use crate::data::{AsMatrix, Data, noise_variances};
use crate::error::{GpError, require};
use crate::inference::Marginals;
use crate::model::{GaussianNoise, Gp, Model, Observed};
use crate::watch::UNWATCHED;

impl<K: Kernel, L: Observed> Posterior<K, L> {
    /// The predictive distribution at each row of `x`.
    ///
    /// With a matrix-free solver, the variances are upper bounds, usually within a few percent of
    /// the noisy variance. [`Self::covariance`] gives exact ones to check a few against.
    pub fn predict(&self, x: impl AsMatrix) -> Result<Prediction<L::Borrowed<'_>>, GpError> {
        let x = self.inputs(x.as_matrix())?;
        let x = x.as_matrix();
        self.averaged(x.nrows(), |model, state| state.predict(model, x))
    }

    /// The same, for points whose noise has these known standard deviations, in place of the model's own. They are in
    /// the units of [`Noise`](crate::Noise). Correlated outputs take one for each entry of the prediction.
    pub fn predict_with_noise(
        &self,
        x: impl AsMatrix,
        stds: &[f64],
    ) -> Result<Prediction<L::Borrowed<'_>>, GpError> {
        require(
            self.model.0.likelihood().is_none(),
            "known noise needs the Gaussian model, without a likelihood",
        )?;
        let x = self.inputs(x.as_matrix())?;
        let x = x.as_matrix();
        let mut noise = noise_variances(stds, x.nrows())?;
        let cells = MatMut::from_column_major_slice_mut(&mut noise, x.nrows(), 1);
        self.model.0.observation.rescale(x, cells, -2);
        self.averaged(x.nrows(), |model, state| {
            complete(model, x, &state.marginals(model, x, None)?, &noise)
        })
    }

    /// The mean of a new target alone, laid out as in a [`Prediction`]. With Gaussian noise and no transform it costs
    /// O(n) a point, and not O(n²).
    pub fn predict_mean(&self, x: impl AsMatrix) -> Result<Vec<f64>, GpError> {
        if self.model.0.likelihood().is_some() || self.model.0.observation.transform.is_some() {
            return self.predict(x)?.mean();
        }
        self.latent_means(self.inputs(x.as_matrix())?.as_matrix())
    }

    /// The posterior of each term of a kernel that is a sum, in order. Their means and the model's
    /// mean function add up to the function's mean, for which the first term takes up any difference
    /// between the posterior's mean function and the model's. A term has no noise, and under a
    /// transform it is in the transform's units.
    ///
    /// Where it averages over several kernels, their terms are matched from the last one back. An automatic fit's seasons
    /// come last, and its [findings](crate::Finding::Season) give their places. Only the sum of its other terms has a meaning.
    pub fn predict_terms(&self, x: impl AsMatrix) -> Result<Vec<Prediction>, GpError> {
        let model = self.model.0.erased();
        let known = self.state.known_inputs(model, 1)?;
        let count = |model: &Gp<K, L>| {
            Ok::<_, GpError>(Points::new(model.kernel(), known.as_ref())?.terms().len())
        };
        // The findings' terms keep their places, even once `append` has dropped the members with the most terms.
        let named = self.findings.iter().filter_map(Finding::last_term).map(|term| term + 1);
        let counts = self.each(0, |model, _| count(model))?.into_iter().map(|(_, own)| own);
        let most = counts.chain(named).max().unwrap_or(0);
        let x = self.inputs(x.as_matrix())?;
        let x = x.as_matrix();
        let term = |index: usize| {
            // Beside networks, the plain model lacks the first term.
            let of_member = |model: &Gp<K, L>, state: &State| {
                let marginals = match (index + count(model)?).checked_sub(most) {
                    Some(own) => state.marginals(&model.0, x, Some(own))?,
                    None => {
                        let means = Mat::zeros(x.nrows(), model.0.observation.columns());
                        vec![Marginals { means, variances: vec![0.0; x.nrows()] }]
                    }
                };
                assemble(&model.0, x, &marginals, &vec![0.0; x.nrows()])
            };
            Ok(Prediction::mixture(self.each(x.nrows(), of_member)?, GaussianNoise))
        };
        let mut terms = (0..most).map(term).collect::<Result<Vec<_>, GpError>>()?;
        if model.integrates_mean || !self.members.is_empty() {
            let mut rest = self.latent_means(x)?;
            let cells = model.observation.cells(x);
            let values = MatMut::from_column_major_slice_mut(&mut rest, x.nrows(), cells.columns());
            model.observation.mean.add_to(cells, -1.0, values);
            for term in &terms {
                rest.iter_mut().zip(&term.mean).for_each(|(rest, mean)| *rest -= mean);
            }
            terms[0].shift(&rest);
        }
        Ok(terms)
    }

    /// The prediction of each training row from all the others, in closed form and at the same
    /// parameters. A row's copies are left out with it. Under a likelihood the other rows keep their
    /// sites, so it is approximate (Vehtari et al., 2016). Correlated outputs have an entry for each row of [`Self::data`].
    pub fn leave_one_out(&self) -> Result<Prediction<L::Borrowed<'_>>, GpError> {
        let prediction = self.averaged(self.state.data.rows(), |model, state| {
            let counted = Prediction {
                functions: model.observation.columns(),
                ..state.leave_one_out(model)?
            };
            Ok(if let Some(copies) = &self.copies {
                counted.select(&copies.sources)
            } else {
                counted
            })
        })?;
        let (_, y) = self.data();
        let has_sizes = self.model.0.likelihood().is_some_and(|own| own.has_sizes());
        if has_sizes {
            prediction.with_sizes(&y.col(1).iter().copied().collect::<Vec<_>>())
        } else {
            Ok(prediction)
        }
    }

    /// The mixture of what `predict` gives for each component at this many points.
    fn averaged(
        &self,
        points: usize,
        predict: impl Fn(&Model<'_>, &State) -> Result<Prediction, GpError> + Sync,
    ) -> Result<Prediction<L::Borrowed<'_>>, GpError> {
        let each = self.each(points, |model, state| {
            let scaled = predict(&model.0, state)?.with_tails(model.0.observation.tails);
            let observed = model.0.components.1.borrowed();
            Ok(scaled
                .into_iter()
                .map(|(share, own)| (share, own.under(observed)))
                .collect::<Vec<_>>())
        })?;
        let weighted = |(weight, scaled): (f64, Vec<(f64, _)>)| {
            scaled.into_iter().map(move |(share, own)| (weight * share, own))
        };
        let members = each.into_iter().flat_map(weighted).collect();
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
        complete(model, x, &self.marginals(model, x, None)?, &self.noise(model, x)?)
    }

    /// The log-density of each of these rows' targets, under the model's likelihood.
    pub fn log_densities(&self, model: &Model<'_>, rows: &Data) -> Result<Vec<f64>, GpError> {
        let likelihood = model.likelihood().ok_or(GpError::NotOffered("a density for each row"))?;
        let mut prediction = self.predict(model, rows.x.as_ref())?.under(likelihood);
        prediction.sizes = rows.y.col_iter().skip(1).flat_map(ColRef::iter).copied().collect();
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
        let mut means = Vec::with_capacity(x.nrows() * model.observation.columns());
        for part in &self.solved(model)?.parts {
            let own = part.means(queries)?;
            (0..own.ncols()).for_each(|j| means.extend_from_slice(own.col_as_slice(j)));
        }
        to_targets(model, x, &mut means).map(|()| means)
    }

    pub fn leave_one_out(&self, model: &Model<'_>) -> Result<Prediction, GpError> {
        self.require_rows()?;
        let solved = self.solved(model)?;
        let common = model.common(self.data.x.as_ref(), self.report.jitter, &UNWATCHED);
        let parts = solved
            .parts
            .iter()
            .enumerate()
            .map(|(index, part)| part.leave_one_out(solved.regression.problem(common, index)));
        let parts = parts.collect::<Result<Vec<_>, _>>()?;
        complete(model, common.x, &parts, solved.regression.noise.col_as_slice(0))
    }
}

/// Takes the parts' marginals and the `noise` at `x` to each target's units, without the mean function.
fn assemble(
    model: &Model<'_>,
    x: MatRef<'_, f64>,
    parts: &[Marginals],
    noise: &[f64],
) -> Result<Prediction, GpError> {
    let observation = &model.observation;
    let count = x.nrows() * observation.columns();
    let [mut mean, mut latent_variance, mut variance] = [(); 3].map(|()| Vec::with_capacity(count));
    for Marginals { means, variances } in parts {
        for means in means.col_iter() {
            mean.extend(means.iter());
            latent_variance.extend_from_slice(variances);
            variance.extend(variances.iter().zip(noise).map(|(latent, noise)| latent + noise));
        }
    }
    for (values, power) in [(&mut mean, 1), (&mut latent_variance, 2), (&mut variance, 2)] {
        let values = MatMut::from_column_major_slice_mut(values, x.nrows(), observation.columns());
        observation.rescale(x, values, power);
    }
    Prediction {
        latent_mean: mean.clone(),
        mean,
        latent_variance,
        variance,
        functions: observation.targets(),
        observed: GaussianNoise,
        members: Vec::new(),
        warps: Vec::new(),
        sizes: Vec::new(),
        allows_missing: observation.is_long,
    }
    .if_finite()
}

/// The same with the mean function added, and any transform undone.
fn complete(
    model: &Model<'_>,
    x: MatRef<'_, f64>,
    parts: &[Marginals],
    noise: &[f64],
) -> Result<Prediction, GpError> {
    let cells = model.observation.cells(x);
    let mut this = assemble(model, x, parts, noise)?;
    let means = MatMut::from_column_major_slice_mut(&mut this.mean, x.nrows(), cells.columns());
    model.observation.mean.add_to(cells, 1.0, means);
    this.latent_mean.copy_from_slice(&this.mean);
    if let Some(transform) = &model.observation.transform {
        let warp =
            |entry: usize| transform.warp(cells.target(entry % x.nrows(), entry / x.nrows()));
        this.warps = (0..this.variance.len()).map(warp).zip(this.variance.clone()).collect();
        this.derive_moments();
    }
    this.if_finite()
}

/// Takes the means of f at `x` to those of the targets, before any transform is undone.
pub(super) fn to_targets(
    model: &Model<'_>,
    x: MatRef<'_, f64>,
    means: &mut [f64],
) -> Result<(), GpError> {
    let cells = model.observation.cells(x);
    let mut means = MatMut::from_column_major_slice_mut(means, x.nrows(), cells.columns());
    model.observation.rescale(x, means.as_mut(), 1);
    model.observation.mean.add_to(cells, 1.0, means.as_mut());
    Ok(KernelError::check_finite("the predicted mean", means.as_ref())?)
}

impl Prediction {
    fn if_finite(self) -> Result<Self, GpError> {
        KernelError::check_finite("the predicted variance", self.variance.as_matrix())?;
        KernelError::check_finite("the predicted mean", self.mean.as_matrix())?;
        Ok(self)
    }
}
