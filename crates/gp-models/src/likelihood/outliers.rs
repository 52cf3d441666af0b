//! Telling outliers from signal, before a heavy-tailed likelihood takes its start.

use faer::{Mat, MatRef};
use gp_kernels::mean_and_spread;
use gp_linalg::KdTree;
use rayon::prelude::*;

/// An odd number, so that a median survives three outliers.
const NEIGHBOURS: usize = 7;

/// A run of neighbouring outliers in less than this share of the rows is too small to be a peak.
const SMALLEST_PEAK: f64 = 0.04;

/// Replaces each target beyond Tukey's fences by the median of those nearest to it. It is a
/// heuristic: a peak in the function has company and stays, and an outlier has none.
pub(super) fn replaced(x: MatRef<'_, f64>, y: &[f64]) -> Vec<f64> {
    let moments: Vec<(f64, f64)> = x.col_iter().map(mean_and_spread).collect();
    let standard =
        |i: usize, k: usize| (x[(i, k)] - moments[k].0) / moments[k].1.max(f64::MIN_POSITIVE);
    let Ok(tree) = KdTree::new(Mat::from_fn(y.len(), x.ncols(), standard).as_ref()) else {
        return y.to_vec();
    };
    let local_median = |row: usize| {
        let point: Vec<f64> = (0..x.ncols()).map(|k| standard(row, k)).collect();
        let mut targets: Vec<f64> =
            tree.nearest(&point, NEIGHBOURS).into_iter().map(|i| y[i]).collect();
        targets.sort_by(f64::total_cmp);
        targets.get(targets.len() / 2).copied().unwrap_or(y[row])
    };
    let (low, high) = fences(y, 0.25);
    let replace =
        |(row, &y): (usize, &f64)| if (low..=high).contains(&y) { y } else { local_median(row) };
    let replaced: Vec<f64> = y.par_iter().enumerate().map(replace).collect();
    let (low, high) = fences(&replaced, SMALLEST_PEAK);
    replaced.into_iter().map(|y| y.clamp(low, high)).collect()
}

/// Tukey's fences, moved out until at most this share of the values lies beyond each.
fn fences(values: &[f64], share: f64) -> (f64, f64) {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let [lowest, low, high, highest] = [share, 0.25, 0.75, 1.0 - share]
        .map(|share| sorted[(share * sorted.len() as f64) as usize]);
    let reach = if high > low { 1.5 * (high - low) } else { f64::INFINITY };
    (lowest.min(low - reach), highest.max(high + reach))
}
