//! The ways to do a model's linear algebra.

mod choice;
mod dense;
mod finite_rank;
mod gram;
mod lanczos;

pub(crate) use choice::{DEFAULT_MEMORY, Method};
pub use choice::{Solver, SolverKind};
pub(crate) use dense::{Square, with_jitter};
pub(crate) use finite_rank::FiniteRank;
pub(crate) use gram::{Gram, iterative_jitter, rounding};
pub(crate) use lanczos::LanczosPlan;

/// Hears each iteration of a solve, with its largest relative residual.
pub(crate) type Watcher<'a> = dyn FnMut(usize, f64) -> std::ops::ControlFlow<()> + 'a;

pub(crate) fn unwatched(_: usize, _: f64) -> std::ops::ControlFlow<()> {
    std::ops::ControlFlow::Continue(())
}

/// Runs a job of many parallel stages inside the pool, so that its threads are woken only once.
pub(crate) fn in_pool<T: Send>(multiply_adds: usize, job: impl FnOnce() -> T + Send) -> T {
    let width = gp_kernels::VectorWidth::default();
    gp_linalg::Threads::all().enter(multiply_adds as f64, || width.install(job))
}
