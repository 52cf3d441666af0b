//! What a cell is, before its column's conventions are known.

use unicode_normalization::UnicodeNormalization;

use super::{dates, numbers, times};

/// Names and labels match whatever their letter case, spacing and Unicode form.
fn key(text: &str) -> String {
    text.split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .nfkc()
        .flat_map(char::to_lowercase)
        .collect()
}

/// The same for a name, which may begin a comment.
pub fn name_key(name: &str) -> String {
    key(name.strip_prefix('#').filter(|rest| !rest.is_empty()).unwrap_or(name))
}

/// The same for a label, where 1 and 1.0 are one, and whole numbers sort by value.
pub fn label_key(cell: &str) -> Result<i64, String> {
    cell.parse::<f64>()
        .ok()
        .filter(|number| number.fract() == 0.0 && number.abs() < 1e15)
        .map(|number| number as i64)
        .ok_or_else(|| key(cell))
}

pub fn is_missing(cell: &str) -> bool {
    if cell.as_bytes().last().is_some_and(u8::is_ascii_digit) {
        return false;
    }
    let words = ["na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "?", "."];
    cell.chars().all(|c| "*-–—".contains(c))
        || words.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// Whether it is a number, a price, a date or a time under some convention.
pub fn is_value(cell: &str) -> bool {
    numbers::is_amount(cell) || dates::is_date(cell) || times::is_time(cell)
}

/// Whether it is a number with something around it, such as `$5`, `12%` or `3 kg`.
pub fn is_quantity(cell: &str) -> bool {
    numbers::is_number(
        cell.trim_start_matches(|c: char| !c.is_alphanumeric())
            .trim_end_matches(|c: char| !c.is_ascii_digit()),
    )
}
