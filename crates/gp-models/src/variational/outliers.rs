//! Telling outliers from signal, before a heavy-tailed likelihood takes its start.

use faer::Mat;
use gp_kernels::mean_and_spread;
use rayon::prelude::*;

use crate::data::Data;

const NEIGHBOURS: usize = 7;

/// Replaces each target beyond Tukey's fences by the median of those nearest to it. A peak in the
/// function has company and stays; an outlier has none.
pub(super) fn without_outliers(mut data: Data) -> Data {
    let y = data.y.col_as_slice(0);
    let (low, high) = fences(data.y.col_as_slice(0), 0.25);
    let spreads: Vec<f64> = data.x.col_iter().map(|column| mean_and_spread(column).1).collect();
    let local_median = |row: usize| {
        let mut others: Vec<(f64, f64)> = y.iter().map(|&y| (0.0, y)).collect();
        for (k, &spread) in spreads.iter().enumerate().filter(|(_, spread)| **spread > 0.0) {
            let column = data.x.col_as_slice(k);
            others
                .iter_mut()
                .zip(column)
                .for_each(|(other, x)| other.0 += ((x - column[row]) / spread).powi(2));
        }
        let count = NEIGHBOURS.min(y.len());
        others.select_nth_unstable_by(count - 1, |a, b| a.0.total_cmp(&b.0));
        others[..count].select_nth_unstable_by(count / 2, |a, b| a.1.total_cmp(&b.1)).1.1
    };
    let tame =
        |(row, &y): (usize, &f64)| if (low..=high).contains(&y) { y } else { local_median(row) };
    let tamed: Vec<f64> = y.par_iter().enumerate().map(tame).collect();
    // A few outliers side by side pass for a peak, but are too few to be one.
    let (low, high) = fences(&tamed, 0.04);
    data.y = Mat::from_fn(tamed.len(), 1, |i, _| tamed[i].clamp(low, high));
    data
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
