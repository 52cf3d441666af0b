//! A Matérn process of order p is white noise that has passed through p equal first-order filters:
//! x′ₐ = xₐ₊₁ − xₐ, with time in units of ℓ / √(2p − 1). Over a gap Δ,
//!
//! ```text
//! A[a, b] = exp(−Δ) Δᵇ⁻ᵃ / (b − a)!        Q[a, b] = P[a, b] · γ(2p − 1 − a − b, 2Δ)
//! ```
//!
//! where γ is the regularised incomplete gamma function. Unlike P − A P Aᵀ, this keeps its digits at any gap.

use faer::Mat;

use super::Number;
use super::motion::{Motion, repeated};
use super::process::Slopes;
use crate::simd::{VectorWidth, exp_in_place, vectorised};

/// Over a longer gap, less than 10⁻²² of the state is kept. It is then dropped, before products of such
/// numbers become subnormal and slow.
const FARTHEST: f64 = 60.0;

/// γ comes from its series below this argument, with this many terms, and from its complement above.
const SERIES_LIMIT: f64 = 1.0;
const SERIES_TERMS: usize = 17;

fn rate(order: usize, lengthscale: Number) -> f64 {
    (2.0 * order as f64 - 1.0).sqrt() / lengthscale.value
}

fn factorial(k: usize) -> f64 {
    (1..=k).product::<usize>() as f64
}

/// The integral of the product of two coordinates' responses to an impulse.
fn overlap(order: usize, a: usize, b: usize) -> f64 {
    let [i, j] = [a, b].map(|coordinate| order - 1 - coordinate);
    factorial(i + j) / (factorial(i) * factorial(j) * 2f64.powi((i + j + 1) as i32))
}

pub(super) fn stationary_covariance(order: usize) -> Vec<f64> {
    let entry = |entry| overlap(order, entry / order, entry % order) / overlap(order, 0, 0);
    (0..order * order).map(entry).collect()
}

/// Each step's Δ, and its A.
pub(super) fn transition(
    order: usize,
    lengthscale: Number,
    from: &[f64],
    to: &[f64],
) -> (Vec<f64>, Mat<f64>) {
    let rate = rate(order, lengthscale);
    let gap = |(from, to): (&f64, &f64)| ((to - from) * rate).min(FARTHEST);
    let gaps: Vec<f64> = from.iter().zip(to).map(gap).collect();
    let exponent = |&gap: &f64| if gap < FARTHEST { -gap } else { f64::NEG_INFINITY };
    let mut diagonal: Vec<f64> = gaps.iter().map(exponent).collect();
    exp_in_place(&mut diagonal);
    let mut transition = Mat::zeros(gaps.len(), order * order);
    for shift in 0..order {
        for a in 0..order - shift {
            transition.col_as_slice_mut(a * order + a + shift).copy_from_slice(&diagonal);
        }
        let factor = ((shift + 1) as f64).recip();
        diagonal.iter_mut().zip(&gaps).for_each(|(entry, gap)| *entry *= factor * gap);
    }
    (gaps, transition)
}

pub(super) fn motion(order: usize, lengthscale: Number, from: &[f64], to: &[f64]) -> Motion {
    let (gaps, transition) = transition(order, lengthscale, from, to);
    let mut gammas = Mat::zeros(gaps.len(), 2 * order - 1);
    incomplete_gammas(VectorWidth::default().0, &gaps, transition.col_as_slice(0), &mut gammas);
    let mut disturbance = Mat::zeros(gaps.len(), order * order);
    for (entry, prior) in stationary_covariance(order).into_iter().enumerate() {
        let gammas = gammas.col_as_slice(2 * order - 2 - entry / order - entry % order);
        let entries = disturbance.col_as_slice_mut(entry).iter_mut();
        entries.zip(gammas).for_each(|(entry, gamma)| *entry = prior * gamma);
    }
    Motion { transition, disturbance }
}

vectorised! {
    /// Writes γ(k + 1, 2Δ) to column k. It is the chance that a Poisson count of mean 2Δ exceeds k.
    fn incomplete_gammas<'a, S>(_simd, gaps: &'a [f64], decays: &'a [f64], out: &'a mut Mat<f64>) -> () {
        let top = out.ncols();
        // The chance of each count in turn, and of all those so far.
        let mut chances: Vec<f64> = decays.iter().map(|decay| decay * decay).collect();
        let mut below = vec![0.0; gaps.len()];
        for count in 0..top {
            if count > 0 {
                out.col_as_slice_mut(count - 1).copy_from_slice(&chances);
            }
            let factor = 2.0 / (count + 1) as f64;
            for ((chance, below), gap) in chances.iter_mut().zip(&mut below).zip(gaps) {
                *below += *chance;
                *chance *= factor * gap;
            }
        }
        let ratios: [f64; SERIES_TERMS] = std::array::from_fn(|j| factorial_ratio(top, j));
        let mut tails = below;
        for ((tail, chance), gap) in tails.iter_mut().zip(&chances).zip(gaps) {
            let mut series = 0.0;
            for ratio in ratios.iter().rev() {
                series = series * (2.0 * gap) + ratio;
            }
            *tail = if 2.0 * gap < SERIES_LIMIT { chance * series } else { 1.0 - *tail };
        }
        out.col_as_slice_mut(top - 1).copy_from_slice(&tails);
        for column in (0..top - 1).rev() {
            for (entry, tail) in out.col_as_slice_mut(column).iter_mut().zip(&mut tails) {
                *tail += *entry;
                *entry = *tail;
            }
        }
    }
}

/// k! / (k + j)!
fn factorial_ratio(k: usize, j: usize) -> f64 {
    (k + 1..=k + j).map(|factor| factor as f64).product::<f64>().recip()
}

pub(super) fn slopes(order: usize, lengthscale: Number, from: &[f64], to: &[f64]) -> Slopes {
    let (gaps, mut slope) = transition(order, lengthscale, from, to);
    let inverse = lengthscale.value.recip();
    for entry in 0..order * order {
        let power = (entry % order) as f64 - (entry / order) as f64;
        let slopes = slope.col_as_slice_mut(entry).iter_mut();
        slopes.zip(&gaps).for_each(|(slope, gap)| *slope *= (gap - power) * inverse);
    }
    vec![(lengthscale.index, slope)]
}

pub(super) fn rates(order: usize, lengthscale: Number, steps: usize) -> Motion {
    let rate = rate(order, lengthscale);
    let mut drift = vec![0.0; order * order];
    drift.iter_mut().step_by(order + 1).for_each(|entry| *entry = -rate);
    drift.iter_mut().skip(1).step_by(order + 1).for_each(|entry| *entry = rate);
    let mut diffusion = vec![0.0; order * order];
    diffusion[order * order - 1] = rate / overlap(order, 0, 0);
    Motion { transition: repeated(steps, &drift), disturbance: repeated(steps, &diffusion) }
}
