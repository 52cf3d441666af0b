//! Telling outliers from signal by the targets' values and their neighbours'. The rules are heuristics.

mod gross;
mod screened;

use faer::MatRef;
use gp_linalg::rows::select_rows;
use rayon::prelude::*;
pub(crate) use screened::Screened;

use crate::error::GpError;
use crate::nearby::Nearby;

/// An odd number, so that a median survives three outliers.
const NEIGHBOURS: usize = 7;

/// A target stands out if it is this many median absolute deviations from the median, which is 2.7 standard
/// deviations of a normal distribution.
const FENCE: f64 = 4.0;

/// A run of neighbouring outliers in less than this share of the rows is too small to be a peak.
const SMALLEST_PEAK: f64 = 0.04;

/// Targets are detached from the rest by an empty gap this many times as wide as the range of the rest.
const GAP: f64 = 2.0;

/// With few rows, wide gaps come by chance. The gap must be wider by the factor 1 + this / rows.
const FEW_ROWS: f64 = 50.0;

/// Detached targets keep company if over this share of their neighbours are detached too. They are then another level
/// of the function, if they are over the first share of the rows, or over the second where they are all equal.
const COMPANY: f64 = 0.7;
const SMALLEST_LEVELS: [f64; 2] = [0.1, 0.3];

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let values = sorted(values);
    values[values.len() / 2]
}

/// Targets for a heavy-tailed likelihood to start from, in which each outlier is replaced by the median of the
/// others nearest to it. A peak in the function has flanks and company, and stays.
pub(crate) fn replaced(x: MatRef<'_, f64>, y: &[f64]) -> Result<Vec<f64>, GpError> {
    let nearby = Nearby::new(x)?;
    let mut gross = detached(y);
    if is_level(&nearby, x, y, &gross) {
        gross.clear();
    }
    let y = filled(x, y, &gross)?;

    let local = |y: &[f64], row: usize| {
        median(nearby.rows(x.row(row), NEIGHBOURS).into_iter().map(|i| y[i]))
    };
    let centre = median(y.iter().copied());
    let deviation = median(y.iter().map(|y| (y - centre).abs()));
    let reach = if deviation > 0.0 { FENCE * deviation } else { f64::INFINITY };
    let stands_out = |y: f64| (y - centre).abs() > reach;
    // Among many outliers, a second pass clears those that had company by chance.
    let pass = |y: Vec<f64>, _| {
        let own = |row: usize| if stands_out(y[row]) { local(&y, row) } else { y[row] };
        (0..y.len()).into_par_iter().map(own).collect::<Vec<_>>()
    };
    let y = (0..2).fold(y, pass);
    let order = sorted(y.iter().copied());
    let few = (SMALLEST_PEAK * y.len() as f64) as usize;
    let low = order[few].min(centre - reach);
    let high = order[y.len() - 1 - few].max(centre + reach);
    Ok(y.into_iter().map(|y| y.clamp(low, high)).collect())
}

/// The rows whose targets lie beyond a gap from the usual ones.
fn detached(y: &[f64]) -> Vec<usize> {
    let (low, high) = bulk(&sorted(y.iter().copied()));
    (0..y.len()).filter(|&row| !(low..=high).contains(&y[row])).collect()
}

/// Whether these rows, which are in order, lie mostly beside each other.
fn keep_company(nearby: &Nearby, x: MatRef<'_, f64>, rows: &[usize]) -> bool {
    const SAMPLED: usize = 200;
    let sample = || rows.iter().step_by(1 + rows.len() / SAMPLED);
    let company = |&row: &usize| {
        let others = nearby.rows(x.row(row), NEIGHBOURS).into_iter().filter(|&other| other != row);
        others.filter(|other| rows.binary_search(other).is_ok()).count()
    };
    sample().map(company).sum::<usize>() as f64
        > COMPANY * (sample().count() * (NEIGHBOURS - 1)) as f64
}

/// Whether these detached rows are another level of the function.
fn is_level(nearby: &Nearby, x: MatRef<'_, f64>, y: &[f64], rows: &[usize]) -> bool {
    let are_equal = rows.iter().all(|&row| y[row] == y[rows[0]]);
    rows.len() as f64 > SMALLEST_LEVELS[usize::from(are_equal)] * y.len() as f64
        && keep_company(nearby, x, rows)
}

/// The range that grows from the narrowest half of these sorted values, until it meets a gap on each side.
fn bulk(sorted: &[f64]) -> (f64, f64) {
    let half = sorted.len() / 2;
    let gap = GAP * (1.0 + FEW_ROWS / sorted.len() as f64);
    let width = |first: usize| sorted[first + half] - sorted[first];
    let mut first =
        (0..sorted.len() - half).min_by(|&a, &b| width(a).total_cmp(&width(b))).unwrap_or(0);
    let mut last = first + half;
    loop {
        let below = first.checked_sub(1).map_or(f64::INFINITY, |next| sorted[first] - sorted[next]);
        let above = sorted.get(last + 1).map_or(f64::INFINITY, |next| next - sorted[last]);
        let range = sorted[last] - sorted[first];
        // Equal targets give no scale to a gap.
        let is_joined = below.min(above) <= gap * range || range == 0.0;
        if !(is_joined && below.min(above).is_finite()) {
            return (sorted[first], sorted[last]);
        }
        if below < above { first -= 1 } else { last += 1 }
    }
}

/// All of so many rows but these, which are in order.
fn other_rows(count: usize, rows: &[usize]) -> Vec<usize> {
    (0..count).filter(|row| rows.binary_search(row).is_err()).collect()
}

/// The targets, with the median of the nearest others in each of these `rows`.
fn filled(x: MatRef<'_, f64>, y: &[f64], rows: &[usize]) -> Result<Vec<f64>, GpError> {
    let mut filled = y.to_vec();
    if !rows.is_empty() {
        let others = other_rows(y.len(), rows);
        let nearby = Nearby::new(select_rows(x, &others).as_ref())?;
        for &row in rows {
            filled[row] =
                median(nearby.rows(x.row(row), NEIGHBOURS).into_iter().map(|i| y[others[i]]));
        }
    }
    Ok(filled)
}
