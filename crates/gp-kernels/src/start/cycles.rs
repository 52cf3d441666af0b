//! Seasons that a fit has missed, from the periodogram of its whitened residuals. The rules are heuristics.

use faer::ColRef;

use super::spectrum::{OVERSAMPLING, Periodogram};
use super::spread::quantile;

/// More rows than this would make the periodogram take over a second.
const MOST_ROWS: usize = 10_000;

/// A season must repeat about twice.
const FEWEST_CYCLES: f64 = 1.9;

/// The continuum under a line is a median over this share of its frequency to each side, and at least so many cycles.
const BAND: f64 = 0.15;
const LEAST_BAND: usize = 6;

/// A harmonic with this many times the continuum's power counts for a period, and an absent one against it.
const PRESENT: f64 = 4.0;
const MOST_PENALTY: f64 = 0.7;

/// A longer period must lead a shorter one by this much, in the logarithm of its harmonics' power.
const LEAD: f64 = 2.0;

/// A line may be up to this harmonic of its season, and a season whose rows show no more gets them all.
const FEW_HARMONICS: usize = 12;

/// Any other gets those that stand out and two more, up to this many.
const MOST_HARMONICS: usize = 18;

/// Gaps within this share of each other are equal, as months are, and this share of them make a column even.
const SLACK: f64 = 0.12;
const EVEN_SHARE: f64 = 0.7;

/// A period is a whole number of steps if that moves the phase by less than this many cycles across the data, while
/// the next whole number would move it by over twice as many.
const MOST_SLIP: f64 = 0.15;

/// Nor may it move the highest harmonic by this many, as 52 weeks would for a year.
const MOST_HARMONIC_SLIP: f64 = 0.4;

/// A season that stands out of a periodogram.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Cycle {
    /// In the input's units.
    pub period: f64,
    /// How many harmonics should serve it.
    pub harmonics: u32,
    /// Whether the period is a whole number of the rows' steps, and so needs no training.
    pub is_whole: bool,
}

/// The usual gap between a column's distinct values, if most of them have it.
pub fn even_step(x: ColRef<'_, f64>) -> Option<f64> {
    let mut sorted: Vec<f64> = x.iter().copied().collect();
    sorted.sort_unstable_by(f64::total_cmp);
    sorted.dedup();
    let mut gaps: Vec<f64> = sorted.array_windows().map(|[a, b]| b - a).collect();
    let all = gaps.len() as f64;
    let median = (!gaps.is_empty()).then(|| quantile(&mut gaps, 0.5))?;
    gaps.retain(|gap| (gap / median - 1.0).abs() < SLACK);
    (gaps.len() as f64 >= EVEN_SHARE * all).then(|| gaps.iter().sum::<f64>() / gaps.len() as f64)
}

/// On more repeats than this, a season that matters stands out of the periodogram.
const FEW_CYCLES: f64 = 5.0;

impl Cycle {
    /// The steps in the calendar's usual seasons: of quarters, days, months, hours and weeks.
    pub const CUSTOMARY_STEPS: [u32; 5] = [4, 7, 12, 24, 52];

    /// Those of the calendar's seasons that repeat only a few times in this `span` of rows, which are a `step` apart.
    /// The harmonics of such a season lie so close together that they can pass for a smooth spectrum.
    pub fn customary(step: f64, span: f64) -> Vec<Self> {
        let cycle = |steps: u32| Self {
            period: step * f64::from(steps),
            harmonics: (steps / 2).min(MOST_HARMONICS as u32),
            is_whole: true,
        };
        let repeats_seldom =
            |cycle: &Self| (FEWEST_CYCLES..=FEW_CYCLES).contains(&(span / cycle.period));
        Self::CUSTOMARY_STEPS.into_iter().map(cycle).filter(repeats_seldom).collect()
    }

