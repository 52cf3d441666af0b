use std::fmt;

use faer::MatRef;
use gp_kernels::Kernel;
use gp_linalg::{Iterative, Neighbours, Steps, work};
use serde::{Deserialize, Serialize};

use super::cheaper::Cheaper;
use super::sparse::Sparse;
use super::{
    Inference, cholesky, finite_rank, iterative, kronecker, lanczos, neighbours, sparse,
    state_space,
};
use crate::error::GpError;
use crate::memory::Budget;
use crate::observation::Noise;

/// Around here an iterative step becomes the faster, on most data.
const MOST_DENSE_ROWS: usize = 10_000;

/// Sites take several factorisations for each step and latent function. Past the cost of this many
/// rows with one function, a fit takes over ten seconds, and inducing points are tried first.
const MOST_DENSE_ROWS_WITH_SITES: usize = 3000;

/// Up to here, trying neighbours would cost a good part of what an exact solve does.
const MOST_ROWS_WITHOUT_NEIGHBOURS: usize = 5000;

/// Past this, an iterative fit takes the best part of an hour.
const MOST_ITERATIVE_ROWS: usize = 200_000;

/// How a model solves with its covariance matrix, and takes its log-determinant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Solver {
    /// Finite rank where the kernel has one, and state space where that applies and is cheaper than
    /// Cholesky. Then Kronecker, where that applies. Otherwise Cholesky up to 10,000 rows, if it fits the memory
    /// budget, and iterative past that. With a likelihood, Cholesky up to 3,000 rows (fewer
    /// for many classes), and sparse past that.
    ///
    /// Except on a series with a small state, neighbours take the place of any of these on over 5,000 rows, or 3,000 with a likelihood, if they
    /// meet their default tolerance and are clearly cheaper. They are also taken where nothing exact is
    /// affordable: past 200,000 rows, or with a likelihood where inducing points fall short.
    #[default]
    Auto,
    /// Exactly, in O(n³) time and O(n²) memory.
    Cholesky,
    /// Matrix-free, by preconditioned conjugate gradients, to a stated tolerance. It takes O(n²)
    /// time and O(n) memory.
    Iterative(Iterative),
    /// Matrix-free, by stochastic Lanczos quadrature with no preconditioner, for small or
    /// well-conditioned problems. The probes are drawn once from the model's seed, and the gradient
    /// is the exact derivative of the estimate. A matrix smaller than the Lanczos vectors is
    /// stored, if it takes little of the memory budget.
    Lanczos {
        /// How many sign probes to average over.
        probes: usize,
        /// How many Lanczos steps to take.
        steps: Steps,
    },
    /// An approximation through m inducing points (Titsias, 2009), in O(n m²) time. Its objective
    /// is a lower bound on the marginal likelihood.
    Sparse(Sparse),
    /// Exactly, in O(n r²) time, for a sum of linear and constant terms with r columns in all. It
    /// needs some noise on every row.
    FiniteRank,
    /// An approximation by a low-rank part and each row's nearest neighbours (Vecchia, 1988), to a stated
    /// tolerance, in O(n) time and memory. The [report](crate::Report::approximation) gives its error.
    Neighbours(Neighbours),
    /// Exactly, by the Kalman filter, in O(n) time and memory. It serves a kernel that has a
    /// [state-space form](gp_kernels::StateSpace), which moves along one input column.
    StateSpace,
    /// Exactly, in O(p n³) time, for p [correlated outputs](crate::Gp::with_correlated_outputs) at the same n inputs,
    /// under a kernel of one term.
    Kronecker,
}

/// The solver that was used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant is documented in `Solver`")]
pub enum SolverKind {
    #[default]
    Cholesky,
    Iterative,
    Lanczos,
    Sparse,
    FiniteRank,
    Neighbours,
    StateSpace,
    Kronecker,
}

impl fmt::Display for SolverKind {
    /// Its name, in lower-case words.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = format!("{self:?}");
        let words = name.char_indices().flat_map(|(at, letter)| {
            (at > 0 && letter.is_uppercase())
                .then_some(' ')
                .into_iter()
                .chain(letter.to_lowercase())
        });
        f.write_str(&words.collect::<String>())
    }
}

/// What a solver is chosen and sized for.
#[derive(Clone, Copy)]
pub(crate) struct Task<'a> {
    pub kernel: &'a dyn Kernel,
    pub x: MatRef<'a, f64>,
    pub noise: &'a Noise,
    /// The model's own.
    pub jitter: f64,
    pub leave_one_out: bool,
    /// Under a likelihood, how many latent functions there are. Each has a solver of its own.
    pub latents: Option<usize>,
    /// Whether the model is trained on batches, which works only through inducing points.
    pub on_batches: bool,
    /// How many inducing points there are, if they have been placed.
    pub inducing: Option<usize>,
    /// Whether the automatic choice has tried neighbours at the model's parameters, and taken them.
    pub takes_neighbours: bool,
    /// Whether only the gradient matters, so that a rough value will do.
    pub is_rough: bool,
    pub budget: Budget,
    pub seed: u64,
}

