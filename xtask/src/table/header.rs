//! Which line holds the columns' names.

use anyhow::{Result, bail};

use super::cells::{is_missing, is_quantity, is_value, name_key};
use super::records::{Record, Records};

/// The header is sought among this many lines.
pub const SAMPLE_LINES: usize = 200;

/// The header's index, past any titles. A line that has all the `expected` names is the header.
pub fn find(records: &Records, expected: &[&str]) -> Result<usize> {
    let top: Vec<Record<'_>> = records.iter().take(SAMPLE_LINES).collect();
    let width = records.usual(Record::extent).unwrap_or(0);
    let wide = || (0..top.len()).filter(|&index| top[index].extent() >= width);

    if let Some(header) =
        wide().find(|&index| !expected.is_empty() && has_names(top[index], expected))
    {
        return Ok(header);
    }

    // A title with its own commas is as wide as the table, so plain names are preferred to a phrase.
    let starts_rows = |&index: &usize| is_row(&top, index) && is_row(&top, index + 1);
    let first_row = wide().find(starts_rows).unwrap_or(top.len());
    let above: Vec<usize> = wide().take_while(|&index| index < first_row).collect();
    let is_plain = |cell: &str| !cell.contains([' ', '#']) && !is_value(cell);
    let plain = |&&index: &&usize| top[index].extent() == width && top[index].cells().all(is_plain);
    if let Some(&header) = above.iter().find(plain).or(above.last()) {
        return Ok(header);
    }
    // Some names are values, such as years.
    if !only_values(&top[first_row..]) {
        return Ok(first_row);
    }
    match top[..first_row].last().filter(|names| names.extent() > 1) {
        Some(names) => bail!(
            "line {} has {} names over {width} fields; give each column a name, or add a header line if that one is a title",
            names.line,
            names.extent()
        ),
        None => bail!(
            "line {} holds values, not names; add a header line or, if it is one, name a column with --target",
            top[first_row].line
        ),
    }
}

pub fn has_names(line: Record<'_>, expected: &[&str]) -> bool {
    let own: Vec<String> = line.cells().map(name_key).collect();
    expected.iter().all(|name| own.contains(&name_key(name)))
}

/// Whether the line has a value, a mark for a missing one, or a label that recurs below it. Past the
/// end there is nothing to say otherwise.
fn is_row(lines: &[Record<'_>], index: usize) -> bool {
    let Some((line, below)) = lines.get(index..).and_then(<[_]>::split_first) else { return true };
    let is_data = |(column, cell): (usize, &str)| {
        is_missing(cell)
            || is_quantity(cell)
            || is_value(cell)
            || below.iter().any(|row| row.cell(column) == cell)
    };
    line.extent() == 0 || line.cells().enumerate().filter(|(_, cell)| !cell.is_empty()).any(is_data)
}

/// Whether the first line has a value wherever the second does. Columns numbered from 0 are names.
fn only_values(lines: &[Record<'_>]) -> bool {
    let [first, second, ..] = lines else { return false };
    let is_index = |(column, cell): (usize, &str)| cell.is_empty() || cell == column.to_string();
    let mut over_values = first.cells().zip(second.cells()).filter(|(_, below)| is_value(below));
    !first.cells().enumerate().all(is_index)
        && over_values.all(|(cell, _)| is_missing(cell) || is_value(cell))
}
