use std::ops::ControlFlow;

use faer::{Mat, MatRef};
use rand::Rng;
use serde::{Deserialize, Serialize};

use super::{LogDensity, WeightsEstimate, gaussian};
use crate::error::{check_positive, check_vectors};
use crate::krylov::{Batch, Column};
use crate::operator::checked_size;
use crate::precondition::unscreened;
use crate::vector::add_terms;
use crate::{Cg, Estimate, LinalgError, Noisy, Operator, Preconditioner};

/// With one target, a batch is 32 columns, or 16 where the value may be rougher. Both fill whole vectors.
const FIRST_PROBES: usize = 31;
const FEWER_PROBES: usize = 15;
const MOST_PROBES: usize = 1024;

/// Further probes come in multiples of the first number, and up to the second at a time.
const MORE_PROBES: [usize; 2] = [16, 96];

/// The preconditioner has a pivot and a neighbour for so many rows, from the least that are of use to the most, which
/// keep memory linear in the rows.
const ROWS_A_PIVOT: f64 = 140.0;
const RANKS: [f64; 2] = [128.0, 768.0];
const ROWS_A_NEIGHBOUR: f64 = 750.0;
const NEIGHBOURS: [f64; 2] = [24.0, 64.0];

/// Beyond the least, rows get a share of those neighbours. It is in proportion to how far further rows lower the
/// logarithm of a variance, and whole from this much on.
const UNSCREENED: f64 = 0.4;

/// A small memory budget can cut the neighbours down to this.
const FEWEST_NEIGHBOURS: f64 = 6.0;

/// The Gaussian log-density at scale, by preconditioned conjugate gradients.
///
/// One batch of solves gives everything. The targets' give the quadratic term. Probes from
/// N(0, P) give ln det P⁻¹A through CG's own coefficients, and ln det P is exact, so only what the
/// [`Preconditioner`] misses is estimated. The probes' solves give the gradient.
///
/// That gradient is a Monte Carlo estimate, and not the derivative of the estimated value, so a line
/// search cannot use it. [`LanczosDensity`](crate::LanczosDensity) has one that is.
///
/// ```
/// use gp_linalg::rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
/// use gp_linalg::{Iterative, Noisy, faer::Mat};
///
/// let matrix = Mat::from_fn(500, 500, |i, j| (-(i.abs_diff(j) as f64) / 20.0).exp());
/// let (covariance, y) = (Noisy { matrix: &matrix, noise: &[0.01; 500] }, Mat::ones(500, 1));
/// let (density, _) = Iterative::default().log_density(covariance, y.as_ref(), &mut Xoshiro256PlusPlus::seed_from_u64(0))?;
/// assert!(density.standard_error < 0.25);
/// # Ok::<(), gp_linalg::LinalgError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Iterative {
    /// The error allowed in the log-density, in nats for each entry of y. Probes are added until
    /// four standard errors fit in it, and solves run until their own error is far below one.
    /// Default: 0.002.
    pub tolerance: f64,
    /// The most pivots. By default it follows from the size and the tolerance.
    pub rank: Option<usize>,
    /// The most neighbours that each row brings to its group. By default it follows from the size, the tolerance and
    /// the matrix.
    pub neighbours: Option<usize>,
    /// Running past this is an error. Default: 2,000.
    pub max_iterations: usize,
    #[doc(hidden)]
    #[serde(skip)]
    pub non_exhaustive: (),
}

impl Default for Iterative {
    fn default() -> Self {
        Self {
            tolerance: 2e-3,
            rank: None,
            neighbours: None,
            max_iterations: 2000,
            non_exhaustive: (),
        }
    }
}

impl Iterative {
    /// The preconditioner for these settings. A product costs O(n²), so a larger problem can afford
    /// a larger one: the set-up costs about as much as ten iterations, until the sizes reach a cap
    /// that keeps memory linear in n.
    pub fn preconditioner(
        &self,
        covariance: Noisy<'_>,
        rng: &mut dyn Rng,
    ) -> Result<Preconditioner, LinalgError> {
        check_positive("tolerance", self.tolerance)?;
        let (rank, mut neighbours) = self.sizes(checked_size(&covariance)?);
        let (_, when_small) = self.sizes(0);
        if neighbours > when_small {
            let share = (unscreened(covariance)? / UNSCREENED).min(1.0);
            neighbours = when_small + (share * (neighbours - when_small) as f64) as usize;
        }
        Preconditioner::new(covariance, rank, neighbours, rng)
    }

