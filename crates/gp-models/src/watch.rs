//! How a long computation hears that it should stop, and says how far it has got.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use gp_kernels::VectorWidth;
use gp_linalg::{LinalgError, Threads};

use crate::error::GpError;

/// The longest that a listener goes without a call.
const HEARTBEAT: Duration = Duration::from_millis(500);

/// An iteration of a solve, with its largest relative residual.
type Iteration = (usize, f64);

/// The computation's end of the line.
pub(crate) struct Watch {
    pub stop: AtomicBool,
    iterations: Option<Sender<Iteration>>,
}

/// For work that nobody listens to.
pub(crate) static UNWATCHED: Watch = Watch { stop: AtomicBool::new(false), iterations: None };

impl Watch {
    /// Runs `job` on another thread, while this one calls `listen` with each iteration, or with
    /// `None` after a silence. If that breaks, the job is told to stop.
    pub fn run<T: Send>(
        mut listen: impl FnMut(Option<Iteration>) -> ControlFlow<()>,
        job: impl FnOnce(&Self) -> T + Send,
    ) -> T {
        let (sender, receiver) = mpsc::channel();
        let watch = &Self { stop: AtomicBool::new(false), iterations: Some(sender) };
        let width = VectorWidth::default();
        // A listener inside a pool holds one of its threads, perhaps the only one, so the job gets
        // a pool of the same size.
        let pool = rayon::current_thread_index().and_then(|_| {
            rayon::ThreadPoolBuilder::new().num_threads(rayon::current_num_threads()).build().ok()
        });
        let job = || width.install(|| job(watch));
        std::thread::scope(|scope| {
            let worker = scope.spawn(|| {
                let outcome = if let Some(pool) = &pool { pool.install(job) } else { job() };
                let _ = watch.iteration(FINISHED.0, FINISHED.1);
                outcome
            });
            while watch.check().is_ok() {
                let flow = match receiver.recv_timeout(HEARTBEAT) {
                    Ok(FINISHED) => break,
                    Ok(iteration) => listen(Some(iteration)),
                    Err(RecvTimeoutError::Timeout) if !worker.is_finished() => listen(None),
                    Err(_) => break,
                };
                watch.stop.store(flow.is_break(), Ordering::Relaxed);
            }
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// An error if the computation should stop.
    pub fn check(&self) -> Result<(), GpError> {
        if self.stop.load(Ordering::Relaxed) {
            Err(LinalgError::Interrupted.into())
        } else {
            Ok(())
        }
    }

    /// Tells the listener of an iteration.
    pub fn iteration(&self, iteration: usize, residual: f64) -> ControlFlow<()> {
        self.iterations.iter().for_each(|sender| _ = sender.send((iteration, residual)));
        self.flow()
    }

    /// [`Self::check`], as a callback's answer.
    pub fn flow(&self) -> ControlFlow<()> {
        self.check().map_or(ControlFlow::Break(()), ControlFlow::Continue)
    }
}

/// What the job sends last, so that the listener does not wait out a heartbeat.
const FINISHED: Iteration = (usize::MAX, 0.0);

/// Runs a job of many parallel stages inside the pool, so that its threads are woken only once.
pub(crate) fn in_pool<T: Send>(multiply_adds: f64, job: impl FnOnce() -> T + Send) -> T {
    let width = VectorWidth::default();
    Threads::all().enter(multiply_adds, || width.install(job))
}
