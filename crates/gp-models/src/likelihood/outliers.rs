//! Telling outliers from signal by the targets' values and their neighbours'. The rules are heuristics.

use faer::MatRef;
use gp_linalg::rows::select_rows;
use rayon::prelude::*;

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

/// Detached targets are another level of the function, if they are over this share of the rows and over this share of
/// their neighbours are detached too.
const SMALLEST_LEVEL: f64 = 0.2;
const COMPANY: f64 = 0.7;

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
pub(super) fn replaced(x: MatRef<'_, f64>, y: &[f64]) -> Result<Vec<f64>, GpError> {
    let nearby = Nearby::new(x)?;
    let is_gross = gross(&nearby, x, y);
    let y = filled(x, y, &is_gross)?;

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

/// Which targets are far from all the usual ones, and no level of the function.
fn gross(nearby: &Nearby, x: MatRef<'_, f64>, y: &[f64]) -> Vec<bool> {
    let (low, high) = bulk(&sorted(y.iter().copied()));
    let is_detached: Vec<bool> = y.iter().map(|y| !(low..=high).contains(y)).collect();
    let detached: Vec<usize> = (0..y.len()).filter(|&row| is_detached[row]).collect();
    let company = |&row: &usize| {
        let others = nearby.rows(x.row(row), NEIGHBOURS).into_iter().filter(|&other| other != row);
        others.filter(|&other| is_detached[other]).count() as f64 / (NEIGHBOURS - 1) as f64
    };
    let count = detached.len() as f64;
    let is_level = count > SMALLEST_LEVEL * y.len() as f64
        && detached.par_iter().map(company).collect::<Vec<_>>().iter().sum::<f64>()
            > COMPANY * count;
    if is_level { vec![false; y.len()] } else { is_detached }
}

/// The range that grows from the narrowest half of these sorted values, until it meets a gap on each side.
fn bulk(sorted: &[f64]) -> (f64, f64) {
    let half = sorted.len() / 2;
    let width = |first: usize| sorted[first + half] - sorted[first];
    let mut first =
        (0..sorted.len() - half).min_by(|&a, &b| width(a).total_cmp(&width(b))).unwrap_or(0);
    let mut last = first + half;
    loop {
        let below = first.checked_sub(1).map_or(f64::INFINITY, |next| sorted[first] - sorted[next]);
        let above = sorted.get(last + 1).map_or(f64::INFINITY, |next| next - sorted[last]);
        let range = sorted[last] - sorted[first];
        // Equal targets give no scale to a gap.
        let is_joined = below.min(above) <= GAP * range || range == 0.0;
        if !(is_joined && below.min(above).is_finite()) {
            return (sorted[first], sorted[last]);
        }
        if below < above { first -= 1 } else { last += 1 }
    }
}

/// The targets, with the median of the nearest others in place of each that `is_missing`.
fn filled(x: MatRef<'_, f64>, y: &[f64], is_missing: &[bool]) -> Result<Vec<f64>, GpError> {
    let others: Vec<usize> = (0..y.len()).filter(|&row| !is_missing[row]).collect();
    if others.len() == y.len() {
        return Ok(y.to_vec());
    }
    let nearby = Nearby::new(select_rows(x, &others).as_ref())?;
    let fill =
        |row: usize| median(nearby.rows(x.row(row), NEIGHBOURS).into_iter().map(|i| y[others[i]]));
    Ok((0..y.len())
        .into_par_iter()
        .map(|row| if is_missing[row] { fill(row) } else { y[row] })
        .collect())
}