    /// What each pivot takes for each row, since the low-rank factor is held twice.
    #[doc(hidden)]
    pub const PIVOT_BYTES: usize = 16;

    /// About the most bytes that an estimate on this many rows holds.
    pub fn memory(&self, rows: usize) -> f64 {
        // The batch keeps about ten vectors for each of its columns.
        let (rank, neighbours) = self.sizes(rows);
        let each_row = Self::PIVOT_BYTES * rank.min(rows)
            + 9 * Preconditioner::room(neighbours).min(rows)
            + 80 * (FIRST_PROBES + 1);
        rows as f64 * each_row as f64
    }

    /// The same settings, with the automatic sizes cut until [`Self::memory`] is within `bytes`, or
    /// until they are the least that are of use. The cost is more iterations.
    #[must_use]
    pub fn within(self, rows: usize, bytes: f64) -> Self {
        let fixed = Self { rank: Some(0), neighbours: Some(0), ..self }.memory(rows);
        let share = ((bytes - fixed) / (self.memory(rows) - fixed)).min(1.0);
        let cut = |size: usize, least: f64| Some((share * size as f64).max(least) as usize);
        let (rank, neighbours) = self.sizes(rows);
        Self {
            rank: self.rank.or(cut(rank, RANKS[0])),
            neighbours: self
                .neighbours
                .or(cut(neighbours, FEWEST_NEIGHBOURS).filter(|_| share < 1.0)),
            ..self
        }
    }

    fn sizes(&self, rows: usize) -> (usize, usize) {
        let effort = (Self::default().tolerance / self.tolerance).powf(0.25).clamp(1.0, 3.0);
        let n = rows as f64;
        let scaled = |size: f64| (effort * size) as usize;
        let rank = scaled((n / ROWS_A_PIVOT).clamp(RANKS[0], RANKS[1]));
        let neighbours = scaled((n / ROWS_A_NEIGHBOUR).clamp(NEIGHBOURS[0], NEIGHBOURS[1]));
        (self.rank.unwrap_or(rank), self.neighbours.unwrap_or(neighbours))
    }

    /// Estimates Σ ln N(yₖ; 0, A) over the columns of `y`, and its derivative by A.
    pub fn log_density(
        &self,
        covariance: Noisy<'_>,
        y: MatRef<'_, f64>,
        rng: &mut dyn Rng,
    ) -> Result<(LogDensity, WeightsEstimate), LinalgError> {
        self.log_density_with(covariance, y, rng, &mut |_, _| ControlFlow::Continue(()))
    }

    /// [`Self::log_density`], calling `progress` with each iteration's number and largest relative
    /// residual. If that breaks, the result is [`LinalgError::Interrupted`].
    pub fn log_density_with(
        &self,
        covariance: Noisy<'_>,
        y: MatRef<'_, f64>,
        rng: &mut dyn Rng,
        progress: &mut dyn FnMut(usize, f64) -> ControlFlow<()>,
    ) -> Result<(LogDensity, WeightsEstimate), LinalgError> {
        self.estimate(covariance, y, rng, progress, Goal::Value)
    }

    /// [`Self::log_density_with`] where the solution is the point. A prediction from α is off by
    /// about the residual, so it goes on until that is a few percent of the noise. The value comes from one batch of
    /// probes, and its standard error says how rough that is.
    pub fn solve_with(
        &self,
        covariance: Noisy<'_>,
        y: MatRef<'_, f64>,
        rng: &mut dyn Rng,
        progress: &mut dyn FnMut(usize, f64) -> ControlFlow<()>,
    ) -> Result<LogDensity, LinalgError> {
        let least_noise = covariance.noise.iter().copied().fold(f64::INFINITY, f64::min);
        let residual = 10.0 * self.tolerance * (least_noise * y.nrows() as f64).sqrt();
        Ok(self.estimate(covariance, y, rng, progress, Goal::Solution { residual })?.0)
    }

    /// [`Self::log_density_with`], except that a standard error which no affordable number of probes
    /// would bring within the tolerance is reported, and is no failure.
    #[doc(hidden)]
    pub fn rough_log_density_with(
        &self,
        covariance: Noisy<'_>,
        y: MatRef<'_, f64>,
        rng: &mut dyn Rng,
        progress: &mut dyn FnMut(usize, f64) -> ControlFlow<()>,
    ) -> Result<(LogDensity, WeightsEstimate), LinalgError> {
        self.estimate(covariance, y, rng, progress, Goal::AffordableValue)
    }

