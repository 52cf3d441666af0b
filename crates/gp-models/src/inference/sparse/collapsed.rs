//! Titsias's (2009) lower bound on the log marginal likelihood, in two passes over the rows.
//!
//! With A = L⁻¹K_uf, noise D, Φ = A D⁻¹Aᵀ, B = I + Φ and c = A D⁻¹r, each target adds
//!
//!   −½ [rᵀD⁻¹r − cᵀB⁻¹c + ln det 2πD + ln det B + tr D⁻¹K_ff − tr Φ].
//!
//! The first pass gathers Φ and c. The second forms the derivative by each chunk of K_uf.

use faer::{Accum, Mat};
use gp_linalg::{Cholesky, LinalgError, Threads, inner};

use super::Projector;
use super::cross::Cross;
use super::posterior::explained;
use crate::error::{GpError, require};
use crate::inference::{Cotangents, Problem};

pub(super) struct Collapsed {
    pub value: f64,
    /// What the two traces take from the value.
    pub unexplained: f64,
    /// B and B⁻¹c: the precision and the means of the whitened inducing values.
    pub precision: Cholesky,
    pub means: Mat<f64>,
    /// The lower triangle of Φ.
    pub gathered: Mat<f64>,
    /// K_uf, once [`Self::solve`] has needed it.
    cross: Option<Cross>,
}

impl Collapsed {
    /// The bound, for a projector that has begun.
    pub fn new(problem: Problem<'_>, projector: &mut Projector) -> Result<Self, GpError> {
        require(
            problem.noise.iter().all(|noise| *noise > 0.0),
            "the sparse solver needs noise on every row",
        )?;
        let m = projector.points.len();
        let targets = problem.residuals.ncols();
        let mut gathered = Mat::zeros(m, m);
        let mut c = Mat::zeros(m, targets);
        let mut quadratic = 0.0;
        let mut traces = 0.0;
        for rows in Projector::chunks(problem.x.nrows()) {
            problem.watch.check()?;
            let variances =
                projector.load_whitened(problem.kernel, problem.x.get(rows.clone(), ..))?;
            let mut residuals = problem.residuals.get(rows.clone(), ..).to_owned();
            let cross = &mut projector.cross;
            for (i, (noise, variance)) in problem.noise[rows].iter().zip(variances).enumerate() {
                let weight = noise.sqrt().recip();
                cross.col_as_slice_mut(i).iter_mut().for_each(|entry| *entry *= weight);
                residuals.row_mut(i).iter_mut().for_each(|entry| *entry *= weight);
                traces += variance / noise - cross.col(i).squared_norm_l2();
            }
            quadratic += residuals.squared_norm_l2();
            Threads::all().add_lower(gathered.as_mut(), cross.as_ref(), cross.as_ref(), 1.0);
            Threads::all().multiply(
                c.as_mut(),
                Accum::Add,
                cross.as_ref(),
                residuals.as_ref(),
                1.0,
            );
        }
        let precision = Cholesky::new(&gathered + Mat::<f64>::identity(m, m))?;
        let means = precision.solve(c.as_ref())?;
        quadratic -= inner(c.as_ref(), means.as_ref());
        let of_noise: f64 =
            problem.noise.iter().map(|noise| (std::f64::consts::TAU * noise).ln()).sum();
        let unexplained = 0.5 * targets as f64 * traces;
        let value = -0.5 * (quadratic + targets as f64 * (of_noise + precision.log_determinant()))
            - unexplained;
        if !value.is_finite() {
            return Err(LinalgError::NotFinite { what: "the bound" }.into());
        }
        Ok(Self { value, unexplained, precision, means, gathered, cross: None })
    }

    pub fn variances(
        &self,
        problem: Problem<'_>,
        projector: &mut Projector,
    ) -> Result<Vec<f64>, GpError> {
        let mut variances = Vec::new();
        for rows in Projector::chunks(problem.x.nrows()) {
            problem.watch.check()?;
            let priors = projector.load_whitened(problem.kernel, problem.x.get(rows, ..))?;
            let explained = explained(projector.cross.as_mut(), &self.precision, Threads::all());
            variances.extend(
                priors.iter().zip(explained).map(|(prior, explained)| (prior - explained).max(0.0)),
            );
        }
        Ok(variances)
    }

