use std::sync::Arc;

use faer::{Mat, MatRef};
use gp_linalg::{Cholesky, Threads};

use super::Projector;
use crate::error::GpError;
use crate::inference::lazy::Lazy;
use crate::inference::representer::{Inverse, Representer};
use crate::inference::{Conditioned, Predictor, Problem, Queries};
use crate::memory::Budget;

/// M = L⁻ᵀ(I − B⁻¹) L⁻¹, where L Lᵀ = K_uu and B is the whitened inducing values' precision.
#[derive(Clone, Debug)]
struct Factors {
    root: Cholesky,
    precision: Cholesky,
}

/// All that a posterior knows of its rows.
pub(crate) struct Summary {
    /// The means are the covariances with the inducing points times these.
    pub weights: Mat<f64>,
    /// B
    pub precision: Cholesky,
}

impl Projector {
    /// The posterior under which the whitened inducing values have these means and this precision.
    /// `jitter` is the model's own; any that only K_uu needed belongs to no query.
    pub fn posterior(
        &self,
        mut means: Mat<f64>,
        precision: Cholesky,
        jitter: f64,
    ) -> Box<dyn Conditioned> {
        self.root.whiten_transposed(means.as_mut(), Threads::ONE);
        self.summarised(Summary { weights: means, precision }, jitter)
    }

    /// The same, from its summary.
    pub fn summarised(&self, summary: Summary, jitter: f64) -> Box<dyn Conditioned> {
        let points = Arc::new(self.points.select(&(0..self.points.len()).collect::<Vec<_>>()));
        let factors = Factors { root: self.root.clone(), precision: summary.precision };
        Box::new(Representer {
            points,
            alpha: summary.weights,
            inverse: Lazy::Ready(factors),
            jitter,
        })
    }
}

/// For each whitened cross-covariance a, the variance |a|² − aᵀB⁻¹a that the rows explain.
pub(super) fn explained(
    mut whitened: faer::MatMut<'_, f64>,
    precision: &Cholesky,
    threads: Threads,
) -> Vec<f64> {
    let all: Vec<f64> =
        whitened.as_ref().col_iter().map(|column| column.squared_norm_l2()).collect();
    precision.whiten(whitened.as_mut(), threads);
    all.iter()
        .zip(whitened.as_ref().col_iter())
        .map(|(all, left)| all - left.squared_norm_l2())
        .collect()
}

impl Inverse for Factors {
    fn explained(
        &self,
        mut cross: Mat<f64>,
        _: &[f64],
        threads: Threads,
    ) -> Result<Vec<f64>, GpError> {
        self.root.whiten(cross.as_mut(), threads);
        Ok(explained(cross.as_mut(), &self.precision, threads))
    }

    fn solver(
        &self,
    ) -> Result<impl Fn(MatRef<'_, f64>) -> Result<Mat<f64>, GpError> + Sync, GpError> {
        Ok(|cross: MatRef<'_, f64>| {
            let mut solved = cross.to_owned();
            self.root.whiten(solved.as_mut(), Threads::ONE);
            solved -= self.precision.solve(solved.as_ref())?;
            self.root.whiten_transposed(solved.as_mut(), Threads::ONE);
            Ok(solved)
        })
    }
}

impl Conditioned for Representer<Factors> {
    fn summary(&self) -> Option<Summary> {
        let precision = self.inverse.get().ok()?.precision.clone();
        Some(Summary { weights: self.alpha.clone(), precision })
    }

    /// K⁻¹r is D⁻¹(r − the means at the rows), for the noise D.
    fn quadratic_forms(&self, problem: Problem<'_>) -> Result<[Mat<f64>; 2], GpError> {
        let means = self.means(Queries {
            kernel: problem.kernel,
            x: problem.x,
            budget: Budget::UNLIMITED,
        })?;
        let solved =
            |i: usize, j: usize| (problem.residuals[(i, j)] - means[(i, j)]) / problem.noise[i];
        Ok([problem.residuals.to_owned(), Mat::from_fn(means.nrows(), means.ncols(), solved)])
    }
}
