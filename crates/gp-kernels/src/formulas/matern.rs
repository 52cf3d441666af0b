//! The Matérn correlation of any smoothness ν, without Bessel functions.
//!
//! It is an average of Gaussians: with t = ln r², f(t) = ∫ w(u) g(t − u) du, where g(t) = exp(−eᵗ/2) and
//! w(u) ∝ exp(ν (u − eᵘ)). The trapezoid rule on that integral is exact to rounding (Trefethen and Weideman,
//! 2014). On one grid for t and u it is a convolution, which gives a Taylor series of f at every grid point.

use std::ops::RangeInclusive;
use std::sync::{LazyLock, OnceLock};

use super::distance::squared_distances;
use super::{Distance, Profile};
use crate::engine::{Formula, Lane, Pair, RandomFeatures, Sink, TILE, Tile};
use crate::simd::{Pack, Real, vectorised};

/// Below the first a function is all but noise, and above the second the grid is too coarse.
pub(crate) const SMOOTHNESS: [f64; 2] = [0.05, 30.0];

/// The grid's step. Between its points, this many terms of a series are exact to rounding.
const STEP: f64 = 0.125;
const TERMS: usize = 10;

/// The table's grid points. Points are taken to coincide below r = 10⁻¹⁴, and to be unrelated past r = 150.
const TABLE: RangeInclusive<i32> = -516..=80;

/// The grid points of t − u at which g is neither 1 nor 0 to rounding, and beyond.
const GAUSSIAN: RangeInclusive<i32> = -600..=36;

/// A weight is negligible this many nats below the peak.
const NEGLIGIBLE: f64 = 40.0;

type Series = [f64; TERMS];

/// variance · f(|a − b|²), whose own numbers are the variance and ν.
#[derive(Debug)]
pub(crate) struct AnyMatern {
    distance: Distance,
    smoothness: f64,
    /// At each grid point, the series of f and of ∂f/∂ν. Many encodings are never evaluated.
    table: OnceLock<Vec<[Series; 2]>>,
}

impl AnyMatern {
    pub fn new(smoothness: f64, variance: f64) -> Self {
        let distance = Distance { profile: Profile::Matern(smoothness), variance };
        Self { distance, smoothness, table: OnceLock::new() }
    }
}

/// The series of g at t, by the recurrence that g′ = −½ eᵗ g gives.
fn gaussian_series(t: f64) -> Series {
    let rate = -0.5 * t.exp();
    let mut series = [rate.exp(); TERMS];
    for k in 1..TERMS {
        let sum = (0..k).fold(0.0, |sum, j| sum / (k - j) as f64 + series[j]);
        series[k] = rate * sum / k as f64;
    }
    series
}

/// The grid points of u that matter, each with its weight and the derivative of that by ν.
fn weights(smoothness: f64) -> Vec<(i32, [f64; 2])> {
    let exponent = |node: i32| STEP * f64::from(node) - (STEP * f64::from(node)).exp_m1();
    let matters = |node: &i32| smoothness * exponent(*node) > -NEGLIGIBLE;
    let first = (i32::MIN..=0).rev().take_while(matters).last().unwrap_or(0);
    let nodes =
        (first..).take_while(matters).map(|node| (node, (smoothness * exponent(node)).exp()));
    let nodes: Vec<(i32, f64)> = nodes.collect();
    let total: f64 = nodes.iter().map(|(_, weight)| weight).sum();
    let mean = nodes.iter().map(|&(node, weight)| weight * exponent(node)).sum::<f64>() / total;
    let normalised = |(node, weight): (i32, f64)| {
        (node, [1.0, exponent(node) - mean].map(|factor| factor * weight / total))
    };
    nodes.into_iter().map(normalised).collect()
}

