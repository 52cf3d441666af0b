//! Charts of the parts that an automatic fit found.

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

/// A panel for each season and each additive part, and for what a series has besides its seasons.
pub fn draw(file: &ModelFile, train: &Rows) -> Result<Vec<Chart>> {
    let names = file.columns.features();
    let ends = |column: usize| range(train.x.col_as_slice(column));
    let panel =
        |title: &str, column: usize, [low, high]: [f64; 2], terms: std::ops::Range<usize>| {
            let places = grid(low, high, POINTS);
            let x = Mat::from_fn(POINTS, train.x.ncols(), |i, k| {
                if k == column { places[i] } else { train.x[(0, k)] }
            });
            let parts = file.posterior.terms(&x)?;
            let sum: Vec<f64> = (0..POINTS)
                .map(|i| parts[terms.clone()].iter().map(|part| part.mean[i]).sum())
                .collect();
            let days = file.columns.is_in_days(column).then_some([low, high]);
            let chart = Chart::new(title, &names[column], "effect").with_dates(days);
            anyhow::Ok(chart.line("", &places, &sum, BLUE))
        };
    let mut panels = Vec::new();
    for finding in file.posterior.findings() {
        match *finding {
            Finding::Season { column, period, term, .. } => {
                let [low, high] = ends(column);
                if panels.is_empty() && names.len() == 1 {
                    panels.push(panel(
                        "The trend, which is what is left without the seasons",
                        column,
                        [low, high],
                        0..term,
                    )?);
                }
                let recent = [low.max(high - PERIODS * period), high];
                panels.push(panel(
                    &format!("The season of period {period:.4}"),
                    column,
                    recent,
                    term..term + 1,
                )?);
            }
            Finding::AdditiveParts { ref terms } => {
                for &(column, term) in terms {
                    panels.push(panel(
                        "This input's own effect",
                        column,
                        ends(column),
                        term..term + 1,
                    )?);
                }
            }
            _ => {}
        }
    }
    Ok(panels)
}
