use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::fmt::strtime;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DateOrder {
    /// 31/12/2024
    DayFirst,
    /// 12/31/2024
    MonthFirst,
}

const CLOCKS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];

impl DateOrder {
    pub const ALL: [Self; 2] = [Self::DayFirst, Self::MonthFirst];

    /// Days since 1970 began, or since midnight for a time alone. A time with no offset is UTC.
    pub fn parse(self, cell: &str) -> Option<f64> {
        self.read(cell, true)
    }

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
        let civil = || cell.parse::<DateTime>().ok().or_else(|| self.spelled_out(cell, strict));
        let instant =
            cell.parse::<Timestamp>().ok().or_else(|| Offset::UTC.to_timestamp(civil()?).ok())?;
        Some(instant.as_duration().as_secs_f64() / 86_400.0)
    }

    fn spelled_out(self, cell: &str, strict: bool) -> Option<DateTime> {
        let (day, clock) = match cell.find(':') {
            Some(colon) => {
                cell.split_at(cell[..colon].rfind([' ', 'T']).map_or(0, |space| space + 1))
            }
            None => (cell, "0:00"),
        };
        let time = CLOCKS.iter().find_map(|format| Time::strptime(format, clock).ok())?;
        // One spelling for every separator keeps the list of formats short.
        let day = day
            .trim_end_matches('T')
            .split(['-', '/', '.', ',', ' '])
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join("/");
        if day.is_empty() {
            return Some(jiff::civil::date(1970, 1, 1).to_datetime(time));
        }
        let numeric = if self == Self::DayFirst {
            ["%d/%m/%Y", "%d/%m/%y"]
        } else {
            ["%m/%d/%Y", "%m/%d/%y"]
        };
        let named = [
            "%d/%b/%Y", "%d/%B/%Y", "%b/%d/%Y", "%B/%d/%Y", "%d/%b/%y", "%Y/%m/%d", "%Y/%m",
            "%m/%Y", "%b/%Y", "%B/%Y",
        ];
        numeric.iter().chain(&named).find_map(|format| {
            let mut parts = strtime::parse(format, &day).ok()?;
            parts.set_day(parts.day().or(Some(1))).ok()?;
            // %Y also takes two digits, as a year of the first century.
            let date = parts.to_date().ok().filter(|date| date.year() >= 1000)?;
            // 55 could be either century, and 24-03-01 could have its year first.
            let unclear = format.ends_with("%y")
                && (date.year() >= 2040 || (cell.contains('-') && !format.contains("%b")));
            (!(strict && unclear)).then(|| date.to_datetime(time))
        })
    }
}

pub fn is_date(cell: &str) -> bool {
    DateOrder::ALL.iter().any(|order| order.read(cell, false).is_some())
}
