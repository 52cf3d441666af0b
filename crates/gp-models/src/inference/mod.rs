//! The ways to do a model's linear algebra, behind one interface.
//!
//! A solver sees only a Gaussian regression [`Problem`], never a model. It is one folder, which
//! implements [`Inference`] and [`Conditioned`], and one arm of the `match` in `choice`.

mod cheaper;
mod choice;
mod cholesky;
mod finite_rank;
mod iterative;
mod jitter;
mod kronecker;
mod lanczos;
mod lazy;
mod matrix_free;
pub(crate) mod neighbours;
mod posterior;
mod representer;
pub(crate) mod sparse;
mod state_space;

pub(crate) use choice::Task;
pub use choice::{Solver, SolverKind};
use faer::{Mat, MatRef};
use gp_kernels::Kernel;
use gp_linalg::Approximation;
pub(crate) use jitter::Jitter;
pub(crate) use posterior::{Conditioned, Expansion, Marginals, Predictor, Queries, Slopes, draw};
use sparse::{InducingPoints, Sparse};

use crate::error::GpError;
use crate::watch::Watch;

/// Gaussian regression with a zero mean: each column of `residuals` is a draw of f(x) + noise.
#[derive(Clone, Copy)]
pub(crate) struct Problem<'a> {
    pub kernel: &'a dyn Kernel,
    pub x: MatRef<'a, f64>,
    pub residuals: MatRef<'a, f64>,
    /// A variance for each row.
    pub noise: &'a [f64],
    pub inducing: Option<&'a InducingPoints>,
    pub jitter: Jitter,
    pub watch: &'a Watch,
}

impl Problem<'_> {
    /// What each row adds to the kernel's diagonal, with this much jitter beyond the model's own.
    fn diagonal(&self, added: f64) -> Vec<f64> {
        self.jitter.diagonal(self.noise, added)
    }

    /// The posterior variances of f at the rows, from the diagonal of K⁻¹. With D the noise, f has the
    /// covariance D − D K⁻¹D.
    fn own_variances(&self, precisions: &[f64]) -> Vec<f64> {
        let pairs = self.noise.iter().zip(precisions);
        pairs.map(|(noise, precision)| noise * (1.0 - noise * precision).max(0.0)).collect()
    }

    /// Its posterior means there, r − D α.
    fn own_means(&self, alpha: MatRef<'_, f64>) -> Mat<f64> {
        let mean = |i: usize, j: usize| self.residuals[(i, j)] - self.noise[i] * alpha[(i, j)];
        Mat::from_fn(alpha.nrows(), alpha.ncols(), mean)
    }
}

/// The residuals and the noise variances of a model's problems, with a row for each row. One column
/// of noise makes one problem of all the residuals, and several make a problem of each column.
#[derive(Clone, Debug)]
pub(crate) struct Regression {
    pub residuals: Mat<f64>,
    pub noise: Mat<f64>,
}

impl Regression {
    pub fn empty() -> Self {
        Self { residuals: Mat::new(), noise: Mat::new() }
    }

    /// Problem number `index`, which is like `common` in everything else.
    pub fn problem<'a>(&'a self, common: Problem<'a>, index: usize) -> Problem<'a> {
        let width = self.residuals.ncols() / self.noise.ncols();
        Problem {
            residuals: self.residuals.subcols(index * width, width),
            noise: self.noise.col_as_slice(index),
            ..common
        }
    }
}

/// A way to evaluate, differentiate and condition a [`Problem`]. It keeps its buffers between calls.
pub(crate) trait Inference: Send {
    fn profile(&self) -> Profile;

