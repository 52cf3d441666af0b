//! Posteriors in the form of the representer theorem. With c the covariances between a query and
//! some points, the mean is cᵀα and the variance is k − cᵀM c. For an exact solver M = K⁻¹.

use std::sync::Arc;

use faer::{Mat, MatRef};
use gp_kernels::{Adjoint, KernelError, Points, Weights};
use gp_linalg::Threads;
use gp_linalg::rows::stacked;

use super::lazy::Lazy;
use super::posterior::finish_covariance;
use super::{Expansion, Marginals, Predictor, Problem, Queries, Slopes};
use crate::data::AsMatrix;
use crate::error::GpError;

/// How a solver applies its M.
pub(super) trait Inverse: Send + Sync {
    /// cᵀM c for each column c of `cross`, where `priors` holds each query's k.
    fn explained(
        &self,
        cross: Mat<f64>,
        priors: &[f64],
        threads: Threads,
    ) -> Result<Vec<f64>, GpError>;

    /// A function from C to M C, for any number of uses.
    fn solver(
        &self,
    ) -> Result<impl Fn(MatRef<'_, f64>) -> Result<Mat<f64>, GpError> + Sync, GpError>;

    /// Takes CᵀM C from the lower triangle of `covariance`.
    fn subtract_explained(
        &self,
        cross: Mat<f64>,
        covariance: &mut Mat<f64>,
    ) -> Result<(), GpError> {
        let solved = self.solver()?(cross.as_ref())?;
        Threads::all().add_lower(covariance.as_mut(), cross.transpose(), solved.transpose(), -1.0);
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub(super) struct Representer<M> {
    /// The training points, or the inducing points.
    pub points: Arc<Points>,
    pub alpha: Mat<f64>,
    pub inverse: Lazy<M>,
    /// What jitter adds to each query's variance.
    pub jitter: f64,
}

/// The problem's rows, without what a network keeps for its backward pass.
pub(super) fn encode(problem: Problem<'_>) -> Result<Arc<Points>, GpError> {
    let rows: Vec<usize> = (0..problem.x.nrows()).collect();
    Ok(Arc::new(Points::new(problem.kernel, problem.x)?.select(&rows)))
}

/// Checks that a saved α can be the solution of this problem.
pub(super) fn check_solution(
    problem: Problem<'_>,
    alpha: MatRef<'_, f64>,
) -> Result<(), KernelError> {
    KernelError::check_size("rows of the solution", problem.x.nrows(), alpha.nrows())?;
    KernelError::check_size("columns of the solution", problem.residuals.ncols(), alpha.ncols())?;
    KernelError::check_finite("the solution", alpha)
}

impl Expansion for Points {
    fn values(&self, queries: Queries<'_>, weights: MatRef<'_, f64>) -> Result<Mat<f64>, GpError> {
        let batches = queries.in_batches(self, |_, encoded, _| {
            let mut values = Mat::zeros(encoded.len(), weights.ncols());
            self.cross_product(&encoded, weights, values.as_mut())?;
            Ok(values)
        })?;
        Ok(stacked(batches.iter(), weights.ncols()))
    }

    fn gradients(
        &self,
        queries: Queries<'_>,
        weights: MatRef<'_, f64>,
    ) -> Result<Mat<f64>, GpError> {
        let batches = queries.in_batches(self, |batch, mut encoded, _| {
            let ones = vec![1.0; encoded.len()];
            let weights = Weights::LowRank(weights, ones.as_matrix());
            let mut adjoint = Adjoint::default();
            self.cross_pullback(&encoded, weights, &mut Adjoint::default(), &mut adjoint)?;
            Ok(batch.decode(&mut encoded, &adjoint))
        })?;
        Ok(stacked(batches.iter(), queries.x.ncols()))
    }
}

impl<M: Inverse> Representer<M> {
    /// `points` are its own, under the whole kernel or under one of its terms.
    pub fn moments(
        &self,
        points: &Points,
        queries: &Points,
        jitter: f64,
        threads: Threads,
    ) -> Result<Marginals, GpError> {
        let cross = points.covariance_with(queries)?;
        let means = Threads::ONE.product(cross.transpose(), self.alpha.as_ref());
        let mut variances = queries.diagonal();
        let explained = self.inverse.get()?.explained(cross, &variances, threads)?;
        for (variance, explained) in variances.iter_mut().zip(explained) {
            *variance = (*variance - explained).max(0.0) + jitter;
        }
        Ok(Marginals { means, variances })
    }
}

impl<M: Inverse> Predictor for Representer<M> {
    fn means(&self, queries: Queries<'_>) -> Result<Mat<f64>, GpError> {
        self.points.values(queries, self.alpha.as_ref())
    }

    fn marginals(&self, queries: Queries<'_>, term: Option<usize>) -> Result<Marginals, GpError> {
        // Before the batches, so that they do not each build it.
        self.inverse.get()?;
        let term = term.map(|index| (index, self.points.terms().swap_remove(index)));
        let batches = queries.in_batches(&self.points, |_, encoded, threads| match &term {
            Some((index, points)) => self.moments(points, &encoded.terms()[*index], 0.0, threads),
            None => self.moments(&self.points, &encoded, self.jitter, threads),
        })?;
        Ok(Marginals::join(batches, self.alpha.ncols()))
    }

    fn covariance(&self, queries: Queries<'_>) -> Result<Mat<f64>, GpError> {
        let m = queries.x.nrows();
        queries
            .budget
            .check("the joint covariance", 2.0 * m as f64 * (m + self.points.len()) as f64)?;
        let encoded = self.points.others(queries.kernel, queries.x)?;
        let mut covariance = encoded.covariance_with(&encoded)?;
        self.inverse
            .get()?
            .subtract_explained(self.points.covariance_with(&encoded)?, &mut covariance)?;
        Ok(finish_covariance(covariance, self.jitter))
    }

    fn expansion(&self, _: Problem<'_>) -> Result<(Arc<dyn Expansion>, Mat<f64>), GpError> {
        Ok((self.points.clone(), self.alpha.clone()))
    }

    /// Each query touches only its own column of the cross-covariance, so one pullback of a sum
    /// over the queries gives every query's own gradient.
    fn slopes(&self, queries: Queries<'_>) -> Result<Slopes, GpError> {
        let solve = self.inverse.get()?.solver()?;
        queries.slopes(&self.points, self.alpha.ncols(), |batch, mut encoded| {
            let ones = vec![1.0; encoded.len()];
            let solved = solve(self.points.covariance_with(&encoded)?.as_ref())?;
            let of_means = self
                .alpha
                .col_iter()
                .map(|alpha| Weights::LowRank(alpha.as_mat(), ones.as_matrix()));
            let mut adjoint = Adjoint::default();
            let mut slopes = Vec::new();
            for weights in of_means.chain([Weights::Dense(solved.as_ref())]) {
                self.points.cross_pullback(
                    &encoded,
                    weights,
                    &mut Adjoint::default(),
                    &mut adjoint,
                )?;
                slopes.push(batch.decode(&mut encoded, &adjoint));
            }
            encoded.gram_pullback(&[Weights::Diagonal(&ones)], &mut adjoint)?;
            let of_variance = &mut slopes[self.alpha.ncols()];
            *of_variance = batch.decode(&mut encoded, &adjoint) - 2.0 * &*of_variance;
            Ok(slopes)
        })
    }
}