fn table(smoothness: f64) -> Vec<[Series; 2]> {
    static SERIES: LazyLock<Vec<Series>> =
        LazyLock::new(|| GAUSSIAN.map(|node| gaussian_series(STEP * f64::from(node))).collect());
    let weights = weights(smoothness);
    let at = |point: i32| {
        let mut sums = [[0.0; TERMS]; 2];
        let reached = weights.partition_point(|(node, _)| point - node > *GAUSSIAN.end());
        for (node, weights) in &weights[reached..] {
            let series = &SERIES[(point - node - GAUSSIAN.start()).max(0) as usize];
            for (sums, weight) in sums.iter_mut().zip(weights) {
                sums.iter_mut().zip(series).for_each(|(sum, term)| *sum += weight * term);
            }
        }
        sums
    };
    TABLE.map(at).collect()
}

/// A series and its derivative, this far from its grid point.
#[inline(always)]
fn horner(series: &Series, offset: f64) -> (f64, f64) {
    series
        .iter()
        .rev()
        .fold((0.0, 0.0), |(value, slope), term| (value * offset + term, slope * offset + value))
}

vectorised! {
    /// As `apply_profile` does for the other profiles.
    fn look_up<'a, S>(simd, table: &'a [[Series; 2]], variance: f64, values: &'a mut [Lane], kept: Option<&'a mut [Tile]>) -> () {
        let mut kept = kept;
        let [first, last] = [*TABLE.start(), *TABLE.end()].map(|point| STEP * f64::from(point));
        let mut logs = Lane::ZERO;
        for (j, lane) in values.iter_mut().enumerate() {
            for at in (0..TILE).step_by(Pack::<S, 4>::LEN) {
                let squared = Pack::<S, 4>::load(simd, &lane.0, at);
                squared.max(squared.constant(1e-300)).min(squared.constant(1e300)).ln().store(&mut logs.0, at);
            }
            for (i, (entry, &t)) in lane.0.iter_mut().zip(&logs.0).enumerate() {
                let mut terms = [f64::from(t <= first), 0.0, 0.0];
                if t > first && t < last {
                    let point = ((t - first) / STEP + 0.5) as u32;
                    let offset = t - (first + STEP * f64::from(point));
                    let [of_value, of_shape] = &table[point as usize];
                    terms[0] = horner(of_value, offset).0;
                    if kept.is_some() {
                        terms[1] = horner(of_value, offset).1 / *entry;
                        terms[2] = horner(of_shape, offset).0;
                    }
                }
                let [correlation, slope, by_smoothness] = terms;
                *entry = variance * correlation;
                if let Some([slopes, correlations, by_shape]) = kept.as_deref_mut() {
                    slopes[j].0[i] = 2.0 * variance * slope;
                    correlations[j].0[i] = correlation;
                    by_shape[j].0[i] = variance * by_smoothness;
                }
            }
        }
    }
}

impl Formula for AnyMatern {
    fn scalars(&self) -> usize {
        self.distance.scalars()
    }

    fn tiles(&self) -> usize {
        self.distance.tiles()
    }

    fn evaluate(&self, pair: Pair<'_>, value: &mut Tile, kept: &mut [Tile], slopes: bool) {
        squared_distances(pair.arch, pair, value);
        let table = self.table.get_or_init(|| table(self.smoothness));
        let kept = slopes.then_some(&mut kept[1..self.tiles()]);
        look_up(pair.arch, table, self.distance.variance, &mut value[..pair.columns], kept);
    }

    fn pull_back(
        &self,
        pair: Pair<'_>,
        value: &Tile,
        kept: &mut [Tile],
        weights: &Tile,
        sink: Sink<'_>,
    ) {
        self.distance.pull_back(pair, value, kept, weights, sink);
    }

    fn random_features(&self) -> Option<RandomFeatures> {
        self.distance.random_features()
    }

    fn has_metric(&self) -> bool {
        true
    }

    fn variance(&self, _: &[Lane], _: usize) -> f64 {
        self.distance.variance
    }
}
