//! Which character separates a file's cells.
//!
//! It is the one that leaves the most digits in cells that read as numbers or dates. A wrong one cuts
//! values in two, or joins them into cells that are none.

use std::cmp::Reverse;

use super::cells::{is_quantity, is_value, name_key};
use super::records::{Record, Records};

/// Stands for any run of spaces.
pub const SPACES: u8 = b' ';

/// For a table of one column. No text file holds it.
const NONE: u8 = 0;

/// A tie goes to the earlier, which is the less likely to occur within a cell.
const CANDIDATES: [u8; 5] = [b'\t', b';', b'|', b',', SPACES];

/// The start of a file that is looked at, in line ends. Titles may take up half of it.
const SAMPLE_LINES: usize = 800;

/// So many of its last rows are read closely.
const SAMPLE_ROWS: usize = 30;

/// `expected` holds the names that the caller is looking for.
pub fn find(text: &str, expected: &[&str]) -> u8 {
    let end = text.match_indices(['\n', '\r']).nth(SAMPLE_LINES).map_or(text.len(), |(end, _)| end);
    let top = &text[..end];
    // Under a lone name there is nothing to separate, and a comma can only be a decimal mark.
    if let [name] = expected {
        let name = name_key(name);
        let header = top.split(['\n', '\r']).map(name_key).rfind(|line| line.contains(&name));
        if header.is_some_and(|line| line.trim_matches('"') == name) {
            return NONE;
        }
    }
    let present = CANDIDATES.into_iter().filter(|&candidate| top.contains(char::from(candidate)));
    let scored = present.filter_map(|candidate| Some((score(top, candidate)?, candidate)));
    scored.min_by_key(|&(score, _)| Reverse(score)).map_or(NONE, |(_, delimiter)| delimiter)
}

/// The digits in values, and then the lines of the usual width. `None` if it makes no table.
fn score(text: &str, delimiter: u8) -> Option<(usize, usize)> {
    let mut records = Records::split(text, delimiter).ok()?;
    records.retain(|record| record.extent() > 0);
    let count = records.len().div_ceil(2).min(SAMPLE_ROWS);
    let rows: Vec<Record<'_>> = records.iter().rev().take(count).collect();
    let mut widths: Vec<usize> = rows.iter().map(|row| row.width()).collect();
    widths.sort_unstable();
    let width = widths.get(count / 2).copied().filter(|&width| width > 1)?;
    let cells = || rows.iter().flat_map(|row| row.cells());
    // Text has spaces too, so they must explain every other delimiter.
    let is_unexplained = |cell: &str| cell.contains(['\t', ';', '|', ',']) && !is_value(cell);
    if delimiter == SPACES && cells().any(is_unexplained) {
        return None;
    }
    let values = cells().filter(|cell| is_quantity(cell) || is_value(cell));
    let digits = values.flat_map(str::bytes).filter(u8::is_ascii_digit).count();
    Some((digits, records.iter().filter(|record| record.width() == width).count()))
}
