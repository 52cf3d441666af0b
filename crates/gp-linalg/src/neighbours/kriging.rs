//! Predictions from a few rows, and from the low-rank part's weights, which have seen all the rows.

use faer::{Accum, Mat, MatRef};

use super::pattern::Group;
use super::remainder::Triangle;
use super::{Remainder, Vecchia};
use crate::error::{check_size, check_vectors};
use crate::operator::checked_size;
use crate::row_major::RowMajor;
use crate::{Cholesky, LinalgError, Noisy, Threads};

/// A new point takes this many times the neighbours of a row, which shares those of its whole group.
const NEAR_A_NEIGHBOUR: usize = 3;

/// It also takes at least this many rows from each of this many ever thinner samples. In a large gap, the
/// very nearest all lie at one spot on its edge, and these surround it.
const LEAST_FAR: usize = 16;
const SCALES: u32 = 4;

/// In more dimensions nearly every row lies on some edge, and seeking edges is costly and of no use.
const MOST_DIMENSIONS_WITH_EDGES: usize = 6;

/// The part of a [`VecchiaDensity`](super::VecchiaDensity) that predicts. Its methods take the covariance
/// that the density was made from.
#[derive(Clone, Debug)]
pub struct Kriging {
    pub(super) vecchia: Vecchia,
    /// L Lᵀ is the pivots' covariance.
    pub(super) root: Cholesky,
    /// F
    pub(super) factor: RowMajor,
    /// That of the weights w.
    pub(super) precision: Cholesky,
}

impl Kriging {
    /// The rows that predict a point with these coordinates, in rising order. Their number does not grow
    /// with n.
    ///
    /// # Panics
    /// If the point has another number of coordinates.
    pub fn neighbours(&self, point: &[f64]) -> Vec<usize> {
        let tree = &self.vecchia.0.tree;
        let neighbours = self.vecchia.0.reach.neighbours;
        let near = NEAR_A_NEIGHBOUR * neighbours;
        let far = LEAST_FAR.max(neighbours / SCALES as usize);
        let mut rows = tree.nearest(point, near);
        // Each sample reaches further than the last, and the thinnest has only a few rows in all.
        let first = (near / far).max(1).ilog2();
        let last = (self.vecchia.size() / far).max(1).ilog2().max(first);
        let levels =
            (1..=SCALES).map(|scale| first + (scale * (last - first)).div_ceil(SCALES + 1));
        for slot in levels.flat_map(|level| tree.nearest_slots(point, far, level)) {
            rows.push(tree.rows()[slot]);
            // In a gap, the row nearest to the halfway point lies on the edge that faces this one.
            if point.len() <= MOST_DIMENSIONS_WITH_EDGES {
                let halfway =
                    tree.point(slot).into_iter().zip(point).map(|(far, own)| own.midpoint(far));
                rows.extend(tree.nearest(&halfway.collect::<Vec<_>>(), 1));
            }
        }
        rows.sort_unstable();
        rows.dedup();
        rows
    }

    /// Factorises the remainder among these rows.
    ///
    /// # Panics
    /// If a row is out of range.
    pub fn neighbourhood(
        &self,
        covariance: Noisy<'_>,
        rows: Vec<usize>,
    ) -> Result<Neighbourhood<'_>, LinalgError> {
        check_size("rows of the covariance", self.vecchia.size(), checked_size(&covariance)?)?;
        let factor = self.factor.gather(&rows);
        let triangle =
            Remainder { covariance, is_lenient: true }.factorise(&rows, factor.view())?;
        Ok(Neighbourhood { kriging: self, rows, factor, triangle })
    }

    /// What the other rows know about each: the diagonal of (K + D)⁻¹, and (K + D)⁻¹y for the y that has these
    /// [coefficients](super::VecchiaDensity::coefficients). Each row takes them from neighbours on all
    /// sides, which is more accurate than P⁻¹ is.
    pub fn leaving_out(
        &self,
        covariance: Noisy<'_>,
        coefficients: MatRef<'_, f64>,
    ) -> Result<(Vec<f64>, Mat<f64>), LinalgError> {
        let n = self.vecchia.size();
        check_size("rows of the covariance", n, checked_size(&covariance)?)?;
        check_vectors("the coefficients", n + self.factor.width(), coefficients)?;
        let remainders = RowMajor::copy_of(coefficients.subrows(0, n))?;
        let invert = |group: &Group, rows: &[usize]| {
            let Neighbourhood { factor, triangle, .. } =
                self.neighbourhood(covariance, rows.to_vec())?;
            let weights = triangle.weights(group.own());
            let on_own = weights.get(rows.len() - group.own().., ..);
            let times_inverse = |v: &RowMajor| {
                RowMajor::product(on_own, RowMajor::product(weights.transpose(), v.view()).view())
            };
            let mut leverages = times_inverse(&factor);
            self.precision.whiten(leverages.view_mut().transpose_mut(), Threads::ONE);
            let precision = |k: usize| {
                on_own.row(k).squared_norm_l2() - leverages.view().row(k).squared_norm_l2()
            };
            let precisions: Vec<f64> = (0..group.own()).map(precision).collect();
            Ok((precisions, times_inverse(&remainders.gather(rows))))
        };
        // The other rows cannot make a row less certain than it is alone.
        let alone = covariance.matrix.diagonal().into_iter().zip(covariance.noise);
        let mut precisions: Vec<f64> =
            alone.map(|(variance, noise)| (variance + noise).recip()).collect();
        let mut solution = remainders.zeroed();
        self.vecchia.around(covariance.matrix)?.for_each(
            invert,
            |group, rows, (own, solved)| {
                let rows = &rows[rows.len() - group.own()..];
                rows.iter()
                    .zip(own)
                    .for_each(|(&row, own)| precisions[row] = own.max(precisions[row]));
                solution.scatter(rows, &solved);
            },
        )?;
        Ok((precisions, solution.view().to_owned()))
    }
}