impl Task<'_> {
    /// How many solvers share the budget.
    pub fn solvers(&self) -> usize {
        self.latents.unwrap_or(1)
    }

    /// Whether every row has some noise.
    pub fn has_noise(&self) -> bool {
        self.latents.is_some() || self.jitter > 0.0 || self.noise.is_positive()
    }

    fn takes_state_space(&self) -> bool {
        !self.leave_one_out && !self.on_batches && state_space::pays(self.kernel, self.x)
    }

    /// Whether the automatic choice may take neighbours.
    pub fn allows_neighbours(&self) -> bool {
        let is_large = match self.latents {
            Some(_) => !self.is_within(MOST_DENSE_ROWS_WITH_SITES),
            None => self.x.nrows() > MOST_ROWS_WITHOUT_NEIGHBOURS,
        };
        is_large
            && !(self.leave_one_out || self.on_batches)
            && !(state_space::is_quick(self.kernel, self.x) || finite_rank::pays(*self))
    }

    /// Whether its factorisations cost at most what one of this many rows does.
    fn is_within(&self, rows: usize) -> bool {
        work([self.x.nrows(); 3]) * self.solvers() as f64 <= work([rows; 3])
    }
}

impl Solver {
    /// Sets the solver up, or says why it cannot serve.
    pub(crate) fn build(self, task: Task<'_>) -> Result<Box<dyn Inference>, GpError> {
        let solver = match self {
            Self::Auto => return automatic(task),
            Self::Cholesky => return cholesky::new(task),
            Self::Iterative(settings) => iterative::new(task, settings),
            Self::Lanczos { probes, steps } => lanczos::new(task, probes, steps),
            Self::Sparse(settings) => sparse::new(task, settings),
            Self::FiniteRank => finite_rank::new(task),
            Self::Neighbours(settings) => neighbours::new(task, settings),
            Self::StateSpace => state_space::new(task),
            Self::Kronecker => kronecker::new(task),
        };
        if task.leave_one_out {
            Err(GpError::NeedsCholesky("the leave-one-out objective"))
        } else {
            solver
        }
    }

    /// The solver of this kind, as a saved posterior used it. `Auto` may choose otherwise by now.
    pub(crate) fn rebuild(
        self,
        kind: SolverKind,
        task: Task<'_>,
    ) -> Result<Box<dyn Inference>, GpError> {
        let task = Task { leave_one_out: false, ..task };
        let candidates = [
            self,
            cholesky::SOLVER,
            finite_rank::SOLVER,
            Self::StateSpace,
            Self::Kronecker,
            Self::iterative(),
            Self::sparse(),
            Self::neighbours(),
        ];
        let mut built = candidates.into_iter().flat_map(|solver| solver.build(task));
        built
            .find(|solver| solver.profile().kind == kind)
            .ok_or(GpError::Altered("its solver cannot serve its model, or lacks the memory to"))
    }

    /// The cheapest solver that is exact to rounding, whatever the number of rows.
    pub(crate) fn exact(task: Task<'_>) -> Self {
        if finite_rank::pays(task) {
            finite_rank::SOLVER
        } else if task.takes_state_space() {
            // It then takes state space, with Cholesky to fall back on.
            Self::Auto
        } else {
            cholesky::SOLVER
        }
    }

    /// That solver, if a model without a likelihood would be given it.
    pub(crate) fn exact_if_affordable(task: Task<'_>) -> Option<Self> {
        let is_affordable = task.is_within(MOST_DENSE_ROWS);
        Some(Self::exact(task)).filter(|solver| is_affordable && solver.build(task).is_ok())
    }
}

fn automatic(task: Task<'_>) -> Result<Box<dyn Inference>, GpError> {
    let most_rows =
        if task.latents.is_some() { MOST_DENSE_ROWS_WITH_SITES } else { MOST_DENSE_ROWS };
    let is_beyond_exact = task.latents.is_none() && task.x.nrows() > MOST_ITERATIVE_ROWS;
    let dense = || task.is_within(most_rows).then(|| cholesky::new(task).ok()).flatten();
    // Sites take many passes, so with a large state they go the way of any other kernel.
    let is_series = task.takes_state_space()
        && (task.latents.is_none()
            || task.is_within(most_rows)
            || state_space::is_quick(task.kernel, task.x));
    if task.leave_one_out {
        cholesky::new(task)
    } else if task.on_batches {
        sparse::new(task, Sparse::default())
    } else if finite_rank::pays(task) {
        finite_rank::new(task)
    } else if (is_beyond_exact || task.takes_neighbours) && task.allows_neighbours() {
        neighbours::new(task, Neighbours::default())
    } else if is_series && let Ok(series) = state_space::new(task) {
        Ok(match dense() {
            Some(dense) => Box::new(Cheaper::new(series, dense)),
            None => series,
        })
    } else if let Ok(table) = kronecker::new(task)
        && table.profile().work <= cholesky::cost(most_rows)
    {
        Ok(table)
    } else if let Some(dense) = dense() {
        Ok(dense)
    } else if task.latents.is_some() {
        sparse::new(task, Sparse::default())
    } else {
        iterative::new(task, Iterative::default())
    }
}
