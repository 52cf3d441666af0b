//! Six kinds of data that a plain Gaussian process describes badly, each with the model that suits it.
//!
//! Each function makes its data, and fits it with one builder call.

use anyhow::{Context, Result};
use gp_models::likelihood::Likelihood;
use gp_models::prelude::*;
use rand_distr::StandardNormal;
use serde_json::{Map, json};

use super::Outcome;
use crate::plot::{BLACK, BLUE, Chart, GREY, grid};

const ROWS: usize = 120;

type Random = Xoshiro256PlusPlus;

/// What a model predicts at the inputs, beside what is true there.
struct Panel {
    title: &'static str,
    targets: Vec<f64>,
    truth: Vec<f64>,
    centre: Vec<f64>,
    interval: Vec<(f64, f64)>,
}

pub fn run(seed: u64) -> Result<Outcome> {
    let x = grid(0.0, 10.0, ROWS);
    let rng = &mut Random::seed_from_u64(seed);
    let panels = [
        ("correlated", correlated(&x, rng)?),
        ("varying_noise", varying_noise(&x, rng)?),
        ("skewed", skewed(&x, rng)?),
        ("counts", counts(&x, rng)?),
        ("outliers", outliers(&x, rng)?),
        ("trials", trials(&x, rng)?),
    ];
    let mut figures = Map::new();
    let mut lines = Vec::new();
    let mut charts = Vec::new();
    for (name, panel) in panels {
        let error = panel.relative_error();
        figures.insert(name.to_owned(), json!(error));
        lines.push(format!("{}: off by {:.0}% of the signal", panel.title, 100.0 * error));
        charts.push(panel.chart(&x));
    }
    let charts = vec![("targets.png", Chart::grid(charts, 2))];
    Ok(Outcome { text: lines.join("\n"), figures: figures.into(), charts })
}

fn correlated(x: &[f64], rng: &mut Random) -> Result<Panel> {
    let wave = |x: f64| x.sin() + 0.5 * (2.3 * x).cos();
    let truth: Vec<f64> = x.iter().map(|&x| 20.0 - 4.0 * wave(x)).collect();
    let is_missing = |row: usize| (4.0..8.0).contains(&x[row]);
    let row = |row: usize| {
        let second = if is_missing(row) { f64::NAN } else { truth[row] + 0.6 * normal(rng) };
        [wave(x[row]) + 0.1 * normal(rng), second]
    };
    let y: Vec<[f64; 2]> = (0..ROWS).map(row).collect();

    let fit = Gp::default().with_correlated_outputs().fit(x, &y)?;
    let second = fit.predict(x)?.target(1).context("there are two outputs")?;
    Ok(Panel {
        title: "A gap, filled from a correlated output",
        targets: y.iter().map(|row| row[1]).collect(),
        truth,
        interval: second.interval(0.95)?,
        centre: second.mean,
    })
}

fn varying_noise(x: &[f64], rng: &mut Random) -> Result<Panel> {
    let truth: Vec<f64> = x.iter().map(|x| x.sin()).collect();
    let noise = |x: f64| 0.05 + 0.5 * (-(x - 6.0).powi(2) / 4.0).exp();
    let targets: Vec<f64> = x.iter().map(|&x| x.sin() + noise(x) * normal(rng)).collect();

    let prediction = Gp::default().with_noise(Noise::varying()).fit(x, &targets)?.predict(x)?;
    let interval = prediction.interval(0.95)?;
    Ok(Panel { title: "Noise that varies", targets, truth, centre: prediction.mean, interval })
}

fn skewed(x: &[f64], rng: &mut Random) -> Result<Panel> {
    let truth: Vec<f64> = x.iter().map(|x| 10.0 * (1.3 * (0.9 * x).sin()).exp()).collect();
    let targets: Vec<f64> = truth.iter().map(|median| median * (0.3 * normal(rng)).exp()).collect();

    let fit = Gp::default().with_transform(TargetTransform::log()).fit(x, &targets)?;
    let prediction = fit.predict(x)?;
    Ok(Panel {
        title: "Skewed targets, under a log transform",
        targets,
        truth,
        centre: prediction.median()?,
        interval: prediction.interval(0.95)?,
    })
}

fn counts(x: &[f64], rng: &mut Random) -> Result<Panel> {
    let truth: Vec<f64> = x.iter().map(|x| 3.0 * (1.5 * (0.8 * x).cos()).exp()).collect();
    let count = |&rate: &f64| Ok(rng.sample(rand_distr::Poisson::new(rate)?));
    let targets = truth.iter().map(count).collect::<Result<Vec<f64>>>()?;

    Panel::under(Poisson, "Counts, under a Poisson likelihood", x, targets, truth)
}

fn outliers(x: &[f64], rng: &mut Random) -> Result<Panel> {
    let truth: Vec<f64> = x.iter().map(|x| x.cos()).collect();
    let noise = |row: usize| if row % 12 == 5 { 2.0 } else { 0.1 };
    let targets: Vec<f64> = (0..ROWS).map(|row| truth[row] + noise(row) * normal(rng)).collect();

    Panel::under(StudentT::default(), "Outliers, under a Student-t likelihood", x, targets, truth)
}

fn trials(x: &[f64], rng: &mut Random) -> Result<Panel> {
    const TRIALS: u32 = 10;
    let chances: Vec<f64> =
        x.iter().map(|x| 1.0 / (1.0 + (-3.0 * (0.7 * x).sin()).exp())).collect();
    let successes = |&chance: &f64| (0..TRIALS).filter(|_| rng.random_bool(chance)).count() as f64;
    let targets: Vec<f64> = chances.iter().map(successes).collect();

    let truth = chances.iter().map(|chance| f64::from(TRIALS) * chance).collect();
    let likelihood = Binomial { trials: Some(TRIALS.into()) };
    Panel::under(
        likelihood,
        "Successes in ten trials, under a binomial likelihood",
        x,
        targets,
        truth,
    )
}

fn normal(rng: &mut Random) -> f64 {
    rng.sample(StandardNormal)
}

impl Panel {
    /// Fits the targets under a likelihood.
    fn under(
        likelihood: impl Likelihood + Clone,
        title: &'static str,
        x: &[f64],
        targets: Vec<f64>,
        truth: Vec<f64>,
    ) -> Result<Self> {
        let fit = Gp::default().with_likelihood(likelihood).fit(x, &targets)?;
        let prediction = fit.predict(x)?;
        let interval = prediction.interval(0.95)?;
        Ok(Self { title, targets, truth, centre: prediction.mean()?, interval })
    }

    /// The fit's RMSE against the truth, as a share of the truth's standard deviation.
    fn relative_error(&self) -> f64 {
        let level = self.truth.iter().sum::<f64>() / ROWS as f64;
        let signal: f64 = self.truth.iter().map(|truth| (truth - level).powi(2)).sum();
        let errors = self.truth.iter().zip(&self.centre).map(|(truth, own)| (truth - own).powi(2));
        (errors.sum::<f64>() / signal).sqrt()
    }

    fn chart(&self, x: &[f64]) -> Chart {
        let (low, high): (Vec<f64>, Vec<f64>) = self.interval.iter().copied().unzip();
        let present = x.iter().zip(&self.targets).filter(|(_, target)| !target.is_nan());
        let (seen_x, seen_y): (Vec<f64>, Vec<f64>) = present.unzip();
        Chart::new(self.title, "", "")
            .between("95% of new targets", x, &low, &high, BLUE)
            .points("data", &seen_x, &seen_y, GREY)
            .dashed("truth", x, &self.truth, BLACK)
            .line("fit", x, &self.centre, BLUE)
    }
}
