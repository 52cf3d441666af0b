//! Each query gets a small posterior of its own, from its neighbours and the pivots.

use std::sync::Arc;

use faer::{Mat, MatRef};
use gp_kernels::Points;
use gp_linalg::rows::stacked;
use gp_linalg::{Kriging, Neighbourhood, Noisy, Threads, VecchiaDensity, inner};
use rand::Rng;

use crate::error::GpError;
use crate::inference::lazy::Lazy;
use crate::inference::matrix_free::Gram;
use crate::inference::representer::{Inverse, Representer};
use crate::inference::{Conditioned, Expansion, Marginals, Predictor, Problem, Queries, Slopes};
use crate::watch::UNWATCHED;

#[derive(Clone, Debug)]
pub(super) struct Kriged {
    pub rows: Arc<Rows>,
    /// What predictions need of the residuals.
    pub coefficients: Mat<f64>,
    /// Z, with ZᵀZ = rᵀK⁻¹r.
    whitened: Mat<f64>,
}

/// The part that does not depend on the residuals.
#[derive(Debug)]
pub(super) struct Rows {
    pub points: Arc<Points>,
    /// What each adds to the kernel's diagonal.
    pub diagonal: Vec<f64>,
    pub jitter: f64,
    pub kriging: Kriging,
}

type Local<'a> = Representer<Neighbourhood<'a>>;

impl Inverse for Neighbourhood<'_> {
    fn explained(&self, cross: Mat<f64>, _: &[f64], _: Threads) -> Result<Vec<f64>, GpError> {
        let solved = self.solve(cross.as_ref());
        Ok((0..cross.ncols()).map(|j| inner(cross.subcols(j, 1), solved.subcols(j, 1))).collect())
    }

    fn solver(
        &self,
    ) -> Result<impl Fn(MatRef<'_, f64>) -> Result<Mat<f64>, GpError> + Sync, GpError> {
        Ok(|cross: MatRef<'_, f64>| Ok(self.solve(cross)))
    }
}

impl Rows {
    /// The posterior near these rows.
    pub fn local(
        &self,
        rows: Vec<usize>,
        coefficients: MatRef<'_, f64>,
    ) -> Result<Local<'_>, GpError> {
        let covariance =
            Noisy { matrix: &Gram::new(&self.points, &UNWATCHED), noise: &self.diagonal };
        let neighbourhood = self.kriging.neighbourhood(covariance, rows)?;
        Ok(Representer {
            points: Arc::new(self.points.select(&neighbourhood.rows())),
            alpha: neighbourhood.weights(coefficients),
            inverse: Lazy::Ready(neighbourhood),
            jitter: self.jitter,
        })
    }

    /// The rows that predict each of these points.
    pub fn neighbours(&self, encoded: &Points) -> impl Iterator<Item = Vec<usize>> {
        let coordinates = encoded.coordinates().transpose().to_owned();
        (0..encoded.len()).map(move |i| self.kriging.neighbours(coordinates.col_as_slice(i)))
    }

    /// Runs `work` on each query with its own posterior, and joins the results of consecutive queries.
    fn each<T: Send>(
        &self,
        queries: Queries<'_>,
        coefficients: MatRef<'_, f64>,
        work: impl Fn(&Local<'_>, Queries<'_>) -> Result<T, GpError> + Sync,
        join: impl Fn(Vec<T>) -> T + Sync,
    ) -> Result<T, GpError> {
        let batches = queries.in_batches(&self.points, |batch, encoded, _| {
            let neighbours: Vec<Vec<usize>> = self.neighbours(&encoded).collect();
            let mut results = Vec::new();
            let mut first = 0;
            // Queries that have the same neighbours share a factorisation.
            for alike in neighbours.chunk_by(|a, b| a == b) {
                let local = self.local(alike[0].clone(), coefficients)?;
                results.push(work(
                    &local,
                    Queries { x: batch.x.subrows(first, alike.len()), ..batch },
                )?);
                first += alike.len();
            }
            Ok(join(results))
        })?;
        Ok(join(batches))
    }

    fn slopes(
        &self,
        queries: Queries<'_>,
        coefficients: MatRef<'_, f64>,
    ) -> Result<Slopes, GpError> {
        let join = |parts: Vec<Slopes>| {
            let of = |j: usize| stacked(parts.iter().map(|part| &part[j]), queries.x.ncols());
            (0..=coefficients.ncols()).map(of).collect()
        };
        self.each(queries, coefficients, |local, query| local.slopes(query), join)
    }
}

impl Expansion for Rows {
    fn values(&self, queries: Queries<'_>, weights: MatRef<'_, f64>) -> Result<Mat<f64>, GpError> {
        let join = |parts: Vec<Mat<f64>>| stacked(parts.iter(), weights.ncols());
        self.each(queries, weights, |local, query| local.means(query), join)
    }

    fn gradients(
        &self,
        queries: Queries<'_>,
        weights: MatRef<'_, f64>,
    ) -> Result<Mat<f64>, GpError> {
        Ok(self.slopes(queries, weights)?.swap_remove(0))
    }
}

impl Kriged {
    pub fn new(
        points: Arc<Points>,
        diagonal: Vec<f64>,
        jitter: f64,
        density: VecchiaDensity,
    ) -> Self {
        Self {
            coefficients: density.coefficients(),
            whitened: density.whitened(),
            rows: Arc::new(Rows { points, diagonal, jitter, kriging: density.into_kriging() }),
        }
    }
}

impl Predictor for Kriged {
    fn means(&self, queries: Queries<'_>) -> Result<Mat<f64>, GpError> {
        self.rows.values(queries, self.coefficients.as_ref())
    }

    fn marginals(&self, queries: Queries<'_>, term: Option<usize>) -> Result<Marginals, GpError> {
        self.rows.each(
            queries,
            self.coefficients.as_ref(),
            |local, query| local.marginals(query, term),
            |parts| Marginals::join(parts, self.coefficients.ncols()),
        )
    }

    fn covariance(&self, queries: Queries<'_>) -> Result<Mat<f64>, GpError> {
        self.joint_covariance(queries)
    }

    fn slopes(&self, queries: Queries<'_>) -> Result<Slopes, GpError> {
        self.rows.slopes(queries, self.coefficients.as_ref())
    }

    fn expansion(&self, _: Problem<'_>) -> Result<(Arc<dyn Expansion>, Mat<f64>), GpError> {
        Ok((self.rows.clone(), self.coefficients.clone()))
    }
}

impl Conditioned for Kriged {
    fn deviations(
        &self,
        problem: Problem<'_>,
        queries: Queries<'_>,
        count: usize,
        rng: &mut dyn Rng,
    ) -> Result<Vec<Mat<f64>>, GpError> {
        self.joint_deviations(queries, problem.residuals.ncols(), count, rng)
    }

    fn quadratic_forms(&self, _: Problem<'_>) -> Result<[Mat<f64>; 2], GpError> {
        Ok([self.whitened.clone(), self.whitened.clone()])
    }

    fn leave_one_out(&self, problem: Problem<'_>) -> Result<Marginals, GpError> {
        let Rows { points, diagonal, kriging, .. } = &*self.rows;
        let covariance = Noisy { matrix: &Gram::new(points, problem.watch), noise: diagonal };
        let (precisions, alpha) = kriging.leaving_out(covariance, self.coefficients.as_ref())?;
        Ok(Marginals::leaving_out(problem, alpha.as_ref(), &precisions))
    }
}
