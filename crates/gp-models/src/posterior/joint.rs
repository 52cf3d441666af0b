//! Many points together: their full covariance, and draws of the function.

use faer::{Mat, MatRef, unzip, zip};
use gp_kernels::{Kernel, KernelError, Param};
use gp_linalg::rows::stacked;
use gp_linalg::{Threads, work};
use rand::Rng;

use super::mixture::average;
use super::outputs::Inputs;
use super::{Posterior, State};
use crate::data::{AsMatrix, Data};
use crate::error::GpError;
use crate::inference::{Queries, draw};
use crate::model::{Gp, Model, Observed};
use crate::observation::TargetTransform;
use crate::watch::UNWATCHED;

impl<K: Kernel, L: Observed> Posterior<K, L> {
    /// The covariance of the function's values at the rows of `x`, without noise. With several
    /// targets or latent functions it is the first one's. Unless the posterior is an average,
    /// another Gaussian target's is this times its `scale` squared. Correlated outputs are all
    /// included, one after another. Under a transform it is of the transformed function.
    pub fn covariance(&self, x: impl AsMatrix) -> Result<Mat<f64>, GpError> {
        let x = self.inputs(x.as_matrix())?;
        let x = x.as_matrix();
        let of = |model: &Model<'_>, state: &State| {
            let mut covariance =
                state.solved(model)?.parts[0].covariance(state.queries(model, x)?)?;
            model.observation.rescale_covariance(x, &mut covariance);
            Ok::<_, GpError>(covariance)
        };
        if self.members.is_empty() {
            return of(&self.model.0, &self.state);
        }
        self.model.0.budget.check("the joint covariance", work([3, x.nrows(), x.nrows()]))?;
        // The average of the members' covariances, and the covariance of their means.
        let members = self.each(x.nrows(), |model, state| state.latent_means(&model.0, x))?;
        let at = |i: usize| average(members.iter().map(|(weight, means)| (*weight, means[i])));
        let averages: Vec<f64> = (0..x.nrows()).map(at).collect();
        let root = Mat::from_fn(x.nrows(), members.len(), |i, j| {
            members[j].0.sqrt() * (members[j].1[i] - averages[i])
        });
        let mut covariance = Threads::all().product(root.as_ref(), root.transpose());
        for member in &self.members {
            zip!(&mut covariance, &of(&member.model.0, &member.state)?)
                .for_each(|unzip!(sum, own)| *sum += member.weight * own);
        }
        Ok(covariance)
    }

    /// Draws `count` functions at the rows of `x`, without noise. Each column is one draw, in which
    /// several targets or latent functions follow one another.
    pub fn sample(
        &self,
        x: impl AsMatrix,
        count: usize,
        rng: &mut impl Rng,
    ) -> Result<Mat<f64>, GpError> {
        let x = self.inputs(x.as_matrix())?;
        let x = x.as_matrix();
        check_samples(&self.model.0, x, count)?;
        if self.members.is_empty() {
            return self.state.sample(&self.model.0, x, count, rng);
        }
        let mut samples = Mat::zeros(x.nrows() * self.model.0.observation.columns(), count);
        let shares = self.members.iter().zip(self.share_out(count, rng));
        for (member, places) in shares.filter(|(_, places)| !places.is_empty()) {
            let own = member.state.sample(&member.model.0, x, places.len(), rng)?;
            places
                .into_iter()
                .zip(own.col_iter())
                .for_each(|(place, draw)| samples.col_mut(place).copy_from(draw));
        }
        Ok(samples)
    }
}

impl<K: Kernel + Clone, L: Observed + Clone> Gp<K, L> {
    /// Draws `count` functions from the prior, as [`Posterior::sample`] does from the posterior.
    /// Automatic lengthscales start from `x`, variances at 1 and means at 0.
    pub fn sample(
        &self,
        x: impl AsMatrix,
        count: usize,
        rng: &mut impl Rng,
    ) -> Result<Mat<f64>, GpError> {
        let mut model = self.0.clone();
        if let Some(likelihood) = self.0.likelihood() {
            model.observation.scales = vec![Param::fixed(1.0); likelihood.latents() - 1];
        }
        let columns = x.as_matrix().ncols() + usize::from(model.observation.is_long);
        let x = Inputs::new(&model.observation, columns, x.as_matrix())?;
        let x = x.as_matrix();
        let mut flat = Mat::zeros(x.nrows(), model.observation.columns());
        if model.observation.transform == Some(TargetTransform::log()) {
            flat.fill(1.0);
        }
        Model::start(
            &mut model,
            &Data { guesses: flat.clone(), ..Data::new(x, flat.as_ref(), None)? },
            0,
        )?;
        model.budget.check("the joint covariance", work([2, x.nrows(), x.nrows()]))?;
        check_samples(&model, x, count)?;
        let queries = Queries { kernel: model.kernel(), x, budget: model.budget };
        let deviations = draw(queries, model.kernel().gram(x)?, flat.ncols(), count, rng)?;
        around(&model, x, model.observation.means(x).as_ref(), deviations)
    }
}

impl State {
    fn sample(
        &self,
        model: &Model<'_>,
        x: MatRef<'_, f64>,
        count: usize,
        rng: &mut dyn Rng,
    ) -> Result<Mat<f64>, GpError> {
        let means = self.latent_means(model, x)?;
        let solved = self.solved(model)?;
        let common = model.common(self.data.x.as_ref(), self.report.jitter, &UNWATCHED);
        let mut deviations = Vec::new();
        for (index, part) in solved.parts.iter().enumerate() {
            deviations.extend(part.deviations(
                solved.regression.problem(common, index),
                self.queries(model, x)?,
                count,
                rng,
            )?);
        }
        around(
            model,
            x,
            MatRef::from_column_major_slice(&means, x.nrows(), deviations.len()),
            deviations,
        )
    }
}

fn check_samples(model: &Model<'_>, x: MatRef<'_, f64>, count: usize) -> Result<(), GpError> {
    model
        .budget
        .check("the samples", work([2, x.nrows().max(1), model.observation.columns(), count]))
}

/// Takes the deviations of each column of the values to its units, adds its `means`, and undoes any transform.
fn around(
    model: &Model<'_>,
    x: MatRef<'_, f64>,
    means: MatRef<'_, f64>,
    mut deviations: Vec<Mat<f64>>,
) -> Result<Mat<f64>, GpError> {
    let observation = &model.observation;
    let cells = observation.cells(x);
    for (column, draws) in deviations.iter_mut().enumerate() {
        for (row, draws) in draws.row_iter_mut().enumerate() {
            let target = cells.target(row, column);
            for draw in draws.iter_mut() {
                let value = means[(row, column)] + observation.scale(target) * *draw;
                *draw = observation.warp(target).map_or(value, |warp| warp.inverse(value));
            }
        }
    }
    let samples = stacked(deviations.iter(), deviations[0].ncols());
    KernelError::check_finite("the samples", samples.as_ref())?;
    Ok(samples)
}
