//! A table's values as the model's x and y.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail};
use gp_models::faer::Mat;
use gp_models::linalg::rows::select_rows;
use gp_models::{AsMatrix, GpError};
use rayon::prelude::*;

use super::schema::{Column, Kind};
use super::values::{Cells, Place, Reader, is_absent};
use super::{Conventions, Schema, Table};
use crate::output::note;

/// With new labels in several columns, a row is predicted under at most this many combinations.
const MOST_VERSIONS: usize = 64;

/// The rows of a table that have every input, and some target.
pub struct Rows {
    pub x: Mat<f64>,
    /// How many rows of `x` stand for each. It is 1, unless a category has a label that is new.
    pub versions: Vec<usize>,
    /// A column for each target, with NaN where one is missing. There are none if they were not asked for.
    pub y: Mat<f64>,
    /// Each row's exposure or trials, if the table has them.
    pub sizes: Option<Vec<f64>>,
    /// Each row's line in its file.
    lines: Vec<usize>,
    /// For each row of the table, whether it is here.
    pub complete: Vec<bool>,
}

impl Rows {
    /// Points that are no rows of a table.
    pub fn at(x: Mat<f64>) -> Self {
        Self {
            versions: vec![1; x.nrows()],
            y: Mat::zeros(x.nrows(), 0),
            sizes: None,
            lines: Vec::new(),
            complete: vec![true; x.nrows()],
            x,
        }
    }

    pub fn len(&self) -> usize {
        self.versions.len()
    }

    pub fn line(&self, row: usize) -> usize {
        self.lines.get(row).copied().unwrap_or(row)
    }

    /// A model's error about one of these rows, in the terms of their file.
    pub fn explain(&self, error: GpError) -> anyhow::Error {
        match error {
            GpError::InvalidTarget { row, value, expected } => {
                anyhow!("line {} has the target {value}, but it must be {expected}", self.line(row))
            }
            GpError::InvalidSize { row, value, expected } => {
                anyhow!("line {} has the size {value}, but it must be {expected}", self.line(row))
            }
            other => other.into(),
        }
    }

    /// The same rows, as if each had a size of 1.
    pub fn without_sizes(self) -> Self {
        Self { sizes: None, ..self }
    }

    /// The targets as a model takes them, with any sizes beside them.
    pub fn observed(&self) -> Mat<f64> {
        match &self.sizes {
            Some(sizes) => gp_models::faer::concat![[self.y, sizes.as_matrix()]],
            None => self.y.clone(),
        }
    }

    pub fn select(&self, chosen: &[usize]) -> Self {
        let mut starts = vec![0];
        self.versions.iter().for_each(|count| starts.push(starts[starts.len() - 1] + count));
        let of_x: Vec<usize> =
            chosen.iter().flat_map(|&row| starts[row]..starts[row + 1]).collect();
        Self {
            x: select_rows(self.x.as_ref(), &of_x),
            versions: chosen.iter().map(|&row| self.versions[row]).collect(),
            y: select_rows(self.y.as_ref(), chosen),
            sizes: self.sizes.as_ref().map(|sizes| chosen.iter().map(|&row| sizes[row]).collect()),
            lines: chosen.iter().flat_map(|&row| self.lines.get(row)).copied().collect(),
            complete: vec![true; chosen.len()],
        }
    }
}

impl Schema {
    /// Turns a table into numbers, and reports the rows that lack a value or have a new label.
    pub fn rows(&self, table: &Table, with_target: bool, given: Conventions) -> Result<Rows> {
        let places = self.places(table, with_target)?;
        let reader = Reader::new(table, &places, given, self.conventions);
        let is_changed = |then, now| matches!((then, now), (Some(then), Some(now)) if then != now);
        if given.dates.is_none() && is_changed(self.conventions.dates, reader.conventions.dates) {
            note!(
                "{}: the day and the month are in the other order than in the training file",
                table.path.display()
            );
        }
        // In order, so that the error is always that of the first bad column.
        let read: Vec<_> = places.par_iter().map(|place| reader.column(place)).collect();
        let mut cells: Vec<Cells> = read.into_iter().collect::<Result<_>>()?;
        let needed = cells.len() - if with_target { self.targets().len() } else { 0 };
        let is_complete = |row: usize| {
            let is_present = |cells: &Cells| cells[row].is_some();
            cells[..needed].iter().all(is_present)
                && (!with_target || cells[needed..].iter().any(is_present))
        };
        let complete: Vec<bool> = (0..table.records.len()).map(is_complete).collect();
        note_gaps(table, &places, &cells, &complete);
        self.check_new_labels(table, &places, &cells)?;

        let kept: Vec<usize> = (0..complete.len()).filter(|&row| complete[row]).collect();
        let targets = cells.split_off(needed);
        let y =
            Mat::from_fn(kept.len(), targets.len(), |i, j| targets[j][kept[i]].unwrap_or(f64::NAN));
        let sizes = cells.split_off(self.inputs.len()).pop();
        let sizes = sizes.map(|sizes| kept.iter().flat_map(|&row| sizes[row]).collect());
        let mut x = Vec::new();
        let mut values = Vec::new();
        let encode_row = |&row: &usize| {
            values.clear();
            values.extend(cells.iter().flat_map(|cells| cells[row]));
            encode(&self.inputs, &values, &mut x)
        };
        let versions: Vec<usize> = kept.iter().map(encode_row).collect();
        let width = self.coded().end;
        Ok(Rows {
            x: Mat::from_fn(x.len() / width, width, |i, k| x[i * width + k]),
            versions,
            y,
            sizes,
            lines: kept.iter().map(|&row| table.records.get(row).line).collect(),
            complete,
        })
    }

