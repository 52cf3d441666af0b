//! What conditioning gives, whichever solver did it.

use std::fmt::Debug;
use std::sync::Arc;

use dyn_clone::DynClone;
use faer::{Mat, MatRef};
use gp_kernels::{Adjoint, Kernel, KernelError, Points};
use gp_linalg::rows::stacked;
use gp_linalg::{Cholesky, Probes, Threads};
use rand::Rng;
use rayon::prelude::*;

use super::sparse::Summary;
use super::{Estimate, Jitter, Problem};
use crate::error::GpError;
use crate::memory::Budget;

/// The posterior of f at any points.
pub(crate) trait Predictor {
    /// A row for each point, and a column for each column of the residuals.
    fn means(&self, queries: Queries<'_>) -> Result<Mat<f64>, GpError>;

    /// Of f, or of one term of a kernel that is a sum. A term has no jitter.
    fn marginals(&self, queries: Queries<'_>, term: Option<usize>) -> Result<Marginals, GpError>;

    fn covariance(&self, queries: Queries<'_>) -> Result<Mat<f64>, GpError>;

    fn slopes(&self, queries: Queries<'_>) -> Result<Slopes, GpError>;

    /// The means, as fixed functions and their weights.
    fn expansion(&self, problem: Problem<'_>) -> Result<(Arc<dyn Expansion>, Mat<f64>), GpError>;
}

/// Functions of the input, to be summed with weights. For [`Points`], they are the covariances with each.
pub(crate) trait Expansion: Debug + Send + Sync {
    /// A row for each query, and a column for each column of the weights.
    fn values(&self, queries: Queries<'_>, weights: MatRef<'_, f64>) -> Result<Mat<f64>, GpError>;

    /// The gradient by each query, for one column of weights.
    fn gradients(
        &self,
        queries: Queries<'_>,
        weights: MatRef<'_, f64>,
    ) -> Result<Mat<f64>, GpError>;
}

/// A [`Predictor`], with what a solver may do besides. Each `problem` is the one that was solved.
pub(crate) trait Conditioned: Predictor + DynClone + Debug + Send + Sync {
    /// Draws of f less its mean, a column for each, and a matrix for each column of the residuals.
    fn deviations(
        &self,
        problem: Problem<'_>,
        queries: Queries<'_>,
        count: usize,
        rng: &mut dyn Rng,
    ) -> Result<Vec<Mat<f64>>, GpError> {
        draw(queries, self.covariance(queries)?, problem.residuals.ncols(), count, rng)
    }

    /// Matrices A and B with AᵀB = rᵀK⁻¹r. By default the expansion is over the rows, and so has K⁻¹r as its
    /// weights.
    fn quadratic_forms(&self, problem: Problem<'_>) -> Result<[Mat<f64>; 2], GpError> {
        Ok([problem.residuals.to_owned(), self.expansion(problem)?.1])
    }

    /// The posterior of f at each row, given all the other rows.
    fn leave_one_out(&self, _problem: Problem<'_>) -> Result<Marginals, GpError> {
        Err(GpError::NeedsCholesky("leave-one-out prediction"))
    }

    /// Takes in the rows that `problem` has gained at its end, if that is quicker than solving
    /// afresh. If not, or after an error, it is as it was.
    fn extend(&mut self, _problem: Problem<'_>) -> Result<Option<Estimate>, GpError> {
        Ok(None)
    }

    /// K⁻¹r, if it is so costly that a saved model should hold it.
    fn solution(&self) -> Option<MatRef<'_, f64>> {
        None
    }

    /// What it predicts from, if that is not the rows.
    fn summary(&self) -> Option<Summary> {
        None
    }
}
dyn_clone::clone_trait_object!(Conditioned);

/// Of f at some points, each on its own. The columns of the residuals share their variances.
pub(crate) struct Marginals {
    pub means: Mat<f64>,
    pub variances: Vec<f64>,
}

impl Marginals {
    /// Joins those of consecutive points.
    pub fn join(mut batches: Vec<Self>, columns: usize) -> Self {
        if batches.len() == 1 {
            return batches.remove(0);
        }
        let means = stacked(batches.iter().map(|batch| &batch.means), columns);
        let variances: Vec<_> = batches.into_iter().map(|batch| batch.variances).collect();
        Self { means, variances: variances.concat() }
    }

    /// Those at each row given the others, from α = K⁻¹r and the diagonal of K⁻¹ (Rasmussen and
    /// Williams, 2006, section 5.4.2).
    pub fn leaving_out(problem: Problem<'_>, alpha: MatRef<'_, f64>, precisions: &[f64]) -> Self {
        let mean = |i: usize, j: usize| problem.residuals[(i, j)] - alpha[(i, j)] / precisions[i];
        let variances = precisions
            .iter()
            .zip(problem.noise)
            .map(|(precision, noise)| (precision.recip() - noise).max(0.0));
        Self {
            means: Mat::from_fn(alpha.nrows(), alpha.ncols(), mean),
            variances: variances.collect(),
        }
    }
}

/// The gradients by the input of each mean, and last of the variance, with a row for each point.
pub(crate) type Slopes = Vec<Mat<f64>>;

/// Points to predict at.
#[derive(Clone, Copy)]
pub(crate) struct Queries<'a> {
    pub kernel: &'a dyn Kernel,
    pub x: MatRef<'a, f64>,
    pub budget: Budget,
}

impl Queries<'_> {
    /// Encodes them beside `points` a batch at a time, and collects what `work` makes of each.
    pub fn in_batches<T: Send>(
        self,
        points: &Points,
        work: impl Fn(Self, Points, Threads) -> Result<T, GpError> + Sync,
    ) -> Result<Vec<T>, GpError> {
        // Enough points for matrix products to reach full speed, and fewer where each is a long column.
        let size = if points.len() > 20_000 { 64 } else { 256 };
        let count = self.x.nrows().div_ceil(size);
        let batch = |index: usize| {
            let x = self.x.subrows(index * size, size.min(self.x.nrows() - index * size));
            let encoded = points.others(self.kernel, x).map_err(|mut error| {
                if let KernelError::NotFinite { row, .. } = &mut error {
                    *row += index * size;
                }
                error
            })?;
            work(Self { x, ..self }, encoded, Threads::all().shared_by(count))
        };
        if count == 1 {
            return Ok(vec![batch(0)?]);
        }
        // In order, so that the error is always that of the first bad row.
        (0..count).into_par_iter().map(batch).collect::<Vec<_>>().into_iter().collect()
    }

    /// The same for work that gives the slopes of this many means.
    pub fn slopes(
        self,
        points: &Points,
        means: usize,
        work: impl Fn(Self, Points) -> Result<Slopes, GpError> + Sync,
    ) -> Result<Slopes, GpError> {
        let batches = self.in_batches(points, |queries, encoded, _| work(queries, encoded))?;
        Ok((0..=means)
            .map(|j| stacked(batches.iter().map(|batch| &batch[j]), self.x.ncols()))
            .collect())
    }

    /// The gradient by the inputs, from a pullback to their encoding.
    pub fn decode(self, encoded: &mut Points, adjoint: &Adjoint) -> Mat<f64> {
        let mut by_inputs = Mat::zeros(self.x.nrows(), self.x.ncols());
        let mut unused = vec![0.0; self.kernel.parameter_count()];
        encoded.decode(self.kernel, self.x, adjoint.part(0), &mut unused, Some(by_inputs.as_mut()));
        by_inputs
    }
}

/// A posterior covariance from its lower triangle. Rounding may have left a variance below zero.
pub(super) fn finish_covariance(mut lower: Mat<f64>, jitter: f64) -> Mat<f64> {
    for j in 0..lower.ncols() {
        lower[(j, j)] = lower[(j, j)].max(0.0) + jitter;
        (0..j).for_each(|i| lower[(i, j)] = lower[(j, i)]);
    }
    lower
}

/// Draws from N(0, `covariance`). Close points make it singular, so it may take a trace of jitter.
pub(crate) fn draw(
    queries: Queries<'_>,
    covariance: Mat<f64>,
    functions: usize,
    count: usize,
    rng: &mut dyn Rng,
) -> Result<Vec<Mat<f64>>, GpError> {
    let m = covariance.nrows();
    if m == 0 || covariance.norm_max() == 0.0 {
        return Ok(vec![Mat::zeros(m, count); functions]);
    }
    let (factor, _) =
        Jitter::new(0.0, 0.0).retry(&Points::new(queries.kernel, queries.x)?, |jitter| {
            let mut matrix = covariance.clone();
            (0..m).for_each(|i| matrix[(i, i)] += jitter);
            Ok(Cholesky::new(matrix)?.factor())
        })?;
    let draw =
        |_| Threads::all().product(factor.as_ref(), Probes::Normal.draw(m, count, rng).as_ref());
    Ok((0..functions).map(draw).collect())
}
