use std::sync::Arc;

use faer::{Mat, MatMut, MatRef};
use rand::Rng;

use super::entries::{check_variances, checked_diagonal};
use super::{Noisy, PivotedCholesky};
use crate::neighbours::{Pattern, Reach, Remainder, SparseFactor, Woodbury};
use crate::operator::checked_size;
use crate::row_major::RowMajor;
use crate::{LinalgError, Operator, Probes, Threads};

/// Rows share a regression while it holds at most this many times one row's neighbours. Each row is then regressed on
/// hundreds of others, for less work than a hundred of its own would take, and a smooth kernel in many dimensions needs
/// that many. The work grows with the cube of a group's size, so there is a limit.
const POOLING: usize = 20;
const MOST_POOLED: usize = 1024;

/// At least one in so many of a group's rows is its own, which bounds the work for each row.
const MOST_ROOM_A_ROW: usize = 16;

/// An approximation P = F Fᵀ + (BᵀB)⁻¹ of K + diag(noise) that is easy to invert and to sample.
///
/// F is a [`PivotedCholesky`] factor of K, which takes the smooth part. B is a sparse inverse
/// factor of what remains, which takes the local part. Neither is enough alone. As an
/// [`Operator`], it applies P⁻¹. It holds O(n · (rank + neighbours)) numbers.
#[derive(Clone, Debug)]
pub struct Preconditioner {
    size: usize,
    sparse: SparseFactor,
    woodbury: Woodbury,
    log_determinant: f64,
}

impl Preconditioner {
    /// Uses at most `rank` pivots, and `neighbours` for each row, which near rows pool. It stops adding pivots, and takes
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
        let factor = RowMajor::copy_of(low_rank.factor.as_ref())?;
        drop(low_rank);

        let neighbours = if negligible { 0 } else { neighbours.min(n) };
        let room = Self::room(neighbours);
        let reach = Reach { neighbours, room, least_own: room / MOST_ROOM_A_ROW };
        let pattern = Arc::new(Pattern::of(covariance.matrix, reach, rng)?);
        let remainder =
            Remainder { covariance: Noisy { noise: &noise, ..covariance }, is_lenient: true };
        let (sparse, whitened) = SparseFactor::new(pattern, remainder, &factor)?;
        let woodbury = Woodbury::new(whitened.factor)?;
        let log_determinant = whitened.log_determinant + woodbury.precision.log_determinant();
        Ok(Self { size: n, sparse, woodbury, log_determinant })
    }

    /// The most rows that one row is regressed on.
    pub(crate) fn room(neighbours: usize) -> usize {
        neighbours
            .saturating_mul(POOLING)
            .min(MOST_POOLED)
            .max(neighbours.saturating_add(neighbours / 4))
    }

    /// The number of pivots that it took.
    pub fn rank(&self) -> usize {
        self.woodbury.precision.size()
    }

    /// ln det P, exactly.
    pub fn log_determinant(&self) -> f64 {
        self.log_determinant
    }

    /// Draws `count` columns from N(0, P).
    pub fn sample(&self, count: usize, rng: &mut dyn Rng) -> Mat<f64> {
        let mut whitened =
            RowMajor::copy_of_vectors(Probes::Normal.draw(self.size, count, rng).as_ref());
        let normals = Probes::Normal.draw(self.rank(), count, rng);
        let smooth =
            Threads::ONE.product(self.woodbury.precision.factor().transpose(), normals.as_ref());
        self.woodbury.add(&mut whitened, smooth.as_ref(), 1.0);
        self.sparse.solve(&whitened).view().to_owned()
    }
}

impl Operator for Preconditioner {
    fn size(&self) -> usize {
        self.size
    }

    fn apply(&self, out: MatMut<'_, f64>, v: MatRef<'_, f64>) {
        let mut whitened = self.sparse.times(&RowMajor::copy_of_vectors(v));
        self.woodbury.precondition(&mut whitened);
        self.sparse.transposed_times(&whitened).copy_to(out);
    }
}
