//! Cycles in unevenly spaced data, for starting periods and frequencies.

use std::f64::consts::TAU;

use faer::ColRef;

use super::spread::{fences, quantile, thinned};

/// Frequencies tried for each whole cycle over the data's span.
pub(super) const OVERSAMPLING: usize = 4;
const MOST_ROWS: usize = 2000;
const MOST_FREQUENCIES: usize = 1 << 16;

/// Uneven times show cycles as short as twice their smaller gaps, which are this share of them all.
/// The search ends there, or at this many cycles for each time.
const SMALL_GAPS: f64 = 0.05;
const MOST_CYCLES_A_ROW: f64 = 16.0;

/// Times that are nearly even give each cycle a faster alias of about its power. A cycle shorter than
/// two typical gaps counts for this share of its power, so that the slower one comes first.
const ALIAS_DISCOUNT: f64 = 0.8;

/// A local maximum of the periodogram.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Peak {
    /// Cycles for each unit of the input.
    pub frequency: f64,
    /// The share of the targets' variance that a sinusoid there explains.
    pub share: f64,
    /// Its power over the average within an octave, which finds a sharp line in red noise.
    prominence: f64,
}

/// The periodogram of the targets along one input, after a cubic trend is taken out.
#[derive(Debug)]
pub(crate) struct Spectrum {
    /// The input's range, or 1 if it has none.
    pub span: f64,
    /// The share of the targets' variance in the trend.
    pub trend: f64,
    /// Strongest first.
    pub peaks: Vec<Peak>,
}

/// The power at every frequency, of values less their cubic trend.
pub(super) struct Periodogram {
    pub span: f64,
    /// Half a cycle for each typical gap.
    nyquist: f64,
    /// The share of the values' variance in the trend.
    trend: f64,
    /// The share of that variance which a sinusoid explains, at [`OVERSAMPLING`] frequencies for each cycle across the span.
    pub power: Vec<f64>,
}

impl Periodogram {
    /// From at most so many of the rows. There is none for a constant input.
    pub fn new(x: ColRef<'_, f64>, y: ColRef<'_, f64>, most_rows: usize) -> Option<Self> {
        let (low, high) = fences(x);
        let rows: Vec<usize> = (0..x.nrows()).filter(|&i| (low..=high).contains(&x[i])).collect();
        let mut sorted: Vec<f64> = rows.iter().map(|&i| x[i]).collect();
        sorted.sort_by(f64::total_cmp);
        sorted.dedup();
        let mut gaps: Vec<f64> = sorted.array_windows().map(|[a, b]| b - a).collect();
        if gaps.is_empty() || y.nrows() != x.nrows() {
            return None;
        }
        let span = sorted[gaps.len()] - sorted[0];
        let nyquist = 0.5 / quantile(&mut gaps, 0.5);
        let most_cycles = (0.5 * span / quantile(&mut gaps, SMALL_GAPS))
            .min(MOST_CYCLES_A_ROW * sorted.len() as f64);
        let count = ((most_cycles * OVERSAMPLING as f64) as usize).min(MOST_FREQUENCIES);

        let unit = y.norm_max().max(f64::MIN_POSITIVE);
        let (t, mut y): (Vec<f64>, Vec<f64>) = thinned(rows.len(), most_rows)
            .map(|k| rows[k])
            .map(|i| ((x[i] - sorted[0]) / span, y[i] / unit))
            .unzip();
        let total = dot(&y, &y).max(f64::MIN_POSITIVE);
        remove_cubic(&t, &mut y);

        let mut power = periodogram(&t, &y, count);
        power.iter_mut().for_each(|power| *power *= 2.0 / (t.len() as f64 * total));
        Some(Self { span, nyquist, trend: 1.0 - dot(&y, &y) / total, power })
    }

    /// If the power peaks at this inner place, the cycles across the span that it does so at.
    pub fn peak_at(&self, k: usize) -> Option<f64> {
        let [below, at, above] = [self.power[k - 1], self.power[k], self.power[k + 1]];
        let offset = 0.5 * (below - above) / (below - 2.0 * at + above);
        (at > below && at >= above).then(|| (k as f64 + offset) / OVERSAMPLING as f64)
    }
}

