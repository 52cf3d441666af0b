//! Which columns a model uses, and how each becomes numbers.

use anyhow::{Result, bail, ensure};
use gp_models::faer::Mat;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::cells::is_missing;
use super::kinds::{kind_of, target_kind};
use super::values::{Cells, Reader};
use super::{Conventions, Table};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schema {
    pub inputs: Vec<Column>,
    pub target: Column,
    /// Those of the training file, which settle what a later file leaves open.
    conventions: Conventions,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
}

#[derive(Serialize, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Number,
    Date,
    /// A whole number from zero, as a target.
    Count,
    /// The labels, sorted, each as it was first written.
    Category(Vec<String>),
}

/// What the model needs its target to be.
#[derive(Clone, Copy)]
pub enum Target {
    Number,
    Count,
    Classes { most: usize },
}

/// The rows of a table that have every value.
pub struct Rows {
    pub x: Mat<f64>,
    /// Empty if the target was not asked for.
    pub y: Vec<f64>,
    /// For each row of the table, whether it is here.
    pub complete: Vec<bool>,
}

impl Column {
    /// None, unless it is a category.
    pub fn labels(&self) -> &[String] {
        if let Kind::Category(labels) = &self.kind { labels } else { &[] }
    }

    /// What each of its columns in x stands for. Two labels need one column, and more one each.
    pub fn features(&self) -> Vec<String> {
        match &self.kind {
            Kind::Number | Kind::Count => vec![self.name.clone()],
            Kind::Date => vec![format!("{} (in days)", self.name)],
            Kind::Category(labels) => labels
                .iter()
                .skip(usize::from(labels.len() == 2))
                .map(|label| format!("{} = {label}", self.name))
                .collect(),
        }
    }
}

impl Schema {
    /// Works out the columns from a training table. If `inputs` is empty, it is every other
    /// column that can serve, and a note says why any cannot.
    pub fn infer(
        table: &Table,
        target: Option<&str>,
        needed: Target,
        inputs: &[String],
        given: Conventions,
    ) -> Result<Self> {
        let path = table.path.display();
        let target = target.map_or(Ok(table.names.len() - 1), |name| table.find(name))?;
        let target_kind = target_kind(table, target, needed)?;
        let column = |index: usize, kind| Column { name: table.names[index].clone(), kind };
        let mut chosen = Vec::new();
        for name in inputs {
            let index = table.find(name)?;
            ensure!(index != target, "{name:?} is the target, so it cannot be an input too");
            match kind_of(table, index)? {
                Ok(kind) => chosen.push(column(index, kind)),
                Err(reason) => bail!("{path}: column {name:?} {reason}; leave it out of --inputs"),
            }
        }
        for index in (0..table.names.len()).filter(|&index| inputs.is_empty() && index != target) {
            let name = &table.names[index];
            let half = table.records.len().div_ceil(2);
            let mut present = table.records.iter().filter(|record| !is_missing(record.cell(index)));
            let kind = match (name.is_empty(), present.nth(half - 1).is_none()) {
                (true, _) => Err("has no name"),
                (_, true) => Err("is missing in most rows"),
                _ => kind_of(table, index)?,
            };
            match kind {
                Ok(kind) => chosen.push(column(index, kind)),
                Err(reason) => {
                    eprintln!("note: column {} ({name:?}) {reason}, and is left out", index + 1)
                }
            }
        }
        ensure!(
            !chosen.is_empty(),
            "{path}: there is no input column; the columns are {:?}",
            table.names
        );
        let mut schema = Self {
            inputs: chosen,
            target: column(target, target_kind),
            conventions: Conventions::default(),
        };
        schema.conventions =
            Reader::new(table, &schema.columns(table, true)?, given, Conventions::default())
                .conventions;
        Ok(schema)
    }

    /// The names that a file must have.
    pub fn input_names(&self) -> Vec<&str> {
        self.inputs.iter().map(|column| column.name.as_str()).collect()
    }

    fn columns(&self, table: &Table, with_target: bool) -> Result<Vec<(usize, &Kind)>> {
        let columns = self.inputs.iter().chain(with_target.then_some(&self.target));
        let mut found: Vec<(usize, &Kind)> = Vec::new();
        for column in columns {
            let index = table.find(&column.name)?;
            ensure!(
                found.iter().all(|(other, _)| *other != index),
                "{}: column {:?} would have to stand for two of the model's, whose names differ only in case; add the other",
                table.path.display(),
                table.names[index],
            );
            found.push((index, &column.kind));
        }
        Ok(found)
    }

    /// Turns a table into numbers, and reports the rows that lack a value.
    pub fn rows(&self, table: &Table, with_target: bool, given: Conventions) -> Result<Rows> {
        let columns = self.columns(table, with_target)?;
        let reader = Reader::new(table, &columns, given, self.conventions);
        // In order, so that the error is always that of the first bad column.
        let read: Vec<_> =
            columns.par_iter().map(|&(index, kind)| reader.column(index, kind)).collect();
        let mut cells: Vec<Cells> = read.into_iter().collect::<Result<_>>()?;
        let complete: Vec<bool> = (0..table.records.len())
            .map(|row| cells.iter().all(|cells| cells[row].is_some()))
            .collect();
        if let Some(first) = complete.iter().position(|complete| !complete) {
            let gaps = columns.iter().zip(&cells).map(|(&(index, _), cells)| {
                (&table.names[index], cells.iter().filter(|cell| cell.is_none()).count())
            });
            eprintln!(
                "note: {}: {} of {} rows have a missing value and are skipped, the first on line {} ({})",
                table.path.display(),
                complete.iter().filter(|complete| !**complete).count(),
                complete.len(),
                table.records.get(first).line,
                gaps.filter(|(_, count)| *count > 0)
                    .map(|(name, count)| format!("{count} in {name:?}"))
                    .collect::<Vec<_>>()
                    .join(", "),
            );
        }
        let kept = |cells: Cells| -> Vec<f64> {
            cells
                .into_iter()
                .zip(&complete)
                .filter_map(|(cell, &keep)| cell.filter(|_| keep))
                .collect()
        };
        let y = cells.split_off(self.inputs.len()).pop().map(kept).unwrap_or_default();
        let mut features: Vec<Vec<f64>> = Vec::new();
        for (column, values) in self.inputs.iter().zip(cells.into_iter().map(kept)) {
            match &column.kind {
                Kind::Category(labels) if labels.len() != 2 => {
                    features.extend((0..labels.len()).map(|label| {
                        values.iter().map(|&value| f64::from(value == label as f64)).collect()
                    }));
                }
                _ => features.push(values),
            }
        }
        let count = complete.iter().filter(|complete| **complete).count();
        Ok(Rows { x: Mat::from_fn(count, features.len(), |i, j| features[j][i]), y, complete })
    }
}