    /// The log-density of the residuals.
    fn evaluate(&mut self, problem: Problem<'_>) -> Result<Estimate, GpError>;

    /// The posterior variance of f at each of the problem's own rows, after [`Self::evaluate`].
    fn variances(&mut self, problem: Problem<'_>) -> Result<Vec<f64>, GpError>;

    /// The posterior means there, after [`Self::variances`]. The residuals may have changed since,
    /// at the cost of a solve, and [`Self::pull_back`] is then of the new ones.
    fn means(&mut self, problem: Problem<'_>) -> Result<Mat<f64>, GpError>;

    /// The derivatives of the value. It comes last, after [`Self::evaluate`] on the same problem.
    fn pull_back(&mut self, problem: Problem<'_>, out: Cotangents<'_>) -> Result<(), GpError>;

    /// The posterior, and the log-density that was found on the way.
    fn condition(
        &mut self,
        problem: Problem<'_>,
    ) -> Result<(Box<dyn Conditioned>, Estimate), GpError>;

    /// The same posterior, from its saved [`Conditioned::solution`] if it has one.
    fn restore(
        &mut self,
        problem: Problem<'_>,
        _solution: MatRef<'_, f64>,
    ) -> Result<Box<dyn Conditioned>, GpError> {
        Ok(self.condition(problem)?.0)
    }
}

/// What training may know about a solver.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Profile {
    pub kind: SolverKind,
    /// About the multiply-adds of a value and its gradient.
    pub work: f64,
    /// Whether it iterates to a tolerance, and so has iterations to report.
    pub iterates: bool,
    /// Whether the gradient is a fresh random estimate each time, which a line search cannot use.
    pub is_noisy: bool,
    /// How to place the inducing points, if it needs any. The value is then a lower bound.
    pub inducing: Option<Sparse>,
    /// Whether it chooses each row's neighbours at its first evaluation, by the lengthscales of that time.
    pub has_neighbours: bool,
    /// Whether it is exact, for a cost that is linear in the rows and so low that blocks would save little.
    pub is_quick_by_row: bool,
}

impl Profile {
    /// That of a solver which has none of the traits that training must allow for.
    fn plain(kind: SolverKind, work: f64) -> Self {
        Self {
            kind,
            work,
            iterates: false,
            is_noisy: false,
            inducing: None,
            has_neighbours: false,
            is_quick_by_row: false,
        }
    }
}

/// A log-density, and how it was reached.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Estimate {
    pub value: f64,
    pub standard_error: f64,
    pub iterations: usize,
    pub residual: f64,
    /// The variance that had to be added to the diagonal.
    pub jitter: f64,
    /// The nats that a bound loses to the variance which its inducing points leave unexplained.
    pub unexplained: f64,
    /// The sizes and the error of the neighbours solver.
    pub approximation: Option<Approximation>,
}

impl Estimate {
    /// Adds the estimate for an independent function.
    pub fn add(&mut self, other: Self) {
        self.value += other.value;
        self.standard_error = self.standard_error.hypot(other.standard_error);
        self.iterations = self.iterations.max(other.iterations);
        self.residual = self.residual.max(other.residual);
        self.jitter = self.jitter.max(other.jitter);
        self.unexplained += other.unexplained;
        let both = self.approximation.into_iter().chain(other.approximation);
        self.approximation = both.max_by(|a, b| a.error.total_cmp(&b.error));
    }
}

/// Where a solver leaves the derivatives of its value.
pub(crate) struct Cotangents<'a> {
    /// By the kernel's parameters and by the inducing points; added to.
    pub kernel: &'a mut [f64],
    pub inducing: &'a mut [f64],
    /// By the residuals, and by each row's noise variance; overwritten.
    pub residuals: &'a mut Mat<f64>,
    pub noise: &'a mut Vec<f64>,
    /// If the caller wants them and the solver has any: the standard errors of `kernel`, and last
    /// that of the sum of `noise`.
    pub standard_errors: Option<&'a mut Vec<f64>>,
}

impl Cotangents<'_> {
    /// The derivative by the residuals is −α, where α = K⁻¹r.
    fn set_solution(&mut self, alpha: MatRef<'_, f64>) {
        self.residuals.resize_with(alpha.nrows(), alpha.ncols(), |_, _| 0.0);
        faer::zip!(self.residuals.as_mut(), alpha)
            .for_each(|faer::unzip!(out, alpha)| *out = -alpha);
    }
}