    /// Up to `count` cycles in `values` along `x`, the clearest first. `step` is the [`even_step`] of the rows that
    /// these are taken from. The values' spectrum should be smooth apart from its lines, as that of K⁻¹y is.
    ///
    /// ```
    /// use gp_kernels::{Cycle, faer::Col};
    ///
    /// let day = Col::from_fn(200, |i| i as f64);
    /// let sales = Col::from_fn(200, |i| f64::from(i % 7 > 4) + 0.3 * ((i * i) as f64).sin());
    /// assert_eq!(Cycle::find(day.as_ref(), sales.as_ref(), Some(1.0), 1)[0].period, 7.0);
    /// ```
    pub fn find(
        x: ColRef<'_, f64>,
        values: ColRef<'_, f64>,
        step: Option<f64>,
        count: usize,
    ) -> Vec<Self> {
        let Some(periodogram) = Periodogram::new(x, values, MOST_ROWS) else { return Vec::new() };
        let span = periodogram.span;
        let nyquist = step.map_or(f64::INFINITY, |step| 0.5 * span / step);
        let lines = Lines::new(&periodogram, nyquist);
        let mut found: Vec<f64> = Vec::new();
        for line in lines.clear() {
            let is_harmonic = |known: &f64| (line - (line / known).round() * known).abs() < 1.0;
            if found.len() < count && !found.iter().any(is_harmonic) {
                found.push(lines.fundamental(line));
            }
        }
        let cycle = |cycles: f64| {
            let steps = 2.0 * nyquist / cycles;
            let slip = cycles / steps;
            let highest = (1..=MOST_HARMONICS)
                .rfind(|&k| lines.at(k as f64 * cycles) > 2.0 * PRESENT)
                .unwrap_or(1);
            let most_slip = MOST_SLIP.min(MOST_HARMONIC_SLIP / highest as f64);
            let is_whole =
                slip > 2.0 * MOST_SLIP && (steps - steps.round()).abs() * slip < most_slip;
            let period =
                step.filter(|_| is_whole).map_or(span / cycles, |step| step * steps.round());
            let visible = (0.5 * if is_whole { steps.round() } else { steps }) as usize;
            let wanted = if visible <= FEW_HARMONICS { visible } else { highest + 2 };
            Self {
                period,
                harmonics: wanted.min(visible).clamp(1, MOST_HARMONICS) as u32,
                is_whole,
            }
        };
        found.into_iter().map(cycle).collect()
    }
}

/// Power over the continuum. Frequencies are given in cycles across the data.
struct Lines<'a> {
    periodogram: &'a Periodogram,
    prominences: Vec<f64>,
}

impl<'a> Lines<'a> {
    fn new(periodogram: &'a Periodogram, nyquist: f64) -> Self {
        let power = &periodogram.power;
        let count = power.len().min((nyquist * OVERSAMPLING as f64 + 2.0) as usize);
        let mut prominences = Vec::with_capacity(count);
        while prominences.len() < count {
            let first = prominences.len();
            let reach = (LEAST_BAND * OVERSAMPLING).max((BAND * first as f64) as usize);
            let last = count.min(first + reach / 4);
            let mut band = power[first.saturating_sub(reach)..count.min(last + reach)].to_vec();
            // The median of an exponential distribution is ln 2 times its mean.
            let continuum = quantile(&mut band, 0.5) / std::f64::consts::LN_2;
            prominences.extend(
                power[first..last].iter().map(|power| power / continuum.max(f64::MIN_POSITIVE)),
            );
        }
        Self { periodogram, prominences }
    }

    fn at(&self, cycles: f64) -> f64 {
        let middle = (cycles * OVERSAMPLING as f64).round() as usize;
        self.prominences.iter().skip(middle.saturating_sub(1)).take(3).copied().fold(0.0, f64::max)
    }

    /// The lines that noise would seldom give, the most prominent first.
    fn clear(&self) -> Vec<f64> {
        let count = self.prominences.len();
        let least = (count as f64 / OVERSAMPLING as f64).ln().max(PRESENT);
        let places = (FEWEST_CYCLES * OVERSAMPLING as f64) as usize..count.saturating_sub(1);
        let places = places.filter(|&k| self.prominences[k] > least);
        let mut lines: Vec<(f64, f64)> = places
            .filter_map(|k| Some((self.prominences[k], self.periodogram.peak_at(k)?)))
            .collect();
        lines.sort_by(|a, b| b.0.total_cmp(&a.0));
        lines.into_iter().map(|(_, cycles)| cycles).collect()
    }

    /// The line itself, or the fraction of it whose harmonics are most clearly present.
    fn fundamental(&self, line: f64) -> f64 {
        let score = |cycles: f64| {
            let harmonics =
                (1..).map(|k| f64::from(k) * cycles).take_while(|own| *own < 2.01 * line);
            let seen = harmonics.map(|own| self.at(own)).filter(|prominence| *prominence > 0.0);
            seen.map(|prominence| (prominence / PRESENT).ln().max(-MOST_PENALTY)).sum::<f64>()
        };
        let fractions = (1..=FEW_HARMONICS).map(|k| line / k as f64);
        let fractions = fractions.take_while(|cycles| *cycles >= FEWEST_CYCLES);
        fractions.fold(line, |best, own| if score(own) > score(best) + LEAD { own } else { best })
    }
}
