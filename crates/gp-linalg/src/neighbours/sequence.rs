//! Many new points together, by sequential simulation: each is regressed on the rows that predict it, and
//! on the nearest of the new points before it (Katzfuss, Guinness, Gong and Zilber, 2020).

use std::sync::Arc;

use faer::{Mat, MatRef};

use super::pattern::Reach;
use super::{KdTree, Kriging, Pattern, Remainder, SparseFactor};
use crate::error::{check_size, check_vectors};
use crate::operator::checked_size;
use crate::row_major::RowMajor;
use crate::{LinalgError, Noisy, Threads, work};

/// How many earlier new points each is regressed on. They have no noise, so few are enough.
const EARLIER_POINTS: usize = 30;

/// Near points share a regression while it has at most this many times one point's regressors. That doubles the work
/// of its factorisation, so even a group of two loses nothing.
const POOLING: f64 = 1.25;

/// A square root S of the posterior covariance of some new points, in O(1) memory for each.
#[derive(Clone, Debug)]
pub struct Sequence {
    /// B among the new points.
    sparse: SparseFactor,
    /// How each one's innovation follows the whitened error in the weights w.
    loadings: RowMajor,
}

impl Kriging {
    /// About how many numbers [`Self::sequence`] holds for this many new points.
    pub fn sequence_numbers(&self, points: usize) -> f64 {
        let rank = self.factor.width();
        // Each has a weight for each row that it is regressed on, and at most an index.
        let each = 2 * self.regressors() + 3 * rank;
        work([points, each]) + work([self.vecchia.size(), rank])
    }

    /// About how many rows and earlier points a new point is regressed on.
    fn regressors(&self) -> usize {
        self.neighbours(&self.vecchia.0.tree.point(0)).len() + EARLIER_POINTS
    }

    /// The joint posterior at the points with these `coordinates`. `joint` is the covariance of the rows,
    /// followed by those points.
    pub fn sequence(
        &self,
        joint: Noisy<'_>,
        coordinates: MatRef<'_, f64>,
    ) -> Result<Sequence, LinalgError> {
        let n = self.vecchia.size();
        let size = checked_size(&joint)?;
        check_size("rows of the joint covariance", n + coordinates.nrows(), size)?;
        let tree = KdTree::new(coordinates)?;
        let order = tree.order();
        let candidate = |position: usize| {
            let slot = order[position];
            let earlier = tree.nearest_earlier(slot, EARLIER_POINTS).into_iter().map(|row| n + row);
            let regressors = self.neighbours(&tree.point(slot)).into_iter().chain(earlier);
            (n + tree.rows()[slot], regressors.collect())
        };
        let neighbours = self.regressors();
        let reach =
            Reach { neighbours, room: (POOLING * neighbours as f64) as usize, least_own: 1 };
        let pattern = Pattern::new(order.len(), reach, joint.matrix, candidate)?;

        let mut factor = RowMajor::zeros(size, self.factor.width())?;
        let new: Vec<usize> = (n..size).collect();
        factor.set_rows(0, &self.factor);
        factor.set_rows(n, &self.vecchia.0.pivots.factor(joint.matrix, &self.root, &new)?);
        let remainder = Remainder { covariance: joint, is_lenient: true };
        let (sparse, whitened) = SparseFactor::new(Arc::new(pattern), remainder, &factor)?;
        let mut loadings = whitened.factor;
        self.precision.whiten(loadings.view_mut().transpose_mut(), Threads::all());
        Ok(Sequence { sparse: sparse.without_rows_before(n), loadings })
    }
}

impl Sequence {
    /// The number of columns of S: one for each new point and each pivot.
    pub fn sources(&self) -> usize {
        self.loadings.view().nrows() + self.loadings.width()
    }

    /// S v. Standard normal columns become draws from the posterior, less its mean.
    pub fn times(&self, v: MatRef<'_, f64>) -> Result<Mat<f64>, LinalgError> {
        check_vectors("the sources", self.sources(), v)?;
        let loadings = self.loadings.view();
        let (own, shared) = v.split_at_row(loadings.nrows());
        let mut innovations = RowMajor::copy_of(own)?;
        Threads::all().multiply(innovations.view_mut(), faer::Accum::Add, loadings, shared, 1.0);
        Ok(self.sparse.solve(&innovations).view().to_owned())
    }
}