    /// Takes other residuals under the same noise, and returns the means at the rows. No chunk is
    /// whitened, so this costs O(n m). Most of that is the kernel, which only the first call evaluates if it
    /// `may_store` all of K_uf.
    pub fn solve(
        &mut self,
        problem: Problem<'_>,
        projector: &Projector,
        may_store: bool,
    ) -> Result<Mat<f64>, GpError> {
        problem.watch.check()?;
        let points = &projector.points;
        let cross = match &mut self.cross {
            Some(cross) => cross,
            none => none.insert(Cross::new(points, problem, may_store)?),
        };
        let (n, targets) = problem.residuals.shape();
        let mut means =
            Mat::from_fn(n, targets, |i, j| problem.residuals[(i, j)] / problem.noise[i]);
        let mut weights = self.means.clone();
        cross.times(points, means.as_ref(), weights.as_mut())?;
        projector.root.whiten(weights.as_mut(), Threads::ONE);
        self.means = self.precision.solve(weights.as_ref())?;
        weights.copy_from(&self.means);
        projector.root.whiten_transposed(weights.as_mut(), Threads::ONE);
        cross.transposed_times(points, weights.as_ref(), means.as_mut())?;
        Ok(means)
    }

    pub fn pull_back(
        &self,
        problem: Problem<'_>,
        projector: &mut Projector,
        mut out: Cotangents<'_>,
    ) -> Result<(), GpError> {
        let threads = Threads::all();
        let m = projector.points.len();
        let t = problem.residuals.ncols() as f64;
        // The mean is K_fu w.
        let mut w = self.means.clone();
        projector.root.whiten_transposed(w.as_mut(), Threads::ONE);
        let shrinkage = Mat::<f64>::identity(m, m) - self.precision.inverse();
        let gathered = Mat::from_fn(m, m, |i, j| self.gathered[(i.max(j), i.min(j))]);
        let mut by_gram = projector.root.sandwich(0.5 * t * (&shrinkage - gathered));
        threads.multiply(by_gram.as_mut(), Accum::Add, w.as_ref(), w.transpose(), -0.5);
        // Σ vᵢ/Dᵢ over the posterior variances v. Row by row, it cancels badly where K_uu is all but
        // singular, so what the rows miss of it is shared among them afterwards.
        let mut missed = 2.0 * self.unexplained / t + shrinkage.diagonal().column_vector().sum();
        let e = projector.root.sandwich(shrinkage);

        let mut solution = problem.residuals.to_owned();
        let mut by_cross = Mat::new();
        out.noise.clear();
        for rows in Projector::chunks(problem.x.nrows()) {
            problem.watch.check()?;
            let x = problem.x.get(rows.clone(), ..);
            let noise = &problem.noise[rows.clone()];
            let variances = projector.load(problem.kernel, x)?;
            let cross = projector.cross.as_ref();
            // α = D⁻¹(r − K_fu w), and the derivative by K_uf is w αᵀ + t E K_uf D⁻¹.
            let mut alpha = solution.get_mut(rows, ..);
            threads.multiply(alpha.as_mut(), Accum::Add, cross.transpose(), w.as_ref(), -1.0);
            by_cross.resize_with(m, noise.len(), |_, _| 0.0);
            threads.multiply(by_cross.as_mut(), Accum::Replace, e.as_ref(), cross, 1.0);
            for (i, (noise, variance)) in noise.iter().zip(variances).enumerate() {
                alpha.as_mut().row_mut(i).iter_mut().for_each(|entry| *entry /= noise);
                let left = variance - inner(cross.subcols(i, 1), by_cross.subcols(i, 1));
                missed -= left / noise;
                out.noise.push(
                    0.5 * (alpha.as_ref().row(i).squared_norm_l2()
                        + t * (left / noise - 1.0) / noise),
                );
                let weight = t / noise;
                by_cross.col_as_slice_mut(i).iter_mut().for_each(|entry| *entry *= weight);
            }
            threads.multiply(
                by_cross.as_mut(),
                Accum::Add,
                w.as_ref(),
                alpha.as_ref().transpose(),
                1.0,
            );
            let by_variances: Vec<f64> = noise.iter().map(|noise| -0.5 * t / noise).collect();
            projector.pull_back(problem.kernel, x, by_cross.as_ref(), &by_variances, out.kernel)?;
        }
        let share = 0.5 * t * missed / problem.noise.len() as f64;
        out.noise.iter_mut().zip(problem.noise).for_each(|(slope, noise)| *slope += share / noise);
        out.set_solution(solution.as_ref());
        let by_points = projector.finish(problem.kernel, by_gram.as_ref(), out.kernel)?;
        problem
            .inducing
            .iter()
            .for_each(|points| points.pull_back(by_points.as_ref(), out.inducing));
        Ok(())
    }
}
