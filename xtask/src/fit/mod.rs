//! `cargo xtask fit`

mod chart;
mod folds;
mod model;
mod parts;
mod summary;
mod targets;

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use serde_json::json;

use crate::model_file::ModelFile;
use crate::output::{note, print};
use crate::plot::Format;
use crate::table::{Conventions, Roles, Schema, Table};

#[derive(clap::Args)]
pub struct Arguments {
    /// A table with a header line
    #[arg(value_name = "TRAIN.csv")]
    train: PathBuf,
    /// The column to predict, or several that are correlated [default: the last]
    #[arg(long, value_name = "COL[,COL]")]
    target: Option<String>,
    /// The columns to predict it from [default: all the others]
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    inputs: Vec<String>,
    /// Columns that hold labels, even if these look like numbers
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    labels: Vec<String>,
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
    let one_target = arguments.target.iter().filter(|text| !text.contains(','));
    let named: Vec<&str> = arguments.inputs.iter().chain(one_target).map(String::as_str).collect();
    let table = Table::read(&arguments.train, &named)?;
    let roles = Roles {
        target: arguments.target.as_deref(),
        needed: arguments.model.targets.needed(),
        size: arguments.model.targets.size()?,
        inputs: &arguments.inputs,
        labelled: &arguments.labels,
    };
    let columns = Schema::infer(&table, &roles, arguments.conventions)?;
    let complete_rows = |table: Table| {
        let rows = columns.rows(&table, true, arguments.conventions)?;
        ensure!(
            rows.len() > 0,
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
        if train.y.col(0).iter().filter(|&&y| y == class as f64).count() == 1 {
            note!("only one row has the class {label:?}; check its spelling");
        }
    }

    let validated = arguments.folds.scores(&columns, &train, &arguments.model)?;
    let started = Instant::now();
    let posterior = arguments.model.fit(&columns, &train)?;
    let seconds = started.elapsed().as_secs_f64();
    let summary = summary::describe(&columns, &train, &posterior, arguments.model.picks_columns());
    let posterior =
        if arguments.model.without_rows { posterior.without_rows()? } else { posterior };
    let file = ModelFile::new(posterior, columns)?;

    // Each result is written even if another cannot be.
    let saved = arguments.save.as_ref().map_or(Ok(()), |path| file.save(path));
    let plot = |path: &PathBuf| chart::draw(&file, &train, test.as_ref())?.save(path);
    let plotted = arguments.plot.as_ref().map_or(Ok(()), plot);
    let solver = file.posterior.report().solver;
    let mut figures = json!({ "rows": train.len(), "solver": solver, "fit_seconds": seconds });
    if let Some(approximation) = file.posterior.report().approximation {
        figures["approximation"] = json!(approximation);
    }
    if arguments.model.is_automatic() {
        figures["kernel"] = json!(file.posterior.kernel().to_string());
        figures["findings"] = json!(file.posterior.findings());
    }
    let mut text = format!("{summary}\n\nfitted in {seconds:.2} s");
    let report = || {
        let tested = test
            .as_ref()
            .map(|test| file.posterior.scores(test).context("cannot score the test file"))
            .transpose()?;
        for (scores, kind) in [(tested, "test"), (validated, "held-out")] {
            if let Some(scores) = scores {
                let unit = if file.columns.targets().len() > 1 { "values" } else { "rows" };
                summary::add_scores(&scores, &format!("{kind} {unit}"), &mut text, &mut figures);
            }
        }
        let by_target = test.map(|test| file.posterior.scores_by_target(&test)).transpose()?;
        for (scores, target) in by_target.into_iter().flatten().zip(file.columns.targets()) {
            if let Some(scores) = scores {
                summary::add_scores(
                    &scores,
                    &format!("of {}", target.name),
                    &mut text,
                    &mut figures["targets"][&target.name],
                );
            }
        }
        print(if arguments.json { figures.to_string() } else { text })
    };
    saved.and(plotted).and(report())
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
        gp_models::file::check_writable(path)?;
        taken.push(identity(path));
    }
    Ok(())
}
