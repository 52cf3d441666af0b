use std::borrow::Cow;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decimal {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

impl Decimal {
    pub const ALL: [Self; 2] = [Self::Point, Self::Comma];

    /// The finite number in a cell. Thousands may be grouped, but only in threes.
    pub fn parse(self, cell: &str) -> Option<f64> {
        let (mark, grouper) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        let groupers = [grouper, ' ', '\u{a0}', '\u{202f}', '\'', '’'];
        let plain = if let Ok(plain) = cell.parse()
            && (mark == '.' || !cell.contains('.'))
        {
            Ok(plain)
        } else {
            let cell = cell.replace('−', "-");
            if cell.ends_with(',') {
                return None;
            }
            let (whole, fraction) = cell.split_once(mark).unwrap_or((&cell, ""));
            let mut groups = whole.trim_start_matches(['+', '-']).split(groupers);
            let first = groups.next()?;
            let leads = (1..=3).contains(&first.len()) && !first.starts_with('0');
            if !groups.all(|group| {
                leads && group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit())
            }) {
                return None;
            }
            let point = if fraction.is_empty() { "" } else { "." };
            format!("{}{point}{fraction}", whole.replace(groupers, "")).parse()
        };
        plain.ok().filter(|value: &f64| value.is_finite())
    }
}

pub fn is_number(cell: &str) -> bool {
    Decimal::ALL.iter().any(|decimal| decimal.parse(cell).is_some())
}

/// Whether it is a number, with or without a currency sign.
pub fn is_amount(cell: &str) -> bool {
    is_number(&currency(cell).map_or(cell.into(), |sign| without(sign, cell)))
}

/// The cell's currency sign, such as `€` or `R$`.
pub fn currency(cell: &str) -> Option<&str> {
    let is_sign = |c: char| matches!(c, '$' | '¢'..='¥' | '฿' | '\u{20a0}'..='\u{20c1}');
    let (at, sign) = cell.char_indices().find(|&(_, c)| is_sign(c))?;
    let start = cell[..at].trim_end_matches(|c: char| c.is_ascii_uppercase()).len();
    Some(&cell[start..at + sign.len_utf8()])
}

/// The cell without this currency sign, if that stands before or after its digits.
pub fn without<'a>(sign: &str, cell: &'a str) -> Cow<'a, str> {
    match cell.split_once(sign).map(|(before, after)| (before.trim(), after.trim())) {
        Some((amount, "") | ("", amount)) => amount.into(),
        Some((minus @ ("-" | "−" | "+"), amount)) => format!("{minus}{amount}").into(),
        _ => cell.into(),
    }
}
