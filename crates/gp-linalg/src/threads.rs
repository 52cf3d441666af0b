use faer::Par;
use rayon::prelude::*;

/// The parallelism to hand faer for a job of this many multiply-adds: the current rayon pool if
/// the job is long enough to wake it for. faer's process-wide setting is neither read nor changed.
pub fn parallelism(multiply_adds: usize) -> Par {
    match rayon::current_num_threads() {
        threads if threads > 1 && multiply_adds > 10_000_000 => Par::rayon(threads),
        _ => Par::Seq,
    }
}

/// Runs `job` on each item, sharing them out if together they touch enough numbers.
pub(crate) fn for_each<T: Send>(
    items: impl Iterator<Item = T>,
    numbers: usize,
    job: impl Fn(T) + Sync + Send,
) {
    if numbers > 200_000 {
        items.collect::<Vec<T>>().into_par_iter().for_each(job);
    } else {
        items.for_each(job);
    }
}
