//! Cells to values, under the one convention that the file supports.

use std::borrow::Cow;
use std::collections::HashMap;

use anyhow::{Result, bail};

use super::cells::{is_missing, label_key};
use super::kinds::holds_times;
use super::schema::Kind;
use super::{Conventions, DateOrder, Decimal, Table, dates, numbers, times};

const UNCLEAR_ZONE: &str =
    "has a time zone whose name does not settle its offset; write the offset, as in +05:30";

/// A value for each row, unless it is missing. A label is its position among the labels, and a new
/// one comes after them all.
pub type Cells = Vec<Option<f64>>;

/// Where a table has one of the model's columns.
pub struct Place<'a> {
    pub index: usize,
    /// That of a date's time of day.
    pub time: Option<usize>,
    pub kind: &'a Kind,
}

impl Place<'_> {
    /// The cell without the column's currency sign.
    fn bare<'c>(&self, cell: &'c str) -> Cow<'c, str> {
        if let Kind::Money(sign) = self.kind { numbers::without(sign, cell) } else { cell.into() }
    }
}

pub struct Reader<'a> {
    table: &'a Table,
    pub conventions: Conventions,
}

/// Spreadsheets and Python write this for a missing number. Among labels it is one of them.
pub fn is_absent(cell: &str) -> bool {
    is_missing(cell) || cell.eq_ignore_ascii_case("none")
}