    fn estimate(
        &self,
        covariance: Noisy<'_>,
        y: MatRef<'_, f64>,
        rng: &mut dyn Rng,
        progress: &mut dyn FnMut(usize, f64) -> ControlFlow<()>,
        goal: Goal,
    ) -> Result<(LogDensity, WeightsEstimate), LinalgError> {
        let (n, targets) = y.shape();
        check_vectors("y", covariance.size(), y)?;
        check_positive("columns of y", targets as f64)?;
        let preconditioner = self.preconditioner(covariance, rng)?;
        // Four standard errors of the value are two of the log-determinant, for each target.
        let wanted = 0.5 * self.tolerance * n as f64;

        let mut run = Run {
            settings: self,
            covariance,
            preconditioner: &preconditioner,
            wanted,
            target_residual: if let Goal::Solution { residual } = goal {
                residual
            } else {
                f64::INFINITY
            },
            samples: Vec::new(),
            progress,
        };
        let is_solution = matches!(goal, Goal::Solution { .. });
        let is_loose = is_solution || self.tolerance > Self::default().tolerance;
        let probes = if is_loose { FEWER_PROBES } else { FIRST_PROBES };
        let (mut density, mut weights, unfinished) = run.batch(y, probes, rng)?;
        let estimate = loop {
            let estimate = Estimate::from_samples(&run.samples);
            let needed =
                (run.samples.len() as f64 * (estimate.standard_error / wanted).powi(2)).ceil();
            if is_solution || needed > MOST_PROBES as f64 && goal == Goal::AffordableValue {
                // The solution is sound, and the value's standard error says how rough that is.
                break estimate;
            } else if needed > MOST_PROBES as f64 {
                let what = "the standard error of the log-determinant";
                let reached = estimate.standard_error;
                return Err(LinalgError::NotConverged {
                    what,
                    iterations: density.iterations,
                    reached,
                    wanted,
                });
            } else if needed as usize <= run.samples.len() {
                break estimate;
            }
            let (more, more_weights, _) = run.batch(
                y.subcols(0, 0),
                (needed as usize - run.samples.len())
                    .next_multiple_of(MORE_PROBES[0])
                    .min(MORE_PROBES[1]),
                rng,
            )?;
            density.iterations = density.iterations.max(more.iterations);
            density.residual = density.residual.max(more.residual);
            weights.extend(more_weights);
        };
        density.value =
            gaussian(y.shape(), density.value, preconditioner.log_determinant() + estimate.value)?;
        density.standard_error = 0.5 * (targets as f64 * estimate.standard_error).hypot(unfinished);
        Ok((density, weights))
    }

    /// Draws `count` columns from N(0, A), as (A P⁻¹)^½ z with z from N(0, P). Each is within the
    /// tolerance of an exact draw, relative to the local standard deviation.
    pub fn sample(
        &self,
        covariance: Noisy<'_>,
        count: usize,
        rng: &mut dyn Rng,
    ) -> Result<Mat<f64>, LinalgError> {
        /// Every Lanczos vector of a batch is kept.
        const BATCH: usize = 16;
        let preconditioner = self.preconditioner(covariance, rng)?;
        let n = covariance.size();
        let mut samples = Mat::zeros(n, count);
        for first in (0..count).step_by(BATCH) {
            let z = preconditioner.sample(BATCH.min(count - first), rng);
            let mut batch = Batch::new(self.cg(), &covariance, Some(&preconditioner), z.as_ref())?;
            // A draw is made from the Lanczos vectors, which no later step could mend.
            batch.may_be_rough = false;
            batch.columns.iter_mut().for_each(|column| {
                column.energy_goal = self.tolerance.powi(2) * column.initial_energy()
            });
            let mut bases = vec![Vec::new(); z.ncols()];
            batch.run(&mut |batch| {
                batch.lanczos_vectors().for_each(|(c, residual, factor)| {
                    bases[c].extend(residual.iter().map(|entry| factor * entry))
                });
                Ok(())
            })?;
            for (c, (column, basis)) in batch.columns.iter().zip(bases).enumerate() {
                let weights = column.spectrum(usize::MAX)?.first_column(&f64::sqrt)?;
                let weights = weights.iter().map(|weight| column.initial_energy().sqrt() * weight);
                add_terms(samples.col_as_slice_mut(first + c), weights.zip(basis.chunks(n)));
            }
        }
        Ok(samples)
    }

