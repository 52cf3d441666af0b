//! Times of day, with their zones.

use jiff::civil::Time;
use jiff::fmt::strtime;

const FORMATS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];

/// The hours east of UTC of abbreviations that are in wide use for one zone. CST and IST are not.
const ZONES: [(&str, f64); 15] = [
    ("WET", 0.0),
    ("WEST", 1.0),
    ("CET", 1.0),
    ("CEST", 2.0),
    ("EET", 2.0),
    ("EEST", 3.0),
    ("JST", 9.0),
    ("EST", -5.0),
    ("EDT", -4.0),
    ("MST", -7.0),
    ("MDT", -6.0),
    ("PST", -8.0),
    ("PDT", -7.0),
    ("AEST", 10.0),
    ("AEDT", 11.0),
];

pub const SECONDS_A_DAY: f64 = 86_400.0;

/// A time of day, as it is written.
pub struct Clock {
    since_midnight: f64,
    /// The seconds east of UTC, unless the zone's name does not settle them.
    offset: Option<f64>,
}

impl Clock {
    /// Reads `16:00`, `16.00.00`, `4:00 PM` or `16:00:00.5 +0100`. With no zone it is in UTC.
    pub fn read(cell: &str) -> Option<Self> {
        let digits =
            cell.find(|c: char| !c.is_ascii_digit() && !":.".contains(c)).unwrap_or(cell.len());
        let (digits, rest) = cell.split_at(digits);
        let is_dotted =
            !digits.contains(':') && digits.split('.').skip(1).all(|part| part.len() == 2);
        let mut clock = if is_dotted { digits.replace('.', ":") } else { digits.to_owned() };
        let mut zone = rest.trim_start();
        if let Some((half, rest)) = zone.split_at_checked(2)
            && ["am", "pm"].iter().any(|own| half.eq_ignore_ascii_case(own))
        {
            clock = format!("{clock} {half}");
            zone = rest.trim_start();
        }
        let since_midnight = if ["24:00", "24:00:00"].contains(&clock.as_str()) {
            SECONDS_A_DAY
        } else {
            let time = FORMATS.iter().find_map(|format| Time::strptime(format, &clock).ok())?;
            time.duration_since(Time::midnight()).as_secs_f64()
        };
        let offset = offset(zone);
        let is_name = zone.contains('/') || zone.bytes().all(|byte| byte.is_ascii_uppercase());
        (offset.is_some() || is_name).then_some(Self { since_midnight, offset })
    }

    /// Since midnight in UTC.
    pub fn seconds(&self) -> Option<f64> {
        Some(self.since_midnight - self.offset?)
    }
}

/// A name after an offset, as in `+0100 CET`, adds nothing to it.
fn offset(zone: &str) -> Option<f64> {
    let word = zone.split(' ').next()?.to_ascii_uppercase();
    let rest = ["UTC", "GMT", "Z"].iter().find_map(|utc| word.strip_prefix(utc)).unwrap_or(&word);
    if rest.is_empty() {
        return zone.split_once(' ').map_or(Some(0.0), |(_, after)| offset(after));
    }
    let named = ZONES.iter().find(|(name, _)| *name == rest).map(|(_, hours)| *hours);
    let whole_hours =
        || rest.parse().ok().filter(|_| rest.len() <= 3 && rest.starts_with(['+', '-']));
    let written =
        |format: &&str| Some(strtime::parse(format, rest).ok()?.offset()?.seconds().into());
    named
        .or_else(whole_hours)
        .map(|hours| 3600.0 * hours)
        .or_else(|| ["%z", "%:z"].iter().find_map(written))
}

/// A cell that holds a time alone, in days. `12.30` is a number.
pub fn parse(cell: &str) -> Option<f64> {
    Some(alone(cell)?.seconds()? / SECONDS_A_DAY)
}

pub fn is_time(cell: &str) -> bool {
    alone(cell).is_some()
}

/// `10:00-11:00` is a span, and not a time with an offset.
fn alone(cell: &str) -> Option<Clock> {
    let is_span = cell.split_once('-').is_some_and(|(start, _)| start.matches(':').count() < 2);
    let is_clock = cell.contains(':') || cell.matches('.').count() == 2;
    (is_clock && !is_span).then(|| Clock::read(cell))?
}
