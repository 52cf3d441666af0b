//! The labels that a column holds.

use std::collections::{BTreeMap, HashMap};

use super::Table;
use super::cells::{is_missing, label_key};
use super::records::Record;

pub struct Label<'a> {
    /// As it was first written, and where.
    pub text: &'a str,
    pub first: Record<'a>,
    pub uses: usize,
}

/// The column's labels, in order. A mark for a missing value is one of them only if it is written as
/// they all are, like `NA` among `EU` and `AS`, or `-` beside `+`.
pub fn of_column(table: &Table, column: usize) -> Vec<Label<'_>> {
    let mut spellings = HashMap::<&str, Label<'_>>::new();
    for first in table.records.iter().filter(|record| !record.cell(column).is_empty()) {
        let text = first.cell(column);
        spellings.entry(text).or_insert(Label { text, first, uses: 0 }).uses += 1;
    }
    let (marks, mut kept): (Vec<_>, Vec<_>) =
        spellings.into_values().partition(|label| is_missing(label.text));
    let common = kept.first().and_then(|label| code(label.text));
    if common.is_some() && kept.iter().all(|label| code(label.text) == common) {
        kept.extend(marks.into_iter().filter(|mark| code(mark.text) == common));
    }
    kept.sort_by_key(|label| label.first.line);
    let mut labels = BTreeMap::new();
    for label in kept {
        labels.entry(label_key(label.text)).or_insert(Label { uses: 0, ..label }).uses +=
            label.uses;
    }
    labels.into_values().collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Code {
    Signs,
    Capitals(usize),
}

fn code(text: &str) -> Option<Code> {
    /// Longer capitals are words, such as `NULL`.
    const LONGEST: usize = 3;
    if text.len() <= LONGEST && text.bytes().all(|byte| byte.is_ascii_uppercase()) {
        return Some(Code::Capitals(text.len()));
    }
    (!text.contains(|c: char| c.is_alphanumeric() || "?.".contains(c))).then_some(Code::Signs)
}