    fn cg(&self) -> Cg {
        Cg { tolerance: (15.0 * self.tolerance).min(0.1), max_iterations: self.max_iterations }
    }
}

/// What an estimate must achieve.
#[derive(Clone, Copy, PartialEq)]
enum Goal {
    /// The value within the tolerance.
    Value,
    /// The same, unless that would take too many probes.
    AffordableValue,
    /// A solution whose residual is at most this long.
    Solution { residual: f64 },
}

struct Run<'a> {
    settings: &'a Iterative,
    covariance: Noisy<'a>,
    preconditioner: &'a Preconditioner,
    /// The standard error to reach.
    wanted: f64,
    /// The length to which the targets' residuals must fall.
    target_residual: f64,
    /// Each probe's estimate of ln det P⁻¹A.
    samples: Vec<f64>,
    progress: &'a mut dyn FnMut(usize, f64) -> ControlFlow<()>,
}

impl Run<'_> {
    /// Solves for `y` and `count` new probes. The density's value is for now the quadratic term.
    /// The last result is about how much the unfinished solves leave out.
    fn batch(
        &mut self,
        y: MatRef<'_, f64>,
        count: usize,
        rng: &mut dyn Rng,
    ) -> Result<(LogDensity, WeightsEstimate, f64), LinalgError> {
        let targets = y.ncols();
        let probes = self.preconditioner.sample(count, rng);
        let b = faer::concat![[y, probes]];
        let mut batch = Batch::new(
            self.settings.cg(),
            &self.covariance,
            Some(self.preconditioner),
            b.as_ref(),
        )?;
        batch.columns[..targets].iter_mut().for_each(|column| {
            column.residual_goal = (self.target_residual / column.scale).max(1e-10)
        });
        let mut next_check = 0;
        let mut least = 1.0;
        let solved = batch.run(&mut |batch| {
            if batch.iterations >= next_check {
                next_check += 1 + next_check / 4;
                // A solve's bias is up to its energy over the least eigenvalue of P⁻¹A, and must
                // stay well below the error bar.
                let scatter =
                    Estimate::from_samples(&quadratures(&batch.columns[targets..])?).standard_error;
                least = least_eigenvalue(&batch.columns[..=targets])?;
                let goal = least * (0.3 * scatter.min(self.wanted)).max(1e-4 * self.wanted);
                for (c, column) in batch.columns.iter_mut().enumerate() {
                    column.energy_goal = if c < targets { 0.25 * goal } else { goal };
                }
            }
            (self.progress)(batch.iterations, batch.worst_residual())
                .continue_value()
                .ok_or(LinalgError::Interrupted)
        })?;
        self.samples.extend(quadratures(&batch.columns[targets..])?);

        let energy = |columns: &[Column]| columns.iter().map(Column::error).sum::<f64>();
        let unfinished = energy(&batch.columns[..targets])
            + energy(&batch.columns[targets..]) * targets as f64 / count as f64;
        let (alpha, solved_probes) = solved.x.split_at_col(targets);
        let mut preconditioned = Mat::zeros(probes.nrows(), count);
        self.preconditioner.apply(preconditioned.as_mut(), probes.as_ref());
        let density = LogDensity {
            value: solved.quadratic[..targets].iter().sum(),
            standard_error: 0.0,
            solution: alpha.to_owned(),
            iterations: solved.iterations,
            residual: solved.residual,
            steps: solved.iterations,
        };
        // Rounding sets a floor under the error bar, where the preconditioner is exact.
        let rounding = 1e-9 * batch.columns.iter().map(Column::initial_energy).fold(0.0, f64::max);
        Ok((
            density,
            WeightsEstimate {
                alpha: alpha.to_owned(),
                solved: solved_probes.to_owned(),
                preconditioned,
            },
            unfinished / least + rounding,
        ))
    }
}

fn quadratures(probes: &[Column]) -> Result<Vec<f64>, LinalgError> {
    probes
        .iter()
        .map(|probe| Ok(probe.initial_energy() * probe.spectrum(1)?.quadrature(&f64::ln)?))
        .collect()
}

/// As far as these columns have seen, and no more than 1.
fn least_eigenvalue(columns: &[Column]) -> Result<f64, LinalgError> {
    columns.iter().try_fold(1.0, |least, column| {
        Ok(column.spectrum(1)?.values.into_iter().fold(least, f64::min))
    })
}
