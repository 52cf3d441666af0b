//! What both bounds share: the inducing points' factor, the rows a chunk at a time, and the
//! pullbacks through K_uu, K_uf and the diagonal.

use faer::{Mat, MatRef};
use gp_kernels::{Adjoint, Points, Weights};
use gp_linalg::{Cholesky, Threads};

use crate::GpError;
use crate::data::zeroed;
use crate::model::Model;
use crate::solver::{Square, with_jitter};

/// Rows in one chunk. Working memory is a few matrices of this many columns.
const CHUNK: usize = 1024;

pub(crate) struct Projector {
    z: Mat<f64>,
    pub points: Points,
    /// L Lᵀ = K_uu, with its jitter.
    pub root: Cholesky,
    gram: Square,
    chunk: Points,
    /// K_uf of the current chunk, until a bound overwrites it.
    pub cross: Mat<f64>,
    /// Gathers the pullbacks to the inducing points, which are decoded once.
    total: Adjoint,
    scratch: [Adjoint; 3],
}

impl Projector {
    pub fn new() -> Self {
        let z = Mat::new();
        let cross = Mat::new();
        let root = Cholesky::default();
        Self {
            z,
            points: Points::default(),
            root,
            gram: Square::default(),
            chunk: Points::default(),
            cross,
            total: Adjoint::default(),
            scratch: Default::default(),
        }
    }

    /// The jitter to train with. Close inducing points make K_uu all but singular, where the
    /// gradient is noise long before the factorisation fails. It does not spoil the bound.
    pub fn training_jitter(model: &Model<'_>) -> Result<f64, GpError> {
        let variances = model.kernel.diagonal(model.inducing_matrix()?.as_ref())?;
        Ok((1e-8 * variances.iter().sum::<f64>() / variances.len() as f64 - model.jitter).max(0.0))
    }

    /// Encodes the inducing points, and factorises K_uu with `jitter` or as much more as it needs.
    pub fn begin(&mut self, model: &Model<'_>, jitter: &mut f64) -> Result<(), GpError> {
        self.z = model.inducing_matrix()?;
        model.check_memory("the inducing points", 10.0 * (self.z.nrows() as f64).powi(2))?;
        self.points.encode(&model.kernel, self.z.as_ref())?;
        self.total = Adjoint::default();
        self.root = with_jitter(&self.points, jitter, |jitter| {
            let noise = vec![model.jitter + jitter; self.points.len()];
            Ok(Cholesky::new(self.gram.fill(&self.points, &noise)?)?)
        })?;
        Ok(())
    }

    /// Where each chunk of `rows` rows starts, and how long it is.
    pub fn chunks(rows: usize) -> impl Iterator<Item = (usize, usize)> {
        (0..rows).step_by(CHUNK).map(move |first| (first, CHUNK.min(rows - first)))
    }

    /// Fills [`Self::cross`] for these rows, and returns their variances.
    pub fn load(&mut self, model: &Model<'_>, x: MatRef<'_, f64>) -> Result<Vec<f64>, GpError> {
        self.chunk.encode_beside(&self.points, &model.kernel, x)?;
        self.cross.resize_with(self.points.len(), x.nrows(), |_, _| 0.0);
        self.points.cross_covariance(&self.chunk, self.cross.as_mut())?;
        Ok(self.chunk.diagonal())
    }

    /// Takes the derivatives by the loaded chunk's K_uf and by its variances. `gradient` starts
    /// with the kernel's layout.
    pub fn pull_back(
        &mut self,
        model: &Model<'_>,
        x: MatRef<'_, f64>,
        by_cross: MatRef<'_, f64>,
        by_variances: &[f64],
        gradient: &mut [f64],
    ) -> Result<(), GpError> {
        let [own, of_chunk, of_variances] = &mut self.scratch;
        self.points.cross_pullback(&self.chunk, Weights::Dense(by_cross), own, of_chunk)?;
        self.chunk.gram_pullback(&[Weights::Diagonal(by_variances)], of_variances)?;
        self.total += own;
        *of_chunk += of_variances;
        self.chunk.decode(
            &model.kernel,
            x,
            of_chunk.part(0),
            &mut gradient[..model.kernel.parameter_count()],
            None,
        );
        Ok(())
    }

    /// Takes the derivative by K_uu, and completes the gradients by the kernel and by the points.
    pub fn finish(
        &mut self,
        model: &Model<'_>,
        by_gram: MatRef<'_, f64>,
        by_kernel: &mut [f64],
        by_inducing: &mut [f64],
    ) -> Result<(), GpError> {
        self.points.gram_pullback(&[Weights::Dense(by_gram)], &mut self.scratch[0])?;
        self.total += &self.scratch[0];
        zeroed(&mut self.cross, self.z.shape());
        self.points.decode(
            &model.kernel,
            self.z.as_ref(),
            self.total.part(0),
            by_kernel,
            Some(self.cross.as_mut()),
        );
        model.inducing.iter().for_each(|points| points.pull_back(self.cross.as_ref(), by_inducing));
        Ok(())
    }
}

/// L⁻ᵀ M L⁻¹, which takes a matrix from whitened coordinates to those of K_uu.
pub(crate) fn sandwich(root: &Cholesky, mut matrix: Mat<f64>) -> Mat<f64> {
    for _ in 0..2 {
        root.whiten_transposed(matrix.as_mut(), Threads::all());
        matrix = matrix.transpose().to_owned();
    }
    matrix
}

/// For whitened cross-covariances a, the variance |a|² − aᵀΛ⁻¹a that the inducing values explain,
/// where Λ is their whitened precision.
pub(crate) fn explained(
    whitened: MatRef<'_, f64>,
    precision: &Cholesky,
    threads: Threads,
) -> Vec<f64> {
    let mut uncertain = whitened.to_owned();
    precision.whiten(uncertain.as_mut(), threads);
    whitened
        .col_iter()
        .zip(uncertain.col_iter())
        .map(|(all, uncertain)| all.squared_norm_l2() - uncertain.squared_norm_l2())
        .collect()
}
