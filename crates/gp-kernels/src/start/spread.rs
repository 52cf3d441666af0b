//! How widely inputs are spread, and how closely.

use std::ops::Add;

use faer::{ColRef, MatRef};

/// Values past this many central ranges from the bulk are outliers. No normal sample reaches so far.
const FENCE: f64 = 3.0;

/// Outliers may raise a spread by this factor. Ordinary columns then keep their standard deviation.
const MOST_INFLATION: f64 = 2.0;

/// Quantiles are taken from about this many rows, and neighbours are sought for this many.
const QUANTILE_ROWS: usize = 2000;
const PROBED_ROWS: usize = 32;

/// The golden ratio less 1, whose multiples fill the unit interval most evenly.
pub(super) const GOLDEN: f64 = 0.618_033_988_749_895;

/// The mean and the standard deviation (divisor n), free of overflow and of cancellation.
pub fn mean_and_spread(values: ColRef<'_, f64>) -> (f64, f64) {
    let Some(values) = values.try_as_col_major().map(|values| values.as_slice()) else {
        return mean_and_spread(values.to_owned().as_ref());
    };
    let Some(&first) = values.first() else { return (0.0, 0.0) };
    let n = values.len() as f64;
    let share = n.recip();
    let mean = first + reduce(values, |v| (v - first) * share, f64::add);
    let largest = reduce(values, |v| (v - mean).abs(), |a, b| if b > a { b } else { a });
    if largest == 0.0 {
        return (mean, 0.0);
    }
    let squares = reduce(values, |v| ((v - mean) / largest).powi(2), f64::add);
    (mean, largest * (squares / n).sqrt())
}

/// Joins each value's `term` to zero, in several independent lanes that the compiler can vectorise.
fn reduce(values: &[f64], term: impl Fn(f64) -> f64, join: impl Fn(f64, f64) -> f64) -> f64 {
    let (runs, rest) = values.as_chunks::<8>();
    let mut lanes = [0.0; 8];
    for run in runs {
        lanes = std::array::from_fn(|k| join(lanes[k], term(run[k])));
    }
    lanes.into_iter().chain(rest.iter().map(|&value| term(value))).fold(0.0, join)
}

/// At most `most` of the rows. Golden-ratio steps avoid the aliases that even steps would bring.
pub(super) fn thinned(rows: usize, most: usize) -> impl Iterator<Item = usize> {
    let scattered = move |k: usize| ((GOLDEN * k as f64).fract() * rows as f64) as usize;
    (0..rows.min(most)).map(move |k| if rows <= most { k } else { scattered(k) })
}

/// The value that this share of the values lies below.
pub(super) fn quantile(values: &mut [f64], share: f64) -> f64 {
    let place = (share * values.len() as f64) as usize;
    *values.select_nth_unstable_by(place.min(values.len() - 1), f64::total_cmp).1
}

/// The range outside which a value is an outlier. A column that is mostly one value has none.
pub(super) fn fences(values: ColRef<'_, f64>) -> (f64, f64) {
    let mut sample: Vec<f64> = thinned(values.nrows(), QUANTILE_ROWS).map(|i| values[i]).collect();
    if sample.len() >= 5 {
        let trimmed = (sample.len() / 10).max(1);
        let last = sample.len() - 1;
        let low = *sample.select_nth_unstable_by(trimmed, f64::total_cmp).1;
        let high = *sample.select_nth_unstable_by(last - trimmed, f64::total_cmp).1;
        if high > low {
            return (low - FENCE * (high - low), high + FENCE * (high - low));
        }
    }
    (f64::NEG_INFINITY, f64::INFINITY)
}

/// The standard deviation, unless a few far values make most of it.
pub(super) fn robust_spread(values: ColRef<'_, f64>) -> f64 {
    let (_, std) = mean_and_spread(values);
    let (low, high) = fences(values);
    if values.iter().all(|value| (low..=high).contains(value)) {
        return std;
    }
    let clamped = values.map(|value| value.max(low).min(high));
    std.min(MOST_INFLATION * mean_and_spread(clamped.as_ref()).1)
}

/// The median distance from a row to the nearest other place, with each column in these units.
pub(super) fn spacing(x: MatRef<'_, f64>, units: &[Option<f64>]) -> f64 {
    let nearest = |row: usize| {
        let mut squares = vec![0.0; x.nrows()];
        for (column, unit) in x.col_iter().zip(units) {
            let factor = unit.map_or(0.0, f64::recip);
            let own = column[row];
            for (square, other) in squares.iter_mut().zip(column.iter()) {
                *square += ((other - own) * factor).powi(2);
            }
        }
        squares.into_iter().filter(|square| *square > 0.0).fold(f64::INFINITY, f64::min).sqrt()
    };
    let mut distances: Vec<f64> = thinned(x.nrows(), PROBED_ROWS).map(nearest).collect();
    if distances.is_empty() { f64::INFINITY } else { quantile(&mut distances, 0.5) }
}

/// Equal values all become zero.
pub(super) fn standardised(values: &[f64]) -> Vec<f64> {
    let (mean, std) = mean_and_spread(ColRef::from_slice(values));
    values.iter().map(|value| (value - mean) / std.max(f64::MIN_POSITIVE)).collect()
}
