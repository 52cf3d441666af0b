//! Outliers that are gross enough to be left out of a fit. Where there is doubt, a row stays.

use faer::MatRef;
use gp_linalg::rows::select_rows;
use rayon::prelude::*;

use super::{detached, is_level, keep_company, median, other_rows, sorted};
use crate::data::sample_rows;
use crate::error::GpError;
use crate::nearby::Nearby;

/// A target is compared with the range of this many neighbours, less their least and their greatest.
const NEIGHBOURS: usize = 8;

/// A spike is this many such ranges from its own, which is over ten standard deviations of normal noise. A row that
/// stands apart from its neighbours may be extrapolating, and must be further out.
const RANGES: f64 = 6.0;
const RANGES_APART: f64 = 100.0;

/// Among targets that are not negative, it must also be this many ranges above in the logarithm.
const LOG_RANGES: f64 = 3.0;

/// Spikes can hide each other, so the search is repeated up to this many times.
const ROUNDS: usize = 3;

/// Every row is examined if that takes a second at most. Otherwise only so many detached ones are.
const MOST_COLUMNS: usize = 3;
const MOST_ROWS: usize = 200_000;
const MOST_SUSPECTS: usize = 2000;

/// This many rows show how wide the ranges usually are.
const TYPICAL_ROWS: usize = 200;

/// A repeated value stands out only among at least this many distinct ones.
const FEWEST_VALUES: usize = 10;

/// Spikes that come this often, and mostly within this share of one interval apart, are a season.
const LONGEST_SEASON: usize = 30;
const SLACK: f64 = 0.1;

/// The rows, in order, whose targets are codes for a missing value or lone spikes.
pub(crate) fn gross(x: MatRef<'_, f64>, y: &[f64]) -> Result<Vec<usize>, GpError> {
    let mut found = sentinels(x, y)?;
    for _ in 0..ROUNDS {
        let rest = other_rows(y.len(), &found);
        let x = select_rows(x, &rest);
        let spikes = spikes(x.as_ref(), &rest.iter().map(|&row| y[row]).collect::<Vec<_>>())?;
        if spikes.is_empty() || is_season(x.as_ref(), &spikes) {
            break;
        }
        found.extend(spikes.into_iter().map(|place| rest[place]));
        found.sort_unstable();
    }
    Ok(found)
}

/// Rows that repeat a detached value, such as −9999. Zero is left alone, since it usually means what it says.
fn sentinels(x: MatRef<'_, f64>, y: &[f64]) -> Result<Vec<usize>, GpError> {
    let mut rows = detached(y);
    let values = sorted(rows.iter().map(|&row| y[row]));
    let count =
        |y: f64| values.partition_point(|own| *own <= y) - values.partition_point(|own| *own < y);
    rows.retain(|&row| y[row] != 0.0 && count(y[row]) > 1);
    if rows.is_empty() {
        return Ok(rows);
    }
    let mut usual = sorted(other_rows(y.len(), &rows).into_iter().map(|row| y[row]));
    usual.dedup();
    // A sensor fails for a stretch of time, but a region of a table with one value is likely to be real.
    let nearby = Nearby::new(x)?;
    let is_real = if x.ncols() == 1 {
        is_level(&nearby, x, y, &rows)
    } else {
        keep_company(&nearby, x, &rows)
    };
    Ok(if is_real || usual.len() < FEWEST_VALUES { Vec::new() } else { rows })
}

/// Rows far outside the range of their neighbours (after Hampel, 1974).
fn spikes(x: MatRef<'_, f64>, y: &[f64]) -> Result<Vec<usize>, GpError> {
    let is_cheap = x.ncols() <= MOST_COLUMNS && y.len() <= MOST_ROWS;
    let mut suspects = if is_cheap { (0..y.len()).collect() } else { detached(y) };
    suspects.truncate(if is_cheap { usize::MAX } else { MOST_SUSPECTS });
    if suspects.is_empty() || y.len() <= 2 * NEIGHBOURS {
        return Ok(Vec::new());
    }
    let nearby = Nearby::new(x)?;
    let around = |row: usize, count: usize| {
        let mut others = nearby.rows(x.row(row), count + 1);
        others.retain(|&other| other != row);
        others.truncate(count);
        others
    };
    let range = |row: usize| {
        let targets = sorted(around(row, NEIGHBOURS).into_iter().map(|other| y[other]));
        (targets[1], targets[NEIGHBOURS - 2])
    };
    let sample: Vec<_> = sample_rows(y.len(), TYPICAL_ROWS, 0).into_iter().map(range).collect();
    let typical = median(sample.iter().map(|(low, high)| high - low));
    // The offset gives zeros a logarithm.
    let log = |y: f64| (y + 0.1 * typical).ln();
    let typical_log = y
        .iter()
        .all(|y| *y >= 0.0)
        .then(|| median(sample.iter().map(|&(low, high)| log(high) - log(low))));

    let is_spike = |&row: &usize| {
        let (low, high) = range(row);
        let ranges = (y[row] - high).max(low - y[row]) / typical.max(high - low);
        let is_skew = |typical: f64| {
            y[row] > high
                && log(y[row]) - log(high) < LOG_RANGES * typical.max(log(high) - log(low))
        };
        let is_among_them = || around(around(row, 1)[0], 2 * NEIGHBOURS).contains(&row);
        ranges > RANGES
            && !typical_log.is_some_and(is_skew)
            && (ranges > RANGES_APART || is_among_them())
    };
    // Where neighbours mostly tie, as among rare counts, there is no scale to judge by.
    Ok(if typical > 0.0 { suspects.into_par_iter().filter(is_spike).collect() } else { Vec::new() })
}

fn is_season(x: MatRef<'_, f64>, spikes: &[usize]) -> bool {
    if x.ncols() > 1 || spikes.len() < 3.max(x.nrows() / LONGEST_SEASON) {
        return false;
    }
    let times = sorted(spikes.iter().map(|&row| x[(row, 0)]));
    let intervals = || times.array_windows().map(|[earlier, later]| later - earlier);
    let usual = median(intervals());
    2 * intervals().filter(|own| (own - usual).abs() < SLACK * usual).count() > spikes.len()
}