/// Predicts from some rows N and the pivots. With c a point's covariances with [those](Self::rows), its
/// mean is cᵀα and its variance is k − cᵀM c.
///
/// The point's row of F is φ = L⁻¹c_p, and its remainder has the covariances ρ = c_N − F_N φ with the
/// rows'. That is regressed on theirs, and what is left of φ, h = φ − F_NᵀR⁻¹ρ, meets the uncertainty in w.
pub struct Neighbourhood<'a> {
    kriging: &'a Kriging,
    rows: Vec<usize>,
    factor: RowMajor,
    triangle: Triangle,
}

impl Neighbourhood<'_> {
    /// Its own rows, and then the pivots.
    pub fn rows(&self) -> Vec<usize> {
        [&self.rows, self.kriging.vecchia.pivots()].concat()
    }

    /// α, for the y that has these [coefficients](super::VecchiaDensity::coefficients).
    ///
    /// # Panics
    /// If they have too few rows.
    pub fn weights(&self, coefficients: MatRef<'_, f64>) -> Mat<f64> {
        let mut on_rows = crate::rows::select_rows(coefficients, &self.rows);
        self.triangle.solve(on_rows.as_mut());
        self.with_pivots(on_rows, coefficients.get(self.kriging.vecchia.size().., ..).to_owned())
    }

    /// M C
    ///
    /// # Panics
    /// If `cross` has another number of rows.
    pub fn solve(&self, cross: MatRef<'_, f64>) -> Mat<f64> {
        let (on_rows, on_pivots) = cross.split_at_row(self.rows.len());
        let mut features = on_pivots.to_owned();
        self.kriging.root.whiten(features.as_mut(), Threads::ONE);
        let regress = |features: &Mat<f64>| {
            let mut weights = on_rows.to_owned();
            Threads::ONE.multiply(
                weights.as_mut(),
                Accum::Add,
                self.factor.view(),
                features.as_ref(),
                -1.0,
            );
            self.triangle.solve(weights.as_mut());
            weights
        };
        if features.nrows() > 0 {
            let mut left = self.less_explained(features.clone(), &regress(&features));
            self.kriging.precision.whiten(left.as_mut(), Threads::ONE);
            self.kriging.precision.whiten_transposed(left.as_mut(), Threads::ONE);
            features -= left;
        }
        self.with_pivots(regress(&features), features)
    }

    /// From weights on ρ and on φ to those on c.
    fn with_pivots(&self, on_rows: Mat<f64>, on_features: Mat<f64>) -> Mat<f64> {
        let mut on_pivots = self.less_explained(on_features, &on_rows);
        self.kriging.root.whiten_transposed(on_pivots.as_mut(), Threads::ONE);
        faer::concat![[on_rows], [on_pivots]]
    }

    /// features − F_Nᵀ weights
    fn less_explained(&self, mut features: Mat<f64>, weights: &Mat<f64>) -> Mat<f64> {
        let factor = self.factor.view().transpose();
        Threads::ONE.multiply(features.as_mut(), Accum::Add, factor, weights.as_ref(), -1.0);
        features
    }
}
