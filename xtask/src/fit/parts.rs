//! Charts of the parts that an automatic fit found.

use std::ops::Range;

use anyhow::Result;
use gp_models::Finding;
use gp_models::faer::Mat;

use super::chart::range;
use crate::model_file::ModelFile;
use crate::plot::{BLUE, Chart, grid};
use crate::table::Rows;

const POINTS: usize = 600;

/// A season is drawn over its last so many periods.
const PERIODS: f64 = 4.0;

/// An input's effect is drawn at this many of its values, and averaged over this many rows.
const EFFECT_VALUES: usize = 50;
const EFFECT_ROWS: usize = 20;

/// A panel for each season, for what a series has besides its seasons, and for each number that has an additive part.
pub fn draw(file: &ModelFile, train: &Rows) -> Result<Vec<Chart>> {
    let mut panels = Vec::new();
    for finding in file.posterior.findings() {
        match *finding {
            Finding::Season { column, period, term, .. } => {
                let [low, high] = range(train.x.col_as_slice(column));
                let along = |title: &str, low: f64, terms: Range<usize>| {
                    let places = grid(low, high, POINTS);
                    let sum = sum_of_terms(file, train, column, &places, terms)?;
                    anyhow::Ok(panel(file, title, column, &places, &sum))
                };
                if panels.is_empty() && train.x.ncols() == 1 {
                    let title = "The trend, which is what is left without the seasons";
                    panels.push(along(title, low, 0..term)?);
                }
                let title = format!("The season of period {period:.4}");
                panels.push(along(&title, low.max(high - PERIODS * period), term..term + 1)?);
            }
            Finding::AdditiveParts { ref terms } => {
                for &(column, _) in terms.iter().filter(|own| !file.columns.is_of_labels(own.0)) {
                    let places = some_values(train.x.col_as_slice(column));
                    let effect = partial_dependence(file, train, column, &places)?;
                    panels.push(panel(
                        file,
                        "This input's average effect",
                        column,
                        &places,
                        &effect,
                    ));
                }
            }
            _ => {}
        }
    }
    Ok(panels)
}

fn panel(file: &ModelFile, title: &str, column: usize, places: &[f64], effect: &[f64]) -> Chart {
    let days = file.columns.is_in_days(column).then(|| range(places));
    let chart = Chart::new(title, &file.columns.features()[column], "effect").with_dates(days);
    chart.line("", places, effect, BLUE)
}

/// Copies of a training row, with each of the `places` in this column.
fn varied(train: &Rows, row: usize, column: usize, places: &[f64]) -> Mat<f64> {
    let entry = |i: usize, k: usize| if k == column { places[i] } else { train.x[(row, k)] };
    Mat::from_fn(places.len(), train.x.ncols(), entry)
}

fn sum_of_terms(
    file: &ModelFile,
    train: &Rows,
    column: usize,
    places: &[f64],
    terms: Range<usize>,
) -> Result<Vec<f64>> {
    let parts = file.posterior.terms(&varied(train, 0, column, places))?;
    let sum = |i: usize| parts[terms.clone()].iter().map(|part| part.mean[i]).sum();
    Ok((0..places.len()).map(sum).collect())
}

/// Values that the column really has, in rising order and with both its ends.
fn some_values(column: &[f64]) -> Vec<f64> {
    let mut values = column.to_vec();
    values.sort_by(f64::total_cmp);
    values.dedup();
    let places = grid(0.0, (values.len() - 1) as f64, EFFECT_VALUES);
    places.iter().map(|place| values[place.round() as usize]).collect()
}

/// The whole function along a column, averaged over the other inputs and centred. The column's additive term alone
/// would mislead, since the joint term can take any share of its effect.
fn partial_dependence(
    file: &ModelFile,
    train: &Rows,
    column: usize,
    places: &[f64],
) -> Result<Vec<f64>> {
    let mut effect = vec![0.0; places.len()];
    for row in (0..EFFECT_ROWS).map(|k| k * train.len() / EFFECT_ROWS) {
        let means = file.posterior.latent_means(&varied(train, row, column, places))?;
        let level = means.iter().sum::<f64>() / means.len() as f64;
        for (sum, mean) in effect.iter_mut().zip(means) {
            *sum += (mean - level) / EFFECT_ROWS as f64;
        }
    }
    Ok(effect)
}
