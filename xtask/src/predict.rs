//! `cargo xtask predict`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::fitted::Forecast;
use crate::model_file::ModelFile;
use crate::output::{note, printed};
use crate::table::{Conventions, Table};

#[derive(clap::Args)]
pub struct Arguments {
    /// A model saved by `fit --save`
    model: PathBuf,
    /// The rows to predict; columns are matched by name, and others are ignored
    #[arg(value_name = "NEW.csv")]
    table: PathBuf,
    /// Also write the median and the ends of the 95% interval
    #[arg(long)]
    intervals: bool,
    #[command(flatten)]
    conventions: Conventions,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let ModelFile { posterior, columns, .. } = ModelFile::load(&arguments.model)?;
    let table = Table::read(&arguments.table, &columns.input_names())?;
    let rows = columns.rows(&table, false, arguments.conventions)?;
    if let (Some(size), None) = (&columns.size, &rows.sizes) {
        note!("the file has no column {:?}, so each prediction is for one unit of it", size.name);
    }
    let mut forecasts = posterior.forecasts(&rows, arguments.intervals)?;

    // A column for each thing predicted, under its name.
    let numbers = |name: &str, values: &[f64]| {
        (name.to_owned(), values.iter().map(|value| format!("{value:?}")).collect::<Vec<_>>())
    };
    let mut table = Vec::new();
    for (Forecast { moments, quantiles, .. }, target) in forecasts.iter().zip(columns.targets()) {
        let suffix = if forecasts.len() > 1 { format!("_{}", target.name) } else { String::new() };
        let moments = moments.iter().flat_map(|(mean, std)| [("mean", mean), ("std", std)]);
        let quantiles = ["median", "low95", "high95"].into_iter().zip(quantiles.iter().flatten());
        table.extend(
            moments
                .chain(quantiles)
                .map(|(name, values)| numbers(&format!("{name}{suffix}"), values)),
        );
    }
    if let Some((likeliest, probabilities)) = forecasts.remove(0).classes {
        let labels = columns.target.labels();
        ensure!(
            labels.len() <= probabilities.ncols()
                && likeliest.iter().all(|&class| class < labels.len()),
            "the model's classes do not match its labels"
        );
        table.push((
            "class".to_owned(),
            likeliest.iter().map(|&class| as_text(&labels[class])).collect(),
        ));
        table.extend(labels.iter().enumerate().map(|(class, label)| {
            numbers(&format!("p_{label}"), probabilities.col_as_slice(class))
        }));
    }

    let mut writer = csv::Writer::from_writer(Vec::new());
    let mut predicted = 0..;
    writer.write_record(table.iter().map(|(name, _)| name))?;
    for complete in rows.complete {
        // A row that lacks an input keeps its place, with empty cells.
        let row = complete.then(|| predicted.next()).flatten();
        writer.write_record(table.iter().map(|(_, cells)| row.map_or("", |row| &cells[row])))?;
    }
    printed(std::io::stdout().write_all(&writer.into_inner()?))
}

/// A spreadsheet would run a label such as `=1+1` as a formula. An apostrophe keeps it text.
fn as_text(label: &str) -> String {
    if label.starts_with(['=', '+', '-', '@']) && label.parse::<f64>().is_err() {
        format!("'{label}")
    } else {
        label.to_owned()
    }
}