    /// An input's new label gets a note, and a target's is an error.
    fn check_new_labels(&self, table: &Table, places: &[Place<'_>], cells: &[Cells]) -> Result<()> {
        // Classes have no sizes.
        let columns = self.inputs.iter().chain([&self.target]);
        for (position, ((column, place), cells)) in columns.zip(places).zip(cells).enumerate() {
            let is_new = |&row: &usize| cells[row].is_some_and(|value| column.is_new(value));
            let Some(first) = (0..cells.len()).find(is_new) else { continue };
            let first = table.locate(table.records.get(first), place.index);
            if position == self.inputs.len() {
                bail!(
                    "{first} is not among the classes that the model was trained on, {:?}; correct it, or remove the row",
                    column.labels()
                );
            }
            let count = (0..cells.len()).filter(is_new).count();
            note!(
                "{first} is a label that was not seen in training; the {count} row(s) with a new label in this column get wider intervals"
            );
        }
        Ok(())
    }
}

impl Column {
    fn is_new(&self, value: f64) -> bool {
        !self.labels().is_empty() && value == self.labels().len() as f64
    }

    /// How many versions of a row this value calls for.
    fn versions(&self, value: f64) -> usize {
        match &self.kind {
            Kind::Category(labels) if self.is_new(value) => labels.len(),
            _ => 1,
        }
    }
}

/// Adds the rows of x for these values of the inputs, and says how many there are.
///
/// A category has no column for a new label, so the row is predicted under each known label in turn.
fn encode(inputs: &[Column], values: &[f64], x: &mut Vec<f64>) -> usize {
    let pairs = || inputs.iter().zip(values.iter().copied());
    let combinations: f64 = pairs().map(|(column, value)| column.versions(value) as f64).product();
    let versions = (combinations as usize).min(MOST_VERSIONS);
    for version in 0..versions {
        // The digits of this fraction choose the labels. Golden steps spread a sample of them evenly.
        let step = if versions < MOST_VERSIONS {
            combinations.recip()
        } else {
            std::f64::consts::GOLDEN_RATIO
        };
        let mut fraction = ((version as f64 + 0.5) * step).fract();
        for (column, value) in pairs() {
            let Kind::Category(labels) = &column.kind else {
                x.push(value);
                continue;
            };
            let own = usize::from(labels.len() == 2)..labels.len();
            if !column.is_new(value) {
                x.extend(own.map(|label| f64::from(label as f64 == value)));
                continue;
            }
            // A new draw strays further from the average of k known ones than they do, by the root. The
            // other factor is a heuristic allowance for how little a few labels say of their spread.
            let k = labels.len() as f64;
            let stretch = ((k + 1.0) / (k - 1.0)).sqrt() * k / (k - 1.0);
            let chosen = (fraction * k) as usize;
            fraction = (fraction * k).fract();
            x.extend(own.map(|label| 1.0 / k + stretch * (f64::from(label == chosen) - 1.0 / k)));
        }
    }
    versions
}

fn note_gaps(table: &Table, places: &[Place<'_>], cells: &[Cells], complete: &[bool]) {
    let Some(first) = complete.iter().position(|complete| !complete) else { return };
    let describe = |(place, cells): (&Place<'_>, &Cells)| {
        let rows = || table.records.iter().zip(cells).zip(complete);
        let gaps = || rows().filter(|((_, cell), is_kept)| cell.is_none() && !**is_kept);
        let written = gaps().map(|((record, _), _)| record.cell(place.index));
        let marks: BTreeSet<&str> =
            written.filter(|cell| !cell.is_empty() && is_absent(cell)).collect();
        let spelled: String = marks.iter().map(|mark| format!(", written {mark:?}")).collect();
        let count = gaps().count();
        (count > 0).then(|| format!("{count} in {:?}{spelled}", table.names[place.index]))
    };
    note!(
        "{}: {} of {} rows have a missing value and are skipped, the first on line {} ({})",
        table.path.display(),
        complete.iter().filter(|complete| !**complete).count(),
        complete.len(),
        table.records.get(first).line,
        places.iter().zip(cells).filter_map(describe).collect::<Vec<_>>().join("; "),
    );
}
