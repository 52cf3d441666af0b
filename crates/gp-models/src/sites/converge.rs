//! The iteration that takes sites to their fixed point.
//!
//! New precisions need a new factorisation, and new means only a solve. So each round factorises
//! once, takes the means to their optimum at the variances that this gives, and then moves the
//! precisions. Moving both at once, as a plain natural gradient does, takes several times as many
//! rounds where the prior variance is large.

use faer::{Mat, MatRef, unzip, zip};
use gp_kernels::VectorWidth;
use gp_linalg::{LinalgError, inner};
use rayon::prelude::*;

use super::means::{Means, Memory};
use super::{Sites, precisions};
use crate::error::GpError;
use crate::inference::{Estimate, Inference, Problem, Regression};
use crate::likelihood::{Expectations, LEAST_VARIANCE, Likelihood};

/// Each round gains about a digit, so these limits are met only where rounding stops progress.
const MOST_ROUNDS: usize = 50;
const MOST_MEAN_STEPS: usize = 100;
const MOST_HALVINGS: usize = 12;

/// Whole steps make the precisions oscillate. A round that loses halves this share, down to the least.
const DAMPING: f64 = 0.7;
const LEAST_DAMPING: f64 = 0.02;

/// The means need be no nearer their optimum than this share of what the precisions have to gain.
const LEAD: f64 = 0.1;

/// A round has lost if the bound falls by this many times its own uncertainty.
const LOSS: f64 = 6.0;

/// Sites have settled once they move the bound by this share of its standard error.
const SETTLED: f64 = 0.01;

/// A step of the means that goes downhill is cut to this share.
const BACKTRACK: f64 = 0.3;

/// Sites that end with more than this to gain, in nats a row, are no posterior at all. A few that
/// swing under softmax can show tens, while their bound is sound.
const MOST_GAP: f64 = 1000.0;

/// A model's latent functions under a likelihood, at one setting of the parameters.
pub(crate) struct Approximation<'a> {
    pub likelihood: &'a dyn Likelihood,
    pub y: MatRef<'a, f64>,
    pub prior_means: Mat<f64>,
    /// What the functions' problems have in common.
    pub common: Problem<'a>,
}

/// The evidence lower bound at some sites.
pub(crate) struct SiteBound {
    pub sites: Sites,
    pub estimate: Estimate,
    pub expectations: Expectations,
    means: Means,
    variances: Mat<f64>,
}

/// One solver for each latent function.
type Solvers = [Box<dyn Inference>];