impl Spectrum {
    pub fn new(x: ColRef<'_, f64>, y: ColRef<'_, f64>) -> Self {
        let Some(periodogram) = Periodogram::new(x, y, MOST_ROWS) else {
            return Self { span: 1.0, trend: 0.0, peaks: Vec::new() };
        };
        let Periodogram { span, nyquist, trend, ref power } = periodogram;
        let count = power.len();
        let running: Vec<f64> = power
            .iter()
            .scan(0.0, |sum, power| Some(std::mem::replace(sum, *sum + power)))
            .collect();
        let peak = |k: usize| {
            let low = k / 2;
            let high = (2 * k).min(count - 1);
            let frequency = periodogram.peak_at(k)? / span;
            let counted = if frequency > nyquist { ALIAS_DISCOUNT * power[k] } else { power[k] };
            Some(Peak {
                frequency,
                share: counted,
                prominence: counted * (high - low) as f64 / (running[high] - running[low]),
            })
        };
        // Less than a cycle and a half cannot be told from a trend.
        let mut peaks: Vec<Peak> =
            (3 * OVERSAMPLING / 2..count.saturating_sub(1)).filter_map(peak).collect();
        peaks.sort_by(|a, b| b.share.total_cmp(&a.share));
        Self { span, trend, peaks: without_side_lobes(peaks, span) }
    }

    /// Periods worth starting from, the likeliest first. The strongest line may be an overtone, so
    /// twice its period is among them.
    pub fn periods(&self) -> Vec<f64> {
        let Some(strongest) = self.peaks.first() else { return vec![self.span] };
        let sharpest = self
            .peaks
            .iter()
            .max_by(|a, b| a.prominence.total_cmp(&b.prominence))
            .unwrap_or(strongest);
        let others = self.peaks[1..].iter().filter(|peak| peak.frequency != sharpest.frequency);
        let mut periods: Vec<f64> = [strongest, sharpest]
            .into_iter()
            .chain(others)
            .map(|peak| 1.0 / peak.frequency)
            .collect();
        periods.dedup();
        periods.insert(periods.len().min(2), 2.0 / strongest.frequency);
        periods
    }
}

/// The strongest peaks, less those within two cycles of a stronger one.
fn without_side_lobes(peaks: Vec<Peak>, span: f64) -> Vec<Peak> {
    let mut kept: Vec<Peak> = Vec::new();
    for peak in peaks {
        if kept.len() < 64
            && kept.iter().all(|other| (other.frequency - peak.frequency).abs() * span > 2.0)
        {
            kept.push(peak);
        }
    }
    kept
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Gram–Schmidt on 1, t, t² and t³.
fn remove_cubic(t: &[f64], y: &mut [f64]) {
    let remove = |from: &mut [f64], unit: &[f64]| {
        let along = dot(from, unit);
        from.iter_mut().zip(unit).for_each(|(value, unit)| *value -= along * unit);
    };
    let mut basis: Vec<Vec<f64>> = Vec::new();
    for degree in 0..4 {
        let mut power: Vec<f64> = t.iter().map(|t| (t - 0.5).powi(degree)).collect();
        basis.iter().for_each(|unit| remove(&mut power, unit));
        let length = dot(&power, &power).sqrt();
        if length > 1e-8 {
            power.iter_mut().for_each(|value| *value /= length);
            remove(y, &power);
            basis.push(power);
        }
    }
}

/// |Σ y e^(2πi f t)|² at each frequency, by turning each row's term one step at a time.
fn periodogram(t: &[f64], y: &[f64], count: usize) -> Vec<f64> {
    let (sin, cos): (Vec<f64>, Vec<f64>) =
        t.iter().map(|t| (TAU * t / OVERSAMPLING as f64).sin_cos()).unzip();
    let mut real = y.to_vec();
    let mut imaginary = vec![0f64; y.len()];
    let next = || {
        let power =
            ColRef::from_slice(&real).sum().powi(2) + ColRef::from_slice(&imaginary).sum().powi(2);
        for ((real, imaginary), (cos, sin)) in
            real.iter_mut().zip(&mut imaginary).zip(cos.iter().zip(&sin))
        {
            (*real, *imaginary) = (*real * cos - *imaginary * sin, *real * sin + *imaginary * cos);
        }
        power
    };
    std::iter::repeat_with(next).take(count).collect()
}
