//! Outliers that are gross enough to be left out of a fit. Where there is doubt, a row stays.

use faer::{ColRef, MatRef};
use gp_kernels::{Cycle, even_step};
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

/// A repeated value is a code if it lies this many of their ranges from at least so many distinct others.
const FAR_RANGES: f64 = 20.0;
const FEWEST_VALUES: usize = 10;

/// At least this many spikes of about one size are a season, if their intervals are mostly within this share of each other.
const FEWEST_PEAKS: usize = 3;
const SLACK: f64 = 0.05;

/// Their sizes are within this factor of the usual one, and a period may hold this many of them.
const LIKE_SIZE: f64 = 4.0;
const MOST_PEAKS_A_PERIOD: usize = 4;

/// A holiday comes back after a year, or after 52 weeks.
const DAYS_A_YEAR: [u32; 3] = [364, 365, 366];

/// The rows, in order, whose targets are codes for a missing value or lone spikes.
pub(super) fn gross(x: MatRef<'_, f64>, y: &[f64]) -> Result<Vec<usize>, GpError> {
    let mut found = sentinels(x, y)?;
    for _ in 0..ROUNDS {
        let rest = other_rows(y.len(), &found);
        let x = select_rows(x, &rest);
        let y: Vec<f64> = rest.iter().map(|&row| y[row]).collect();
        let mut spikes = spikes(x.as_ref(), &y)?;
        for column in x.col_iter() {
            spikes = without_cause(column, spikes);
            let step = (spikes.len() > 1).then(|| even_step(column)).flatten();
            if x.ncols() == 1 || step.is_some() {
                spikes = without_season(column, step, &y, spikes);
            }
        }
        if spikes.is_empty() {
            break;
        }
        found.extend(spikes.into_iter().map(|place| rest[place]));
        found.sort_unstable();
    }
    found.extend(same_codes(y, &found));
    found.sort_unstable();
    Ok(found)
}

/// The other rows with a value of nines alone, most of whose rows have been `found`.
fn same_codes(y: &[f64], found: &[usize]) -> Vec<usize> {
    let is_code = |&row: &usize| {
        let known = found.iter().filter(|&&other| y[other] == y[row]).count();
        known > 0 && 2 * known > y.iter().filter(|&&other| other == y[row]).count()
    };
    let others = other_rows(y.len(), found).into_iter();
    others.filter(|row| !found.is_empty() && is_nines(y[*row]) && is_code(row)).collect()
}

fn is_nines(y: f64) -> bool {
    y.abs() >= 99.0 && y.to_string().chars().all(|letter| "-9.".contains(letter))
}

