//! `cargo xtask fit`

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use gp_models::prelude::*;
use serde_json::json;

use crate::model_file::{ModelFile, draft_beside};
use crate::plot::{BLACK, BLUE, Chart, Format, GREY, ORANGE, grid};
use crate::progress;
use crate::table::{Conventions, Rows, Schema, Table};

#[derive(clap::Args)]
pub struct Arguments {
    /// A table with a header line
    #[arg(value_name = "TRAIN.csv")]
    train: PathBuf,
    /// The column to predict [default: the last]
    #[arg(long, value_name = "COL")]
    target: Option<String>,
    /// The columns to predict it from [default: all the others]
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    inputs: Vec<String>,
    /// Held-out rows to score the fit on
    #[arg(long, value_name = "TEST.csv")]
    test: Option<PathBuf>,
    /// For example "rbf + periodic * matern52"; see docs/kernels.md
    #[arg(long, default_value = "matern52", value_name = "EXPR")]
    kernel: AnyKernel,
    /// Add a deep kernel, with the default recipe; --kernel is then the one on the raw inputs
    #[arg(long)]
    deep: bool,
    /// The widths of the deep kernel's hidden layers [default: by the number of rows]
    #[arg(long, requires = "deep", value_delimiter = ',', value_name = "W,W")]
    hidden: Option<Vec<usize>>,
    /// The prior mean; a linear one carries a trend on past the data
    #[arg(long, default_value = "constant")]
    mean: MeanName,
    /// How to solve with the covariance matrix
    #[arg(long, default_value = "auto")]
    solver: SolverName,
    /// The most memory that dense matrices may take
    #[arg(long, default_value_t = 8.0, value_name = "GB")]
    memory: f64,
    /// Save the model, for `predict`
    #[arg(long, value_name = "MODEL")]
    save: Option<PathBuf>,
    /// Plot the fit, to a .png or .svg file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Print one JSON object in place of the summary
    #[arg(long)]
    json: bool,
    /// Seeds every random choice
    #[arg(long, default_value_t = 0, value_name = "S")]
    seed: u64,
    #[command(flatten)]
    conventions: Conventions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum MeanName {
    Zero,
    Constant,
    Linear,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum SolverName {
    /// Cholesky up to 10,000 rows, and iterative past that
    Auto,
    Cholesky,
    Iterative,
}

impl Arguments {
    fn model(&self) -> Gp<AnyKernel> {
        let mean = match self.mean {
            MeanName::Zero => Mean::zero(),
            MeanName::Constant => Mean::constant(),
            MeanName::Linear => Mean::linear(),
        };
        let solver = match self.solver {
            SolverName::Auto => Solver::Auto,
            SolverName::Cholesky => Solver::Cholesky,
            SolverName::Iterative => Solver::iterative(),
        };
        Gp::new(self.kernel.clone())
            .with_mean(mean)
            .with_solver(solver)
            .with_memory_budget((1e9 * self.memory) as u64)
            .with_seed(self.seed)
    }
}

pub fn run(arguments: &Arguments) -> Result<()> {
    check_outputs(arguments)?;
    let named: Vec<&str> =
        arguments.inputs.iter().chain(&arguments.target).map(String::as_str).collect();
    let table = Table::read(&arguments.train, &named)?;
    let columns = Schema::infer(
        &table,
        arguments.target.as_deref(),
        &arguments.inputs,
        arguments.conventions,
    )?;
    let complete_rows = |table: Table| {
        let rows = columns.rows(&table, true, arguments.conventions)?;
        ensure!(
            !rows.y.is_empty(),
            "{}: every row has a missing value; choose fuller columns with --inputs",
            table.path.display()
        );
        Ok(rows)
    };
    let train = complete_rows(table)?;
    let test = arguments
        .test
        .as_ref()
        .map(|path| complete_rows(Table::read(path, &columns.input_names())?))
        .transpose()?;

    let started = Instant::now();
    let (model, training) = (arguments.model(), progress::shown("fit", Training::default()));
    let posterior = if arguments.deep {
        DeepRecipe { plain: model, hidden: arguments.hidden.clone(), ..DeepRecipe::default() }
            .fit_with(&train.x, &train.y, training)
    } else {
        model.fit_with(&train.x, &train.y, training)
    }?;
    if arguments.deep && posterior.model().kernel().deep().is_none() {
        eprintln!(
            "note: the network did not clearly help on held-out rows, so the model is the plain one"
        );
    }
    let seconds = started.elapsed().as_secs_f64();
    let file = ModelFile::new(posterior, columns)?;
    if let Some(path) = &arguments.save {
        file.save(path)?;
    }

    let mut figures = json!({ "rows": train.y.len(), "solver": file.posterior.report().solver, "fit_seconds": seconds });
    let mut text = format!("{}\n\nfitted in {seconds:.2} s", summary(&file));
    let held_out =
        test.map(|test| anyhow::Ok((file.posterior.predict(&test.x)?, test))).transpose()?;
    if let Some((prediction, test)) = &held_out {
        let (rmse, nlpd, coverage) = (
            prediction.rmse(&test.y)?,
            prediction.nlpd(&test.y)?,
            prediction.coverage(&test.y, 0.95)?,
        );
        (figures["rmse"], figures["nlpd"], figures["coverage95"]) =
            (json!(rmse), json!(nlpd), json!(coverage));
        let (rows, rmse, percent) = (test.y.len(), Param::new(rmse), 100.0 * coverage);
        text += &format!(
            "\non {rows} test rows: RMSE {rmse}, NLPD {nlpd:.3}, and 95% intervals cover {percent:.1}%"
        );
    }
    println!("{}", if arguments.json { figures.to_string() } else { text });
    arguments
        .plot
        .as_ref()
        .map_or(Ok(()), |path| chart(&file, &train, held_out.as_ref())?.save(path))
}

/// The library's summary, with the columns' names.
fn summary(file: &ModelFile) -> String {
    let features = file.columns.inputs.iter().flat_map(|column| column.features());
    let inputs: Vec<(String, String)> =
        features.enumerate().map(|(index, name)| (format!("[{index}]"), name)).collect();
    let listed: Vec<String> =
        inputs.iter().map(|(index, name)| format!("{index} {name}")).collect();
    // Where a kernel picks columns or has a network, its indices are no longer the inputs'.
    let kernel = file.posterior.model().kernel().to_string();
    let named =
        |line: &str| match inputs.iter().find(|(index, _)| line.contains(&format!("{index} "))) {
            Some((_, name)) if !kernel.contains('[') && !kernel.contains("deep") => {
                format!("{line:40} {name}")
            }
            _ => line.to_owned(),
        };
    let lines: Vec<String> = file.posterior.to_string().lines().map(named).collect();
    format!(
        "target    {}\ninputs    {}\n{}",
        file.columns.target.name,
        listed.join(", "),
        lines.join("\n")
    )
}

/// Finds out before a long fit that its results could not be written, or would replace its data.
fn check_outputs(arguments: &Arguments) -> Result<()> {
    arguments.plot.as_deref().map(Format::of).transpose()?;
    let identity = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    let mut taken: Vec<_> = [Some(&arguments.train), arguments.test.as_ref()]
        .into_iter()
        .flatten()
        .map(|path| identity(path))
        .collect();
    for path in [&arguments.save, &arguments.plot].into_iter().flatten() {
        ensure!(
            !taken.contains(&identity(path)),
            "writing {} would replace another file of this run; choose another name",
            path.display()
        );
        ensure!(!path.is_dir(), "{} is a folder; give a file's name", path.display());
        draft_beside(path).with_context(|| format!("cannot write {}", path.display()))?;
        taken.push(identity(path));
    }
    Ok(())
}

/// The fitted curve if there is one input, and otherwise predicted against observed values.
fn chart(file: &ModelFile, train: &Rows, held_out: Option<&(Prediction, Rows)>) -> Result<Chart> {
    let target = &file.columns.target.name;
    let range = |values: &[f64]| {
        values.iter().fold((f64::MAX, f64::MIN), |(low, high), &v| (low.min(v), high.max(v)))
    };
    if train.x.ncols() == 1 {
        let (x, test_x) =
            (train.x.col_as_slice(0), held_out.map_or(&[][..], |(_, test)| test.x.col_as_slice(0)));
        let (low, high) = range(&[x, test_x].concat());
        let queries = grid(low, high, 600);
        let prediction = file.posterior.predict(&queries)?;
        let mut chart =
            Chart::new("The fitted function", &file.columns.inputs[0].features()[0], target)
                .band(&queries, &prediction, BLUE)
                .points("training rows", x, &train.y, GREY);
        if let Some((_, test)) = held_out {
            chart = chart.points("test rows", test_x, &test.y, ORANGE);
        }
        return Ok(chart.line("mean", &queries, &prediction.mean, BLUE));
    }
    let (label, predicted, observed) = match held_out {
        Some((prediction, test)) => ("test rows", prediction.mean.clone(), &test.y),
        None => ("training rows", file.posterior.predict_mean(&train.x)?, &train.y),
    };
    let ends: [f64; 2] = range(observed).into();
    Ok(Chart::new(
        "Predicted against observed",
        &format!("observed {target}"),
        &format!("predicted {target}"),
    )
    .dashed("exact", &ends, &ends, BLACK)
    .points(label, observed, &predicted, BLUE))
}
