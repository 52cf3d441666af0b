//! Many points together: their full covariance, and draws of the function.

use faer::{Mat, MatRef, unzip, zip};
use gp_kernels::{Kernel, KernelError, Param};
use gp_linalg::rows::stacked;
use gp_linalg::{Threads, work};
use rand::Rng;

use super::mixture::average;
use super::{Posterior, State};
use crate::data::{AsMatrix, Data};
use crate::error::GpError;
use crate::inference::{Queries, draw};
use crate::model::{Gp, Model, Observed};
use crate::watch::UNWATCHED;

impl<K: Kernel, L: Observed> Posterior<K, L> {
    /// The covariance of the function's values at the rows of `x`, without noise. With several
    /// targets or latent functions it is the first one's. Unless the posterior is an average,
    /// another Gaussian target's is this times its `scale` squared.
    pub fn covariance(&self, x: impl AsMatrix) -> Result<Mat<f64>, GpError> {
        let x = x.as_matrix();
        let of = |model: &Model<'_>, state: &State| {
            state.solved(model)?.parts[0].covariance(state.queries(model, x)?)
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
        let x = x.as_matrix();
        self.state.queries(&self.model.0, x)?;
        check_samples(&self.model.0, x, count)?;
        if self.members.is_empty() {
            return self.state.sample(&self.model.0, x, count, rng);
        }
        let mut samples = Mat::zeros(x.nrows() * self.model.0.observation.targets(), count);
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
        let x = x.as_matrix();
        let mut model = self.0.clone();
        if let Some(likelihood) = self.0.likelihood() {
            model.observation.scales = vec![Param::fixed(1.0); likelihood.latents() - 1];
        }
        let zeros = Mat::zeros(x.nrows(), model.observation.targets());
        Model::start(
            &mut model,
            &Data { guesses: zeros.clone(), ..Data::new(x, zeros.as_ref(), None)? },
            0,
        )?;
        model.budget.check("the joint covariance", work([2, x.nrows(), x.nrows()]))?;
        check_samples(&model, x, count)?;
        let queries = Queries { kernel: model.kernel(), x, budget: model.budget };
        let deviations = draw(queries, model.kernel().gram(x)?, zeros.ncols(), count, rng)?;
        around(&model, model.observation.means(x).as_ref(), deviations)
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
            MatRef::from_column_major_slice(&means, x.nrows(), deviations.len()),
            deviations,
        )
    }
}

fn check_samples(model: &Model<'_>, x: MatRef<'_, f64>, count: usize) -> Result<(), GpError> {
    model
        .budget
        .check("the samples", work([2, x.nrows().max(1), model.observation.targets(), count]))
}

/// Takes each target's deviations to its units, and adds its column of `means`.
fn around(
    model: &Model<'_>,
    means: MatRef<'_, f64>,
    mut deviations: Vec<Mat<f64>>,
) -> Result<Mat<f64>, GpError> {
    for (target, draws) in deviations.iter_mut().enumerate() {
        *draws *= model.observation.scale(target);
        draws.col_iter_mut().for_each(|mut draw| draw += means.col(target));
    }
    let samples = stacked(deviations.iter(), deviations[0].ncols());
    KernelError::check_finite("the samples", samples.as_ref())?;
    Ok(samples)
}
