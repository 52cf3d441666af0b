//! `cargo xtask demo`. Each demo uses only the public API, and is meant to be read.

mod classify;
mod co2;
mod deep_kernel;
mod few_rows;
mod forecast;
mod inducing;
mod kernels;
mod large;
mod logpdf;
mod map;
mod targets;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde_json::{Map, Value};

use crate::output::print;
use crate::plot::Chart;

#[derive(clap::Args)]
pub struct Arguments {
    /// Which demo to run [default: every quick one]
    name: Option<Name>,
    /// Seeds the data and every other random choice
    #[arg(long, default_value_t = 0, value_name = "S")]
    seed: u64,
    /// Where to write the plots
    #[arg(long, default_value = "target/demo", value_name = "DIR")]
    out: PathBuf,
    /// Print one JSON object; with no name, it holds each demo's object under that demo's name
    #[arg(long)]
    json: bool,
    /// The widths of the hidden layers in `deep-kernel`
    #[arg(long, default_value = "32", value_delimiter = ',', value_name = "W,W")]
    hidden: Vec<usize>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Name {
    /// An automatic model finds the trend, the week and the outliers in daily sales
    Forecast,
    /// A network and a Matérn kernel learn a sawtooth together
    DeepKernel,
    /// A Gaussian log-density and its gradient, matrix-free and dense
    Logpdf,
    /// A trend, seasons and weather forecast the CO₂ at Mauna Loa
    Co2,
    /// A classifier tells two spirals apart
    Classify,
    /// Functions drawn from each kernel's prior
    Kernels,
    /// A map with gaps is filled in from 20,000 points, by nearest neighbours
    Map,
    /// Correlated outputs, varying noise, skewed targets, counts, outliers and trials
    Targets,
    /// A few inducing points stand in for many rows
    Inducing,
    /// On seven rows, the default fit beside maximum likelihood
    FewRows,
    /// An exact GP on 50,000 rows, matrix-free; it runs only by name
    Large,
}

const QUICK: [Name; 10] = [
    Name::Forecast,
    Name::DeepKernel,
    Name::Logpdf,
    Name::Co2,
    Name::Classify,
    Name::Kernels,
    Name::Map,
    Name::Targets,
    Name::Inducing,
    Name::FewRows,
];

/// What a demo found.
struct Outcome {
    text: String,
    figures: Value,
    /// Each with its file's name.
    charts: Vec<(&'static str, Chart)>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    std::fs::create_dir_all(&arguments.out)
        .with_context(|| format!("cannot create {}", arguments.out.display()))?;
    let mut all = Map::new();
    // A failure to print does not stop the other demos from plotting.
    let mut printed = Ok(());
    for name in arguments.name.map_or(QUICK.to_vec(), |name| vec![name]) {
        let outcome = match name {
            Name::DeepKernel => deep_kernel::run(arguments.seed, &arguments.hidden),
            Name::Forecast => forecast::run(arguments.seed),
            Name::Logpdf => logpdf::run(arguments.seed),
            Name::Co2 => co2::run(arguments.seed),
            Name::Classify => classify::run(arguments.seed),
            Name::Kernels => kernels::run(arguments.seed),
            Name::Map => map::run(arguments.seed),
            Name::Targets => targets::run(arguments.seed),
            Name::Inducing => inducing::run(arguments.seed),
            Name::FewRows => few_rows::run(arguments.seed),
            Name::Large => large::run(arguments.seed),
        }?;
        let name = name.to_possible_value().expect("no demo is hidden").get_name().to_owned();
        let mut text = format!("== {name} ==\n{}", outcome.text);
        for (file, chart) in outcome.charts {
            let path = arguments.out.join(file);
            chart.save(&path)?;
            text += &format!("\nplot: {}", path.display());
        }
        if !arguments.json {
            printed = printed.and(print(text));
        }
        all.insert(name, outcome.figures);
    }
    match (arguments.json, all.values().next()) {
        (true, Some(figures)) if arguments.name.is_some() => print(figures),
        (true, _) => print(Value::Object(all)),
        (false, _) => printed,
    }
}
