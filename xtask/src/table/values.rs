//! Cells to values, under the one convention that the file supports.

use anyhow::{Result, bail};

use super::cells::{is_missing, label_key};
use super::records::Record;
use super::schema::Kind;
use super::{Conventions, DateOrder, Decimal, Table};

/// A value for each row, unless it is missing. A label is its position among the labels.
pub type Cells = Vec<Option<f64>>;

pub struct Reader<'a> {
    table: &'a Table,
    pub conventions: Conventions,
}

/// Spreadsheets and Python write this for a missing number. Among labels it is one of them.
fn is_absent(cell: &str) -> bool {
    is_missing(cell) || cell.eq_ignore_ascii_case("none")
}

impl<'a> Reader<'a> {
    /// Settles each convention by what the user gave, then by the cells that only one convention
    /// can read, then by the training file's.
    pub fn new(
        table: &'a Table,
        columns: &[(usize, &Kind)],
        given: Conventions,
        trained: Conventions,
    ) -> Self {
        let of_kinds = |wanted: &[Kind]| {
            let indices: Vec<usize> = columns
                .iter()
                .filter(|(_, kind)| wanted.contains(kind))
                .map(|&(index, _)| index)
                .collect();
            indices
                .into_iter()
                .flat_map(|index| table.records.iter().map(move |record| record.cell(index)))
        };
        let numbers = || of_kinds(&[Kind::Number, Kind::Count]);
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
        let dates = given
            .dates
            .or_else(|| supported(of_kinds(&[Kind::Date]), DateOrder::ALL, DateOrder::parse));
        Self { table, conventions: Conventions { decimal, dates: dates.or(trained.dates) } }
    }

    pub fn column(&self, index: usize, kind: &Kind) -> Result<Cells> {
        match kind {
            Kind::Number => {
                let ambiguity = "could have a decimal point or a decimal comma; say which with --decimal point or --decimal comma";
                self.parsed(
                    index,
                    self.conventions.decimal.map_or(Decimal::ALL.to_vec(), |only| vec![only]),
                    Decimal::parse,
                    "finite number",
                    ambiguity,
                )
            }
            Kind::Count => {
                let cells = self.column(index, &Kind::Number)?;
                match cells
                    .iter()
                    .position(|cell| cell.is_some_and(|count| count < 0.0 || count.fract() != 0.0))
                {
                    Some(row) => bail!(
                        "{} is not a count, a whole number from 0; correct it, or choose another --likelihood",
                        self.table.locate(self.table.records.get(row), index)
                    ),
                    None => Ok(cells),
                }
            }
            Kind::Date => {
                let ambiguity = "could have the day or the month first; say which with --dates day-first or --dates month-first";
                self.parsed(
                    index,
                    self.conventions.dates.map_or(DateOrder::ALL.to_vec(), |only| vec![only]),
                    DateOrder::parse,
                    "date with a clear year",
                    ambiguity,
                )
            }
            Kind::Category(labels) => {
                let keys: Vec<_> = labels.iter().map(|label| label_key(label)).collect();
                self.each(index, |cell| match keys.binary_search(&label_key(cell)) {
                _ if is_missing(cell) => Ok(None),
                _ if cell.contains(char::REPLACEMENT_CHARACTER) => bail!("has a letter that is not UTF-8; save the file as UTF-8"),
                Ok(position) => Ok(Some(position as f64)),
                Err(_) => bail!("is not among the labels that the model was trained on, {labels:?}; correct it, or remove the row"),
            })
            }
        }
    }

    fn parsed<C: Copy>(
        &self,
        index: usize,
        conventions: Vec<C>,
        parse: fn(C, &str) -> Option<f64>,
        what: &str,
        ambiguity: &str,
    ) -> Result<Cells> {
        self.each(index, |cell| {
            let mut readings = conventions.iter().filter_map(|&convention| parse(convention, cell));
            match (readings.next(), readings.next()) {
                (Some(one), Some(other)) if one != other => bail!("{ambiguity}"),
                (None, _) if !is_absent(cell) => bail!(
                    "is not a {what} like the others; correct it, or empty the cell to skip the row"
                ),
                (reading, _) => Ok(reading),
            }
        })
    }

    fn each(&self, index: usize, read: impl Fn(&str) -> Result<Option<f64>>) -> Result<Cells> {
        let located = |record: Record<'_>| {
            read(record.cell(index))
                .or_else(|problem| bail!("{} {problem}", self.table.locate(record, index)))
        };
        let mut cells = Vec::with_capacity(self.table.records.len());
        for record in self.table.records.iter() {
            cells.push(located(record)?);
        }
        Ok(cells)
    }
}

/// The convention that reads more of the cells, if one does.
fn supported<'a, C: Copy>(
    cells: impl Iterator<Item = &'a str>,
    conventions: [C; 2],
    parse: fn(C, &str) -> Option<f64>,
) -> Option<C> {
    let vote = |cell| conventions.map(|convention| i64::from(parse(convention, cell).is_some()));
    let lead: i64 = cells.map(vote).map(|[first, second]| second - first).sum();
    (lead != 0).then_some(conventions[usize::from(lead > 0)])
}
