use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef};
use rand::Rng;

use super::entries::{check_variances, checked_diagonal};
use super::sparse_factor::{Remainder, SparseFactor};
use super::{Noisy, PivotedCholesky};
use crate::operator::checked_size;
use crate::vector::{columns_mut, zeros};
use crate::{Cholesky, LinalgError, Operator, Probes, Threads};

/// An approximation P = F Fᵀ + (BᵀB)⁻¹ of K + diag(noise) that is easy to invert and to sample.
///
/// F is a [`PivotedCholesky`] factor of K, which takes the smooth part. B is a sparse inverse
/// factor of what remains, which takes the local part. Neither is enough alone. As an
/// [`Operator`], it applies P⁻¹. It holds O(n · (rank + neighbours)) numbers.
#[derive(Clone, Debug)]
pub struct Preconditioner {
    size: usize,
    sparse: SparseFactor,
    /// With G = B F, the factor L Lᵀ = I + GᵀG.
    core: Cholesky,
    /// H = G L⁻ᵀ, row after row, so that P⁻¹ = Bᵀ(I − H Hᵀ) B.
    whitened: Vec<f64>,
}

impl Preconditioner {
    /// Uses at most `rank` pivots, and `neighbours` for each row. It stops adding pivots, and takes
    /// no neighbours, once what remains is lost in the noise.
    pub fn new(
        covariance: Noisy<'_>,
        rank: usize,
        neighbours: usize,
        rng: &mut dyn Rng,
    ) -> Result<Self, LinalgError> {
        let n = checked_size(&covariance)?;
        let diagonal = checked_diagonal(covariance.matrix)?;
        check_variances("the noise", covariance.noise)?;
        // Any P will do, and less noise than this is lost in the remainder's rounding.
        let trace = diagonal.iter().sum::<f64>();
        let raise = |(noise, variance): (&f64, &f64)| noise.max(1e-13 * variance);
        let noise: Vec<f64> = covariance.noise.iter().zip(&diagonal).map(raise).collect();
        let least_noise = noise.iter().copied().fold(f64::INFINITY, f64::min);

        let low_rank =
            PivotedCholesky::random(covariance.matrix, rank, least_noise.max(1e-11 * trace), rng)?;
        let negligible = low_rank.remainder.iter().sum::<f64>() <= 10.0 * least_noise;
        let rank = low_rank.pivots.len();
        let mut factor = zeros(n, rank)?;
        copy_by_rows(low_rank.factor.as_ref(), &mut factor);
        drop(low_rank);
        let remainder = Remainder {
            matrix: covariance.matrix,
            diagonal: &diagonal,
            noise: &noise,
            factor: &factor,
            rank,
        };
        let (sparse, mut whitened) =
            SparseFactor::new(&remainder, if negligible { 0 } else { neighbours.min(n) }, rng)?;

        let mut core = Mat::identity(rank, rank);
        let g = MatMut::from_column_major_slice_mut(&mut whitened, rank, n);
        Threads::all().add_lower(core.as_mut(), g.as_ref(), g.as_ref(), 1.0);
        let core = Cholesky::new(core)?;
        core.whiten(g, Threads::all());
        Ok(Self { size: n, sparse, core, whitened })
    }

    /// The number of pivots that it took.
    pub fn rank(&self) -> usize {
        self.core.size()
    }

    /// ln det P, exactly.
    pub fn log_determinant(&self) -> f64 {
        self.sparse.log_determinant() + self.core.log_determinant()
    }

    /// Draws `count` columns from N(0, P).
    pub fn sample(&self, count: usize, rng: &mut dyn Rng) -> Mat<f64> {
        let mut local = by_rows(Probes::Normal.draw(self.size, count, rng).as_ref());
        let normals = Probes::Normal.draw(count, self.rank(), rng);
        let mut smooth = Mat::zeros(count, self.rank());
        matmul(smooth.as_mut(), Accum::Replace, normals, self.core.factor(), 1.0, faer::Par::Seq);
        self.add_low_rank(&mut local, smooth.as_ref(), 1.0);
        MatRef::from_row_major_slice(&self.sparse.solve(&local, count.max(1)), self.size, count)
            .to_owned()
    }

    /// Hᵀ
    fn low_rank(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.whitened, self.rank(), self.size)
    }

    /// v += factor · H cᵀ, where v is stored row after row.
    fn add_low_rank(&self, v: &mut [f64], c: MatRef<'_, f64>, factor: f64) {
        Threads::all().multiply(
            MatMut::from_column_major_slice_mut(v, c.nrows(), self.size),
            Accum::Add,
            c,
            self.low_rank(),
            factor,
        );
    }
}

impl Operator for Preconditioner {
    fn size(&self) -> usize {
        self.size
    }

    fn apply(&self, mut out: MatMut<'_, f64>, v: MatRef<'_, f64>) {
        let width = v.ncols();
        if width == 0 {
            return;
        }
        let mut whitened = self.sparse.times(&by_rows(v), width);
        // I − H Hᵀ is a corner of the projection away from the orthonormal columns of [H; L⁻ᵀ].
        // One pass leaves rounding along H, where the answer may be 10⁻¹⁶ of the input. A second
        // pass squares that error.
        let mut along = Mat::zeros(self.rank(), width);
        for _ in 0..2 {
            self.core.whiten_transposed(along.as_mut(), Threads::ONE);
            self.core.whiten(along.as_mut(), Threads::ONE);
            along *= -1.0;
            Threads::all().multiply(
                along.as_mut(),
                Accum::Add,
                self.low_rank(),
                columns_mut(&mut whitened, width).transpose(),
                1.0,
            );
            self.add_low_rank(&mut whitened, along.transpose(), -1.0);
        }
        out.copy_from(MatRef::from_row_major_slice(
            &self.sparse.transposed_times(&whitened, width),
            self.size,
            width,
        ));
    }
}

/// The entries, row after row.
fn by_rows(matrix: MatRef<'_, f64>) -> Vec<f64> {
    let mut out = vec![0.0; matrix.nrows() * matrix.ncols()];
    copy_by_rows(matrix, &mut out);
    out
}

/// Copying in bands keeps both sides in cache.
fn copy_by_rows(matrix: MatRef<'_, f64>, out: &mut [f64]) {
    const BAND: usize = 64;
    let width = matrix.ncols();
    for (band, out) in out.chunks_mut(BAND * width.max(1)).enumerate() {
        let rows = out.len() / width;
        MatMut::from_row_major_slice_mut(out, rows, width)
            .copy_from(matrix.subrows(band * BAND, rows));
    }
}