impl<'a> Reader<'a> {
    /// Settles each convention by what the user gave, then by the cells that only one convention
    /// can read, then by the training file's.
    pub fn new(
        table: &'a Table,
        places: &[Place<'_>],
        given: Conventions,
        trained: Conventions,
    ) -> Self {
        let cells = |is_wanted: fn(&Kind) -> bool| {
            let wanted = places.iter().filter(move |place| is_wanted(place.kind));
            wanted.flat_map(|place| {
                table.records.iter().map(|record| place.bare(record.cell(place.index)))
            })
        };
        let numbers = || cells(|kind| matches!(kind, Kind::Number | Kind::Money(_) | Kind::Count));
        let has_commas = table.records.contains(',') && numbers().any(|cell| cell.contains(','));
        let plain = match trained.decimal {
            // Once a comma has been a decimal mark, 1.234 may be a thousand and more.
            Some(Decimal::Comma) => (table.delimiter != b',').then_some(Decimal::Comma),
            Some(Decimal::Point) => (!has_commas).then_some(Decimal::Point),
            None => (!has_commas && table.delimiter != b';').then_some(Decimal::Point),
        };
        let evidence = || supported(numbers(), Decimal::ALL, Decimal::parse);
        let decimal = given
            .decimal
            .or(plain.filter(|&plain| plain == Decimal::Point))
            .or_else(evidence)
            .or(plain);
        let dates = cells(|kind| matches!(kind, Kind::Date { .. } | Kind::DateOrTime));
        let dates = given.dates.or_else(|| supported(dates, DateOrder::ALL, DateOrder::parse));
        Self { table, conventions: Conventions { decimal, dates: dates.or(trained.dates) } }
    }

    pub fn column(&self, place: &Place<'_>) -> Result<Cells> {
        let index = place.index;
        match place.kind {
            Kind::Number | Kind::Money(_) => self.numbers(place),
            Kind::Count => self.counts(place),
            Kind::Time => self.times(index),
            Kind::DateOrTime if holds_times(self.table, index) => self.times(index),
            Kind::Date { .. } | Kind::DateOrTime => {
                let days = self.dates(index)?;
                let Some(time) = place.time else { return Ok(days) };
                Ok(days
                    .into_iter()
                    .zip(self.times(time)?)
                    .map(|(day, time)| Some(day? + time?))
                    .collect())
            }
            Kind::Category(labels) | Kind::Coded(labels) => self.labels(index, labels),
        }
    }

    fn numbers(&self, place: &Place<'_>) -> Result<Cells> {
        let decimals = self.conventions.decimal.map_or(Decimal::ALL.to_vec(), |only| vec![only]);
        let ambiguity = "could have a decimal point or a decimal comma; say which with --decimal point or --decimal comma";
        let what = match place.kind {
            Kind::Money(sign) => format!("price in {sign}"),
            _ => "finite number".to_owned(),
        };
        self.each(place.index, |cell| {
            let cell = place.bare(cell);
            agreed(
                &cell,
                decimals.iter().filter_map(|decimal| decimal.parse(&cell)),
                &what,
                ambiguity,
            )
        })
    }

    fn counts(&self, place: &Place<'_>) -> Result<Cells> {
        let cells = self.numbers(place)?;
        let is_no_count =
            |cell: &Option<f64>| cell.is_some_and(|count| count < 0.0 || count.fract() != 0.0);
        match cells.iter().position(is_no_count) {
            Some(row) => bail!(
                "{} is not a count, a whole number from 0; correct it, or choose another --likelihood",
                self.table.locate(self.table.records.get(row), place.index)
            ),
            None => Ok(cells),
        }
    }

    fn dates(&self, index: usize) -> Result<Cells> {
        let orders = self.conventions.dates.map_or(DateOrder::ALL.to_vec(), |only| vec![only]);
        let ambiguity = "could have the day or the month first; say which with --dates day-first or --dates month-first";
        self.each(index, |cell| {
            let mut readings = orders.iter().filter_map(|order| order.parse(cell)).peekable();
            if readings.peek().is_none() && dates::has_unclear_zone(cell) {
                bail!("{UNCLEAR_ZONE}");
            }
            agreed(cell, readings, "date with a clear year", ambiguity)
        })
    }

    fn times(&self, index: usize) -> Result<Cells> {
        self.each(index, |cell| match times::parse(cell) {
            None if times::is_time(cell) => bail!("{UNCLEAR_ZONE}"),
            time => agreed(cell, time.into_iter(), "time of day", ""),
        })
    }

    fn labels(&self, index: usize, labels: &[String]) -> Result<Cells> {
        let keys: Vec<_> = labels.iter().map(|label| label_key(label)).collect();
        let mut found = HashMap::new();
        self.each(index, |cell| {
            if cell.contains(char::REPLACEMENT_CHARACTER) {
                bail!("has a letter that is not UTF-8; save the file as UTF-8");
            }
            let find = || {
                keys.binary_search(&label_key(cell))
                    .ok()
                    .or((!is_missing(cell)).then_some(labels.len()))
            };
            Ok(found.entry(cell).or_insert_with(find).map(|position| position as f64))
        })
    }

    fn each(
        &self,
        index: usize,
        mut read: impl FnMut(&'a str) -> Result<Option<f64>>,
    ) -> Result<Cells> {
        let mut cells = Vec::with_capacity(self.table.records.len());
        for record in self.table.records.iter() {
            match read(record.cell(index)) {
                Ok(value) => cells.push(value),
                Err(problem) => bail!("{} {problem}", self.table.locate(record, index)),
            }
        }
        Ok(cells)
    }
}

/// The value on which the `readings` of a cell, under each convention that is left, agree.
fn agreed(
    cell: &str,
    mut readings: impl Iterator<Item = f64>,
    what: &str,
    ambiguity: &str,
) -> Result<Option<f64>> {
    match (readings.next(), readings.next()) {
        (Some(one), Some(other)) if one != other => bail!("{ambiguity}"),
        (None, _) if !is_absent(cell) => {
            bail!("is not a {what} like the others; correct it, or empty the cell to skip the row")
        }
        (reading, _) => Ok(reading),
    }
}

/// The convention that reads more of the cells, if one does.
fn supported<'a, C: Copy>(
    cells: impl Iterator<Item = Cow<'a, str>>,
    conventions: [C; 2],
    parse: fn(C, &str) -> Option<f64>,
) -> Option<C> {
    let vote = |cell: Cow<'_, str>| {
        conventions.map(|convention| i64::from(parse(convention, &cell).is_some()))
    };
    let lead: i64 = cells.map(vote).map(|[first, second]| second - first).sum();
    (lead != 0).then_some(conventions[usize::from(lead > 0)])
}
