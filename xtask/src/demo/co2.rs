//! Forecasting the CO₂ at Mauna Loa with a kernel built from parts, each of which can be read on
//! its own afterwards. The data is Keeling and Whorf's, weekly from 1958 to 2001.

use anyhow::Result;
use gp_models::prelude::*;
use serde_json::json;

use super::Outcome;
use crate::plot::{BLUE, Chart, GREY, ORANGE, grid};
use crate::progress;

const HELD_OUT_FROM: f64 = 1992.0;

pub fn run(seed: u64) -> Result<Outcome> {
    let mut reader = csv::Reader::from_reader(&include_bytes!("../../data/co2.csv")[..]);
    let (years, ppm): (Vec<f64>, Vec<f64>) =
        reader.deserialize::<(f64, f64)>().collect::<Result<_, _>>()?;
    let split = years.partition_point(|&year| year < HELD_OUT_FROM);
    let (x, x_test) = years.split_at(split);
    let (y, y_test) = ppm.split_at(split);

    // A trend that bends, a cycle whose shape may drift, and short-term changes. No value is given, not even the
    // period: each starts from the data, in years and ppm. Each part has a state-space form, so the fit is O(n).
    let kernel = IntegratedRandomWalk::new() + Periodic::new() * Matern12::ard() + Matern12::ard();
    let fit = Gp::new(kernel).with_seed(seed).fit_with(
        x,
        y,
        progress::shown("CO₂", Training::default()),
    )?;

    let held_out = fit.predict(x_test)?;
    let rmse = held_out.rmse(y_test)?;
    let nlpd = held_out.nlpd(y_test)?;
    let coverage = held_out.coverage(y_test, 0.95)?;
    let period = fit.model().parameter("periodic.period")?.value();

    let queries = grid(1958.0, 2005.0, 1400);
    let forecast = fit.predict(&queries)?;
    let forecast_chart = Chart::new("CO₂ at Mauna Loa, forecast from 1992", "year", "ppm")
        .band(&queries, &forecast.mean, &forecast.std(), BLUE)
        .points("training weeks", x, y, GREY)
        .points("held-out weeks", x_test, y_test, ORANGE)
        .line("mean", &queries, &forecast.mean, BLUE);
    let mut charts = vec![("co2.png", forecast_chart)];

    let parts = [
        ("co2-trend.png", "The trend"),
        ("co2-seasons.png", "The seasons"),
        ("co2-short-term.png", "Short-term changes"),
    ];
    for ((file, title), part) in parts.into_iter().zip(fit.predict_terms(&queries)?) {
        charts.push((file, Chart::new(title, "year", "ppm").line("", &queries, &part.mean, BLUE)));
    }

    Ok(Outcome {
        text: format!(
            "{fit}\n\nOver the ten held-out years: RMSE {rmse:.2} ppm, and 95% intervals cover {:.0}%.",
            100.0 * coverage
        ),
        figures: json!({ "rmse": rmse, "nlpd": nlpd, "coverage95": coverage, "period": period }),
        charts,
    })
}
