use std::fmt;

use gp_kernels::{Param, Transform};
use serde::{Deserialize, Serialize};

/// Something that an [automatic](crate::Gp::automatic) fit found in the data. It prints as a plain phrase.
///
/// Columns and rows count from 0. A `term` is a place among the results of
/// [`predict_terms`](crate::Posterior::predict_terms). Under a likelihood, sizes are those of the latent function. Under a
/// transform they are in its units, which for a power are the target's own near a typical target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant documents its fields")]
pub enum Finding {
    /// A steady rise or fall of about this `slope`, along the only input.
    Trend { slope: f64 },
    /// A pattern that repeats along a `column`. Its `amplitude` is half its range, over the last period.
    Season { column: usize, period: f64, amplitude: f64, term: usize },
    /// The main term has this many derivatives, or all of them if there is no number.
    Smoothness { derivatives: Option<u32> },
    /// One lengthscale serves all the columns.
    Isotropy,
    /// There are further terms, on other scales.
    SeveralScales,
    /// Each column has an effect of its own. `terms` holds each such column with its term.
    AdditiveParts { terms: Vec<(usize, usize)> },
    /// The mean is linear in the inputs.
    LinearMean,
    /// The targets are modelled under the [power transform](crate::TargetTransform::power). Of several targets' powers,
    /// this is the furthest from 1.
    Skew { power: f64 },
    /// The noise changes with the input.
    VaryingNoise,
    /// Large errors are more common than normal ones are, and intervals and densities allow for that.
    HeavyTails,
    /// These `rows` were left out of the fit. Of several targets, only the outlying values were.
    Outliers { rows: Vec<usize> },
    /// The forecast is an average over this many `kinds` of trend.
    Averaged { kinds: usize },
    /// The time budget ended the search early.
    OutOfTime,
}

/// Periods that have a name, in days, and the share by which a season may differ from one.
const CALENDAR: [(f64, &str); 5] =
    [(1.0, "daily"), (7.0, "weekly"), (30.44, "monthly"), (91.31, "quarterly"), (YEAR, "yearly")];
const CALENDAR_SLACK: f64 = 0.01;
const YEAR: f64 = 365.25;

impl Finding {
    /// The phrase that it prints, in your own terms. `input` gives a column's name, and whether it counts days.
    ///
    /// ```
    /// let season = gp_models::Finding::Season { column: 0, period: 7.0, amplitude: 3.0, term: 1 };
    /// assert!(season.in_words(|_| ("date".into(), true)).starts_with("a weekly season of amplitude 3"));
    /// ```
    pub fn in_words(&self, input: impl Fn(usize) -> (String, bool)) -> String {
        fmt::from_fn(|f| self.write(f, &input)).to_string()
    }

    /// The last of the terms that it names.
    pub(crate) fn last_term(&self) -> Option<usize> {
        match self {
            Self::Season { term, .. } => Some(*term),
            Self::AdditiveParts { terms } => terms.last().map(|&(_, term)| term),
            _ => None,
        }
    }

    fn write(
        &self,
        f: &mut fmt::Formatter<'_>,
        input: &dyn Fn(usize) -> (String, bool),
    ) -> fmt::Result {
        let number = |value: f64| Param::new(value).with_transform(Transform::Identity);
        match self {
            Self::Trend { slope } => {
                let direction = if *slope > 0.0 { "rising" } else { "falling" };
                write!(f, "a {direction} trend, of ")?;
                match input(0) {
                    (_, true) => write!(f, "{} a year", number(YEAR * slope.abs())),
                    (name, false) => write!(f, "{} for each unit of {name}", number(slope.abs())),
                }
            }
            &Self::Season { column, period, amplitude, .. } => {
                let (name, is_in_days) = input(column);
                let is_near =
                    |days: f64| is_in_days && (period / days - 1.0).abs() < CALENDAR_SLACK;
                let known = CALENDAR.into_iter().find(|(days, _)| is_near(*days));
                let [period, amplitude] = [period, amplitude].map(number);
                match known {
                    Some((_, word)) => write!(f, "a {word} season of amplitude {amplitude}"),
                    None => {
                        write!(f, "a season of period {period} in {name}, of amplitude {amplitude}")
                    }
                }
            }
            Self::Smoothness { derivatives: None } => f.write_str("a very smooth function"),
            Self::Smoothness { derivatives: Some(0) } => f.write_str("a rough function"),
            Self::Smoothness { derivatives: Some(1) } => f.write_str("a fairly rough function"),
            Self::Smoothness { .. } => f.write_str("a smooth function"),
            Self::Isotropy => f.write_str("the same scale in every direction"),
            Self::SeveralScales => f.write_str("changes on more than one scale"),
            Self::AdditiveParts { .. } => {
                f.write_str("an effect of each input on its own, beside their joint one")
            }
            Self::LinearMean => f.write_str("a linear mean"),
            Self::Skew { power } => write!(
                f,
                "skewed targets, which are modelled at the power {power:.2}, where 0 is a logarithm"
            ),
            Self::VaryingNoise => f.write_str("noise that varies with the input"),
            Self::HeavyTails => f.write_str("errors with heavy tails"),
            Self::Outliers { rows } if rows.len() == 1 => {
                f.write_str("1 outlier, which was set aside")
            }
            Self::Outliers { rows } => write!(f, "{} outliers, which were set aside", rows.len()),
            Self::Averaged { kinds } => {
                write!(
                    f,
                    "no clearly best kind of trend, so the forecasts of {kinds} kinds are averaged"
                )
            }
            Self::OutOfTime => f.write_str("(the time budget ended the search early)"),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, &|column| (format!("input {column}"), false))
    }
}
