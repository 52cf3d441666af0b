//! What separates a file's cells.
//!
//! It must cut a header and the rows under it into the same number of cells. Where several do, as with
//! decimal commas, the wrong ones cut values in two, so it is the one that leaves the most digits in values.

use std::cmp::Reverse;

use super::cells::{is_quantity, is_value, name_key};
use super::header;
use super::records::{ALIGNED, Record, Records, SPACES};

/// For a table of one column. No text file holds it.
const NONE: u8 = 0;

/// A tie goes to the earlier, which is the less likely to occur within a cell.
const CANDIDATES: [u8; 6] = [b'\t', b';', b'|', b',', ALIGNED, SPACES];

/// The start of a file that is looked at. It holds twice the lines of the longest title, at two
/// characters for each line's end.
const SAMPLE_LINE_ENDS: usize = 4 * header::SAMPLE_LINES;

/// The digits are counted in so many of its last rows.
const SAMPLE_ROWS: usize = 30;

/// How well a candidate does. The earlier fields count first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Score {
    has_header: bool,
    /// Names, labels and dates all have single spaces, so those come last.
    is_distinct: bool,
    digits: usize,
}

/// `expected` holds the names that the caller is looking for.
pub fn find(text: &str, expected: &[&str]) -> u8 {
    let end =
        text.match_indices(['\n', '\r']).nth(SAMPLE_LINE_ENDS).map_or(text.len(), |(end, _)| end);
    let top = &text[..end];
    let scored = CANDIDATES.into_iter().filter_map(|own| Some((score(top, own, expected)?, own)));
    let Some((score, delimiter)) = scored.min_by_key(|&(score, _)| Reverse(score)) else {
        return NONE;
    };
    // Under a lone name there is nothing to separate, and a comma can only be a decimal mark.
    let is_lone = |line: &str| matches!(expected, [name] if name_key(line.trim_matches('"')) == name_key(name));
    if !score.has_header && top.split(['\n', '\r']).any(is_lone) { NONE } else { delimiter }
}

/// `None` if it makes no table.
fn score(text: &str, delimiter: u8, expected: &[&str]) -> Option<Score> {
    let occurs = if delimiter == ALIGNED {
        text.contains("  ")
    } else {
        text.contains(char::from(delimiter))
    };
    let mut records = occurs.then(|| Records::split(text, delimiter))?.ok()?;
    records.retain(|record| record.extent() > 0);
    let width = records.usual(Record::width).filter(|&width| width > 1)?;
    let rows = || records.iter().rev().take(records.len().div_ceil(2));
    // A wide value can leave a single space in a table that is otherwise aligned.
    if delimiter == ALIGNED && rows().any(|row| row.width() != width) {
        return None;
    }
    let has_header = header::find(&records, expected).is_ok_and(|index| {
        let names = records.get(index);
        index + 1 < records.len() && names.extent() <= width && header::has_names(names, expected)
    });
    let values = rows()
        .take(SAMPLE_ROWS)
        .flat_map(Record::cells)
        .filter(|cell| is_quantity(cell) || is_value(cell));
    let digits = values.flat_map(str::bytes).filter(u8::is_ascii_digit).count();
    Some(Score { has_header, is_distinct: delimiter != SPACES, digits })
}
