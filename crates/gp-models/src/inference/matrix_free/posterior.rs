use std::sync::Arc;

use faer::{Mat, MatRef};
use gp_kernels::Points;
use gp_linalg::rows::replicates;
use gp_linalg::{Cg, Iterative, Noisy, Operator, Threads, VarianceBound, rounding_level, work};
use rand::Rng;
use rayon::prelude::*;

use super::{Gram, least, rounding_jitter};
use crate::data::random_stream;
use crate::error::GpError;
use crate::inference::lazy::Lazy;
use crate::inference::representer::{Inverse, Representer, check_solution, encode};
use crate::inference::{Conditioned, Problem, Queries};
use crate::watch::{UNWATCHED, Watch};

/// The relative residual of a solve that stands in for an exact one.
const EXACT: f64 = 1e-9;

/// A variance or a draw may be off by this many times the tolerance, as a share of the noise.
const SLACK: f64 = 5.0;

type Solution = Result<Mat<f64>, GpError>;

/// Applies K⁻¹ by iteration, and bounds variances without any.
#[derive(Clone, Debug)]
pub(crate) struct MatrixFree {
    points: Arc<Points>,
    diagonal: Vec<f64>,
    settings: Iterative,
    seed: u64,
    /// One row for each distinct input, with its points. Replicates act as their weighted average,
    /// which has this noise; otherwise a neighbourhood could be all one place.
    distinct_rows: Vec<usize>,
    distinct_points: Arc<Points>,
    distinct_noise: Vec<f64>,
    bound: VarianceBound,
}

impl MatrixFree {
    /// `replicates` groups the rows that have the same input.
    fn new(
        points: &Arc<Points>,
        diagonal: &[f64],
        replicates: &[Vec<usize>],
        settings: Iterative,
        seed: u64,
        watch: &Watch,
    ) -> Result<Self, GpError> {
        let merged =
            |rows: &[usize]| rows.iter().map(|&row| diagonal[row].recip()).sum::<f64>().recip();
        let (distinct_rows, distinct_noise): (Vec<usize>, Vec<f64>) =
            replicates.iter().map(|rows| (rows[0], merged(rows))).unzip();
        let distinct_points = Arc::new(points.select(&distinct_rows));
        let covariance =
            Noisy { matrix: &Gram::new(&distinct_points, watch), noise: &distinct_noise };
        let bound = VarianceBound::new(
            covariance,
            SLACK * settings.tolerance,
            &mut random_stream(seed, 0),
        )?;
        Ok(Self {
            points: points.clone(),
            diagonal: diagonal.to_vec(),
            settings,
            seed,
            distinct_rows,
            distinct_points,
            distinct_noise,
            bound,
        })
    }

    /// A function from v and a relative residual to K⁻¹v. It builds a preconditioner, which a
    /// posterior does not keep.
    fn preconditioned<'a>(
        &'a self,
        watch: &'a Watch,
    ) -> Result<impl Fn(MatRef<'_, f64>, f64) -> Solution + Sync, GpError> {
        let gram = Gram::new(&self.points, watch);
        let covariance = Noisy { matrix: &gram, noise: &self.diagonal };
        let preconditioner =
            self.settings.preconditioner(covariance, &mut random_stream(self.seed, 0))?;
        Ok(move |v: MatRef<'_, f64>, tolerance| {
            let cg = Cg { tolerance, max_iterations: self.settings.max_iterations };
            Ok(cg
                .solve_preconditioned(
                    &Noisy { matrix: &gram, noise: &self.diagonal },
                    &preconditioner,
                    v,
                )?
                .x)
        })
    }
}

impl Inverse for MatrixFree {
    fn explained(
        &self,
        mut cross: Mat<f64>,
        priors: &[f64],
        _: Threads,
    ) -> Result<Vec<f64>, GpError> {
        if self.distinct_rows.len() < cross.nrows() {
            cross = gp_linalg::rows::select_rows(cross.as_ref(), &self.distinct_rows);
        }
        let covariance = Noisy {
            matrix: &Gram::new(&self.distinct_points, &UNWATCHED),
            noise: &self.distinct_noise,
        };
        Ok(self.bound.explained(covariance, &cross, priors)?)
    }