impl Approximation<'_> {
    /// Iterates from `sites` until about `tolerance` nats are left to gain. Each solver is left having
    /// solved its part of the regression that is returned.
    pub fn converge(
        &self,
        solvers: &mut Solvers,
        mut sites: Sites,
        tolerance: f64,
    ) -> Result<(SiteBound, Regression), GpError> {
        let mut memory = Memory::default();
        let mut damping = DAMPING;
        let mut last_value = f64::NEG_INFINITY;
        let mut rounds = 0;
        let bound = loop {
            let mut bound = self.bound(solvers, sites)?;
            self.optimise_means(solvers, &mut bound, &mut memory, tolerance)?;
            // The variances of an estimate are rough, and cannot settle further than its error.
            let slack = tolerance + bound.estimate.standard_error;
            if bound.estimate.value < last_value - LOSS * slack - bound.precision_gap() {
                damping *= 0.5;
            }
            let gain = bound.estimate.value - last_value;
            last_value = bound.estimate.value;
            rounds += 1;
            // Averages over draws can leave a few sites swinging after the bound has settled.
            if bound.precision_gap().min(gain.abs()) <= tolerance + SETTLED * slack
                || rounds == MOST_ROUNDS
                || damping < LEAST_DAMPING
            {
                break bound;
            }
            let goal = precisions(&bound.expectations, bound.variances.as_ref());
            sites = self
                .sites(&bound.means, (1.0 - damping) * &bound.sites.precisions + damping * goal);
        };
        let reached = bound.precision_gap() / self.y.nrows() as f64;
        if reached > MOST_GAP {
            let what = "the error of the likelihood's Gaussian approximation, in nats a row,";
            return Err(LinalgError::NotConverged {
                what,
                iterations: rounds,
                reached,
                wanted: MOST_GAP,
            }
            .into());
        }
        let sites = self.sites(&bound.means, bound.sites.precisions);
        let regression = sites.regression(self.prior_means.as_ref());
        self.solve(solvers, &regression)?;
        Ok((SiteBound { sites, ..bound }, regression))
    }

    /// The sites with these precisions under which q has these means.
    fn sites(&self, means: &Means, precisions: Mat<f64>) -> Sites {
        let targets = zip!(&self.prior_means, &means.offsets, &means.alpha, &precisions)
            .map(|unzip!(prior, offset, alpha, precision)| prior + offset + alpha / precision);
        Sites { targets, precisions }
    }

    /// Runs `job` on each latent function's problem, side by side.
    fn each<T: Send>(
        &self,
        solvers: &mut Solvers,
        regression: &Regression,
        job: impl Fn(&mut dyn Inference, Problem<'_>) -> Result<T, GpError> + Sync,
    ) -> Result<Vec<T>, GpError> {
        let width = VectorWidth::default();
        let solvers = solvers.par_iter_mut().enumerate();
        solvers
            .map(|(c, solver)| {
                width.install(|| job(&mut **solver, regression.problem(self.common, c)))
            })
            .collect()
    }

    /// The posterior means of a regression whose noise the solvers have factorised.
    fn solve(&self, solvers: &mut Solvers, regression: &Regression) -> Result<Means, GpError> {
        let columns = self.each(solvers, regression, |solver, problem| solver.means(problem))?;
        let offsets = Mat::from_fn(self.y.nrows(), columns.len(), |i, c| columns[c][(i, 0)]);
        let precisions = regression.noise.map(|noise| noise.recip());
        let weighted = zip!(&regression.residuals, &precisions)
            .map(|unzip!(residual, precision)| residual * precision);
        Ok(Means::new(offsets, weighted, &precisions))
    }

    fn expectations(&self, means: &Means, variances: &Mat<f64>) -> Expectations {
        Expectations::new(
            self.likelihood,
            self.y,
            (&self.prior_means + &means.offsets).as_ref(),
            variances.as_ref(),
            1.0,
        )
    }

    fn bound(&self, solvers: &mut Solvers, sites: Sites) -> Result<SiteBound, GpError> {
        let regression = sites.regression(self.prior_means.as_ref());
        let parts = self.each(solvers, &regression, |solver, problem| {
            Ok((solver.evaluate(problem)?, solver.variances(problem)?))
        })?;
        let variances =
            Mat::from_fn(self.y.nrows(), parts.len(), |i, c| parts[c].1[i].max(LEAST_VARIANCE));
        let means = self.solve(solvers, &regression)?;
        let expectations = self.expectations(&means, &variances);
        let of_sites = zip!(&sites.precisions, &means.alpha, &variances).map(
            |unzip!(precision, alpha, variance)| {
                0.5 * ((precision / std::f64::consts::TAU).ln()
                    - alpha * alpha / precision
                    - precision * variance)
            },
        );
        let mut estimate =
            Estimate { value: expectations.value - of_sites.sum(), ..Estimate::default() };
        parts.iter().for_each(|(part, _)| estimate.add(*part));
        if !(estimate.value.is_finite() && expectations.by_variances.is_all_finite()) {
            return Err(LinalgError::NotFinite { what: "the bound" }.into());
        }
        Ok(SiteBound { sites, estimate, expectations, means, variances })
    }

    /// Maximises the bound over the means. Its gradient by them is g − α.
    fn optimise_means(
        &self,
        solvers: &mut Solvers,
        bound: &mut SiteBound,
        memory: &mut Memory,
        tolerance: f64,
    ) -> Result<(), GpError> {
        let noise = bound.sites.precisions.map(|precision| precision.recip());
        for _ in 0..MOST_MEAN_STEPS {
            let gradient = &bound.expectations.by_means - &bound.means.alpha;
            let mut step = memory.direction(gradient.clone(), |slopes| {
                let residuals = zip!(&slopes, &noise).map(|unzip!(slope, noise)| slope * noise);
                self.solve(solvers, &Regression { residuals, noise: noise.clone() })
            })?;
            let gap = 0.5 * inner(gradient.as_ref(), step.offsets.as_ref());
            if gap <= tolerance.max(LEAD * bound.precision_gap()) {
                break;
            }
            let before = bound.expectations.value - bound.means.kl_divergence();
            let rounding = 1e-13 * (bound.expectations.value.abs() + bound.means.kl_divergence());
            let uphill = (0..MOST_HALVINGS).find_map(|_| {
                let mut means = bound.means.clone();
                means.add(1.0, &step);
                let expectations = self.expectations(&means, &bound.variances);
                let gain = expectations.value - means.kl_divergence() - before;
                if gain > -rounding {
                    return Some((means, expectations, gain));
                }
                step.offsets *= BACKTRACK;
                step.alpha *= BACKTRACK;
                None
            });
            let Some((means, expectations, gain)) = uphill else { break };
            memory.remember(step, gradient - (&expectations.by_means - &means.alpha));
            bound.means = means;
            bound.expectations = expectations;
            bound.estimate.value += gain;
        }
        Ok(())
    }
}

impl SiteBound {
    /// About the nats that the precisions have left to gain, by the diagonal of the Fisher information.
    fn precision_gap(&self) -> f64 {
        let changes =
            precisions(&self.expectations, self.variances.as_ref()) - &self.sites.precisions;
        0.25 * zip!(&changes, &self.variances)
            .map(|unzip!(change, variance)| change * variance)
            .squared_norm_l2()
    }
}
