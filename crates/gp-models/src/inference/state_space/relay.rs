//! Sharing a recursion among threads. Only its middle stage must go in order, so each thread prepares an
//! item, waits for its turn at that stage, and then finishes the item while another has its turn. An item's
//! numbers never leave its thread's cache.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use gp_kernels::VectorWidth;
use rayon::prelude::*;

use crate::error::GpError;

/// The ordered stage is over a fifth of the work, so more threads would only wait.
const MOST_THREADS: usize = 5;

/// With fewer items than this, waking a second thread takes longer than they do.
const FEWEST_SHARED: usize = 3;

/// Runs the three stages on `count` items, each thread with a `scratch` of its own. Returns what `finish`
/// gave in order, or the first item's error.
///
/// No stage may use the thread pool, since it could take up a job that waits for its own turn.
pub(super) fn relay<S, T: Send>(
    count: usize,
    scratch: impl Fn() -> S + Sync,
    prepare: impl Fn(&mut S, usize) -> Result<(), GpError> + Sync,
    in_order: impl FnMut(&mut S, usize) -> Result<(), GpError> + Send,
    finish: impl Fn(&mut S, usize) -> Result<T, GpError> + Sync,
) -> Result<Vec<T>, GpError> {
    let baton = Baton::default();
    let in_order = Mutex::new(in_order);
    let width = VectorWidth::default();
    let run = |_| {
        let _guard = Abandon(&baton);
        let mut scratch = scratch();
        let mut results = Vec::new();
        // An item is claimed only by a thread that is running, so the one that has the turn always is.
        loop {
            let item = baton.claimed.fetch_add(1, Ordering::Relaxed);
            if item >= count {
                return results;
            }
            let prepared = prepare(&mut scratch, item);
            if !baton.wait_for(item) {
                return results;
            }
            let mut stage = in_order.lock().expect("a panic ends every turn");
            let passed = prepared.and_then(|()| stage(&mut scratch, item));
            drop(stage);
            baton.pass_on(passed.is_ok());
            results.push((item, passed.and_then(|()| finish(&mut scratch, item))));
        }
    };
    let threads = rayon::current_num_threads().min(MOST_THREADS).min(count);
    let mut results = if count < FEWEST_SHARED || threads == 1 {
        run(0)
    } else {
        (0..threads).into_par_iter().flat_map_iter(|k| width.install(|| run(k))).collect()
    };
    results.sort_unstable_by_key(|(item, _)| *item);
    results.into_iter().map(|(_, result)| result).collect()
}

#[derive(Default)]
struct Baton {
    claimed: AtomicUsize,
    turn: AtomicUsize,
    is_dropped: AtomicBool,
}

impl Baton {
    /// Whether the item's turn came. With a small state, a wait is shorter than waking from sleep would take.
    fn wait_for(&self, item: usize) -> bool {
        while self.turn.load(Ordering::Acquire) != item {
            if self.is_dropped.load(Ordering::Relaxed) {
                return false;
            }
            std::thread::yield_now();
        }
        true
    }

    fn pass_on(&self, succeeded: bool) {
        if succeeded {
            self.turn.fetch_add(1, Ordering::Release);
        } else {
            self.is_dropped.store(true, Ordering::Relaxed);
        }
    }
}

/// Releases the other threads if this one panics.
struct Abandon<'a>(&'a Baton);

impl Drop for Abandon<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.pass_on(false);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn running_totals(threads: usize, failing: usize) -> Result<Vec<usize>, GpError> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let mut total = 0;
        let prepare = |own: &mut usize, item| {
            *own = item;
            if item >= failing { Err(GpError::ConstantTarget { column: item }) } else { Ok(()) }
        };
        let add = |own: &mut usize, _| {
            total += *own;
            *own = total;
            Ok(())
        };
        pool.install(|| relay(200, || 0, prepare, add, |own, _| Ok(*own)))
    }

    #[test]
    fn the_middle_stage_goes_in_order_and_the_first_error_wins() {
        for threads in [1, 2, 7] {
            let totals: Vec<usize> = (0..200).map(|item| item * (item + 1) / 2).collect();
            assert_eq!(running_totals(threads, usize::MAX), Ok(totals));
            assert_eq!(running_totals(threads, 90), Err(GpError::ConstantTarget { column: 90 }));
        }
    }
}
