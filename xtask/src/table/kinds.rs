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

    /// `14.03.04` could be either, so it is whichever reads more of the cells. In a tie, it is the time
    /// of any dates before it that are written otherwise.
    fn date_or_time(&self) -> Option<Kind> {
        let dates = self.count(dates::is_date);
        let times = self.count(times::is_time);
        let follows_dates = || {
            let before = Self::new(self.table, self.column - 1);
            before.is_most(before.count(dates::is_date))
                && before.count(|cell| cell.contains('.')) == 0
        };
        let is_time = || times > dates || times == dates && self.column > 0 && follows_dates();
        self.is_most(dates.max(times))
            .then(|| if is_time() { Kind::Time } else { Kind::Date { time: None } })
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
    }
    // Beside a word such as `Free`, a few prices are labels.
    let money = present.money();
    if let Some(money) =
        money.clone().filter(|_| present.sample.iter().all(|cell| numbers::is_amount(cell)))
    {
        return Ok(Ok(money));
    } else if present.is_most(present.count(numbers::is_number))
        && !present.records().all(|record| dates::is_date(record.cell(column)))
    {
        return Ok(Ok(Kind::Number));
    } else if let Some(kind) = present.date_or_time() {
        return Ok(Ok(kind));
    }
    let labels = labels::of_column(table, column);
    let lone = labels.iter().filter(|label| label.uses == 1).count();
    if labels.len() == 1 || labels.len() <= FEW_LABELS && lone < labels.len() {
        return Ok(label_kind(table, column, &labels));
    } else if let Some(money) = money {
        return Ok(Ok(money));
    }
    let quantities = labels.iter().filter(|label| is_quantity(label.text));
    if let Some(label) = quantities
        .min_by_key(|label| label.first.line)
        .filter(|_| present.is_most(present.count(is_quantity)))
    {
        bail!(
            "{} is not a plain number; {}, name the column with --labels, or leave it out with --inputs",
            table.locate(label.first, column),
            remedy_for_quantity(label.text)
        );
    }
    if 2 * lone > labels.iter().map(|label| label.uses).sum() {
        return Ok(Err("is free text, since most of its cells occur only once"));
    }
    Ok(label_kind(table, column, &labels))
}

/// The kind of a column that holds these labels.
pub fn label_kind(
    table: &Table,
    column: usize,
    labels: &[Label<'_>],
) -> Result<Kind, &'static str> {
    if labels.len() < 2 {
        return Err("has the same label in every row");
    }
    note_kept_marks(table, column, labels);
    if labels.len() > FEW_LABELS {
        return Ok(Kind::Coded(texts(labels)));
    }
    for label in labels.iter().filter(|label| label.uses == 1) {
        note!("{} is a label of its own, used only here", table.locate(label.first, column));
    }
    Ok(Kind::Category(texts(labels)))
}

fn note_kept_marks(table: &Table, column: usize, labels: &[Label<'_>]) {
    for label in labels
        .iter()
        .filter(|label| is_missing(label.text) && label.text.contains(char::is_alphabetic))
    {
        let place = table.locate(label.first, column);
        note!(
            "{place} is read as a label like the others; empty the cells where it stands for no value"
        );
    }
}

fn remedy_for_quantity(cell: &str) -> &'static str {
    if cell.contains(char::REPLACEMENT_CHARACTER) {
        "save the file as UTF-8"
    } else {
        "remove the unit or sign"
    }
}

pub fn target_kind(table: &Table, column: usize, needed: Target) -> Result<Kind> {
    let present = Present::new(table, column);
    let kind = match needed {
        Target::Classes { most } => return classes(table, column, most),
        Target::Count => Kind::Count,
        Target::Number => present.money().unwrap_or(Kind::Number),
    };
    ensure!(
        present.records().next().is_some(),
        "{}: column {:?} has no values",
        table.path.display(),
        table.names[column]
    );
    if !present.records().any(|record| numbers::is_amount(record.cell(column))) {
        let record = present.records().next().unwrap_or(table.records.get(0));
        let remedy = if is_quantity(record.cell(column)) {
            remedy_for_quantity(record.cell(column))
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
    let mut labels = labels::of_column(table, column);
    if labels.len() > most {
        labels.retain(|label| !is_missing(label.text));
    }
    note_kept_marks(table, column, &labels);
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
