//! `--folds`: scores on rows that are held out in turn.

use anyhow::{Context, Result, ensure};

use gp_models::{Fold, Folds, Scores};

use super::model;
use crate::table::{Rows, Schema};

#[derive(clap::Args)]
#[group(id = "validation")]
pub struct Options {
    /// Score the fit by cross-validation, with this many folds of random rows
    #[arg(long, value_name = "K", conflicts_with = "test")]
    folds: Option<usize>,
    /// Make each fold a compact region of the inputs
    #[arg(long, requires = "folds")]
    blocks: bool,
    /// Predict each span of this input column from the earlier ones
    #[arg(long, requires = "folds", conflicts_with = "blocks", value_name = "COL")]
    time: Option<String>,
}

impl Options {
    /// `None` if no folds were asked for.
    pub fn scores(
        &self,
        columns: &Schema,
        rows: &Rows,
        model: &model::Options,
    ) -> Result<Option<Scores>> {
        let folds = match (self.folds, &self.time) {
            (None, _) => return Ok(None),
            (Some(folds), Some(name)) => Folds::Time { folds, column: time_column(columns, name)? },
            (Some(folds), None) if self.blocks => Folds::Blocks(folds),
            (Some(folds), None) => Folds::Random(folds),
        };
        let score = |Fold { train, test }| {
            let fit = model.fit(columns, &rows.select(&train));
            fit.context("the training rows of one fold cannot be fitted")?
                .scores(&rows.select(&test))
        };
        let folds = folds
            .split(&rows.x, rows.observed(), model.seed)
            .with_context(|| format!("cannot make these --folds from {} rows", rows.len()))?;
        let each = folds.into_iter().map(score).collect::<Result<Vec<_>>>()?;
        Ok(Some(Scores::pooled(&each)))
    }
}

/// The column's place among the model's inputs, where one of labels takes several.
fn time_column(columns: &Schema, name: &str) -> Result<usize> {
    let index =
        columns.inputs.iter().position(|column| column.name.to_lowercase() == name.to_lowercase());
    let index = index.with_context(|| {
        format!("--time names {name:?}, but the inputs are {:?}", columns.input_names())
    })?;
    ensure!(
        columns.inputs[index].labels().is_empty(),
        "--time needs numbers or dates, but {name:?} holds labels"
    );
    Ok(columns.inputs[..index].iter().map(|column| column.features().len()).sum())
}