    fn solver(
        &self,
    ) -> Result<impl Fn(MatRef<'_, f64>) -> Result<Mat<f64>, GpError> + Sync, GpError> {
        let solve = self.preconditioned(&UNWATCHED)?;
        Ok(move |cross: MatRef<'_, f64>| solve(cross, EXACT))
    }
}

impl Representer<MatrixFree> {
    /// The posterior with the solution `alpha`. Its first variance costs one product with the covariance.
    pub fn matrix_free(
        problem: Problem<'_>,
        alpha: MatRef<'_, f64>,
        settings: Iterative,
        seed: u64,
    ) -> Result<Self, GpError> {
        check_solution(problem, alpha)?;
        let points = encode(problem)?;
        let added = rounding_jitter(&points, problem);
        let diagonal = problem.diagonal(added);
        let replicates = replicates(problem.x);
        let rows = points.clone();
        let build = move |watch: &Watch| {
            MatrixFree::new(&rows, &diagonal, &replicates, settings, seed, watch)
        };
        let inverse = Lazy::deferred(build);
        Ok(Self { points, alpha: alpha.to_owned(), inverse, jitter: problem.jitter.given + added })
    }

    /// Does that product now, where it can be stopped.
    pub fn prepared(self, watch: &Watch) -> Result<Self, GpError> {
        self.inverse.watched(watch)?;
        Ok(self)
    }

    /// At the training rows themselves, which share a white kernel's term as no query does.
    pub fn own_variances(&self, watch: &Watch) -> Result<Vec<f64>, GpError> {
        self.inverse.watched(watch)?;
        let rows: Vec<usize> = (0..self.points.len()).collect();
        let batch = |rows: &[usize]| {
            watch.check()?;
            Ok(self
                .moments(&self.points, &self.points.select(rows), self.jitter, Threads::ONE)?
                .variances)
        };
        Ok(rows.par_chunks(64).map(batch).collect::<Result<Vec<_>, GpError>>()?.concat())
    }

    /// The means there, for other residuals.
    pub fn own_means(&self, problem: Problem<'_>) -> Result<Mat<f64>, GpError> {
        let alpha = self.inverse.get()?.preconditioned(problem.watch)?(problem.residuals, EXACT)?;
        let mut means = alpha.clone();
        let jitter = vec![self.jitter; alpha.nrows()];
        Noisy { matrix: &Gram::new(&self.points, problem.watch), noise: &jitter }
            .apply(means.as_mut(), alpha.as_ref());
        problem.watch.check().map(|()| means)
    }
}

impl Conditioned for Representer<MatrixFree> {
    /// Matheron's rule (Wilson et al., 2020): a prior draw at the training rows and the queries
    /// together, less what the posterior mean makes of its training part. Nothing is n × n or m × m.
    fn deviations(
        &self,
        problem: Problem<'_>,
        queries: Queries<'_>,
        count: usize,
        rng: &mut dyn Rng,
    ) -> Result<Vec<Mat<f64>>, GpError> {
        let MatrixFree { diagonal, settings, .. } = self.inverse.get()?;
        let n = diagonal.len();
        let m = queries.x.nrows();
        queries.budget.check("the samples", work([8, n + m, count]))?;
        let joint = Points::new(queries.kernel, faer::concat![[problem.x], [queries.x]].as_ref())?;
        // Close queries need a trace of noise of their own, far below the data's.
        let nugget =
            problem.jitter.given + rounding_level(&joint.diagonal()).max(1e-4 * least(diagonal));
        let noise = [diagonal.clone(), vec![nugget; m]].concat();
        let covariance = Noisy { matrix: &Gram::new(&joint, &UNWATCHED), noise: &noise };
        let solve = self.inverse.get()?.preconditioned(&UNWATCHED)?;
        let encoded = self.points.others(queries.kernel, queries.x)?;
        let draw = |_| {
            let prior = settings.sample(covariance, count, rng)?;
            let (at_rows, at_queries) = prior.split_at_row(n);
            // A residual moves the draw by about its own size, which must be small beside the noise,
            // as far as rounding lets it be.
            let relative_noise =
                (diagonal.iter().sum::<f64>() * count as f64).sqrt() / at_rows.norm_l2();
            let reachable = 30.0 * f64::EPSILON * (n as f64).sqrt() / relative_noise;
            let weights = solve(
                at_rows,
                (SLACK * settings.tolerance * relative_noise).max(reachable).min(0.01),
            )?;
            let mut explained = Mat::zeros(m, count);
            self.points.cross_product(&encoded, weights.as_ref(), explained.as_mut())?;
            Ok(at_queries - explained)
        };
        (0..problem.residuals.ncols()).map(draw).collect()
    }

    fn solution(&self) -> Option<MatRef<'_, f64>> {
        Some(self.alpha.as_ref())
    }
}
