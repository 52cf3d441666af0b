//! What the collapsed bound and the bound on batches share: the inducing points' factor, the rows a
//! chunk at a time, and the pullbacks through K_uu, K_uf and the diagonal.

use std::ops::Range;

use faer::{Mat, MatRef};
use gp_kernels::{Adjoint, Kernel, Points, Weights};
use gp_linalg::dense::Workspace;
use gp_linalg::{Cholesky, Threads, work};

use super::InducingPoints;
use crate::error::GpError;
use crate::inference::Jitter;
use crate::inference::cholesky::fill;
use crate::memory::Budget;

/// Rows in one chunk. Working memory is a few matrices of this many columns.
const CHUNK: usize = 1024;

pub(crate) struct Projector {
    budget: Budget,
    z: Mat<f64>,
    pub points: Points,
    /// L Lᵀ = K_uu, with its jitter.
    pub root: Cholesky,
    workspace: Workspace,
    chunk: Points,
    /// K_uf of the current chunk, until a bound overwrites it.
    pub cross: Mat<f64>,
    /// Gathers the pullbacks to the inducing points, which are decoded once.
    total: Adjoint,
    scratch: [Adjoint; 3],
}

impl Projector {
    pub fn new(budget: Budget) -> Self {
        Self {
            budget,
            z: Mat::new(),
            points: Points::default(),
            root: Cholesky::default(),
            workspace: Workspace::default(),
            chunk: Points::default(),
            cross: Mat::new(),
            total: Adjoint::default(),
            scratch: Default::default(),
        }
    }

    /// Encodes the inducing points and factorises K_uu. Returns the jitter that had to be added.
    pub fn begin(
        &mut self,
        kernel: &dyn Kernel,
        inducing: Option<&InducingPoints>,
        jitter: Jitter,
    ) -> Result<f64, GpError> {
        self.z = inducing.ok_or(GpError::Setting("the model has no inducing points"))?.matrix()?;
        let m = self.z.nrows();
        self.budget.check("the inducing points", work([super::inducing::MATRICES, m, m]))?;
        self.points.encode(kernel, self.z.as_ref())?;
        self.total = Adjoint::default();
        let added;
        (self.root, added) = jitter.retry(&self.points, |added| {
            Ok(Cholesky::new(fill(
                &mut self.workspace,
                &self.points,
                &vec![jitter.given + added; m],
            )?)?)
        })?;
        Ok(added)
    }

    /// The chunks of this many rows.
    pub fn chunks(rows: usize) -> impl Iterator<Item = Range<usize>> {
        (0..rows).step_by(CHUNK).map(move |first| first..rows.min(first + CHUNK))
    }

    /// Fills [`Self::cross`] for these rows, and returns their variances.
    pub fn load(&mut self, kernel: &dyn Kernel, x: MatRef<'_, f64>) -> Result<Vec<f64>, GpError> {
        self.chunk.encode_beside(&self.points, kernel, x)?;
        self.cross.resize_with(self.points.len(), x.nrows(), |_, _| 0.0);
        self.points.cross_covariance(&self.chunk, self.cross.as_mut())?;
        Ok(self.chunk.diagonal())
    }

    /// The same, but leaves A = L⁻¹K_uf there.
    pub fn load_whitened(
        &mut self,
        kernel: &dyn Kernel,
        x: MatRef<'_, f64>,
    ) -> Result<Vec<f64>, GpError> {
        let variances = self.load(kernel, x)?;
        self.root.whiten(self.cross.as_mut(), Threads::all());
        Ok(variances)
    }

    /// Takes the derivatives by the loaded chunk's K_uf and by its variances.
    pub fn pull_back(
        &mut self,
        kernel: &dyn Kernel,
        x: MatRef<'_, f64>,
        by_cross: MatRef<'_, f64>,
        by_variances: &[f64],
        by_kernel: &mut [f64],
    ) -> Result<(), GpError> {
        let [own, of_chunk, of_variances] = &mut self.scratch;
        self.points.cross_pullback(&self.chunk, Weights::Dense(by_cross), own, of_chunk)?;
        self.chunk.gram_pullback(&[Weights::Diagonal(by_variances)], of_variances)?;
        self.total += own;
        *of_chunk += of_variances;
        self.chunk.decode(kernel, x, of_chunk.part(0), by_kernel, None);
        Ok(())
    }

    /// Takes the derivative by K_uu, completes the gradient by the kernel, and returns that by the
    /// inducing points.
    pub fn finish(
        &mut self,
        kernel: &dyn Kernel,
        by_gram: MatRef<'_, f64>,
        by_kernel: &mut [f64],
    ) -> Result<Mat<f64>, GpError> {
        self.points.gram_pullback(&[Weights::Dense(by_gram)], &mut self.scratch[0])?;
        self.total += &self.scratch[0];
        let mut by_points = Mat::zeros(self.z.nrows(), self.z.ncols());
        self.points.decode(
            kernel,
            self.z.as_ref(),
            self.total.part(0),
            by_kernel,
            Some(by_points.as_mut()),
        );
        Ok(by_points)
    }
}
