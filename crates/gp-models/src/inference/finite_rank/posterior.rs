//! With the weights' posterior N(w, B⁻¹), a query with the features φ has the mean φᵀw and the
//! variance φᵀB⁻¹φ. Nothing is subtracted, so a tiny variance keeps its digits.

use std::sync::Arc;

use faer::{Mat, MatRef};
use gp_kernels::{Adjoint, Points};
use gp_linalg::{LowRank, Threads, work};

use super::features;
use crate::error::GpError;
use crate::inference::representer::encode;
use crate::inference::{Conditioned, Expansion, Marginals, Predictor, Problem, Queries, Slopes};

#[derive(Clone, Debug)]
pub(super) struct Weights {
    /// No rows; queries are encoded beside it.
    pub points: Arc<Points>,
    pub fit: LowRank,
    pub jitter: f64,
}

/// L⁻¹Φᵀ, where B = L Lᵀ.
fn whitened(fit: &LowRank, features: MatRef<'_, f64>) -> Mat<f64> {
    let mut whitened = features.transpose().to_owned();
    fit.precision.whiten(whitened.as_mut(), Threads::all());
    whitened
}

pub(super) fn marginals(fit: &LowRank, features: MatRef<'_, f64>, jitter: f64) -> Marginals {
    let variances = whitened(fit, features)
        .col_iter()
        .map(|column| column.squared_norm_l2() + jitter)
        .collect();
    Marginals { means: Threads::all().product(features, fit.weights.as_ref()), variances }
}

/// The features of one term, in their place among zeros for the other terms'.
fn term_features(points: &Points, index: usize) -> Result<Mat<f64>, GpError> {
    let mut all = features(points)?;
    let mut first = 0;
    for (term, points) in points.terms().iter().enumerate() {
        let width = features(points)?.ncols();
        if term != index {
            all.subcols_mut(first, width).fill(0.0);
        }
        first += width;
    }
    Ok(all)
}

impl Predictor for Weights {
    fn means(&self, queries: Queries<'_>) -> Result<Mat<f64>, GpError> {
        Ok(self.marginals(queries, None)?.means)
    }

    fn marginals(&self, queries: Queries<'_>, term: Option<usize>) -> Result<Marginals, GpError> {
        let batches = queries.in_batches(&self.points, |_, encoded, _| match term {
            Some(index) => Ok(marginals(&self.fit, term_features(&encoded, index)?.as_ref(), 0.0)),
            None => Ok(marginals(&self.fit, features(&encoded)?.as_ref(), self.jitter)),
        })?;
        Ok(Marginals::join(batches, self.fit.weights.ncols()))
    }

    fn covariance(&self, queries: Queries<'_>) -> Result<Mat<f64>, GpError> {
        let m = queries.x.nrows();
        queries.budget.check("the joint covariance", work([2, m, m]))?;
        let features = features(&self.points.others(queries.kernel, queries.x)?)?;
        let whitened = whitened(&self.fit, features.as_ref());
        let mut covariance = Threads::all().product(whitened.transpose(), whitened.as_ref());
        (0..m).for_each(|i| covariance[(i, i)] += self.jitter);
        Ok(covariance)
    }

    fn expansion(&self, problem: Problem<'_>) -> Result<(Arc<dyn Expansion>, Mat<f64>), GpError> {
        Ok((encode(problem)?, self.fit.solution.clone()))
    }

    fn slopes(&self, queries: Queries<'_>) -> Result<Slopes, GpError> {
        let weights = &self.fit.weights;
        queries.slopes(&self.points, weights.ncols(), |batch, mut encoded| {
            let features = features(&encoded)?;
            let of_means =
                weights.col_iter().map(|w| Mat::from_fn(features.nrows(), w.nrows(), |_, k| w[k]));
            let of_variance = 2.0 * self.fit.precision.solve(features.transpose())?.transpose();
            let mut adjoint = Adjoint::default();
            let pull_back = |by_features: Mat<f64>| {
                encoded.factor_pullback(by_features.as_ref(), &mut adjoint)?;
                Ok(batch.decode(&mut encoded, &adjoint))
            };
            of_means.chain([of_variance]).map(pull_back).collect()
        })
    }
}

impl Conditioned for Weights {
    /// By Woodbury's identity, K⁻¹ has the diagonal (1 − φᵀB⁻¹φ / d) / d, for a row with noise d.
    fn leave_one_out(&self, problem: Problem<'_>) -> Result<Marginals, GpError> {
        let features = features(&self.points.others(problem.kernel, problem.x)?)?;
        let variances = marginals(&self.fit, features.as_ref(), 0.0).variances;
        let precision =
            |(variance, noise): (&f64, f64)| (1.0 - variance / noise).max(f64::EPSILON) / noise;
        let precisions: Vec<f64> =
            variances.iter().zip(problem.diagonal(0.0)).map(precision).collect();
        Ok(Marginals::leaving_out(problem, self.fit.solution.as_ref(), &precisions))
    }
}
