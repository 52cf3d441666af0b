//! What kind of values a column holds.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};

use super::cells::{is_missing, is_quantity, label_key};
use super::records::Record;
use super::schema::Kind;
use super::{Table, Target, dates, numbers};

const MOST_LABELS: usize = 20;

/// What most of a column's cells are, or why it can be no input. A stray cell of another kind is
/// left for the reader to refuse.
pub fn kind_of(table: &Table, column: usize) -> Result<Result<Kind, &'static str>> {
    let records = || table.records.iter().filter(|record| !is_missing(record.cell(column)));
    let every = 1 + table.records.len() / 500;
    let sample: Vec<&str> = records().step_by(every).map(|record| record.cell(column)).collect();
    let mostly =
        |is: fn(&str) -> bool| 2 * sample.iter().filter(|cell| is(cell)).count() >= sample.len();
    if sample.is_empty() {
        return Ok(Err("has no values"));
    } else if mostly(numbers::is_number)
        && !records().all(|record| dates::is_date(record.cell(column)))
    {
        return Ok(Ok(Kind::Number));
    } else if mostly(dates::is_date) {
        return Ok(Ok(Kind::Date));
    }
    let labels = labels_of(table, column);
    if labels.len() == 1 {
        return Ok(Err("has the same label in every row"));
    } else if labels.len() <= MOST_LABELS && labels.iter().any(|uses| uses.len() > 1) {
        for uses in labels.iter().filter(|uses| uses.len() == 1) {
            eprintln!(
                "note: {} is a label of its own, used only here",
                table.locate(uses[0], column)
            );
        }
        return Ok(Ok(category(&labels, column)));
    }
    match records().find(|record| is_quantity(record.cell(column))).filter(|_| mostly(is_quantity))
    {
        Some(record) => bail!(
            "{} is not a plain number; remove the unit or sign, or leave the column out with --inputs",
            table.locate(record, column)
        ),
        None => Ok(Err("is free text, not up to 20 repeated labels")),
    }
}

pub fn target_kind(table: &Table, column: usize, needed: Target) -> Result<Kind> {
    let Target::Classes { most } = needed else {
        let present = || table.records.iter().filter(|record| !is_missing(record.cell(column)));
        if !present().any(|record| numbers::is_number(record.cell(column))) {
            let record = present().next().unwrap_or(table.records.get(0));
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
        return Ok(if let Target::Count = needed { Kind::Count } else { Kind::Number });
    };
    let labels = labels_of(table, column);
    let is_fraction = |uses: &&Vec<Record<'_>>| {
        uses[0].cell(column).parse::<f64>().is_ok_and(|number| number.fract() != 0.0)
    };
    if let Some(uses) = labels.iter().filter(is_fraction).min_by_key(|uses| uses[0].line) {
        bail!(
            "{} is not a class, which is a label or a whole number; correct it, or choose another --likelihood",
            table.locate(uses[0], column)
        );
    }
    if let Some(rarest) =
        labels.iter().min_by_key(|uses| uses.len()).filter(|_| labels.len() > most)
    {
        let place = table.locate(rarest[0], column);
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
    Ok(category(&labels, column))
}

/// The records of each label, in the labels' order.
fn labels_of(table: &Table, column: usize) -> Vec<Vec<Record<'_>>> {
    let mut labels = BTreeMap::<_, Vec<_>>::new();
    for record in table.records.iter().filter(|record| !is_missing(record.cell(column))) {
        labels.entry(label_key(record.cell(column))).or_default().push(record);
    }
    labels.into_values().collect()
}

fn category(labels: &[Vec<Record<'_>>], column: usize) -> Kind {
    Kind::Category(labels.iter().map(|uses| uses[0].cell(column).to_owned()).collect())
}
