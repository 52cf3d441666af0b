//! Dates, with or without a time of day.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::fmt::strtime;
use serde::{Deserialize, Serialize};

use super::times::{Clock, SECONDS_A_DAY};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DateOrder {
    /// 31/12/2024
    DayFirst,
    /// 12/31/2024
    MonthFirst,
}

impl DateOrder {
    pub const ALL: [Self; 2] = [Self::DayFirst, Self::MonthFirst];

    /// Days since 1970 began. A time with no zone is in UTC.
    pub fn parse(self, cell: &str) -> Option<f64> {
        self.read(cell, true)
    }

    /// Unless it is `strict`, it guesses a century or a zone that the cell leaves open.
    fn read(self, cell: &str, strict: bool) -> Option<f64> {
        // ISO's compact 20240131 is the only date that is also a number.
        let compact = cell.len() == 8
            && cell.parse::<u32>().is_ok_and(|digits| (1800..2200).contains(&(digits / 10_000)));
        if !compact
            && (!cell.contains(['-', '/', '.', ':', ' '])
                || !cell.contains(|c: char| c.is_ascii_digit())
                || super::numbers::is_number(cell))
        {
            return None;
        }
        let since_1970 = |civil: DateTime| {
            civil.duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0)).as_secs_f64()
        };
        let spelled_out = || {
            let (day, clock) = split(cell)?;
            let seconds = clock.seconds().or((!strict).then_some(0.0))?;
            Some(since_1970(self.day(day, strict)?.into()) + seconds)
        };
        let instant =
            cell.parse::<Timestamp>().ok().map(|instant| instant.as_duration().as_secs_f64());
        let seconds = instant.or_else(|| cell.parse().ok().map(since_1970)).or_else(spelled_out)?;
        Some(seconds / SECONDS_A_DAY)
    }

    fn day(self, cell: &str, strict: bool) -> Option<Date> {
        let is_weekday =
            |part: &str| ["%a", "%A"].iter().any(|format| strtime::parse(format, part).is_ok());
        // One spelling for every separator keeps the list of formats short.
        let parts = cell.split(['-', '/', '.', ',', ' ']).filter(|part| !part.is_empty());
        let day = parts.skip_while(|part| is_weekday(part)).collect::<Vec<_>>().join("/");
        let numeric = if self == Self::DayFirst {
            ["%d/%m/%Y", "%d/%m/%y"]
        } else {
            ["%m/%d/%Y", "%m/%d/%y"]
        };
        let named = [
            "%d/%b/%Y", "%d/%B/%Y", "%b/%d/%Y", "%B/%d/%Y", "%d/%b/%y", "%Y/%m/%d", "%Y/%m",
            "%m/%Y", "%Y/%b/%d", "%b/%Y", "%B/%Y",
        ];
        numeric.iter().chain(&named).find_map(|format| {
            let mut parts = strtime::parse(format, &day).ok()?;
            parts.set_day(parts.day().or(Some(1))).ok()?;
            // %Y also takes two digits, as a year of the first century.
            let date = parts.to_date().ok().filter(|date| date.year() >= 1000)?;
            // 55 could be either century, and 24-03-01 could have its year first.
            let unclear = format.ends_with("%y")
                && (date.year() >= 2040 || (cell.contains('-') && !format.contains("%b")));
            (!(strict && unclear)).then_some(date)
        })
    }
}

/// The day, and the time after it or else midnight.
fn split(cell: &str) -> Option<(&str, Clock)> {
    let before_clock = &cell[..cell.find(':').unwrap_or(cell.len())];
    let timed = before_clock
        .rfind([' ', 'T'])
        .and_then(|at| Some((&cell[..at], Clock::read(&cell[at + 1..])?)));
    timed.or_else(|| Some((cell, Clock::read("0:00")?)))
}

pub fn is_date(cell: &str) -> bool {
    DateOrder::ALL.iter().any(|order| order.read(cell, false).is_some())
}

pub fn has_unclear_zone(cell: &str) -> bool {
    is_date(cell) && split(cell).is_some_and(|(_, clock)| clock.seconds().is_none())
}
