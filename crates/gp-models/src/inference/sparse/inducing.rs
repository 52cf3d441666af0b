use faer::{Mat, MatRef};
use gp_kernels::params::{Entry, EntryMut, Walk};
use gp_kernels::{Kernel, KernelError, Parameters, Points, Role, mean_and_spread};
use gp_linalg::rows::select_rows;
use gp_linalg::{PivotedCholesky, work};
use serde::{Deserialize, Serialize};

use crate::data::sample_rows;
use crate::error::{GpError, require};
use crate::inference::Task;
use crate::inference::matrix_free::Gram;
use crate::watch::Watch;

/// The most rows that inducing points are chosen among.
const CANDIDATE_ROWS: usize = 20_000;

/// About how many m × m matrices a step holds.
pub(super) const MATRICES: usize = 10;

/// More points would not help once the variance that they leave unexplained costs the bound less
/// than this, in nats a row. That variance is then 2% of the noise's.
pub(crate) const NEGLIGIBLE: f64 = 0.01;

/// The automatic count starts here, where a step is cheap anyway: with a likelihood, and without.
const FIRST_COUNTS: [usize; 2] = [256, 512];

/// It ends here, or where n m² reaches this work, at which a step takes a few seconds.
const LAST_COUNT: f64 = 2048.0;
const MOST_WORK: f64 = 6e10;

/// Training adds this share of the prior variance to K_uu. Close points make it all but singular,
/// where the gradient is noise long before the factorisation fails. It does not spoil the bound.
const TRAINING_JITTER: f64 = 1e-8;

/// The inducing points of a sparse model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sparse {
    /// The most that are chosen, each where the others leave the largest variance. Fewer are taken
    /// if they already explain everything. Default: [`Self::AUTOMATIC`].
    pub inducing: usize,
    /// Whether training moves them. Default: false.
    pub learn: bool,
}

impl Default for Sparse {
    fn default() -> Self {
        Self { inducing: Self::AUTOMATIC, learn: false }
    }
}

impl Sparse {
    /// The count that stands for as many points as help: until the variance that they leave
    /// unexplained is 2% of the noise, up to 2,048, and fewer where the rows are very many.
    pub const AUTOMATIC: usize = u32::MAX as usize;

    /// The count to start from, and the most to grow to.
    pub(crate) fn counts(self, task: Task<'_>) -> [usize; 2] {
        let rows = task.x.nrows();
        if self.inducing != Self::AUTOMATIC {
            return [self.inducing.min(rows); 2];
        }
        let first = FIRST_COUNTS[usize::from(task.latents.is_none())];
        let by_work = (MOST_WORK / work([rows.min(5 * CANDIDATE_ROWS), task.solvers()])).sqrt();
        let by_memory = task.budget.numbers()
            / (CANDIDATE_ROWS as f64 + work([MATRICES, task.solvers()]) * LAST_COUNT);
        [first, first.max(LAST_COUNT.min(by_work).min(by_memory) as usize)]
            .map(|count| count.min(rows))
    }
}

/// The points themselves. The optimiser sees them in units of each column's spread.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct InducingPoints {
    /// Point after point.
    pub standardised: Vec<f64>,
    /// Each column's centre and spread.
    pub frame: Vec<(f64, f64)>,
    pub learn: bool,
    /// Whether the user placed them, so that training must not choose others.
    pub given: bool,
}

impl InducingPoints {
    pub fn new(z: MatRef<'_, f64>, given: bool) -> Self {
        let moments = z.col_iter().map(mean_and_spread);
        let frame: Vec<(f64, f64)> = moments
            .map(|(centre, spread)| (centre, if spread > 0.0 { spread } else { 1.0 }))
            .collect();
        let rows = z.row_iter().flat_map(|row| {
            row.iter().zip(&frame).map(|(z, (centre, spread))| (z - centre) / spread)
        });
        Self { standardised: rows.collect(), frame, learn: false, given }
    }

    /// Chooses among the rows by greedy pivoted Cholesky (Burt, Rasmussen and van der Wilk, 2020).
    /// `precision` is the mean of 1 / noise over the rows, summed over the functions. The second
    /// result says whether the count ran out while more would still have helped.
    pub fn choose(
        task: Task<'_>,
        settings: Sparse,
        precision: f64,
        watch: &Watch,
    ) -> Result<(Self, bool), GpError> {
        let [first, last] = settings.counts(task);
        let candidates =
            select_rows(task.x, &sample_rows(task.x.nrows(), CANDIDATE_ROWS.max(last), task.seed));
        task.budget.check("choosing the inducing points", work([candidates.nrows(), last]))?;
        let points = Points::new(task.kernel, candidates.as_ref())?;
        let gram = Gram::new(&points, watch);
        let rounding = 1e-12 * points.diagonal().iter().sum::<f64>();
        let enough = rounding.max(2.0 * NEGLIGIBLE * points.len() as f64 / precision);
        let falls_short = |factor: &PivotedCholesky| factor.remainder.iter().sum::<f64>() > enough;
        let mut factor = PivotedCholesky::greedy(&gram, first, rounding)?;
        if last > first && falls_short(&factor) {
            factor = PivotedCholesky::greedy(&gram, last, enough)?;
        }
        let pivots = if factor.pivots.is_empty() { &[0] } else { &factor.pivots[..] };
        Ok((
            Self::new(select_rows(candidates.as_ref(), pivots).as_ref(), false),
            falls_short(&factor),
        ))
    }

    pub fn len(&self) -> usize {
        self.standardised.len().checked_div(self.frame.len()).unwrap_or(0)
    }

    /// The jitter to train with, beyond the model's own.
    pub fn training_jitter(&self, kernel: &dyn Kernel, given: f64) -> Result<f64, GpError> {
        let variances = kernel.diagonal(self.matrix()?.as_ref())?;
        Ok((TRAINING_JITTER * variances.iter().sum::<f64>() / variances.len() as f64 - given)
            .max(0.0))
    }

    /// A row for each point, in the data's units.
    pub fn matrix(&self) -> Result<Mat<f64>, GpError> {
        let columns = self.frame.len();
        let count = self.len();
        require(count > 0, "there must be at least one inducing point")?;
        KernelError::check_size(
            "entries of the inducing points",
            count * columns,
            self.standardised.len(),
        )?;
        Ok(Mat::from_fn(count, columns, |i, k| {
            self.frame[k].0 + self.frame[k].1 * self.standardised[i * columns + k]
        }))
    }

    /// Adds a gradient by [`Self::matrix`] to one in this type's own layout.
    pub fn pull_back(&self, by_points: MatRef<'_, f64>, gradient: &mut [f64]) {
        let entries = by_points
            .row_iter()
            .flat_map(|row| row.iter().zip(&self.frame).map(|(slope, (_, spread))| slope * spread));
        gradient.iter_mut().zip(entries).for_each(|(sum, slope)| *sum += slope);
    }
}

impl Parameters for InducingPoints {
    fn walk<'a>(&'a self, walk: &mut Walk<'a, '_>) {
        let block = Entry::Block { values: &self.standardised, fixed: !self.learn, decays: false };
        walk.role(Role::Inducing, |walk| walk.entry(block));
    }

    fn walk_mut<'a>(&'a mut self, visit: &mut dyn FnMut(EntryMut<'a>)) {
        visit(EntryMut::Block { values: &mut self.standardised, fixed: !self.learn });
    }
}