/// Rows whose detached value is a code, such as −9999: it is written with nines alone, or it is repeated far out.
fn sentinels(x: MatRef<'_, f64>, y: &[f64]) -> Result<Vec<usize>, GpError> {
    let rows = detached(y);
    if rows.is_empty() {
        return Ok(rows);
    }
    let mut usual = sorted(other_rows(y.len(), &rows).into_iter().map(|row| y[row]));
    usual.dedup();
    let (low, high) = (usual[0], usual[usual.len() - 1]);
    let is_far = |y: f64| (y - high).max(low - y) > FAR_RANGES * (high - low);
    let values = sorted(rows.iter().map(|&row| y[row]));
    let count =
        |y: f64| values.partition_point(|own| *own <= y) - values.partition_point(|own| *own < y);
    // A level of the function has values close to each other, and zero usually means what it says.
    let is_alone = |y: f64| {
        values.iter().all(|&own| own == y || (own - y).abs() > high - low || is_nines(own))
    };
    let mut codes = values.clone();
    codes.dedup();
    codes.retain(|&y| {
        let is_repeated = y != 0.0 && count(y) > 1 && usual.len() >= FEWEST_VALUES && is_far(y);
        (is_nines(y) || is_repeated) && is_alone(y)
    });
    if codes.iter().copied().all(is_nines) {
        return Ok(rows.into_iter().filter(|&row| codes.contains(&y[row])).collect());
    }
    let nearby = Nearby::new(x)?;
    // A sensor fails for a stretch of time, but a region of a table with one value is likely to be real.
    let is_real = |rows: &[usize]| match x.ncols() {
        1 => is_level(&nearby, x, y, rows),
        _ => keep_company(&nearby, x, rows),
    };
    let mut found = Vec::new();
    for code in codes {
        let own: Vec<usize> = rows.iter().copied().filter(|&row| y[row] == code).collect();
        if is_nines(code) || !is_real(&own) {
            found.extend(own);
        }
    }
    found.sort_unstable();
    Ok(found)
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
        let width = typical.max(high - low);
        let ranges = (y[row] - high).max(low - y[row]) / width;
        let is_skew = |typical: f64| {
            y[row] > high
                && log(y[row]) - log(high) < LOG_RANGES * typical.max(log(high) - log(low))
        };
        let is_among_them = || around(around(row, 1)[0], 2 * NEIGHBOURS).contains(&row);
        // Nothing after the last rows of a series shows them to be a spike, and not a new level.
        let is_at_end = || {
            x.ncols() == 1
                && around(row, NEIGHBOURS)
                    .iter()
                    .filter(|&&other| x[(other, 0)] > x[(row, 0)])
                    .count()
                    < 2
        };
        // An input that its neighbours agree on, and the row does not, may be the very cause.
        let has_own_input = || {
            let others = around(row, NEIGHBOURS);
            let usual = |k: usize| median(others.iter().map(|&other| x[(other, k)]));
            let is_own = |k: usize| {
                x[(row, k)] != usual(k)
                    && 2 * others.iter().filter(|&&other| x[(other, k)] == usual(k)).count()
                        > NEIGHBOURS
            };
            x.ncols() > 1 && (0..x.ncols()).any(is_own)
        };
        let is_confirmed =
            || around(row, 2).iter().any(|&other| (y[other] - y[row]).abs() < RANGES * width);
        ranges > RANGES
            && !typical_log.is_some_and(is_skew)
            && !(is_at_end() && is_confirmed())
            && (ranges > RANGES_APART || is_among_them() && !is_at_end() && !has_own_input())
    };
    // Where neighbours mostly tie, as among rare counts, there is no scale to judge by.
    Ok(if typical > 0.0 { suspects.into_par_iter().filter(is_spike).collect() } else { Vec::new() })
}

/// Those of the `spikes` that one input does not explain. It explains several that share a value of it, if they are
/// most of the rows with that value.
fn without_cause(input: ColRef<'_, f64>, spikes: Vec<usize>) -> Vec<usize> {
    let is_explained = |row: usize| {
        let alike = spikes.iter().filter(|&&other| input[other] == input[row]).count();
        alike > 1 && 2 * alike > input.iter().filter(|&&value| value == input[row]).count()
    };
    spikes.iter().copied().filter(|&row| !is_explained(row)).collect()
}

/// Those of the `spikes` that are not the peaks of a season in `time`, which may have an even `step`.
fn without_season(
    time: ColRef<'_, f64>,
    step: Option<f64>,
    y: &[f64],
    spikes: Vec<usize>,
) -> Vec<usize> {
    if spikes.len() < 2 {
        return spikes;
    }
    let level = median(y.iter().copied());
    let height = median(spikes.iter().map(|&row| y[row] - level));
    let is_alike =
        |row: &usize| (LIKE_SIZE.recip()..LIKE_SIZE).contains(&((y[*row] - level) / height));
    let times = sorted(spikes.iter().filter(|row| is_alike(row)).map(|&row| time[row]));
    let repeats_after = |peaks: usize| {
        let intervals = || times.windows(peaks + 1).map(|window| window[peaks] - window[0]);
        let usual = median(intervals());
        2 * intervals().filter(|own| (own - usual).abs() < SLACK * usual).count() > times.len()
    };
    // Two peaks show no interval to repeat, but theirs may be the calendar's.
    let is_customary = match (&times[..], step) {
        (&[first, second], Some(step)) => {
            let steps = ((second - first) / step).round() as u32;
            Cycle::CUSTOMARY_STEPS.contains(&steps) || DAYS_A_YEAR.contains(&steps)
        }
        _ => false,
    };
    let is_season = is_customary
        || (1..=MOST_PEAKS_A_PERIOD.min(times.len() / FEWEST_PEAKS)).any(repeats_after);
    spikes.into_iter().filter(|row| !(is_season && is_alike(row))).collect()
}
