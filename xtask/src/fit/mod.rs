//! `cargo xtask fit`

mod chart;
mod folds;
mod model;

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use gp_models::Scores;
use gp_models::prelude::{Param, Transform};
use serde_json::json;

use crate::model_file::{ModelFile, draft_beside};
use crate::plot::Format;
use crate::table::{Conventions, Schema, Table};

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
    #[command(flatten)]
    folds: folds::Options,
    /// Save the model, for `predict`
    #[arg(long, value_name = "MODEL")]
    save: Option<PathBuf>,
    /// Plot the fit, to a .png or .svg file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Print one JSON object in place of the summary
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    conventions: Conventions,
    #[command(flatten)]
    model: model::Options,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    check_outputs(arguments)?;
    let named: Vec<&str> =
        arguments.inputs.iter().chain(&arguments.target).map(String::as_str).collect();
    let table = Table::read(&arguments.train, &named)?;
    let columns = Schema::infer(
        &table,
        arguments.target.as_deref(),
        arguments.model.target(),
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

    for (class, label) in columns.target.labels().iter().enumerate() {
        if train.y.iter().filter(|&&y| y == class as f64).count() == 1 {
            eprintln!("note: only one row has the class {label:?}; check its spelling");
        }
    }

    let classes = columns.target.labels().len();
    let validated = arguments.folds.scores(&columns, &train, &arguments.model, classes)?;
    let started = Instant::now();
    let posterior = arguments.model.fit(&train, classes)?;
    let seconds = started.elapsed().as_secs_f64();
    let file = ModelFile::new(posterior, columns)?;
    if let Some(path) = &arguments.save {
        file.save(path)?;
    }

    let mut figures = json!({ "rows": train.y.len(), "solver": file.posterior.report().solver, "fit_seconds": seconds });
    let mut text = format!("{}\n\nfitted in {seconds:.2} s", summary(&file));
    let tested =
        test.as_ref().map(|test| file.posterior.scores(test.x.as_ref(), &test.y)).transpose()?;
    for (scores, kind) in [(tested, "test"), (validated, "held-out")] {
        let Some(Scores { rows, rmse, nlpd, coverage95, accuracy, .. }) = scores else { continue };
        text += &format!("\non {rows} {kind} rows:");
        let keys = [
            ("rmse", rmse),
            ("accuracy", accuracy),
            ("nlpd", Some(nlpd)),
            ("coverage95", coverage95),
        ];
        for (key, score) in keys.into_iter().filter_map(|(key, score)| Some((key, score?))) {
            figures[key] = json!(score);
            text += &format!("  {key} {}", Param::new(score).with_transform(Transform::Identity));
        }
    }
    println!("{}", if arguments.json { figures.to_string() } else { text });
    arguments
        .plot
        .as_ref()
        .map_or(Ok(()), |path| chart::draw(&file, &train, test.as_ref())?.save(path))
}

/// The library's summary, with the columns' names.
fn summary(file: &ModelFile) -> String {
    let inputs: Vec<String> =
        file.columns.inputs.iter().flat_map(|column| column.features()).collect();
    let listed: Vec<String> =
        inputs.iter().enumerate().map(|(index, name)| format!("[{index}] {name}")).collect();
    // Where a kernel picks columns or has a network, its indices are no longer the inputs'.
    let kernel = file.posterior.kernel().to_string();
    let labels = file.columns.target.labels();
    let named = |line: &str| {
        let has = |index: &usize| line.contains(&format!("[{index}] "));
        let name = if line.starts_with("mean.level") {
            (0..labels.len()).find(has).map(|class| &labels[class])
        } else if kernel.contains('[') || kernel.contains("deep") {
            None
        } else {
            (0..inputs.len()).find(has).map(|input| &inputs[input])
        };
        name.map_or(line.to_owned(), |name| format!("{line:64} {name}"))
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
