//! What kind of values a column holds.

use anyhow::{Result, bail, ensure};

use super::cells::{is_missing, is_quantity};
use super::labels::{self, Label};
use super::records::Record;
use super::schema::Kind;
use super::{Table, Target, dates, numbers, times};
use crate::output::note;

/// Up to this many labels get a column each, and with it a lengthscale. More share one column.
const FEW_LABELS: usize = 20;

/// About this many of a column's cells decide its kind.
const SAMPLE_CELLS: usize = 500;

/// A column's cells that are not marked as missing.
struct Present<'a> {
    table: &'a Table,
    column: usize,
    sample: Vec<&'a str>,
}

impl<'a> Present<'a> {
    fn new(table: &'a Table, column: usize) -> Self {
        let mut present = Self { table, column, sample: Vec::new() };
        let every = 1 + table.records.len() / SAMPLE_CELLS;
        present.sample =
            present.records().step_by(every).map(|record| record.cell(column)).collect();
        present
    }

    fn records(&self) -> impl Iterator<Item = Record<'a>> + use<'a> {
        let column = self.column;
        self.table.records.iter().filter(move |record| !is_missing(record.cell(column)))
    }

    fn count(&self, is: impl Fn(&str) -> bool) -> usize {
        self.sample.iter().filter(|cell| is(cell)).count()
    }

    fn is_most(&self, count: usize) -> bool {
        2 * count >= self.sample.len().max(1)
    }

    /// Prices, in the first currency that it has.
    fn money(&self) -> Option<Kind> {
        let sign = self.sample.iter().find_map(|cell| numbers::currency(cell))?;
        let prices =
            self.count(|cell| numbers::currency(cell).is_some() && numbers::is_amount(cell));
        self.is_most(prices).then(|| Kind::Money(sign.to_owned()))
    }

    /// `14.03.04` could be either, so it is whichever reads more of the cells.
    fn date_or_time(&self) -> Option<Kind> {
        let dates = self.count(dates::is_date);
        let times = self.count(times::is_time);
        self.is_most(dates.max(times)).then_some(if times > dates {
            Kind::Time
        } else {
            Kind::Date { time: None }
        })
    }
}

pub fn holds_times(table: &Table, column: usize) -> bool {
    Present::new(table, column).date_or_time() == Some(Kind::Time)
}

/// What most of a column's cells are, or why it can be no input. A stray cell of another kind is
/// left for the reader to refuse.
pub fn kind_of(table: &Table, column: usize) -> Result<Result<Kind, &'static str>> {
    let present = Present::new(table, column);
    if present.sample.is_empty() {
        return Ok(Err("has no values"));
    } else if let Some(money) = present.money() {
        return Ok(Ok(money));
    } else if present.is_most(present.count(numbers::is_number))
        && !present.records().all(|record| dates::is_date(record.cell(column)))
    {
        return Ok(Ok(Kind::Number));
    } else if let Some(kind) = present.date_or_time() {
        return Ok(Ok(kind));
    }
    let labels = labels::of_column(table, column);
    let lone: Vec<&Label<'_>> = labels.iter().filter(|label| label.uses == 1).collect();
    if labels.len() == 1 {
        return Ok(Err("has the same label in every row"));
    } else if labels.len() <= FEW_LABELS && lone.len() < labels.len() {
        for label in lone {
            note!("{} is a label of its own, used only here", table.locate(label.first, column));
        }
        return Ok(Ok(Kind::Category(texts(&labels))));
    }
    let quantity =
        labels.iter().filter(|label| is_quantity(label.text)).min_by_key(|label| label.first.line);
    if let Some(label) = quantity.filter(|_| present.is_most(present.count(is_quantity))) {
        bail!(
            "{} is not a plain number; remove the unit or sign, or leave the column out with --inputs",
            table.locate(label.first, column)
        );
    }
    let repeats = 2 * lone.len() <= labels.iter().map(|label| label.uses).sum();
    Ok(repeats
        .then(|| Kind::Coded(texts(&labels)))
        .ok_or("is free text, since most of its cells occur only once"))
}

pub fn target_kind(table: &Table, column: usize, needed: Target) -> Result<Kind> {
    let present = Present::new(table, column);
    let kind = match needed {
        Target::Classes { most } => return classes(table, column, most),
        Target::Count => Kind::Count,
        Target::Number => present.money().unwrap_or(Kind::Number),
    };
    if !present.records().any(|record| numbers::is_amount(record.cell(column))) {
        let record = present.records().next().unwrap_or(table.records.get(0));
        let remedy = if is_quantity(record.cell(column)) {
            "remove the unit or sign"
        } else {
            "classify with --likelihood softmax"
        };
        bail!(
            "{} is not a number, but this column is the target; choose another with --target, or {remedy}",
            table.locate(record, column)
        );
    }
    Ok(kind)
}

fn classes(table: &Table, column: usize, most: usize) -> Result<Kind> {
    let labels = labels::of_column(table, column);
    let is_fraction =
        |label: &&Label<'_>| label.text.parse::<f64>().is_ok_and(|number| number.fract() != 0.0);
    if let Some(label) = labels.iter().filter(is_fraction).min_by_key(|label| label.first.line) {
        bail!(
            "{} is not a class, which is a label or a whole number; correct it, or choose another --likelihood",
            table.locate(label.first, column)
        );
    }
    if let Some(rarest) =
        labels.iter().min_by_key(|label| label.uses).filter(|_| labels.len() > most)
    {
        let place = table.locate(rarest.first, column);
        let count = labels.len();
        bail!(
            "{place} is the rarest of {count} classes, but this likelihood takes at most {most}; correct it, or choose another --likelihood"
        );
    }
    ensure!(
        labels.len() >= 2,
        "{}: the target {:?} needs at least two classes",
        table.path.display(),
        table.names[column]
    );
    Ok(Kind::Category(texts(&labels)))
}

/// Whether fewer than half of the rows have a value.
pub fn is_mostly_missing(table: &Table, column: usize) -> bool {
    let half = table.records.len().div_ceil(2);
    Present::new(table, column).records().nth(half - 1).is_none()
        && labels::of_column(table, column).iter().map(|label| label.uses).sum::<usize>() < half
}

fn texts(labels: &[Label<'_>]) -> Vec<String> {
    labels.iter().map(|label| label.text.to_owned()).collect()
}
