//! Two years of daily sales, with a few broken readings, are forecast for a quarter. The model is told nothing: it
//! finds the outliers, the trend and the week itself.

use anyhow::Result;
use gp_models::linalg::Probes;
use gp_models::prelude::*;
use serde_json::json;

use super::Outcome;
use crate::plot::{BLUE, Chart, GREY, ORANGE};
use crate::progress;

const DAYS: usize = 730;
const HORIZON: usize = 91;
const WEEK: [f64; 7] = [0.85, 0.9, 0.9, 0.95, 1.1, 1.35, 0.95];

/// The chart starts here, so that single weeks can be seen.
const FIRST_SHOWN: usize = 620;

pub fn run(seed: u64) -> Result<Outcome> {
    let noise =
        Probes::Normal.draw(DAYS + HORIZON, 1, &mut Xoshiro256PlusPlus::seed_from_u64(seed));
    let days: Vec<f64> = (0..DAYS + HORIZON).map(|day| day as f64).collect();
    let sold =
        |day: usize| 200.0 * WEEK[day % 7] * (day as f64 / 700.0 + 0.04 * noise[(day, 0)]).exp();
    let sales: Vec<f64> = (0..days.len()).map(sold).collect();
    let (x, x_test) = days.split_at(DAYS);
    let (y, y_test) = sales.split_at(DAYS);
    let mut recorded = y.to_vec();
    for day in [40, 41, 300, 555] {
        recorded[day] = -9999.0;
    }

    let training = progress::shown("sales", Training::default());
    let fit = Gp::automatic().with_seed(seed).fit_with(x, &recorded, training)?;

    let scores = fit.predict(x_test)?.scores(y_test)?;
    let shown = &days[FIRST_SHOWN..];
    let forecast = fit.predict(shown)?;
    let (low, high): (Vec<f64>, Vec<f64>) = forecast.interval(0.95)?.into_iter().unzip();
    let chart = Chart::new("Daily sales, forecast for a quarter", "day", "sales")
        .between("95% of new observations", shown, &low, &high, BLUE)
        .points("training days", &x[FIRST_SHOWN..], &y[FIRST_SHOWN..], GREY)
        .points("held-out days", x_test, y_test, ORANGE)
        .line("mean", shown, &forecast.mean, BLUE);
    let [rmse, coverage] = [scores.rmse, scores.coverage95].map(Option::unwrap_or_default);
    Ok(Outcome {
        text: format!(
            "{fit}\n\nOver the held-out quarter: RMSE {rmse:.1}, and 95% intervals cover {:.0}%.",
            100.0 * coverage
        ),
        figures: json!({ "rmse": rmse, "nlpd": scores.nlpd, "coverage95": coverage, "findings": fit.findings() }),
        charts: vec![("forecast.png", chart)],
    })
}
