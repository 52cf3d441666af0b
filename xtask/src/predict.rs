//! `cargo xtask predict`

use std::path::PathBuf;

use anyhow::Result;

use crate::model_file::ModelFile;
use crate::table::{Conventions, Table};

#[derive(clap::Args)]
pub struct Arguments {
    /// A model saved by `fit --save`
    model: PathBuf,
    /// The rows to predict; columns are matched by name, and others are ignored
    #[arg(value_name = "NEW.csv")]
    table: PathBuf,
    #[command(flatten)]
    conventions: Conventions,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let ModelFile { posterior, columns, .. } = ModelFile::load(&arguments.model)?;
    let table = Table::read(&arguments.table, &columns.input_names())?;
    let rows = columns.rows(&table, false, arguments.conventions)?;
    let prediction = posterior.predict(&rows.x)?;

    let mut writer = csv::Writer::from_writer(std::io::stdout().lock());
    writer.write_record(["mean", "std"])?;
    let mut predicted = prediction.mean.iter().zip(prediction.std());
    for complete in rows.complete {
        // A row that lacks an input keeps its place, with empty cells.
        writer.serialize(complete.then(|| predicted.next()).flatten().unzip())?;
    }
    Ok(writer.flush()?)
}
